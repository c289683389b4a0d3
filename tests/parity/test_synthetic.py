"""Every feature of tokenizer.json, alone and in random company, against `tokenizers`."""

import json
import random

import pytest
import tokenizers

from tests.parity import synthetic, texts
from tests.parity.judges import Tokenizers
from tokend.formats import load


def label(options):
    return "-".join(str(value) for value in options.values())


@pytest.fixture
def rng(request):
    return random.Random(request.node.name)


@pytest.fixture
def check(tmp_path, rng):
    def check(file, more=()):
        path = tmp_path / "tokenizer.json"
        path.write_text(json.dumps(file))
        tokenizer, judge = (
            load(str(path)).tokenizer,
            Tokenizers(tokenizers.Tokenizer.from_file(str(path))),
        )
        for parse in (False, True):
            judge.check(tokenizer, [*synthetic.random_texts(rng, 100), *more], parse=parse)

    return check


@pytest.mark.parametrize("normalizer", synthetic.NORMALIZERS, ids=label)
def test_normalizer(check, rng, normalizer):
    check(synthetic.file(rng, normalizers=[normalizer]))


@pytest.mark.parametrize("splitter", synthetic.PRE_TOKENIZERS, ids=label)
def test_pre_tokenizer(check, rng, splitter):
    check(synthetic.file(rng, pre_tokenizers=[splitter]))


@pytest.mark.parametrize("name", synthetic.PUBLISHED_PATTERNS)
def test_published_pattern(check, rng, name):
    pattern = {"Regex": synthetic.PUBLISHED_PATTERNS[name]}
    splitter = synthetic.step("Split", pattern=pattern, behavior="Isolated", invert=False)
    check(synthetic.file(rng, pre_tokenizers=[splitter]), texts.SAMPLES)


@pytest.mark.parametrize("splitter", synthetic.BYTE_LEVELS, ids=label)
def test_byte_level(check, rng, splitter):
    check(synthetic.file(rng, synthetic.step("BPE"), pre_tokenizers=[splitter]))


def test_splits_after_byte_level_see_its_spelling_as_falcons_do(check, rng):
    splitters = [
        synthetic.step("Punctuation", behavior="Contiguous"),
        synthetic.BYTE_LEVELS[1],
        synthetic.step("Digits", individual_digits=False),  # "½" spells a byte of "好"
        synthetic.step("Split", pattern={"Regex": "[0-9]{3}"}, behavior="Isolated", invert=False),
    ]
    check(synthetic.file(rng, synthetic.step("BPE"), pre_tokenizers=splitters), ["你好, 12345!?"])


@pytest.mark.parametrize("model", synthetic.MODELS, ids=label)
def test_model(check, rng, model):
    check(synthetic.file(rng, model, pre_tokenizers=[synthetic.step("WhitespaceSplit")]))


@pytest.mark.parametrize("processor", synthetic.POST_PROCESSORS, ids=label)
def test_post_processor(check, rng, processor):
    splitters = [synthetic.BYTE_LEVELS[-1]]
    check(synthetic.file(rng, synthetic.step("BPE"), (), splitters, post_processor=processor))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("flag", synthetic.FLAGS)
def test_added_token_flag(check, rng, flag, normalized):
    added = [{"content": text, "normalized": normalized, flag: True} for text in synthetic.MARKERS]
    check(synthetic.file(rng, normalizers=[synthetic.step("Lowercase")], added=added))


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=pytest.mark.full if seed >= 40 else ()) for seed in range(600)],
)
def test_random_combination(check, rng, seed):
    check(synthetic.random_file(rng))
