"""Unigram: of all the ways to spell a piece in tokens, the one whose scores have the greatest sum.

Viterbi keeps the best path to each position, and extends it by every token that starts there. Ties
are common ("ooo" is "o oo" and "oo o"), and rounding decides them. So the sums are made as the
model's own library makes them: left to right, the earlier path keeping a tie, in 64-bit floats
for `tokenizers`, and for sentencepiece in 32-bit floats that start again from 0 when they get large.
"""

from collections.abc import Mapping

import numpy as np

from tokend.engine import description as d
from tokend.engine.models.job import ID_MASK, Job, emit, permits
from tokend.engine.trie import (
    LEAF,
    NOTHING,
    ROOT,
    Trie,
    build_trie,
    follow,
    longest_prefix,
    read_edge,
)
from tokend.errors import InvalidInput
from tokend.native import F64, I32, U8, Struct, inline, kernel, reserve, select

_RESTART_SUM = 100_000.0


class Unigram(Struct):
    tokens: Trie
    scores: F64
    unknown: int
    unknown_score: float
    byte_ids: I32  # what an unknown character's bytes fall back to, or NOTHING
    single_precision: bool


def build_unigram(
    model: d.Unigram, ids: Mapping[bytes, int], byte_ids: I32, byte_level: bool
) -> Unigram:
    unmatched = set(np.flatnonzero(np.isnan(model.scores)).tolist())
    return Unigram(
        tokens=build_trie(
            {t: i for t, i in ids.items() if i & ID_MASK not in unmatched}, byte_level
        ),
        scores=np.ascontiguousarray(model.scores),
        unknown=NOTHING if model.unknown is None else model.unknown,
        unknown_score=model.unknown_score,
        byte_ids=byte_ids,
        single_precision=model.library == "sentencepiece",
    )


@inline
def _offer(
    model: Unigram, best: F64, last: I32, start: int, end: int, token: int, total: float
) -> None:
    """Keep the path that ends with this token if it is the best so far to reach `end`."""
    if model.single_precision:
        total = float(np.float32(total))
    better = total > best[end]
    best[end] = select(better, total, best[end])
    last[2 * end] = select(better, token, last[2 * end])
    last[2 * end + 1] = select(better, start, last[2 * end + 1])


@inline
def _search(model: Unigram, piece: U8, job: Job) -> I32:
    """For each position: the last token of the best path to it, and where that token starts."""
    trie, scores = model.tokens, model.scores
    best, last = reserve(job.scores, len(piece) + 1), reserve(job.cells, 2 * len(piece) + 2)
    for at in range(len(piece) + 1):
        best[at] = -np.inf if at else 0.0
    start = reach = 0
    while start < len(piece):
        so_far = best[start]
        if model.single_precision and abs(so_far) > _RESTART_SUM:
            for at in range(start, reach + 1):
                best[at] = np.float32(best[at] - so_far)
        so_far, char_end = best[start], start + trie.widths[piece[start]]
        node, at, is_known = ROOT, start, False
        while node != LEAF and at < len(piece):
            label, at = read_edge(trie.widths, piece, at)
            node, token = follow(trie, node, label)
            if token != NOTHING and permits(job, token):
                _offer(
                    model, best, last, start, at, token & ID_MASK, so_far + scores[token & ID_MASK]
                )
                is_known |= at == char_end
        if not is_known:
            if model.unknown == NOTHING and so_far + model.unknown_score > best[char_end]:
                raise InvalidInput(
                    "a character is not in the vocabulary, and the model has no unknown token"
                )
            _offer(model, best, last, start, char_end, model.unknown, so_far + model.unknown_score)
        start, reach = char_end, max(reach, at)
    return last


@inline
def _emit_unknown(model: Unigram, piece: U8, start: int, end: int, job: Job) -> None:
    token, length = longest_prefix(model.tokens, piece[start:end])
    spelled = length < end - start or token != model.unknown
    for at in range(start, end):
        spelled &= model.byte_ids[piece[at]] != NOTHING
    if not spelled:
        emit(job, model.unknown, start, end)
        return
    for at in range(start, end):  # `tokenizers` gives each byte the span of the whole run
        span = (at, at + 1) if model.single_precision else (start, end)
        emit(job, model.byte_ids[piece[at]], span[0], span[1])


@kernel
def unigram(model: Unigram, piece: U8, job: Job) -> None:
    last = _search(model, piece, job)
    end, following = len(piece), 0
    while end:  # turn the path around: each token's start gives way to the next token's end
        start = last[2 * end + 1]
        last[2 * end + 1], following, end = following, end, start
    start, end = 0, following
    while end:
        token = last[2 * end]
        if token != model.unknown:
            emit(job, token, start, end)
        else:
            while last[2 * end + 1] and last[2 * last[2 * end + 1]] == model.unknown:
                end = last[2 * end + 1]
            _emit_unknown(model, piece, start, end, job)
        start, end = end, last[2 * end + 1]
