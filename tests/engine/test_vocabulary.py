import pytest

from tokend.engine.description import AddedToken, Description, WordLevel
from tokend.engine.vocabulary import Vocabulary
from tokend.errors import InvalidInput, ModelError


def vocabulary(*added):
    tokens = [b"a", None, b"", b"\xff", b"old"]
    return Vocabulary(Description(tokens, WordLevel(None), added_tokens=added))


VOCABULARY = vocabulary(AddedToken(4, "new"), AddedToken(7, "<end>", special=True))


def test_tokens_and_ids_map_both_ways():
    tokens = {0: b"a", 2: b"", 3: b"\xff", 4: b"new", 7: b"<end>"}
    assert VOCABULARY.pieces(list(tokens)) == list(tokens.values())
    assert [VOCABULARY.id_of(token) for token in tokens.values()] == list(tokens)
    assert (VOCABULARY.token(7), VOCABULARY.id_of(b"old")) == (b"<end>", None)
    assert (VOCABULARY.size, VOCABULARY.special_tokens) == (8, {"<end>": 7})
    assert VOCABULARY.pieces([]) == []


@pytest.mark.parametrize(
    ("id", "cause"), [(1, "gap"), (5, "gap"), (8, "outside"), (-1, "outside"), (2**70, "outside")]
)
def test_an_id_without_a_token_is_named(id, cause):
    with pytest.raises(InvalidInput, match=f"id {id} is .*{cause}"):
        VOCABULARY.pieces([0, id])


@pytest.mark.parametrize("id", [-1, 10**9])
def test_a_stray_id_in_a_model_is_refused(id):
    with pytest.raises(ModelError, match="ids must lie between"):
        vocabulary(AddedToken(id, "x"))
