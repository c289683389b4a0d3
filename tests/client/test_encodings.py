import pytest

from tokend_client import Batch, Encoding
from tokend_client import tokenizer_pb2 as pb


def encoding(*offsets, **columns):
    starts, ends = zip(*offsets, strict=True)
    return Encoding(pb.Encoding(ids=range(len(offsets)), starts=starts, ends=ends, **columns))


# [CLS] "ab" " " two tokens that share a character, [SEP] [PAD]
SINGLE = encoding((0, 0), (0, 2), (3, 4), (3, 4), (0, 0), (0, 0))
# [CLS] "ab" [SEP] and a window that starts at 10 in the second text, [SEP]
PAIR = encoding(
    (0, 0), (0, 2), (0, 0), (10, 12), (13, 15), (0, 0), sequence_ids=[-1, 0, -1, 1, 1, -1]
)


@pytest.mark.parametrize(
    ("characters", "tokens"),
    [((0, 1), (1, 2)), ((3, 4), (2, 4)), ((1, 99), (1, 4)), ((2, 3), None), ((1, 1), None)],
)
def test_characters_map_to_the_tokens_that_overlap_them(characters, tokens):
    assert SINGLE.token_span(*characters) == tokens


@pytest.mark.parametrize(
    ("tokens", "characters"),
    [((1, 2), (0, 2)), ((3, 4), (3, 4)), ((0, 6), (0, 4)), ((0, 1), None), ((4, 6), None)],
)
def test_tokens_map_to_their_characters_without_the_template(tokens, characters):
    assert SINGLE.char_span(*tokens) == characters


def test_each_text_of_a_pair_has_its_own_positions():
    assert PAIR.token_span(0, 14) == (1, 2)
    assert PAIR.token_span(0, 14, sequence=1) == (3, 5)
    assert PAIR.token_span(0, 10, sequence=1) is None
    assert PAIR.char_span(0, 6, sequence=1) == (10, 15)
    assert SINGLE.token_span(0, 1, sequence=1) is None


def test_a_column_that_was_not_asked_for_is_not_mistaken_for_an_empty_one():
    with pytest.raises(AttributeError, match="word_ids was not asked for"):
        _ = SINGLE.word_ids


def test_only_a_padded_batch_becomes_arrays():
    with pytest.raises(ValueError, match="padding"):
        Batch([SINGLE, encoding((0, 1))]).to_arrays()
