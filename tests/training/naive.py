"""The trainers as a textbook gives them: slow, and plainly right. Each takes {word: count}."""

from collections import Counter
from fractions import Fraction
from itertools import pairwise
from math import inf, log, prod

import numpy as np
from hypothesis import strategies as st

HUGS = {"hug": 10, "pug": 12, "lug": 5, "bug": 4, "dug": 5}


def corpora(letters="abé漢", longest=9):
    return st.dictionaries(
        st.text(letters, min_size=1, max_size=longest), st.integers(1, 20), min_size=1, max_size=12
    )


def merges(words, alphabet, *, likelihood=False, min_count=1, prefix=""):
    """Every merge there is, for words given as tuples of tokens, and the tokens after them."""
    tokens, learned = list(alphabet), []
    while True:
        singles, pairs = Counter(), Counter()
        for word, count in words.items():
            for token in word:
                singles[token] += count
            for pair in pairwise(word):
                pairs[pair] += count
        scores = {
            (a, b): Fraction(count, singles[a] * singles[b] if likelihood else 1)
            for (a, b), count in pairs.items()
            if count >= min_count
        }
        if not scores:
            return learned, tokens
        a, b = min(scores, key=lambda pair: (-scores[pair], *map(tokens.index, pair)))
        learned.append([a, b])
        tokens.append(a + b.removeprefix(prefix))
        words = {joined(word, (a, b), tokens[-1]): count for word, count in words.items()}


def joined(word, pair, token):
    if len(word) < 2:
        return word
    if word[:2] == pair:
        return (token, *joined(word[2:], pair, token))
    return (word[0], *joined(word[1:], pair, token))


def substrings(words):
    counts = Counter()
    for word, count in words.items():
        for start in range(len(word)):
            for end in range(start + 1, min(start + 16, len(word)) + 1):
                counts[word[start:end]] += count
    return counts


def cuts(word, pieces):
    if not word:
        yield []
    for end in range(1, len(word) + 1):
        if word[:end] in pieces:
            yield from ([word[:end], *rest] for rest in cuts(word[end:], pieces))


def expected_counts(words, probabilities):
    expected = dict.fromkeys(probabilities, 0.0)
    for word, count in words.items():
        chances = [(cut, prod(map(probabilities.get, cut))) for cut in cuts(word, probabilities)]
        total = sum(chance for _, chance in chances)
        for cut, chance in chances:
            for piece in cut:
                expected[piece] += count * chance / total
    return expected


def unigram(words, size):
    """{piece: log probability} for `size` pieces."""
    for floor in (min(words.values()) + 1, 2):
        counts = {p: n for p, n in substrings(words).items() if n >= floor or len(p) == 1}
        if len(counts) >= size:
            break
    redundant = {piece[:-1] for piece in counts if counts[piece] == counts.get(piece[:-1])}
    seeds = {p: inf if len(p) == 1 else n * (p not in redundant) for p, n in counts.items()}
    common = [n for n in seeds.values() if n >= max(1, seeds[best(seeds, 10 * size)[-1]])]
    uses = {p: counts[p] * len(p) for p in best(seeds, max(size, len(common)))}
    while True:
        expected = expected_counts(words, {p: n / sum(uses.values()) for p, n in uses.items()})
        uses = {p: max(n - 1, 0.5 if len(p) == 1 else 1e-6) for p, n in expected.items()}
        scores = {p: log(n / sum(uses.values())) for p, n in uses.items()}
        if len(uses) == size:
            return scores
        losses = {}
        for piece, score in scores.items():
            others = [sum(map(scores.get, cut)) for cut in cuts(piece, scores) if len(cut) > 1]
            losses[piece] = np.float32(uses[piece] * round(score - max(others, default=-inf), 9))
        used = sum(n >= 0.5 for n in expected.values())
        uses = {p: uses[p] for p in best(losses, max(size, min(used, len(uses) * 3 // 4)))}


def best(values, count):
    return sorted(values, key=lambda piece: (-values[piece], len(piece), piece))[:count]
