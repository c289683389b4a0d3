"""Cuts a text down to a budget.

The first n tokens of a text, cut out and encoded again, need not be n tokens. So offsets only
propose a cut, and the result is counted by itself before it is returned.
"""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from tokend.budget.cuts import room_for_text, whole_character
from tokend.engine.tokenizer import Tokenizer
from tokend.engine.tokens import Tokens, Unit
from tokend.errors import InvalidInput


class Keep(Enum):
    START = "start"
    END = "end"
    BOTH = "both"


class Truncated(NamedTuple):
    """`text` is the input with the marker in place of `input[removed_start:removed_end]`."""

    text: str
    token_count: int
    removed_start: int
    removed_end: int


def truncate(
    tokenizer: Tokenizer,
    texts: Sequence[str],
    max_tokens: int,
    *,
    keep: Keep = Keep.START,
    marker: str = "",
    add_special_tokens: bool = True,
) -> list[Truncated]:
    template_size = tokenizer.template_size if add_special_tokens else 0
    room = room_for_text(max_tokens, template_size)
    if (marker_size := tokenizer.count(marker, add_special_tokens=False)) > room:
        raise InvalidInput(f"the marker needs {marker_size} tokens, but only {room} are left")
    counts = tokenizer.count_batch(texts, add_special_tokens=False, limit=room).tolist()
    results = (
        Truncated(text, count, len(text), len(text))
        if count <= room
        else _cut(tokenizer, text, room, keep, marker, marker_size)
        for text, count in zip(texts, counts, strict=True)
    )
    return [result._replace(token_count=result.token_count + template_size) for result in results]


def _cut(
    tokenizer: Tokenizer, text: str, room: int, keep: Keep, marker: str, marker_size: int
) -> Truncated:
    allowance, step = room - marker_size, 1
    head = _edge(tokenizer, text, room, front=True)[0] if keep != Keep.END else None
    tail, tail_start = (
        _edge(tokenizer, text, room, front=False) if keep != Keep.START else (None, 0)
    )
    while allowance > 0:
        from_tail = {Keep.START: 0, Keep.END: allowance, Keep.BOTH: allowance // 2}[keep]
        start, end = 0, len(text)
        if head:
            start = whole_character(text, int(head.starts[allowance - from_tail]), 0)
        if tail and from_tail:
            end = whole_character(text, tail_start + int(tail.ends[-from_tail - 1]), len(text))
        kept = text[:start] + marker + text[max(start, end) :]
        if (count := tokenizer.count(kept, add_special_tokens=False)) <= room:
            return Truncated(kept, count, start, max(start, end))
        allowance -= max(count - room, step // 4)
        step *= 2
    return Truncated(marker, marker_size, 0, len(text))


def _edge(tokenizer: Tokenizer, text: str, room: int, *, front: bool) -> tuple[Tokens, int]:
    """The tokens of enough of one end of the text to pass `room`, and where that part starts."""
    size = 6 * room + 128
    while True:
        start = 0 if front else max(0, len(text) - size)
        tokens = tokenizer.tokenize([text[start : start + size]], unit=Unit.CODE_POINTS)
        if size >= len(text) or len(tokens.ids) > room + 16:  # the last few feel the cut
            return tokens, start
        size *= 4
