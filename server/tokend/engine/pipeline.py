"""The kernel that takes a batch of texts through every stage.

    prepare   added tokens, normalizers and prefixes   text     -> segments
    split     the pre-tokenizer's patterns             segments -> pieces
    look_up   the cache, or else the model             pieces   -> tokens
    place     spans in the caller's text and unit

A batch is one buffer, with SEPARATOR between its texts, so a thousand texts cost one call. Short
texts go through the stages together, and a long one a window at a time.
"""

from typing import Any

import numpy as np

from tokend.engine.found import Found, restart
from tokend.engine.lookup import Lookup, look_up
from tokend.engine.models.model import NO_MODEL, Model
from tokend.engine.offsets import convert, trace_back
from tokend.engine.pieces import Pieces, add_piece
from tokend.engine.prepare import STAND_IN, Front, Prepared, prepare
from tokend.engine.split.splitter import WINDOW, Scan, split_window
from tokend.engine.strings import PADDING
from tokend.engine.tokens import Tokens
from tokend.jit import (
    I32,
    U8,
    Bytes,
    Ints,
    Struct,
    append,
    copy,
    entry,
    extend,
    filled,
    find_byte,
    inline,
    new,
    reserve,
    zeros,
)

SEPARATOR = 0xFF  # never part of UTF-8
NO_LIMIT = 1 << 62

# What a call asks for, as bits. The bits from UNIT_SHIFT on hold a `Unit`.
PARSE_SPECIAL = 1
IDS = 2  # without it, tokens are only counted
SPANS = 4
WORDS = 8  # the piece that each token comes from
TEMPLATE = 16  # the template's tokens: in each count, or around the ids of a single text
UNIT_SHIFT = 5

_PIECES_AT_ONCE = 1024


class Pipeline(Struct):
    front: Front
    model: Model
    prefix: I32  # the template's ids around a single text
    suffix: I32


class Workspace(Struct):
    """All that a running call writes to. Its results stay here until the next call."""

    lookup: Lookup
    prepared: Prepared = new(Prepared)
    scan: Scan = new(Scan)
    waiting: Pieces = new(Pieces)
    word_ends: Ints = new(Ints)
    transcript: Bytes = new(Bytes)  # the pieces' bytes, where there is no model
    source: Bytes = new(Bytes)
    blocks: Ints = new(Ints)
    shields: I32 = zeros(0, np.int32)  # see `prepare`
    found: Found = new(Found)
    words: Ints = new(Ints)


@inline
def _gather(
    front: Front, space: Workspace, batch: U8, at: int, wanted: int, most_bytes: int
) -> int:
    """Prepare the text at `at`, and those after it that end within `most_bytes`. Returns where the
    next one starts."""
    prepared, found, stop = space.prepared, space.found, at + most_bytes
    prepared.text.size = prepared.origins.size = prepared.segment_ends.size = 0
    found.text_ends.size = found.texts_done = space.word_ends.size = 0
    parse_special, track = wanted & PARSE_SPECIAL != 0, wanted & SPANS != 0
    while at <= len(batch):
        end = at + find_byte(batch[at:], SEPARATOR)
        if end > stop and found.text_ends.size:
            break
        prepare(front, batch[at:end], prepared, parse_special, track, space.shields)
        append(found.text_ends, prepared.text.size)
        at = end + 1
    return at


@inline
def _flush(model: Model, space: Workspace, wanted: int) -> None:
    """Turn the waiting pieces into tokens."""
    waiting, found = space.waiting, space.found
    text, starts, ends = space.prepared.text.items, filled(waiting.starts), filled(waiting.ends)
    if wanted & WORDS:
        extend(space.word_ends, ends)
    if model.algorithm == NO_MODEL:  # a piece is one token, with its length for an id
        for i in range(len(starts)):
            extend(space.transcript, text[starts[i] : ends[i]])
            append(found.ids, ends[i] - starts[i])
        extend(found.starts, starts)
        extend(found.ends, ends)
        found.total += len(starts)
    else:
        look_up(model, space.lookup, text, waiting, found)
    waiting.starts.size = waiting.ends.size = 0


