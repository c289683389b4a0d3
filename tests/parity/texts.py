"""Text on which tokenizers are apt to disagree."""

from hypothesis import strategies as st

SAMPLES = [
    "",
    " ",
    "Hello, how are u tday?",
    "  She said: \"I'LL pay $1,234,567.89 — won't you?\"  \r\n\r\n\tYes.\n",
    "def f(x):\n\tif x['a'] >= 0x1F:  # ½²\n        return x/2\n\n\n",
    "山东淄博吃烧烤，鬱蒼とした森🦔をｶﾞｰﾄﾞする。한국어 한글",
    "Ελληνικά ΟΔΟΣ İstanbul Straße Việt Nam Привет, мир! naïve cafe\u0301",
    "مرحبا بالعالم ﷺ नमस्ते दुनिया สวัสดีครับ ກະລຸນາ",
    "👩‍👩‍👧‍👦 🇯🇵🇫🇷 ❤️‍🔥 👍🏽 1️⃣",
    "何！……ﬁne ㍿ Ⅷ ™ ｆｕｌｌ\u3000width\u00a0space\u200bzero\u00adsoft\ufeff\ufffd",
    "\x00\x01\x04!?\x1c\x7f\x85\u2028 ▁under▁▁score ##hash Ġ <0x41>",
    "sooooo " + "." * 23 + " " + "a" * 101 + " " + "ab" * 300 + " " * 70 + "1234567890" * 3,
    "a\u1c89's y\U000323b0's a\u1df6\u0323 \u0295'ſ \u212a",
]

FRAGMENTS = [
    *" \t\n\r\x0b\x00\x85\xa0\u2003\u3000\u200b\u200d\ufeff\ufffd▁",
    *"aeAZ019.,!'\"-_/#<|>$éßİſǅΣⅧ½²ﬁ㍿！…中ーあｶﾞ한ᄒ🦔❤",
    *"\u0301\u0323\u0308\u0345\u1161\u11ab\u093f\u0e31\ufe0f\U0001f3fd\U0001f1ef",
    *("  ", "    ", "\r\n", "\n\n", "'s", "'LL", "'ve", " the", "The", "ing", "123", "...", "ooo"),
]


def texts(markers=()):
    """Tricky fragments, any characters, and `markers` whole or cut short."""
    fragments = [st.sampled_from(FRAGMENTS), st.sampled_from(FRAGMENTS), st.text(max_size=4)]
    if markers:
        fragments.append(st.sampled_from([*markers, *(marker[:-1] for marker in markers)]))
    return st.lists(st.one_of(fragments), max_size=24).map("".join)


def sweep():
    """Every code point before a contraction, which tells letters from the rest.

    In the planes that hold characters, also after a letter, after a space and before a digit.
    """
    for start in (*range(0, 0xD800, 64), *range(0xE000, 0x110000, 64)):
        context = "a{0}'s {0}1\n" if start >> 16 in (0, 1, 2, 3, 14) else "{0}'s"
        yield "".join(context.format(chr(code)) for code in range(start, start + 64))
