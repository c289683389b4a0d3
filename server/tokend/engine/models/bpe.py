"""Byte-pair encoding: merge the two neighbours of lowest rank, until no two can merge.

A piece's symbols are a linked list between two sentinels, and the ranks of their pairs are the
leaves of a `tournament`, so a piece of any length takes O(n log n). Pieces advance in step: each
makes one merge and asks for the ranks of its two new pairs, then each collects them.
"""

from tokend.engine.maps import ABSENT, Map, announce, collect, get, request
from tokend.engine.models.job import ID_MASK, SPECIAL, Job, emit, end_piece, permits, piece_at
from tokend.engine.models.tournament import NO_RANK, replay, set_rank, shape, winner
from tokend.engine.trie import read_edge
from tokend.engine.utf8 import read_char
from tokend.native import I32, U8, Struct, append, inline, kernel, reserve

# A character's key in `Bpe.alphabet` is its label in a trie, with these where the model has
# affixes.
CONTINUES = 1 << 32
ENDS_WORD = 1 << 33

# The columns of `Bpe.chars`, which `whole_chars` explains.
CHAR_ID, LEFT_HAZARDS, RIGHT_HAZARDS = range(3)
CHAR_COLUMNS = 3
ASTRAL = 0x10000  # the last row, for all code points from here on

# A symbol's cells. _MERGED holds a slot of `Bpe.pairs` until that has been collected.
_ID, _START, _END, _PREVIOUS, _NEXT, _MERGED = range(6)
_CELLS = 6
_SENTINEL = SPECIAL  # an id that is in no pair

# A piece's state: where its symbols and its tree begin, the tree's shape, and its last merge.
_BASE, _LEAVES, _TOP, _HEIGHT, _LEFT, _RIGHT = range(6)
_STATE_CELLS = 6
_IN_STEP = 64  # pieces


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
    """Write the symbols that merging starts from, and return the last sentinel's place."""
    at = unknown_start = unknown_end = 0
    count = _add_symbol(cells, 0, _SENTINEL, 0, 0)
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
    if unknown_end:
        count = _add_symbol(cells, count, model.unknown, unknown_start, unknown_end)
    return _add_symbol(cells, count, _SENTINEL, at, at) - 1


@inline
def _pair_at(cells: I32, left: int) -> int:
    return cells[left * _CELLS + _ID] << 32 | cells[cells[left * _CELLS + _NEXT] * _CELLS + _ID]


@inline
def _request(pairs: Map, cells: I32, left: int) -> None:
    cells[left * _CELLS + _MERGED] = request(pairs, _pair_at(cells, left))


@inline
def _collect(pairs: Map, cells: I32, tree: I32, left: int, job: Job) -> None:
    found = collect(pairs, _pair_at(cells, left), cells[left * _CELLS + _MERGED])
    if found & (SPECIAL | 1 << 62) == SPECIAL and not permits(job, found):
        found = ABSENT
    cells[left * _CELLS + _MERGED] = found & ID_MASK
    set_rank(tree, left, found >> 32 & NO_RANK)


