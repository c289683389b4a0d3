"""A tree that finds the leftmost of the lowest ranks, as ranks change.

A node has sixteen children, and one vector instruction finds the least of them. An entry is
`rank << 4 | place among its siblings`, so the least is also the leftmost. The levels lie one after
the other, leaves first, each filled up to a multiple of sixteen: a short piece has just the leaves.
"""

from tokend.native import I32, inline, least_of_16

NO_RANK = (1 << 27) - 1


@inline
def _level_size(leaves: int, level: int) -> int:
    return (leaves - 1 >> 4 * level) + 16 & ~15


@inline
def shape(leaves: int) -> tuple[int, int]:
    """Where the top level's sixteen entries begin, and how many levels lie below."""
    top = height = 0
    while _level_size(leaves, height) > 16:
        top, height = top + _level_size(leaves, height), height + 1
    return top, height


@inline
def set_rank(tree: I32, leaf: int, rank: int) -> None:
    tree[leaf] = rank << 4 | leaf & 15


@inline
def replay(tree: I32, leaves: int, leaf: int) -> None:
    """Bring the nodes above a leaf up to date."""
    start = level = 0
    while _level_size(leaves, level) > 16:
        least = least_of_16(tree, start + (leaf & ~15))
        start, level, leaf = start + _level_size(leaves, level), level + 1, leaf >> 4
        set_rank(tree[start:], leaf, least >> 4)


@inline
def winner(tree: I32, leaves: int, top: int, height: int) -> tuple[int, int]:
    """The lowest rank, and the leftmost leaf that has it."""
    least = least_of_16(tree, top)
    leaf = least & 15
    for level in range(height - 1, -1, -1):
        top -= _level_size(leaves, level)
        leaf = leaf << 4 | least_of_16(tree, top + (leaf << 4)) & 15
    return least >> 4, leaf
