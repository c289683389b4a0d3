"""A priority queue of pairs of tokens: the highest score first, and of equals the lowest ids.

It is a binary heap that knows where each pair stands, so that a score can change in place.
"""

from tokend.jit import Floats, Ints, Struct, append, inline, kernel


class Ranking(Struct):
    heap: Ints
    # For each pair, by its number:
    lefts: Ints
    rights: Ints
    scores: Floats
    places: Ints


@kernel
def enter(ranking: Ranking, left: int, right: int) -> int:
    """Number a new pair, and put it last with a score of zero."""
    pair = ranking.heap.size
    append(ranking.heap, pair)
    append(ranking.places, pair)
    append(ranking.lefts, left)
    append(ranking.rights, right)
    append(ranking.scores, 0.0)
    return pair


@kernel
def rescore(ranking: Ranking, pair: int, score: float) -> None:
    heap, size, place = ranking.heap.items, ranking.heap.size, ranking.places.items[pair]
    rises = score > ranking.scores.items[pair]
    ranking.scores.items[pair] = score
    while True:
        other = (place - 1) >> 1 if rises else 2 * place + 1
        if not rises and other + 1 < size and _precedes(ranking, heap[other + 1], heap[other]):
            other += 1
        if not 0 <= other < size or _precedes(ranking, pair, heap[other]) != rises:
            break
        heap[place] = heap[other]
        ranking.places.items[heap[place]] = place
        place = other
    heap[place] = pair
    ranking.places.items[pair] = place


@inline
def _precedes(ranking: Ranking, a: int, b: int) -> bool:
    scores, lefts, rights = ranking.scores.items, ranking.lefts.items, ranking.rights.items
    if scores[a] != scores[b]:
        return bool(scores[a] > scores[b])
    return bool(lefts[a] < lefts[b] if lefts[a] != lefts[b] else rights[a] < rights[b])
