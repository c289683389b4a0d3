"""The kernel that takes a batch of texts through every stage.

    prepare   added tokens, normalizers and prefixes   text     -> segments
    split     the pre-tokenizer's patterns             segments -> pieces
    look_up   the cache, or else the model             pieces   -> tokens
    locate    spans in the caller's text and unit

A batch is one buffer, with SEPARATOR between its texts, so a thousand texts cost one call.
"""

from dataclasses import field
from typing import Any

import numpy as np

from tokend.engine.lookup import Found, Lookup, look_up
from tokend.engine.models.model import NO_MODEL, Model
from tokend.engine.offsets import locate
from tokend.engine.prepare import STAND_IN, Front, Prepared, prepare
from tokend.engine.split.splitter import Pieces, Scan, split_window
from tokend.engine.strings import PADDING
from tokend.engine.tokens import Tokens
from tokend.native import (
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
    reserve,
)

SEPARATOR = 0xFF  # never part of UTF-8
NO_LIMIT = 1 << 62

# What a call asks for, as bits. The bits from UNIT_SHIFT on hold a `Unit`.
PARSE_SPECIAL = 1
IDS = 2  # without it, tokens are only counted
SPANS = 4
WORDS = 8  # the piece that each token comes from
TEMPLATE = 16  # the template's tokens around each text
UNIT_SHIFT = 5

_PIECES_AT_ONCE = 512


class Pipeline(Struct):
    front: Front
    model: Model
    prefix: I32  # the template's ids around a single text
    suffix: I32


class Workspace(Struct):
    """All that a running call writes to. Its results stay here until the next call."""

    lookup: Lookup
    prepared: Prepared = field(default_factory=Prepared)
    scan: Scan = field(default_factory=Scan)
    waiting: Pieces = field(default_factory=Pieces)
    word_ends: Ints = field(default_factory=Ints)
    transcript: Bytes = field(default_factory=Bytes)  # the pieces' bytes, where there is no model
    source: Bytes = field(default_factory=Bytes)
    blocks: Ints = field(default_factory=Ints)
    shields: I32 = field(default_factory=lambda: np.empty(0, np.int32))  # see `prepare`
    found: Found = field(default_factory=Found)
    words: Ints = field(default_factory=Ints)
    counts: Ints = field(default_factory=Ints)  # of each text's tokens


@inline
def _flush(pipeline: Pipeline, space: Workspace, wanted: int) -> int:
    """Turn the waiting pieces into tokens, and return how many."""
    waiting, found = space.waiting, space.found
    before = found.ids.size
    text, starts, ends = space.prepared.text.items, filled(waiting.starts), filled(waiting.ends)
    if wanted & WORDS:
        extend(space.word_ends, ends)
    if pipeline.model.algorithm == NO_MODEL:  # a piece is one token, with its length for an id
        for i in range(len(starts)):
            extend(space.transcript, text[starts[i] : ends[i]])
            append(found.ids, ends[i] - starts[i])
        extend(found.starts, starts)
        extend(found.ends, ends)
    else:
        look_up(pipeline.model, space.lookup, text, waiting, found)
    count = found.ids.size - before
    waiting.starts.size = waiting.ends.size = 0
    if not wanted & IDS:
        found.ids.size = 0
    return count


@inline
def _tokenize(pipeline: Pipeline, space: Workspace, wanted: int, limit: int) -> int:
    """Split the prepared text and look up its pieces, until there are more than `limit` tokens."""
    text, ends, waiting = (
        space.prepared.text.items,
        filled(space.prepared.segment_ends),
        space.waiting,
    )
    count = at = start = segment = 0
    while segment < len(ends) and count <= limit:
        end = ends[segment]
        if text[start] == STAND_IN:
            append(waiting.starts, start)
            append(waiting.ends, end)
            at = end
        else:
            at = split_window(pipeline.front.splitter, space.scan, text[:end], start, at, waiting)
        if at == end:
            start, segment = end, segment + 1
        if segment == len(ends) or waiting.starts.size >= _PIECES_AT_ONCE:
            count += _flush(pipeline, space, wanted)
    return count


@inline
def _place(space: Workspace, text: U8, first: int, wanted: int) -> None:
    """Find the words and the spans of a text's tokens, which begin at `first`."""
    found, word = space.found, 0
    starts, ends = (
        found.starts.items[first : found.ids.size],
        found.ends.items[first : found.ids.size],
    )
    if wanted & WORDS:
        word_ends = filled(space.word_ends)
        for i in range(len(starts)):
            while word_ends[word] <= starts[i]:
                word += 1
            append(space.words, word)
    if wanted & SPANS:
        padded, origins = reserve(space.source, len(text) + PADDING), filled(space.prepared.origins)
        copy(padded, text)
        locate(padded, len(text), origins, wanted >> UNIT_SHIFT, starts, ends, space.blocks)


@entry
def run(pipeline: Pipeline, space: Workspace, batch: U8, wanted: int, limit: int) -> I32:
    """The ids of all the texts with IDS, and otherwise their counts, at most `limit + 1` each."""
    found, lookup = space.found, space.lookup
    found.ids.size = found.starts.size = found.ends.size = space.words.size = space.counts.size = 0
    found.track = wanted & (SPANS | WORDS) != 0
    parse_special = wanted & PARSE_SPECIAL != 0
    lookup.job.allow_special = parse_special and len(space.shields) == 0
    template = len(pipeline.prefix) + len(pipeline.suffix) if wanted & TEMPLATE else 0

    at = 0
    while at <= len(batch):
        text = batch[at : at + find_byte(batch[at:], SEPARATOR)]
        at += len(text) + 1
        first = found.ids.size
        space.word_ends.size = 0
        prepare(
            pipeline.front, text, space.prepared, parse_special, wanted & SPANS != 0, space.shields
        )
        if template and wanted & IDS:
            extend(found.ids, pipeline.prefix)
        count = template + _tokenize(pipeline, space, wanted, limit - template)
        if template and wanted & IDS:
            extend(found.ids, pipeline.suffix)
        append(space.counts, min(count, limit + 1))
        if found.track:
            _place(space, text, first, wanted)
    return filled(found.ids) if wanted & IDS else filled(space.counts)


@entry
def _details(space: Workspace, wanted: int) -> tuple[I32, I32, I32, I32]:
    """The rest of what `run` found: the texts' bounds among the ids, starts, ends and words."""
    texts, found = space.counts.size, space.found
    bounds, total = reserve(space.counts, texts + 1), 0
    for i in range(texts + 1):
        bounds[i], total = total, total + bounds[i]
    spans = found.ids.size if wanted & SPANS else 0
    return (
        bounds[: texts + 1],
        found.starts.items[:spans],
        found.ends.items[:spans],
        filled(space.words),
    )


def tokens(pipeline: Pipeline, space: Workspace, batch: Any, wanted: int) -> Tokens:
    ids = run.compiled(pipeline, space, batch, IDS | wanted, NO_LIMIT)
    return Tokens(ids, *_details.compiled(space, wanted))


@entry
def take_notes(space: Workspace) -> tuple[U8, I32]:
    """The transcript and the merges that have been noted since the last time."""
    notes = filled(space.transcript), filled(space.lookup.job.merges)
    space.transcript.size = space.lookup.job.merges.size = 0
    return notes
