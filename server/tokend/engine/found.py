"""Where a call's tokens pile up."""

from tokend.jit import I32, Ints, Struct, append, inline, new, reserve


class Found(Struct):
    ids: Ints = new(Ints)
    starts: Ints = new(Ints)  # as many as there are ids, whatever `size` says
    ends: Ints = new(Ints)
    keep: bool = True  # otherwise the tokens are only counted
    track: bool = False  # whether `starts` and `ends` are wanted
    total: int = 0
    enough: int = 0  # with a greater total, counting may stop
    bounds: Ints = new(Ints)  # `total` as it stood at each text's end
    text_ends: Ints = new(Ints)  # of the texts now in the prepared buffer
    texts_done: int = 0  # how many of those are in `bounds`


@inline
def restart(found: Found, keep: bool, track: bool) -> None:
    found.ids.size = found.starts.size = found.ends.size = found.bounds.size = found.total = 0
    found.keep, found.track = keep, track
    append(found.bounds, 0)


@inline
def make_room(found: Found, size: int) -> tuple[I32, I32, I32]:
    """The ids, starts and ends, with room for `size` tokens."""
    spans = size if found.track else 0
    return reserve(found.ids, size), reserve(found.starts, spans), reserve(found.ends, spans)
