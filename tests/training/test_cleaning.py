import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokend.errors import InvalidInput
from tokend.training import Cleaner

PAGE = (
    "<!DOCTYPE html><title>Tea</title><style>p > a { color: red }</style>"
    "<H1 class='a>b'>Fish &amp; chips</H1><script>if (a < b) say('</p>')</script>"
    "<p>caf&eacute; <b>au</b> l<i>ai</i>t<!-- <p>no</p> --><br/>&#x1F994;&lt;b&gt;</p>"
    "<table><tr><td>1<td>2<tr><td>3</table><template><p>no</p></template>"
)


def test_a_page_becomes_its_text_with_blocks_on_their_own_lines():
    assert Cleaner()(PAGE) == "Tea\nFish & chips\ncafé au lait\n🦔<b>\n1 2\n3"


def test_chosen_tags_stay_without_their_attributes():
    cleaned = Cleaner(keep_tags=["h1", "<B>"], keep_categories=["L"])(PAGE)
    assert cleaned.startswith("Tea\n<h1>Fish  chips</h1>\ncafé <b>au</b> lait\n")


@given(st.integers(1, 40))
def test_a_page_may_come_in_parts_cut_anywhere(size):
    parts = [PAGE[start : start + size] for start in range(0, len(PAGE), size)]
    assert "".join(Cleaner().stream(parts)) == Cleaner()(PAGE)


@pytest.mark.parametrize(
    "text",
    [
        "नमस्ते दुनिया, สวัสดีครับ, שָׁלוֹם, e\u0301",
        "می\u200cخواهم ක්\u200dෂ 👩\u200d🔬 \u200fمرحبا \U000323b0 \ue000",
        "  def f():\r\n\t\treturn\u00a01\u3000\x85\n\n\f\n",
        "AT&T says 1 < 2 > 0, and R&D",
        "if x<y then " * 20_000,
    ],
    ids=lambda text: ascii(text[:8]),
)
def test_the_default_harms_no_text(text):
    assert Cleaner()(text) == text


def test_control_characters_go_by_default():
    assert Cleaner()("a\0b\x07\x7f\tc") == "ab\tc"


def test_chosen_categories_stay_with_all_white_space():
    assert Cleaner(keep_categories=["L", "M", "Nd"])("कि, 42½ $\tok!\n") == "कि 42 \tok\n"


@pytest.mark.parametrize("markup", ["<![if x]>", "<![ 1]>", "<![odd]>", "<?xml?>", "<script/>"])
def test_stray_markup_is_dropped(markup):
    assert Cleaner()(f"a{markup}b") == "ab"


def test_an_unknown_category_is_refused():
    with pytest.raises(InvalidInput, match="'Letters' is not a Unicode category"):
        Cleaner(keep_categories=["Letters"])
