"""What a tokenizer does, as plain data: every file format is read into a `Description`.

The stages and their options carry the names that Hugging Face's `tokenizers` gave them, and mean
the same. Patterns are regular expressions in Oniguruma's syntax, so a literal must be escaped.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# Normalizers


@dataclass(frozen=True)
class UnicodeForm:
    form: Literal["NFC", "NFD", "NFKC", "NFKD"]


@dataclass(frozen=True)
class Lowercase:
    pass


@dataclass(frozen=True)
class StripAccents:
    pass


@dataclass(frozen=True)
class Nmt:
    pass


@dataclass(frozen=True)
class BertNormalizer:
    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool = True
    lowercase: bool = True


@dataclass(frozen=True)
class Strip:
    left: bool
    right: bool


@dataclass(frozen=True)
class Replace:
    pattern: str
    content: str


@dataclass(frozen=True)
class Prepend:
    text: str


@dataclass(frozen=True)
class Precompiled:
    """SentencePiece's character map, applied to graphemes as `tokenizers` applies it."""

    charsmap: bytes


@dataclass(frozen=True)
class SentencePieceNormalizer:
    """The sentencepiece library's own normalizer, which also turns spaces into ▁."""

    charsmap: bytes
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    protected: tuple[str, ...] = ()  # user-defined symbols, which the map leaves alone


Normalizer = (
    UnicodeForm
    | Lowercase
    | StripAccents
    | Nmt
    | BertNormalizer
    | Strip
    | Replace
    | Prepend
    | Precompiled
    | SentencePieceNormalizer
)

# Pre-tokenizers

Behavior = Literal["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


@dataclass(frozen=True)
class Split:
    pattern: str
    behavior: Behavior = "Isolated"
    invert: bool = False
    spelled: bool = False  # it follows ByteLevel, so it sees each byte as a character of `alphabet`


@dataclass(frozen=True)
class Metaspace:
    replacement: str = "▁"
    prepend_scheme: Literal["always", "first", "never"] = "always"
    split: bool = True


@dataclass(frozen=True)
class PrefixSpace:
    """ByteLevel's `add_prefix_space`: each piece so far gets a leading space if it has none."""


PreTokenizer = Split | Metaspace | PrefixSpace

# Models. `Description.tokens` is their vocabulary.


@dataclass(frozen=True, eq=False)
class Bpe:
    """Byte-pair encoding. The lowest rank merges first, and the leftmost of equal ranks.

    Give `merges`, rows of (left id, right id, merged id) in rank order, or else `ranks`, one for
    each id: then any two neighbours that spell a token merge, at its rank, unless that is -1.
    """

    merges: NDArray[np.int32] | None = None
    ranks: NDArray[np.int32] | None = None
    ignore_merges: bool = False  # a piece that is a token stays whole
    unknown: int | None = None  # without one, what the vocabulary can't spell is dropped
    fuse_unknown: bool = False
    byte_fallback: bool = False  # to the tokens <0x00> to <0xFF>
    continuing_prefix: str = ""
    end_of_word_suffix: str = ""


@dataclass(frozen=True)
class WordPiece:
    unknown: int
    continuing_prefix: str = "##"
    max_word_chars: int = 100


@dataclass(frozen=True, eq=False)
class Unigram:
    scores: NDArray[np.float64]  # one for each id; NaN for a token that text never matches
    unknown: int | None
    unknown_score: float
    byte_fallback: bool = False
    library: Literal["tokenizers", "sentencepiece"] = "tokenizers"  # whose arithmetic breaks ties


@dataclass(frozen=True)
class WordLevel:
    unknown: int | None


Model = Bpe | WordPiece | Unigram | WordLevel


@dataclass(frozen=True)
class AddedToken:
    id: int
    content: str
    special: bool = False
    normalized: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False


# Post-processor


@dataclass(frozen=True)
class Slot:
    """A place in a template: the first text ("A"), the second ("B"), or a token's id."""

    content: Literal["A", "B"] | int
    type_id: int = 0


@dataclass(frozen=True)
class PostProcessor:
    single: tuple[Slot, ...] = (Slot("A"),)
    pair: tuple[Slot, ...] = (Slot("A"), Slot("B", 1))
    trim_offsets: bool = False  # leave a token's outer white space out of its span
    keep_prefix_space: bool = False  # but not a single space that begins the text


# Decoders


@dataclass(frozen=True)
class DecoderStep:
    """A decoder of `tokenizers`, by its type and options as tokenizer.json writes them."""

    kind: str
    options: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Description:
    """A tokenizer: added tokens, normalizers, pre-tokenizers, model, post-processor, decoders."""

    # The model's vocabulary by id, with None in its gaps. In a byte-level vocabulary these are the
    # bytes themselves (b" how", not "Ġhow"); in any other, the token as its file spells it.
    tokens: Sequence[bytes | None]
    model: Model
    byte_level: bool = False
    added_tokens: tuple[AddedToken, ...] = ()
    normalizers: tuple[Normalizer, ...] = ()
    pre_tokenizers: tuple[PreTokenizer, ...] = ()
    post_processor: PostProcessor = PostProcessor()
    decoders: tuple[DecoderStep, ...] = ()
    pad_id: int | None = None
    max_length: int | None = None
