import numpy as np
import pytest
from hypothesis import given

from tests.training import naive
from tokend.training.counting import Words
from tokend.training.lattice import Lattice


def test_the_loss_of_the_hugs_is_170_4_with_or_without_ug():
    lattice = Lattice(Words.of(naive.HUGS))
    lattice.keep(lattice.lengths < 3)
    scores = np.log(lattice.counts / lattice.counts.sum())
    assert round(lattice.loss(scores), 1) == 170.4

    others = np.array(lattice.pieces()) != "ug"
    lattice.keep(others)
    assert (others.sum(), round(lattice.loss(scores[others]), 1)) == (12, 170.4)


@given(naive.corpora(longest=20))
def test_it_holds_the_characters_and_the_frequent_substrings(words):
    lattice = Lattice(Words.of(words), min_count=12)
    expected = {p: n for p, n in naive.substrings(words).items() if n >= 12 or len(p) == 1}
    assert dict(zip(lattice.pieces(), lattice.counts, strict=True)) == expected


@given(naive.corpora(longest=7))
def test_expected_counts_weigh_every_cut(words):
    lattice = Lattice(Words.of(words))
    lattice.keep((lattice.lengths == 1) | (lattice.counts % 3 > 0))
    probabilities = lattice.counts / lattice.counts.sum()
    expected = naive.expected_counts(words, dict(zip(lattice.pieces(), probabilities, strict=True)))
    assert lattice.expected_counts(probabilities) == pytest.approx(list(expected.values()))


def test_a_long_word_of_improbable_characters_does_not_underflow():
    word = "".join(map(chr, np.random.default_rng(0).integers(0x4E00, 0x4E40, 5000))) * 2
    lattice = Lattice(Words.of({word: 1}), min_count=2)
    counts = lattice.expected_counts(np.where(lattice.lengths == 16, 1e-6, 1e-16))
    assert counts @ lattice.lengths == pytest.approx(len(word))
