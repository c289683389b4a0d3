import pytest

from tokend.errors import InvalidInput
from tokend.formats import load
from tokend.training import WordTrainer
from tokend.training.statistics import Summary, TopToken, measure, plot_zipf

ZIPFIAN = ["a " * 12, "b " * 6, "c " * 4, "é " * 3]


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    (path,) = WordTrainer().train(["a b c d"]).save(tmp_path_factory.mktemp("words") / "t.json")
    return load(str(path)).tokenizer


def test_a_summary_has_the_figures_that_counting_by_hand_gives(words):
    assert measure({"words": words}, ZIPFIAN)["words"].summary(top=2) == Summary(
        token_count=25,
        bytes_per_token=53 / 25,
        unknown_rate=3 / 25,
        vocabulary_used=4,
        vocabulary_size=5,
        zipf_slope=pytest.approx(-1),
        top_tokens=[TopToken(1, b"a", 12), TopToken(2, b"b", 6)],
    )


def test_one_token_has_no_slope_and_none_is_refused(words):
    summary = measure({"words": words}, ["a a"])["words"].summary()
    assert (summary.zipf_slope, len(summary.top_tokens)) == (None, 1)
    with pytest.raises(InvalidInput, match="the corpus is empty"):
        measure({"words": words}, [" "])


def test_the_plot_names_each_tokenizer_with_its_slope(words, tmp_path):
    usages = measure({r"_$\odd$": words}, ZIPFIAN)
    plot_zipf(usages, tmp_path / "zipf.svg")
    assert r"_$\odd$ (slope -1.00)" in (tmp_path / "zipf.svg").read_text()
    with pytest.raises(InvalidInput, match=r"name it \.png"):
        plot_zipf(usages, tmp_path / "zipf.txt")
