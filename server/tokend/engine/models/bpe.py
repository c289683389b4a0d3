"""Byte-pair encoding: merge the two neighbours of lowest rank, until no two can merge.

Symbols are a linked list, and the ranks of their pairs are the leaves of a tournament tree with
sixteen children to a node. One vector instruction finds a node's winner, so a short piece's tree is
a single node, and a piece of any length takes O(n log n).
"""

from tokend.engine.maps import ABSENT, Map, get
from tokend.engine.models.job import ID_MASK, Job, emit, permits
from tokend.engine.trie import read_edge
from tokend.engine.utf8 import read_char
from tokend.native import I32, U8, Struct, append, inline, kernel, least_of_16, reserve

# A character's key in `Bpe.alphabet` is its label in a trie, with these where the model has affixes.
CONTINUES = 1 << 32
ENDS_WORD = 1 << 33

# The columns of `Bpe.chars`, which `whole_chars` explains.
CHAR_ID, LEFT_HAZARDS, RIGHT_HAZARDS = range(3)
CHAR_COLUMNS = 3
ASTRAL = 0x10000  # the last row, for all code points from here on

# A symbol's cells.
_ID, _START, _END, _PREVIOUS, _NEXT, _MERGED = range(6)
_CELLS = 6

# A tree's entries are `rank << 4 | place among its fifteen siblings`, so the least is also leftmost.
_NO_RANK = (1 << 27) - 1


class Bpe(Struct):
    pairs: Map  # left << 32 | right -> rank << 32 | merged
    alphabet: Map
    widths: U8  # of a character, by its first byte
    affixes: int  # which of CONTINUES and ENDS_WORD count
    unknown: int
    fuse_unknown: bool
    byte_ids: I32  # what an unknown character's bytes fall back to, or ABSENT
    chars: I32  # empty unless pieces can start from whole characters
    hazards: I32  # by byte


@inline
def _add_symbol(cells: I32, count: int, token: int, start: int, end: int) -> int:
    symbol = cells[count * _CELLS :]
    symbol[_ID], symbol[_START], symbol[_END] = token, start, end
    symbol[_PREVIOUS], symbol[_NEXT] = count - 1, count + 1
    return count + 1


@inline
def char_row(model: Bpe, char: int) -> I32:
    return model.chars[min(char, ASTRAL) * CHAR_COLUMNS :]


@inline
def is_undisturbed(model: Bpe, row: I32, piece: U8, start: int, end: int) -> bool:
    """Whether the character at `piece[start:end]` merges as it would alone."""
    before = model.hazards[piece[start - 1]] if start else 0
    after = model.hazards[piece[end]] if end < len(piece) else 0
    return not (row[LEFT_HAZARDS] & before | row[RIGHT_HAZARDS] & after)


@inline
def _spell(model: Bpe, piece: U8, cells: I32, by_chars: bool) -> int:
    """Write the symbols that merging starts from, and return their number."""
    at = count = 0
    unknown_start = unknown_end = 0
    while at < len(piece):
        start, token = at, ABSENT
        if by_chars and piece[at] & 0xC0 != 0x80:
            char, at = read_char(piece, start)
            row = char_row(model, char)
            if char < 0x80 or is_undisturbed(model, row, piece, start, at):
                token = row[CHAR_ID]
        if token == ABSENT:
            label, at = read_edge(model.widths, piece, start)
            affixes = CONTINUES * (start > 0) | ENDS_WORD * (at == len(piece))
            token = get(model.alphabet, label | affixes & model.affixes)
        if token == ABSENT:
            spelled = True
            for i in range(start, at):
                spelled &= model.byte_ids[piece[i]] != ABSENT
            for i in range(start, at if spelled else 0):
                count = _add_symbol(cells, count, model.byte_ids[piece[i]], i, i + 1)
            if spelled or model.unknown == ABSENT:
                continue
        if unknown_end and (token != ABSENT or not model.fuse_unknown):
            count = _add_symbol(cells, count, model.unknown, unknown_start, unknown_end)
            unknown_end = 0
        if token == ABSENT:
            unknown_start, unknown_end = unknown_start if unknown_end else start, at
        else:
            count = _add_symbol(cells, count, token, start, at)
    return (
        _add_symbol(cells, count, model.unknown, unknown_start, unknown_end)
        if unknown_end
        else count
    )


