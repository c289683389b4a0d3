"""One piece on its way through a model."""

from dataclasses import field

from tokend.native import Floats, Ints, Struct, inline, reserve

SPECIAL = 1 << 21  # set beside the id of a special token, in a model's tables
ID_MASK = SPECIAL - 1


class Job(Struct):
    tokens: Ints = field(default_factory=Ints)  # id, start, end, id, start, end...
    allow_special: bool = False
    met_special: bool = False  # so the tokens depend on `allow_special`
    explain: bool = False
    merges: Ints = field(default_factory=Ints)  # when explaining: left, right, rank, merged...
    cells: Ints = field(default_factory=Ints)
    ranks: Ints = field(default_factory=Ints)
    scores: Floats = field(default_factory=Floats)


@inline
def emit(job: Job, token: int, start: int, end: int) -> None:
    size = job.tokens.size
    tokens = reserve(job.tokens, size + 3)
    tokens[size], tokens[size + 1], tokens[size + 2] = token & ID_MASK, start, end
    job.tokens.size = size + 3


@inline
def permits(job: Job, token: int) -> bool:
    """Whether text may become this token, which may carry the SPECIAL bit."""
    if token & SPECIAL:
        job.met_special = True
        return job.allow_special
    return True
