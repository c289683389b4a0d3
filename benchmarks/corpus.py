"""The text that benchmarks run on: any folder of UTF-8 files, each file a part."""

import random
from pathlib import Path

Corpus = dict[str, str]

MOST_PARTS, LEAST_CHARS = 8, 10_000  # more files than this, or a smaller one, make a single part


def read(folder: Path) -> Corpus:
    """Each .txt and .jsonl file under `folder` by its name; failing those, each UTF-8 file."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    corpus = {}
    for path in [path for path in files if path.suffix in (".txt", ".jsonl")] or files:
        try:
            corpus[str(path.relative_to(folder).with_suffix(""))] = path.read_bytes().decode()
        except UnicodeDecodeError:
            continue
    if len(corpus) > MOST_PARTS or any(len(text) < LEAST_CHARS for text in corpus.values()):
        corpus = {folder.name: "\n".join(corpus.values())}
    if sum(map(len, corpus.values())) < LEAST_CHARS:
        raise SystemExit(
            f"{folder} has too little UTF-8 text: name a folder, as in make bench TEXT=path"
        )
    return corpus


def share(text: str, start: float, end: float) -> str:
    """A stretch of `text`, by fractions of its length. Give each measurement its own."""
    return text[int(start * len(text)) : int(end * len(text))]


def slices(text: str, size: int) -> list[str]:
    """`text` in pieces of `size` bytes, less any character that a cut would split."""
    data = text.encode()
    starts = range(0, len(data) - size + 1, size)
    return [data[start : start + size].decode(errors="ignore") for start in starts]


def mixed(corpus: Corpus, size: int, start: float, end: float) -> list[str]:
    """Pieces of `size` bytes from one share of every part, shuffled the same way each run."""
    pieces = slices("".join(share(text, start, end) for text in corpus.values()), size)
    random.Random(0).shuffle(pieces)
    return pieces