@inline
def _tokenize(pipeline: Pipeline, space: Workspace, wanted: int, limit: int) -> None:
    """Split the prepared texts and look up their pieces. A text on its own is left once it has
    more than `limit` tokens."""
    text, ends = space.prepared.text.items, filled(space.prepared.segment_ends)
    waiting, found = space.waiting, space.found
    found.enough = found.total + (limit if found.text_ends.size == 1 else NO_LIMIT)
    at = start = segment = 0
    while segment < len(ends) and found.total <= found.enough:
        end = ends[segment]
        if text[start] == STAND_IN:
            add_piece(waiting, start, end)
            at = end
        else:
            at = split_window(pipeline.front.splitter, space.scan, text[:end], start, at, waiting)
        if at == end:
            start, segment = end, segment + 1
        if segment == len(ends) or waiting.starts.size >= _PIECES_AT_ONCE:
            _flush(pipeline.model, space, wanted)
    for _ in range(found.texts_done, found.text_ends.size):
        append(found.bounds, found.total)


@inline
def _place(space: Workspace, texts: U8, wanted: int) -> None:
    """Find the words and the spans of the prepared texts' tokens."""
    found, word_ends, origins = space.found, filled(space.word_ends), filled(space.prepared.origins)
    text_ends, padded = filled(found.text_ends), reserve(space.source, len(texts) + PADDING)
    bounds = found.bounds.items[found.bounds.size - len(text_ends) - 1 :]
    copy(padded, texts)
    at = text_start = word = 0
    for text in range(len(text_ends)):
        starts = found.starts.items[bounds[text] : bounds[text + 1]]
        ends = found.ends.items[bounds[text] : bounds[text + 1]]
        while word < len(word_ends) and word_ends[word] <= text_start:
            word += 1
        first_word, size = word, find_byte(texts[at:], SEPARATOR)
        for i in range(len(starts) if wanted & WORDS else 0):
            while word_ends[word] <= starts[i]:
                word += 1
            append(space.words, word - first_word)
        if wanted & SPANS:
            trace_back(starts, ends, origins, text_start)
            convert(starts, ends, padded[at:], size, wanted >> UNIT_SHIFT, space.blocks)
        at, text_start = at + size + 1, text_ends[text]


@entry
def run(pipeline: Pipeline, space: Workspace, batch: U8, wanted: int, limit: int) -> I32:
    """The ids of all the texts with IDS, and otherwise their counts, at most `limit + 1` each."""
    found, job = space.found, space.lookup.leftovers.job
    restart(found, wanted & IDS != 0, wanted & (SPANS | WORDS) != 0)
    job.allow_special = wanted & PARSE_SPECIAL != 0 and len(space.shields) == 0
    space.words.size = 0
    template = len(pipeline.prefix) + len(pipeline.suffix) if wanted & TEMPLATE else 0
    if template and found.keep:
        extend(found.ids, pipeline.prefix)

    at, most_bytes = 0, 0 if pipeline.model.algorithm == NO_MODEL else WINDOW
    while at <= len(batch):
        start, at = at, _gather(pipeline.front, space, batch, at, wanted, most_bytes)
        _tokenize(pipeline, space, wanted, limit - template)
        if found.track:
            _place(space, batch[start : at - 1], wanted)

    if found.keep:
        extend(found.ids, pipeline.suffix[: len(pipeline.suffix) if template else 0])
        return filled(found.ids)
    counts = filled(found.bounds)
    for i in range(len(counts) - 1):
        counts[i] = min(counts[i + 1] - counts[i] + template, limit + 1)
    return counts[: len(counts) - 1]


@entry
def _details(space: Workspace, wanted: int) -> tuple[I32, I32, I32, I32]:
    """The rest of what `run` found: the texts' bounds among the ids, starts, ends and words."""
    found, spans = space.found, space.found.ids.size if wanted & SPANS else 0
    starts, ends = found.starts.items[:spans], found.ends.items[:spans]
    return filled(found.bounds), starts, ends, filled(space.words)


def tokens(pipeline: Pipeline, space: Workspace, batch: Any, wanted: int) -> Tokens:
    ids = run.compiled(pipeline, space, batch, IDS | wanted, NO_LIMIT)
    return Tokens(ids, *_details.compiled(space, wanted))


@entry
def take_notes(space: Workspace) -> tuple[U8, I32]:
    """The transcript and the merges that have been noted since the last time."""
    notes = filled(space.transcript), filled(space.lookup.leftovers.job.merges)
    space.transcript.size = space.lookup.leftovers.job.merges.size = 0
    return notes
