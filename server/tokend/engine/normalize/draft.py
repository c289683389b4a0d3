"""A text being rewritten, with the place in the caller's text that each of its bytes came from.

A step reads `draft.text` from left to right and calls `edit` for what it changes. Nothing is copied
unless it does.
"""

import numpy as np

from tokend.errors import LimitExceeded
from tokend.jit import (
    I32,
    U8,
    Bytes,
    Ints,
    Struct,
    extend,
    filled,
    inline,
    kernel,
    new,
    reserve,
    zeros,
)

MAX_TEXT_BYTES = 1 << 30  # positions are int32


class Version(Struct):
    text: Bytes = new(Bytes)
    origins: Ints = new(Ints)


class Draft(Struct):
    text: U8 = zeros(0, np.uint8)
    origins: I32 = zeros(0, np.int32)  # empty unless tracked
    done: int = 0  # how much of `text` the next version accounts for
    next: Version = new(Version)
    spare: Version = new(Version)  # may hold `text`


@kernel
def edit(draft: Draft, start: int, end: int, replacement: U8, source: int) -> None:
    """Put `replacement` in place of `text[start:end]`, as coming from the character at `source`."""
    version = draft.next
    if version.text.size + len(replacement) > MAX_TEXT_BYTES:
        raise LimitExceeded("the text grows past 1 GiB when normalized")
    if start > draft.done:
        extend(version.text, draft.text[draft.done : start])
    size = version.text.size
    text = reserve(version.text, size + len(replacement))
    for i in range(len(replacement)):
        text[size + i] = replacement[i]
    version.text.size = size + len(replacement)
    if len(draft.origins):
        extend(version.origins, draft.origins[draft.done : start])
        origins = reserve(version.origins, size + len(replacement))
        for i in range(len(replacement)):
            origins[size + i] = draft.origins[source]
        version.origins.size = size + len(replacement)
    draft.done = end


@inline
def discard(draft: Draft) -> None:
    """Forget the edits since the last commit."""
    draft.done = draft.next.text.size = draft.next.origins.size = 0


@inline
def commit(draft: Draft) -> None:
    """Make the edits since the last commit the draft's text."""
    version = draft.next
    if draft.done or version.text.size:
        edit(draft, len(draft.text), len(draft.text), draft.text[:0], 0)
        draft.text, draft.origins = filled(version.text), filled(version.origins)
        draft.next, draft.spare = draft.spare, version
        discard(draft)


@inline
def crop(draft: Draft, start: int, end: int) -> None:
    draft.text = draft.text[start:end]
    if len(draft.origins):
        draft.origins = draft.origins[start:end]
