"""Every option of a SentencePiece model that bears on ids, against the library."""

import io
import random

import pytest
import sentencepiece

from tests.parity import synthetic, texts
from tests.parity.judges import SentencePiece
from tokend.formats import load

OPTIONS = {
    "plain": {},
    "no dummy prefix": {"add_dummy_prefix": False},
    "all white space": {"remove_extra_whitespaces": False, "allow_whitespace_only_pieces": True},
    "no map": {"normalization_rule_name": "identity"},
    "case folding": {"normalization_rule_name": "nmt_nfkc_cf"},
    "byte fallback": {"byte_fallback": True},
    "pieces across words": {"split_by_whitespace": False},
    "user-defined symbols": {"user_defined_symbols": ["<m>", "<m>>", "ab1", "ﬁ", "▁▁", "\n", "▁c"]},
    "control symbols": {"control_symbols": ["<m>", "ab1"], "pad_id": 3},
}


@pytest.mark.parametrize("algorithm", ["unigram", "bpe", "char"])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_option(tmp_path, algorithm, options):
    rng, model = random.Random(0), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(synthetic.random_texts(rng, 300)),
        model_writer=model,
        model_type=algorithm,
        vocab_size=400,
        hard_vocab_limit=False,
        character_coverage=0.98,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    path = tmp_path / "tokenizer.model"
    path.write_bytes(model.getvalue())
    given = synthetic.random_texts(rng, 200) + texts.SAMPLES
    SentencePiece(path).check(load(str(path)).tokenizer, given)
