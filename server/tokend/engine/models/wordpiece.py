"""WordPiece, which takes the longest token again and again, and vocabularies of whole words."""

from collections.abc import Mapping

from tokend.engine import description as d
from tokend.engine.models.job import Job, emit, end_piece, permits, piece_at
from tokend.engine.trie import LEAF, NOTHING, ROOT, Trie, build_trie, follow, read_edge
from tokend.errors import InvalidInput
from tokend.native import U8, Struct, inline, kernel


class WordPiece(Struct):
    starts: Trie
    continuations: Trie  # without their prefix
    unknown: int
    max_chars: int


def build_wordpiece(
    model: d.WordPiece | d.WordLevel, ids: Mapping[bytes, int], byte_level: bool
) -> WordPiece:
    """A word-level model is WordPiece without continuations."""
    continuations, max_chars = {}, 1 << 31
    if isinstance(model, d.WordPiece):
        prefix, max_chars = model.continuing_prefix.encode(), min(model.max_word_chars, max_chars)
        continuations = {t.removeprefix(prefix): i for t, i in ids.items() if t.startswith(prefix)}
    return WordPiece(
        starts=build_trie(ids, byte_level),
        continuations=build_trie(continuations, byte_level),
        unknown=NOTHING if model.unknown is None else model.unknown,
        max_chars=max_chars,
    )


@inline
def _is_too_long(model: WordPiece, word: U8) -> bool:
    at = count = 0
    while len(word) > model.max_chars >= count and at < len(word):
        at, count = at + model.starts.widths[word[at]], count + 1
    return count > model.max_chars


@inline
def _encode(model: WordPiece, word: U8, job: Job) -> None:
    """If any part of the word is no token, all of it is the unknown token."""
    trie, start, token = model.starts, 0, NOTHING if _is_too_long(model, word) else 0
    first = job.tokens.size
    while token != NOTHING and start < len(word):
        node, at, token, end = ROOT, start, NOTHING, start
        while node != LEAF and at < len(word):
            label, at = read_edge(trie.widths, word, at)
            node, value = follow(trie, node, label)
            if value != NOTHING and permits(job, value):
                token, end = value, at
        emit(job, token, start, end)
        trie, start = model.continuations, end
    if token == NOTHING:
        if model.unknown == NOTHING:
            raise InvalidInput(
                "a word is not in the vocabulary, and the model has no unknown token"
            )
        job.tokens.size = first
        emit(job, model.unknown, 0, len(word))


@kernel
def wordpiece(model: WordPiece, text: U8, job: Job) -> None:
    for index in range(job.pieces.starts.size):
        _encode(model, piece_at(job, text, index), job)
        end_piece(job)
