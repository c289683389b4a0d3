"""Turns pieces into tokens: from the cache where it can, and otherwise through the model.

The cache is far larger than the CPU's, so a look-up mostly waits for memory, and whether it hits
can't be predicted. So a round of pieces goes through without a branch: each bucket is requested
well before it is read, and pieces without a short slot are only noted, for `leftovers`.
"""

from dataclasses import field

import numpy as np

from tokend.engine.cache import (
    SHORT_BYTES,
    SHORT_TOKENS,
    Cache,
    find_short,
    short_bucket,
    short_key,
    unpack,
)
from tokend.engine.found import Found, make_room
from tokend.engine.leftovers import ROUND, Leftovers, encode_leftovers, splice
from tokend.engine.models.model import Model
from tokend.engine.models.whole_chars import find_cuts
from tokend.engine.split.splitter import Pieces
from tokend.native import (
    I32,
    I64,
    U8,
    Struct,
    append,
    copy,
    filled,
    inline,
    kernel,
    prefetch,
    reserve,
)

_AHEAD = 128  # pieces between a bucket's request and its reading


class Lookup(Struct):
    cache: Cache
    statistics: I64  # pieces looked up, and missed
    leftovers: Leftovers = field(default_factory=Leftovers)
    parts: Pieces = field(default_factory=Pieces)
    keys: I64 = field(default_factory=lambda: np.empty(4 * _AHEAD, np.int64))  # a ring
    places: I32 = field(default_factory=lambda: np.empty(ROUND, np.int32))


@inline
def _request(short: I64, masks: I64, text: U8, start: int, end: int, key: I64) -> None:
    low, high = short_key(masks, text, start, end)
    bucket = short_bucket(short, low, high)
    prefetch(short, bucket)
    key[0], key[1], key[2] = bucket, low, high


@inline
def _read_short(lookup: Lookup, text: U8, starts: I32, ends: I32, found: Found, track: bool) -> int:
    """Append the tokens of the pieces that have short slots, and note in `places` where each
    piece's tokens go. Returns how many pieces have none, and lists them in the leftovers."""
    short, masks, keys = lookup.cache.short, lookup.cache.masks, lookup.keys
    places, missing, size, missed = lookup.places, lookup.leftovers.indices, found.ids.size, 0
    out = make_room(found, size + SHORT_TOKENS * len(starts))
    for at in range(min(_AHEAD, len(starts))):
        _request(short, masks, text, starts[at], ends[at], keys[at * 4 :])
    for at in range(len(starts)):
        key = keys[(at & _AHEAD - 1) * 4 :]
        words, count = find_short(short, key[0], key[1], key[2])
        one, two = words[0], words[1]
        if at + _AHEAD < len(starts):
            _request(short, masks, text, starts[at + _AHEAD], ends[at + _AHEAD], key)
        unpack(one, starts[at], out, size, track)  # writing all four beats asking how many
        unpack(two, starts[at], out, size + 2, track)
        places[at], missing[missed] = size, at
        size, missed = size + count, missed + (count == 0)
    found.ids.size = size
    return missed


@inline
def _note_bounds(lookup: Lookup, starts: I32, missed: int, first: int, found: Found) -> None:
    """For each text that ends before the last of these pieces, note how many tokens precede
    that."""
    leftovers, text_ends = lookup.leftovers, filled(found.text_ends)
    at = leftover = extra = 0
    while (
        found.texts_done < len(text_ends) and text_ends[found.texts_done] <= starts[len(starts) - 1]
    ):
        while starts[at] < text_ends[found.texts_done]:
            at += 1
        while leftover < missed and leftovers.indices[leftover] < at:
            leftover, extra = leftover + 1, extra + leftovers.counts[leftover]
        append(found.bounds, found.total + lookup.places[at] - first + extra)
        found.texts_done += 1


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
    """Add the tokens of `pieces` to `found`. `text` must be padded."""
    leftovers = lookup.leftovers
    parts = pieces if leftovers.job.explain else _cut_long(model, text, pieces, lookup.parts)
    for at in range(0, parts.starts.size, ROUND):
        if found.total > found.enough:
            break
        stop, first = min(at + ROUND, parts.starts.size), found.ids.size
        starts, ends = parts.starts.items[at:stop], parts.ends.items[at:stop]
        if found.track:  # two copies of the loop, so that neither has to ask
            missed = _read_short(lookup, text, starts, ends, found, True)
        else:
            missed = _read_short(lookup, text, starts, ends, found, False)
        extra = 0
        if missed:
            extra = encode_leftovers(
                model, lookup.cache, leftovers, missed, text, starts, ends, pieces, found.track
            )
            lookup.statistics[1] += leftovers.job.pieces.starts.size
        lookup.statistics[0] += len(starts)
        _note_bounds(lookup, starts, missed, first, found)
        found.total += found.ids.size - first + extra
        if not found.keep:
            found.ids.size = 0
        elif missed:
            splice(leftovers, missed, extra, starts, lookup.places, found)
