"""Learns a Unigram vocabulary (Kudo, 2018): begin with many pieces, and keep the useful ones.

Each round takes a step of expectation-maximization, and then drops the quarter of the pieces that
the corpus would miss least. A piece's loss is how often it is used, times how much less probable
the best cut of it into other pieces is. A character has no such cut, so it always stays.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tokend.jit import F64
from tokend.training.lattice import Lattice

_SEEDS_A_PIECE = 10
_SURVIVING = 0.75
_USED = 0.5  # a piece that is expected fewer times than this goes at once


def seed(lattice: Lattice, size: int) -> None:
    """Keep the characters and the most frequent substrings, at least `size` pieces in all.

    A seed too rare to last does harm: it takes the uses of its parts, which are then dropped before
    it is. So their number follows `size`, not the corpus. A substring that is always followed by
    the same character yields to that longer one.
    """
    counts = lattice.counts.copy()
    as_frequent = counts == counts[lattice.shorter]
    counts[lattice.shorter[as_frequent & (lattice.lengths > 1)]] = 0
    counts[lattice.lengths == 1] = np.inf
    floor = max(1, counts[_best(counts, _SEEDS_A_PIECE * size)].min())
    lattice.keep(_best(counts, max(size, int(np.count_nonzero(counts >= floor)))))


def prune(lattice: Lattice, size: int) -> Iterator[F64]:
    """Shrink the lattice to `size` pieces, yielding the pieces' log probabilities in each round."""
    uses = lattice.counts * lattice.lengths
    while True:
        expected = lattice.expected_counts(uses / uses.sum())
        # Leaving one use out, as held-out text would, starves the pieces that only learn a rarity.
        uses = np.maximum(expected - 1, np.where(lattice.lengths == 1, _USED, 1e-6))
        scores = np.log(uses / uses.sum())
        yield scores
        if len(uses) <= size:
            return
        used = int(np.count_nonzero(expected >= _USED))
        gaps = (scores - lattice.alternatives(scores)).round(9)
        losses = (uses * gaps).astype(np.float32)  # rounded, so that noise breaks no tie
        kept = _best(losses, max(size, min(used, int(len(uses) * _SURVIVING))))
        lattice.keep(kept)
        uses = uses[kept]


def _best(values: NDArray[np.floating], count: int) -> NDArray[np.bool_]:
    """A mask of the `count` highest values, and of equals the first."""
    count = min(count, len(values))
    cut = np.partition(values, -count)[-count]
    mask: NDArray[np.bool_] = values > cut
    mask[np.flatnonzero(values == cut)[: count - np.count_nonzero(mask)]] = True
    return mask
