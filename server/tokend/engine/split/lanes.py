"""Runs an automaton, `state = table[state + symbol]`, over many stretches of a text at once."""

from tokend.jit import U16, inline

_LANE, _SHORTEST_LANE = 124, 8
_Four = tuple[int, int, int, int]


@inline
def _step_four(table: U16, symbols: U16, states: U16, at: int, lane: int, now: _Four) -> _Four:
    a = states[at] = table[now[0] + symbols[at]]
    b = states[at + lane] = table[now[1] + symbols[at + lane]]
    c = states[at + 2 * lane] = table[now[2] + symbols[at + 2 * lane]]
    d = states[at + 3 * lane] = table[now[3] + symbols[at + 3 * lane]]
    return a, b, c, d


@inline
def _run_lanes(
    table: U16, symbols: U16, states: U16, first: int, lane: int, step: int, state: int
) -> int:
    """Run from `first` over eight lanes of `lane` symbols, and return the last state.

    One run would wait six cycles for each load, so the lanes run at once. Seven of them start from
    a guess, but these automata soon forget where they began: going on from the true state only
    until it meets the guessed one repairs them.
    """
    near = far = (state, state, state, state)
    lane, stop = lane * step, first + 8 * lane * step
    for at in range(first, first + lane, step):
        near = _step_four(table, symbols, states, at, lane, near)
        far = _step_four(table, symbols, states, at + 4 * lane, lane, far)
    for guessed in range(1, 8):
        at = first + guessed * lane
        state = states[at - step]
        while at != stop:
            state = table[state + symbols[at]]
            if state == states[at]:
                break
            states[at] = state
            at += step
    return states[stop - step]


@inline
def run(table: U16, symbols: U16, states: U16, state: int, step: int) -> None:
    """Run an automaton over `symbols` in the direction `step`, and keep its state after each."""
    at, left = 0 if step > 0 else len(symbols) - 1, len(symbols)
    while left >= 8 * _LANE:  # a constant length leaves the registers to the states
        state = _run_lanes(table, symbols, states, at, _LANE, step, state)
        at, left = at + 8 * _LANE * step, left - 8 * _LANE
    if left >= 8 * _SHORTEST_LANE:
        state = _run_lanes(table, symbols, states, at, left >> 3, step, state)
        at, left = at + (left & ~7) * step, left & 7
    for i in range(left):
        state = states[at + i * step] = table[state + symbols[at + i * step]]
