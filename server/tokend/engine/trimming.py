"""Leaves a token's outer spaces out of its span, as RoBERTa's post-processor does.

In "a  dog", "Ġdog" then covers 3:6 rather than 2:6, and the lone "Ġ" nothing. `tokenizers` moves an
offset by as many characters as the token has spaces, whatever the text has there, and so do we.
"""

from collections.abc import Sequence

import numpy as np

from tokend.engine import alphabet, unicode
from tokend.engine.description import Description, Unigram
from tokend.engine.tokens import Tokens, Unit
from tokend.engine.vocabulary import Vocabulary
from tokend.native import I32, U8, U16, U32, Struct, entry, inline

_INSIDE, _CHARACTER, _SPACE = 0, 1, 2  # what begins at an offset
_ADDED = 0xFFFF  # such a token takes in the spaces beside it, so they are counted in the text
_UTF8, _UTF16 = int(Unit.UTF8_BYTES), int(Unit.UTF16_UNITS)


class _Spaces(Struct):
    leading: U16  # by id
    trailing: U16
    marks: U8  # by code point; the last stands for all above
    keep_prefix: bool


class Trimmer:
    def __init__(self, description: Description, vocabulary: Vocabulary) -> None:
        spaces = "".join(unicode.listed(unicode.chars("Space"))) + alphabet.spell(b" ")
        spell = alphabet.spell if description.byte_level else bytes.decode
        tokens = [spell(token or b"") for token in description.tokens]
        leading, trailing = np.zeros((2, vocabulary.size), np.uint16)
        leading[: len(tokens)] = [len(token) - len(token.lstrip(spaces)) for token in tokens]
        trailing[: len(tokens)] = [len(token) - len(token.rstrip(spaces)) for token in tokens]
        model = description.model  # only Unigram's unknown token goes by the text that it covers
        by_name = None if isinstance(model, Unigram) else model.unknown
        leading[[id for id in vocabulary.added if id != by_name]] = _ADDED
        marks = np.full(ord(max(spaces)) + 2, _CHARACTER, np.uint8)
        marks[list(map(ord, spaces))] = _SPACE
        keep = description.post_processor.keep_prefix_space
        self._spaces = _Spaces(leading=leading, trailing=trailing, marks=marks, keep_prefix=keep)

    def trim(self, tokens: Tokens, texts: Sequence[str], inputs: I32, unit: Unit) -> Tokens:
        """`tokens` with their spans trimmed. Its sequence `i` comes from `texts[inputs[i]]`."""
        text = "".join(texts)
        codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        sizes = np.fromiter(map(len, texts), np.int32, len(texts))
        wide = unit != Unit.CODE_POINTS and not text.isascii()
        marks = np.zeros(len(text) * (4 if wide else 1) + 1, np.uint8)
        origins = np.empty(len(texts), np.int32)
        _mark.compiled(self._spaces, codes, sizes, unit, marks, origins)
        starts, ends = tokens.starts.copy(), tokens.ends.copy()
        _trim.compiled(
            self._spaces, tokens.ids, tokens.bounds, origins[inputs], marks, starts, ends
        )
        return Tokens(tokens.ids, tokens.bounds, starts, ends, tokens.words)


@entry
def _mark(spaces: _Spaces, codes: U32, sizes: I32, unit: int, marks: U8, origins: I32) -> None:
    """Note what begins at each offset of the joined texts, and where each text does."""
    known, at = spaces.marks, 0
    for i in range(len(sizes)):
        origins[i] = at
        for k in range(sizes[i]):
            code = codes[k]
            marks[at] = known[min(code, len(known) - 1)]
            at += 1
            if code >= 0x80 and unit == _UTF8:
                at += 1 + (code >= 0x800) + (code >= 0x10000)
            elif code >= 0x10000 and unit == _UTF16:
                at += 1
        codes = codes[sizes[i] :]
    marks[at] = _CHARACTER


@inline
def _move(marks: U8, at: int, limit: int, step: int, count: int) -> int:
    """`at`, moved by `count` characters in the direction of `step`, but not past `limit`."""
    while count and at != limit:
        at += step
        count -= marks[at] != _INSIDE
    return at


@inline
def _outer_spaces(marks: U8) -> tuple[int, int]:
    leading, trailing, seen = 0, 0, False
    for at in range(len(marks)):
        if marks[at] == _CHARACTER:
            trailing, seen = 0, True
        elif marks[at] == _SPACE:
            leading, trailing = leading + (not seen), trailing + 1
    return leading, trailing


@entry
def _trim(
    spaces: _Spaces, ids: I32, bounds: I32, origins: I32, marks: U8, starts: I32, ends: I32
) -> None:
    for i in range(len(origins)):
        text = marks[origins[i] :]
        for k in range(bounds[i], bounds[i + 1]):
            start, end = starts[k], ends[k]
            leading, trailing = spaces.leading[ids[k]], spaces.trailing[ids[k]]
            if leading == _ADDED:
                leading, trailing = _outer_spaces(text[start:end])
            if leading == 1 and spaces.keep_prefix and (k == bounds[i] or start == 0):
                leading = 0
            starts[k] = start = _move(text, start, end, 1, leading)
            # A token with more spaces than the text has characters up to its end keeps that end.
            if trailing and _move(text, end, 0, -1, trailing - 1) > 0:
                ends[k] = _move(text, end, start, -1, trailing)