@inline
def _rank_pair(pairs: Map, cells: I32, tree: I32, left: int, right: int) -> None:
    found = get(pairs, cells[left * _CELLS + _ID] << 32 | cells[right * _CELLS + _ID])
    cells[left * _CELLS + _MERGED] = found
    tree[left] = (found >> 32 & _NO_RANK) << 4 | left & 15


@inline
def _replay(tree: I32, size: int, leaf: int) -> None:
    """Bring the nodes above a leaf up to date. The levels lie one after the other, leaves first."""
    level = 0
    while size > 16:
        above = level + (size + 15 & ~15)
        tree[above + (leaf >> 4)] = least_of_16(tree, level + (leaf & ~15)) & ~15 | leaf >> 4 & 15
        level, size, leaf = above, size + 15 >> 4, leaf >> 4


@inline
def _winner(tree: I32, size: int, top: int, height: int) -> tuple[int, int]:
    """The lowest rank, and the leftmost leaf that has it."""
    least = least_of_16(tree, top)
    leaf = least & 15
    for below in range(height - 1, -1, -1):
        top -= (size - 1 >> 4 * below) + 16 & ~15
        leaf = leaf << 4 | least_of_16(tree, top + (leaf << 4)) & 15
    return least >> 4, leaf


@kernel
def bpe(model: Bpe, piece: U8, job: Job, by_chars: bool) -> None:
    """`by_chars` takes the short cut of starting from whole characters, for valid UTF-8."""
    pairs, cells = model.pairs, reserve(job.cells, (len(piece) + 1) * _CELLS)
    size = _spell(model, piece, cells, by_chars and len(model.chars) > 0)
    top = height = 0
    while size - 1 >> 4 * height >= 16:
        top, height = top + ((size - 1 >> 4 * height) + 16 & ~15), height + 1
    tree = reserve(job.ranks, top + 16)
    for at in range(top + 16):
        tree[at] = _NO_RANK << 4
    for left in range(size - 1):
        _rank_pair(pairs, cells, tree, left, left + 1)
    for leaf in range(0, size if height else 0, 16):
        _replay(tree, size, leaf)

    while True:
        rank, left = _winner(tree, size, top, height)
        if rank == _NO_RANK:
            break
        symbol = cells[left * _CELLS :]
        before, right = symbol[_PREVIOUS], symbol[_NEXT]
        tree[left] = _NO_RANK << 4
        if permits(job, symbol[_MERGED]):
            gone = cells[right * _CELLS :]
            if job.explain:
                for value in (symbol[_ID], gone[_ID], rank, symbol[_MERGED] & ID_MASK):
                    append(job.merges, value)
            symbol[_ID], symbol[_END], symbol[_NEXT] = (
                symbol[_MERGED] & ID_MASK,
                gone[_END],
                gone[_NEXT],
            )
            tree[right] = _NO_RANK << 4
            cells[symbol[_NEXT] * _CELLS + _PREVIOUS] = left
            if symbol[_NEXT] < size:
                _rank_pair(pairs, cells, tree, left, symbol[_NEXT])
            if before >= 0:
                _rank_pair(pairs, cells, tree, before, left)
        if height:
            _replay(tree, size, left)
            if before >= 0 and before >> 4 != left >> 4:
                _replay(tree, size, before)
            if right >> 4 != left >> 4:
                _replay(tree, size, right)

    at = 0
    while at < size:
        symbol = cells[at * _CELLS :]
        emit(job, symbol[_ID], symbol[_START], symbol[_END])
        at = symbol[_NEXT]
