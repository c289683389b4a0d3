"""The pieces of a round that have no short slot in the cache.

They are looked for in the long slots, all at once. Those that aren't there either go to the model
together, each only once however often it stands in the round. Then their tokens are spliced in
among the others.
"""

from dataclasses import field
from typing import Any

import numpy as np

from tokend.engine.cache import (
    KEY_WORDS,
    LONG_BYTES,
    LONG_TOKENS,
    Cache,
    find_long,
    long_key,
    remember,
    same_key,
    unpack,
)
from tokend.engine.found import Found, make_room
from tokend.engine.models.job import Job, clear, permitted
from tokend.engine.models.model import Model, run_model, unmergeable_token
from tokend.engine.prepare import STAND_IN, read_stand_in
from tokend.engine.split.splitter import Pieces
from tokend.engine.trie import NOTHING
from tokend.native import I32, I64, U8, Struct, append, copy, inline, kernel, reserve

ROUND = 2048  # pieces

_NO_SLOT = -1  # for a piece that the cache must not hold
_MODEL = -1  # in `sources`; otherwise that names the leftover with the same tokens, itself perhaps


def _array(size: int, dtype: type[np.generic] = np.int32) -> Any:
    return field(default_factory=lambda: np.zeros(size, dtype))


class Leftovers(Struct):
    indices: I32 = _array(ROUND + 1)  # among the round's pieces
    keys: I64 = _array(ROUND * KEY_WORDS, np.int64)
    slots: I32 = _array(ROUND)
    sources: I32 = _array(ROUND)
    latest: I32 = _array(1024)  # by hash: a leftover that may have the same key
    firsts: I32 = _array(ROUND)  # each one's tokens are `tokens[first : first + count]`
    counts: I32 = _array(ROUND)
    tokens: Found = field(default_factory=Found)  # with spans inside their pieces
    job: Job = field(default_factory=Job)


@inline
def _is_whole(pieces: Pieces, start: int, end: int) -> bool:
    starts, low, high = pieces.starts.items, 0, pieces.starts.size - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if starts[middle] < start else (low, middle)
    return starts[low] == start and pieces.ends.items[low] == end


@inline
def _keep(state: Leftovers, leftover: int, tokens: I32) -> None:
    """`tokens` are as a `Job` has them."""
    size, count = state.tokens.ids.size, len(tokens) // 3
    ids, starts, ends = make_room(state.tokens, size + count)
    for i in range(count):
        ids[size + i] = tokens[3 * i]
        if state.tokens.track:
            starts[size + i], ends[size + i] = tokens[3 * i + 1], tokens[3 * i + 2]
    state.firsts[leftover], state.counts[leftover], state.tokens.ids.size = (
        size,
        count,
        size + count,
    )


@inline
def _recall(cache: Cache, state: Leftovers, leftover: int) -> bool:
    """Find the piece's tokens in its long slot, or find it among the earlier leftovers."""
    slot, key, size = (
        state.slots[leftover],
        state.keys[leftover * KEY_WORDS :],
        state.tokens.ids.size,
    )
    words, count = find_long(cache, slot, key)
    if count:
        out = make_room(state.tokens, size + LONG_TOKENS)
        for word in range(LONG_TOKENS // 2):
            unpack(words[word], 0, out, size + 2 * word, state.tokens.track)
        state.firsts[leftover], state.counts[leftover], state.tokens.ids.size = (
            size,
            count,
            size + count,
        )
        return True
    place = slot >> 4 & len(state.latest) - 1
    earlier, state.latest[place] = state.latest[place], leftover
    if (
        earlier < leftover
        and state.slots[earlier] == slot
        and same_key(state.keys[earlier * KEY_WORDS :], key)
    ):
        state.sources[leftover] = earlier
        return True
    return False


@inline
def _whole_token(
    model: Model, state: Leftovers, leftover: int, text: U8, start: int, end: int, pieces: Pieces
) -> int:
    """The one token that the piece is, whatever the model would make of it, or NOTHING."""
    if text[start] == STAND_IN:
        return read_stand_in(text[start:])
    token = permitted(state.job, unmergeable_token(model, text[start:end]))
    if token != NOTHING and len(model.joints):
        # As a part of a longer piece, the same text has other tokens.
        state.slots[leftover] = _NO_SLOT
        return token if _is_whole(pieces, start, end) else NOTHING
    return token


@kernel
def encode_leftovers(
    model: Model,
    cache: Cache,
    state: Leftovers,
    missed: int,
    text: U8,
    starts: I32,
    ends: I32,
    pieces: Pieces,
    track: bool,
) -> int:
    """Find the tokens of the first `missed` leftovers, and return how many they are. `starts` and
    `ends` are the round's, and are `pieces` or parts of them."""
    job, indices, slots, sources, keys = (
        state.job,
        state.indices,
        state.slots,
        state.sources,
        state.keys,
    )
    clear(job)
    state.tokens.ids.size, state.tokens.track = 0, track
    for i in range(missed):
        start, end = starts[indices[i]], ends[indices[i]]
        fits = end - start <= LONG_BYTES and not job.explain
        slots[i] = long_key(cache, text, start, end, keys[i * KEY_WORDS :]) if fits else _NO_SLOT

    for i in range(missed):
        start, end, sources[i] = starts[indices[i]], ends[indices[i]], i
        if slots[i] != _NO_SLOT and _recall(cache, state, i):
            continue
        token = _whole_token(model, state, i, text, start, end, pieces)
        if token == NOTHING:
            append(job.pieces.starts, start)
            append(job.pieces.ends, end)
            sources[i] = _MODEL
            continue
        alone = reserve(job.cells, 3)[:3]
        alone[0], alone[1], alone[2] = token, 0, end - start
        _keep(state, i, alone)
        if slots[i] != _NO_SLOT and not job.met_special:
            remember(cache, text, start, end, slots[i], keys[i * KEY_WORDS :], alone)

    if job.pieces.starts.size:
        run_model(model, text, job)
    total = piece = 0
    for i in range(missed):
        if sources[i] == _MODEL:
            tokens = job.tokens.items[job.bounds.items[piece] : job.bounds.items[piece + 1]]
            _keep(state, i, tokens)
            if slots[i] != _NO_SLOT and not job.met_special:
                remember(
                    cache,
                    text,
                    starts[indices[i]],
                    ends[indices[i]],
                    slots[i],
                    keys[i * KEY_WORDS :],
                    tokens,
                )
            piece += 1
        else:
            state.firsts[i], state.counts[i] = state.firsts[sources[i]], state.counts[sources[i]]
        total += state.counts[i]
    return total


@kernel
def splice(
    state: Leftovers, missed: int, extra: int, starts: I32, places: I32, found: Found
) -> None:
    """Make room in `found` for the `extra` tokens of the leftovers, last first, and put them in."""
    stop, own = found.ids.size, make_room(state.tokens, 0)
    found.ids.size += extra
    out = make_room(found, stop + extra)
    for i in range(missed - 1, -1, -1):
        place, first, count = places[state.indices[i]], state.firsts[i], state.counts[i]
        for column in range(3 if found.track else 1):
            target, shift = out[column], starts[state.indices[i]] if column else 0
            copy(target[place + extra :], target[place:stop])
            for k in range(count):
                target[place + extra - count + k] = own[column][first + k] + shift
        stop, extra = place, extra - count
