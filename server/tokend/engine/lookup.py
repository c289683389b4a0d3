"""Turns pieces into tokens: from the cache where it can, and otherwise through the model.

The cache is far larger than the CPU's, so a look-up mostly waits for memory. Pieces therefore go
in blocks: first all are hashed and their buckets requested, then all are read.
"""

from dataclasses import field

import numpy as np

from tokend.engine.cache import (
    END_SHIFT,
    ID_FIELDS,
    LONG_BYTES,
    LONG_TOKENS,
    POSITION_FIELDS,
    SHORT_BYTES,
    SHORT_TOKENS,
    START_SHIFT,
    TWICE,
    Cache,
    find_long,
    find_short,
    remember,
    short_bucket,
    short_key,
)
from tokend.engine.models.job import Job, emit, permits
from tokend.engine.models.model import Model, run_model, unmergeable_token
from tokend.engine.models.whole_chars import find_cuts
from tokend.engine.prepare import STAND_IN, read_stand_in
from tokend.engine.split.splitter import Pieces
from tokend.engine.trie import NOTHING
from tokend.native import (
    I32,
    I64,
    U8,
    Ints,
    Struct,
    copy,
    filled,
    inline,
    kernel,
    prefetch,
    reserve,
    store64,
)

_BLOCK = 256


class Found(Struct):
    """Tokens, with their spans in the prepared text if `track` is set."""

    ids: Ints = field(default_factory=Ints)
    starts: Ints = field(default_factory=Ints)
    ends: Ints = field(default_factory=Ints)
    track: bool = False


class Lookup(Struct):
    cache: Cache
    statistics: I64  # pieces looked up, and missed
    job: Job = field(default_factory=Job)
    keys: I64 = field(default_factory=lambda: np.empty(3 * _BLOCK, np.int64))
    parts: Pieces = field(default_factory=Pieces)


@inline
def _make_room(found: Found, size: int) -> tuple[I32, I32, I32]:
    spans = size if found.track else 0
    return reserve(found.ids, size), reserve(found.starts, spans), reserve(found.ends, spans)


@inline
def _unpack(word: int, start: int, out: tuple[I32, I32, I32], at: int, track: bool) -> None:
    """Write both tokens of a cache word, for a piece that begins at `start`."""
    store64(out[0], at, word & ID_FIELDS)
    if track:
        store64(out[1], at, (word >> START_SHIFT & POSITION_FIELDS) + start * TWICE)
        store64(out[2], at, (word >> END_SHIFT & POSITION_FIELDS) + start * TWICE)


@inline
def _is_whole(pieces: Pieces, start: int, end: int) -> bool:
    starts, low, high = pieces.starts.items, 0, pieces.starts.size - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if starts[middle] < start else (low, middle)
    return bool(starts[low] == start and pieces.ends.items[low] == end)


@kernel
def _look_further(
    model: Model, lookup: Lookup, text: U8, pieces: Pieces, start: int, end: int, found: Found
) -> None:
    """For a piece, or a part of one of `pieces`, that has no short slot."""
    size, job, piece = found.ids.size, lookup.job, text[start:end]
    if len(piece) <= LONG_BYTES:
        words, count = find_long(lookup.cache, text, start, end)
        if count:
            out = _make_room(found, size + LONG_TOKENS)
            for word in range(LONG_TOKENS // 2):
                _unpack(words[word], start, out, size + 2 * word, found.track)
            found.ids.size = size + count
            return

    lookup.statistics[1] += 1
    job.tokens.size, job.met_special = 0, False
    token = read_stand_in(piece) if piece[0] == STAND_IN else unmergeable_token(model, piece)
    depends = token != NOTHING and piece[0] != STAND_IN and len(model.joints) > 0  # on being whole
    if (
        token != NOTHING
        and permits(job, token)
        and not (depends and not _is_whole(pieces, start, end))
    ):
        emit(job, token, 0, len(piece))
    else:
        run_model(model, piece, job)
    tokens = filled(job.tokens)
    if not (depends or job.met_special or job.explain):
        remember(lookup.cache, text, start, end, tokens)

    found.ids.size = size + len(tokens) // 3
    ids, starts, ends = _make_room(found, found.ids.size)
    for i in range(len(tokens) // 3):
        ids[size + i] = tokens[3 * i]
        if found.track:
            starts[size + i], ends[size + i] = start + tokens[3 * i + 1], start + tokens[3 * i + 2]


@inline
def _read_hits(short: I64, keys: I64, starts: I32, at: int, found: Found, track: bool) -> int:
    """Copy the tokens of the pieces from `at` on that have short slots. Returns the first without."""
    size = found.ids.size
    out = _make_room(found, size + SHORT_TOKENS * (len(starts) - at))
    while at < len(starts):
        words, count = find_short(short, keys[3 * at], keys[3 * at + 1], keys[3 * at + 2])
        if count == 0:
            break
        first, second, start = words[0], words[1], starts[at]
        _unpack(first, start, out, size, track)  # writing all four is quicker than asking how many
        _unpack(second, start, out, size + 2, track)
        at, size = at + 1, size + count
    found.ids.size = size
    return at


@inline
def _cut_long(model: Model, text: U8, pieces: Pieces, parts: Pieces) -> Pieces:
    """The pieces, with those too long for a short slot cut wherever that is safe."""
    starts, ends, longest = filled(pieces.starts), filled(pieces.ends), 0
    for i in range(len(starts)):
        longest = max(longest, ends[i] - starts[i])
    if longest <= SHORT_BYTES or len(model.joints) == 0:
        return pieces
    room, size = ends[len(ends) - 1] - starts[0] + 1, 0
    new_starts, new_ends = reserve(parts.starts, room), reserve(parts.ends, room)
    for i in range(len(starts)):
        start, end = starts[i], ends[i]
        new_starts[size] = start
        if end - start > SHORT_BYTES:
            cuts = find_cuts(model.bpe, model.joints, text[start:end], start, new_ends[size:])
            copy(new_starts[size + 1 :], new_ends[size : size + cuts])
            size += cuts
        new_ends[size] = end
        size += 1
    parts.starts.size = parts.ends.size = size
    return parts


@kernel
def look_up(model: Model, lookup: Lookup, text: U8, pieces: Pieces, found: Found) -> None:
    """Append the tokens of `pieces` to `found`. `text` must be padded."""
    parts = pieces if lookup.job.explain else _cut_long(model, text, pieces, lookup.parts)
    short, masks, keys = lookup.cache.short, lookup.cache.masks, lookup.keys
    lookup.statistics[0] += parts.starts.size
    for first in range(0, parts.starts.size, _BLOCK):
        last = min(first + _BLOCK, parts.starts.size)
        starts, ends = parts.starts.items[first:last], parts.ends.items[first:last]
        for at in range(len(starts)):
            low, high = short_key(masks, text, starts[at], ends[at])
            bucket = short_bucket(short, low, high)
            prefetch(short, bucket)
            keys[3 * at], keys[3 * at + 1], keys[3 * at + 2] = bucket, low, high
        at = 0
        while at < len(starts):
            if found.track:  # two copies of the loop, so that neither has to ask
                at = _read_hits(short, keys, starts, at, found, True)
            else:
                at = _read_hits(short, keys, starts, at, found, False)
            if at < len(starts):
                _look_further(model, lookup, text, pieces, starts[at], ends[at], found)
                at += 1
