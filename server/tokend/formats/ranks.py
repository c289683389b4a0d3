"""tiktoken's rank files, which Llama uses too: on each line a token in base64, and its rank.

The pattern and the special tokens are not in the file. They come as a `Scheme`.
"""

import binascii
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tokend.engine import description as d
from tokend.errors import ModelError
from tokend.formats import stages
from tokend.formats.files import by_id

LINE = re.compile(rb"\s*[A-Za-z0-9+/]+=*[ \t]+-?\d+[ \t]*(?:[\r\n]|\Z)")

_ATOM = re.compile(
    r"""(?P<atom> \\[pPx]\{[^}]*\} | \\[pP]\w | \\. | \(\?[a-zA-Z-]+
                | \[\^?\]?(?: \\. | \[(?:\\.|[^\]\\])*\] | [^\]\\] )*\] | . )
        (?: (?P<count> \{\d+(?:,\d*)?\} ) \+ (?P<last> (?=\||\Z) )? )?""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\([pP])(\w)|\\.")


@dataclass(frozen=True)
class Scheme:
    pattern: str  # as tiktoken takes it
    special_tokens: Mapping[str, int] = field(default_factory=dict)
    bos_token: str | None = None
    pad_token: str | None = None


def digests(data: bytes) -> Iterator[str]:
    """The file's SHA-256 as it is, and then as it was before an editor had it."""
    yield hashlib.sha256(data).hexdigest()
    lines = (b" ".join(line.split()) + b"\n" for line in data.splitlines() if line.strip())
    yield hashlib.sha256(b"".join(lines)).hexdigest()


def parse(data: bytes) -> list[bytes | None]:
    fields = data.split()
    try:
        tokens = [binascii.a2b_base64(token, strict_mode=True) for token in fields[::2]]
        ranks = list(map(int, fields[1::2]))
        if len(tokens) == len(ranks):
            return by_id(tokens, ranks)
    except ValueError:
        pass
    lines = enumerate(data.splitlines(), 1)
    place = next((f"line {n}" for n, line in lines if line.strip() and not LINE.match(line)), None)
    raise ModelError(f"{place or 'a line'} is not a token in base64 and its rank")


def describe(tokens: Sequence[bytes | None], scheme: Scheme) -> d.Description:
    present = np.array([token is not None for token in tokens], np.bool_)
    distinct = set(tokens) - {None}
    if len(distinct) < present.sum():
        raise ModelError("a token has two ranks")
    if missing := [byte for byte in range(256) if bytes([byte]) not in distinct]:
        raise ModelError(f"no token spells the byte 0x{missing[0]:02X}")
    special = scheme.special_tokens
    for name, id in special.items():
        if not name or (id < len(tokens) and present[id]):
            raise ModelError(f"the special token {name!r} is empty, or its id {id} is taken")
    if strangers := {scheme.bos_token, scheme.pad_token} - {None, *special}:
        raise ModelError(f"{strangers.pop()!r} is not among the special tokens")
    ranks = np.where(present, np.arange(len(tokens)), -1).astype(np.int32)
    return d.Description(
        tokens,
        d.Bpe(ranks=ranks, ignore_merges=True),
        byte_level=True,
        added_tokens=tuple(d.AddedToken(id, name, special=True) for name, id in special.items()),
        pre_tokenizers=(stages.keep(oniguruma(scheme.pattern)),),
        post_processor=stages.around([special[scheme.bos_token]] if scheme.bos_token else [], []),
        decoders=(d.DecoderStep("ByteLevel"),),
        pad_id=special[scheme.pad_token] if scheme.pad_token else None,
    )


def oniguruma(pattern: str) -> str:
    r"""A pattern of tiktoken's, in the syntax that a `Description` uses.

    >>> print(oniguruma(r"\pN{1,3}+|\s++$"))
    \p{N}{1,3}|\s++\z
    """

    def escape(match: re.Match[str]) -> str:
        words = {r"\w": r"\p{RustWord}", r"\W": r"\P{RustWord}"}
        return rf"\{match[1]}{{{match[2]}}}" if match[1] else words.get(match[0], match[0])

    def atom(match: re.Match[str]) -> str:
        text = {"^": r"\A", "$": r"\z"}.get(match["atom"]) or _ESCAPE.sub(escape, match["atom"])
        if text.startswith("(?") and text.strip("(?-i"):
            raise ModelError(f"the flags {text}) in the pattern are not supported")
        if not match["count"] or match["last"] is not None:  # nothing follows that could backtrack
            return text + (match["count"] or "")
        if text == ")":
            raise ModelError("a possessive count on a group in the pattern is not supported")
        return f"(?>{text}{match['count']})"

    return _ATOM.sub(atom, pattern)
