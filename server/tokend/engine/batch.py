"""Texts as the pipeline takes them: UTF-8, with a separator between one and the next."""

from collections.abc import Sequence

from tokend.engine.normalize.draft import MAX_TEXT_BYTES
from tokend.engine.pipeline import SEPARATOR
from tokend.errors import InvalidInput, LimitExceeded

_SEPARATOR = bytes([SEPARATOR])


def join(texts: Sequence[str]) -> bytes:
    try:
        batch = _SEPARATOR.join(map(str.encode, texts))
    except UnicodeEncodeError as error:
        place = f"text {texts.index(error.object)} has a lone surrogate at character {error.start}"
        raise InvalidInput(f"{place}, so it is not valid Unicode") from None
    if len(batch) > MAX_TEXT_BYTES // 4:
        raise LimitExceeded(f"the texts take {len(batch):,} bytes, and the limit is 256 MiB")
    return batch
