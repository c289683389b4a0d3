"""Writes files so that each is either whole or left as it was."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from tokend.errors import InvalidInput


@dataclass(frozen=True)
class Trained:
    """A trained tokenizer. `document` is its tokenizer.json."""

    document: dict[str, Any]

    @property
    def vocab_size(self) -> int:
        return len(self.document["model"]["vocab"])

    def save(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write tokenizer.json to `path`, and return the files written.

        BPE also gets vocab.json and merges.txt beside it. Unless `path` is named tokenizer.json,
        they take its name as a prefix, so that several tokenizers can share a folder.
        """
        path, model = Path(path), self.document["model"]
        files = {path: _json(self.document)}
        if model["type"] == "BPE":
            prefix = "" if path.name == "tokenizer.json" else f"{path.stem}-"
            merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
            files[path.with_name(f"{prefix}vocab.json")] = _json(model["vocab"])
            files[path.with_name(f"{prefix}merges.txt")] = f"#version: 0.2\n{merges}"
        with contextlib.ExitStack() as stack:  # none is replaced until all are written
            for file, text in files.items():
                stream = stack.enter_context(replacing(file))
                stream.write(text.encode())
                stream.flush()
        return list(files)


def check_writable(path: Path) -> None:
    """Raise now if `replacing(path)` is bound to fail, rather than after a long job."""
    folder = next(parent for parent in path.resolve().parents if os.access(parent, os.F_OK))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InvalidInput(f"can't write {path}: {folder} is not a writable folder")
    if path.exists() and not path.is_file():
        raise InvalidInput(f"can't write {path}: it is not a regular file")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` if the block ends without an error."""
    check_writable(path)
    target = path.resolve()
    draft = target.with_name(f".tokend-{secrets.token_hex(8)}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InvalidInput(f"can't write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False) + "\n"