@inline
def _begin(model: Bpe, text: U8, job: Job, first: int, states: I32, by_chars: bool) -> None:
    """Spell the pieces from `first` on that `states` has room for, and rank all their pairs."""
    base, pairs = 0, model.pairs
    for at in range(0, len(states), _STATE_CELLS):
        piece, state = piece_at(job, text, first + at // _STATE_CELLS), states[at:]
        cells = reserve(job.cells, (base + len(piece) + 2) * _CELLS)[base * _CELLS :]
        leaves = _spell(model, piece, cells, by_chars)
        for left in range(1, leaves - 1):
            _request(pairs, cells, left)
        top, height = shape(leaves + 1)
        state[_BASE], state[_LEAVES], state[_TOP], state[_HEIGHT] = base, leaves + 1, top, height
        base += top + 16
    trees = reserve(job.ranks, base)
    for at in range(base):
        set_rank(trees, at, NO_RANK)
    for at in range(0, len(states), _STATE_CELLS):
        base, leaves = states[at + _BASE], states[at + _LEAVES]
        for left in range(1, leaves - 2):
            _collect(pairs, job.cells.items[base * _CELLS :], trees[base:], left, job)
        for leaf in range(0, leaves if leaves > 16 else 0, 16):
            replay(trees[base:], leaves, leaf)


@inline
def _merge(pairs: Map, cells: I32, tree: I32, state: I32, job: Job) -> bool:
    """Make the piece's next merge, if it has one."""
    rank, left = winner(tree, state[_LEAVES], state[_TOP], state[_HEIGHT])
    if rank == NO_RANK:
        return False
    symbol = cells[left * _CELLS :]
    right = symbol[_NEXT]
    gone = cells[right * _CELLS :]
    if job.explain:
        for value in (symbol[_ID], gone[_ID], rank, symbol[_MERGED]):
            append(job.merges, value)
    symbol[_ID], symbol[_END], symbol[_NEXT] = symbol[_MERGED], gone[_END], gone[_NEXT]
    cells[symbol[_NEXT] * _CELLS + _PREVIOUS] = left
    announce(pairs, _pair_at(cells, symbol[_PREVIOUS]))
    announce(pairs, _pair_at(cells, left))
    state[_LEFT], state[_RIGHT] = left, right
    return True


@inline
def _rank_again(pairs: Map, cells: I32, tree: I32, state: I32, job: Job) -> None:
    """Bring the tree up to date with the piece's last merge."""
    left, right, leaves = state[_LEFT], state[_RIGHT], state[_LEAVES]
    before = cells[left * _CELLS + _PREVIOUS]
    _collect(pairs, cells, tree, before, job)
    _collect(pairs, cells, tree, left, job)
    set_rank(tree, right, NO_RANK)
    if leaves > 16:
        replay(tree, leaves, before)
        replay(tree, leaves, right)
        if before >> 4 < left >> 4 < right >> 4:
            replay(tree, leaves, left)


@kernel
def bpe(model: Bpe, text: U8, job: Job, by_chars: bool) -> None:
    """`by_chars` takes the short cut of starting from whole characters, for valid UTF-8."""
    room, pairs = reserve(job.states, _IN_STEP * (1 + _STATE_CELLS)), model.pairs
    for first in range(0, job.pieces.starts.size, _IN_STEP):
        count = min(_IN_STEP, job.pieces.starts.size - first)
        going, states = room[:count], room[_IN_STEP:][: count * _STATE_CELLS]
        _begin(model, text, job, first, states, by_chars and len(model.chars) > 0)
        cells, trees = job.cells.items, job.ranks.items
        for i in range(count):
            going[i] = i * _STATE_CELLS
        while len(going):
            count = 0
            for i in range(len(going)):
                state, going[count] = states[going[i] :], going[i]
                count += _merge(
                    pairs, cells[state[_BASE] * _CELLS :], trees[state[_BASE] :], state, job
                )
            going = going[:count]
            for i in range(count):
                state = states[going[i] :]
                symbols = cells[state[_BASE] * _CELLS :]
                _request(pairs, symbols, symbols[state[_LEFT] * _CELLS + _PREVIOUS])
                _request(pairs, symbols, state[_LEFT])
            for i in range(count):
                state = states[going[i] :]
                _rank_again(
                    pairs, cells[state[_BASE] * _CELLS :], trees[state[_BASE] :], state, job
                )
        for at in range(0, len(states), _STATE_CELLS):
            symbols = cells[states[at + _BASE] * _CELLS :]
            symbol = symbols[symbols[_NEXT] * _CELLS :]
            while symbol[_ID] != _SENTINEL:
                emit(job, symbol[_ID], symbol[_START], symbol[_END])
                symbol = symbols[symbol[_NEXT] * _CELLS :]
            end_piece(job)
