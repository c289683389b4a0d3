"""A tree that finds the leftmost of the lowest ranks, as ranks change.

A node has 32 children, and a few vector instructions find the least of them. An entry is
`rank << 5 | place among its siblings`, so the least is also the leftmost. The levels lie one after
the other, leaves first, each filled up to a multiple of 32: a short piece has just the leaves.
"""

from tokend.jit import I32, inline, least_of_32

FAN, _BITS, _PLACE = 32, 5, 31
NO_RANK = (1 << 31 - _BITS) - 1


@inline
def _level_size(leaves: int, level: int) -> int:
    return (leaves - 1 >> _BITS * level) + FAN & ~_PLACE


@inline
def shape(leaves: int) -> tuple[int, int]:
    """Where the top level begins, and how many levels lie below it."""
    top = height = 0
    while _level_size(leaves, height) > FAN:
        top, height = top + _level_size(leaves, height), height + 1
    return top, height


@inline
def set_rank(tree: I32, leaf: int, rank: int) -> None:
    tree[leaf] = rank << _BITS | leaf & _PLACE


@inline
def replay(tree: I32, leaves: int, leaf: int) -> None:
    """Bring the nodes above a leaf up to date."""
    start = level = 0
    while _level_size(leaves, level) > FAN:
        least = least_of_32(tree, start + (leaf & ~_PLACE))
        start, level, leaf = start + _level_size(leaves, level), level + 1, leaf >> _BITS
        set_rank(tree[start:], leaf, least >> _BITS)


@inline
def winner(tree: I32, leaves: int) -> tuple[int, int]:
    """The lowest rank, and the leftmost leaf that has it."""
    top, height = shape(leaves)
    least = least_of_32(tree, top)
    leaf = least & _PLACE
    while height:
        height -= 1
        top -= _level_size(leaves, height)
        leaf = leaf << _BITS | least_of_32(tree, top + (leaf << _BITS)) & _PLACE
    return least >> _BITS, leaf
