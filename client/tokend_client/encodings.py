"""Encoded texts. They stay in protobuf's compact form until a column is read."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from tokend_client import tokenizer_pb2 as pb

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

T = TypeVar("T")

Extra = Literal[
    "offsets",
    "pieces",
    "type_ids",
    "attention_mask",
    "special_tokens_mask",
    "sequence_ids",
    "word_ids",
]


class _Column(Generic[T]):
    """A value for each token, made a list when first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, encoding: "Encoding", owner: type) -> list[T]:
        values: list[T] = getattr(encoding._message, self._name)[:]
        if len(values) != len(encoding):
            raise AttributeError(f"{self._name} was not asked for: see `include`")
        vars(encoding)[self._name] = values
        return values


class Encoding:
    """The tokens of a text, a pair or an overflow window."""

    ids = _Column[int]()
    starts = _Column[int]()
    ends = _Column[int]()
    pieces = _Column[bytes]()
    type_ids = _Column[int]()
    attention_mask = _Column[int]()
    special_tokens_mask = _Column[int]()
    sequence_ids = _Column[int]()
    word_ids = _Column[int]()

    def __init__(self, message: pb.Encoding, input_index: int = 0) -> None:
        self._message = message
        self.input_index = input_index
        """Which text of a `Batch` this comes from."""

    def __len__(self) -> int:
        return len(self._message.ids)

    def __repr__(self) -> str:
        return f"<Encoding of {len(self)} tokens>"

    @cached_property
    def offsets(self) -> list[tuple[int, int]]:
        """Where each token starts and ends in its text. Padding and the template's are (0, 0)."""
        return list(zip(self.starts, self.ends, strict=True))

    def token_span(self, start: int, end: int, *, sequence: int = 0) -> tuple[int, int] | None:
        """The tokens that overlap `text[start:end]`, half open, or None if none does.

        `sequence` is 1 for the second text of a pair.
        """
        low, high = self._sequences.get(sequence, (0, 0))
        first = bisect_right(self.ends, start, low, high)
        stop = bisect_left(self.starts, end, low, high)
        return (first, stop) if start < end and first < stop else None

    def char_span(self, first: int, stop: int, *, sequence: int = 0) -> tuple[int, int] | None:
        """What tokens `first:stop` cover of a text, half open, or None if none comes from it."""
        low, high = self._sequences.get(sequence, (0, 0))
        first, stop, _ = slice(first, stop).indices(len(self))
        first, stop = max(first, low), min(stop, high)
        return (self.starts[first], self.ends[stop - 1]) if first < stop else None

    @cached_property
    def _sequences(self) -> dict[int, tuple[int, int]]:
        """The run of tokens from each text. A lone text's are those that end after its start."""
        owners = self._message.sequence_ids[:] or [0 if end else -1 for end in self.ends]
        return {
            owner: (owners.index(owner), len(owners) - owners[::-1].index(owner))
            for owner in (0, 1)
            if owner in owners
        }


class Batch(list[Encoding]):
    """The encodings of some texts, each followed by its overflow windows."""

    def to_arrays(self) -> "dict[str, NDArray[np.int64]]":
        """Each column of a padded batch as a matrix, a row an encoding. Needs NumPy."""
        import numpy as np

        if len(set(map(len, self))) > 1:
            raise ValueError("the encodings differ in length: ask for padding")
        messages = [encoding._message for encoding in self]
        filled = [field.name for field, _ in messages[0].ListFields()] if messages else []
        arrays: dict[str, Any] = {
            name: np.array([getattr(message, name) for message in messages], np.int64)
            for name in dict.fromkeys(["ids", *filled, "input_index"])
            if name != "pieces"
        }
        return arrays
