"""Where a model's files are: on disk, at Hugging Face or at OpenAI. Each is fetched only once."""

import hashlib
import http.client
import os
import re
import tempfile
import threading
import urllib.error
import urllib.request
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants  # the rest takes 0.3 s to import, so waits for a download

from tokend.errors import ModelError
from tokend.formats import config, openai
from tokend.paths import cache_dir

DEFAULT_MODELS = ("o200k_base", "cl100k_base", "gpt2", "distilbert-base-uncased")
PINNED = {
    "gpt2": "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "distilbert-base-uncased": (
        "distilbert/distilbert-base-uncased@12040accade4e8a0f71eabdb258fecc2e7e948be"
    ),
}
# Of these, a folder's model is the first that it holds.
VOCABULARIES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "spm.model",
    "vocab.json",
    "vocab.txt",
)
OPENAI_URL = "https://openaipublic.blob.core.windows.net/encodings"
ANSWER_SECONDS = 5.0  # a host that says nothing for this long is out of reach
STALL_SECONDS = 15.0

_REPOSITORY = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@([\w./-]+))?", re.ASCII)
_FILE_SUFFIXES = (".json", ".txt", ".model", ".tiktoken")


def locate(source: str) -> tuple[Path, str | None]:
    """The file that `source` stands for, and the OpenAI encoding that it names, if any."""
    if source in openai.RANKED:
        return _from_openai(openai.RANKED[source].file), source
    if source in PINNED:
        repository, commit = PINNED[source].split("@")
        folder = _cached_snapshot(repository, commit) or _from_hub(repository, commit)
        return folder / "tokenizer.json", source if source in openai.ENCODINGS else None
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (leaves an unknown ~user alone)
    if source and path.exists():
        return _vocabulary_in(path) if path.is_dir() else path, None
    if not source.endswith(_FILE_SUFFIXES):
        if "/" not in source and (encoding := openai.encoding_for_model(source)):
            return locate(encoding)
        if match := _REPOSITORY.fullmatch(source):
            return _vocabulary_in(_from_hub(match[1], match[2] or "main")), None
    raise ModelError("no such file or folder")


def _vocabulary_in(folder: Path) -> Path:
    for pattern in (*VOCABULARIES, "*.tiktoken", "*.model", "*.model.v[0-9]"):
        match sorted(folder.glob(pattern)):
            case [path]:
                return path
            case [first, second, *_]:
                raise ModelError(f"holds both {first.name} and {second.name}: name one of them")
    raise ModelError(f"holds no tokenizer file, such as {', '.join(VOCABULARIES)}")


def _from_openai(name: str) -> Path:
    url, digest = f"{OPENAI_URL}/{name}.tiktoken", openai.DIGESTS[name]
    target = cache_dir() / "encodings" / f"{name}.tiktoken"
    tiktoken_cache = Path(
        os.environ.get("TIKTOKEN_CACHE_DIR")
        or os.environ.get("DATA_GYM_CACHE_DIR")
        or Path(tempfile.gettempdir(), "data-gym-cache")
    )
    for path in (tiktoken_cache / hashlib.sha1(url.encode()).hexdigest(), target):
        with suppress(OSError):
            if hashlib.sha256(path.read_bytes()).hexdigest() == digest:
                return path
    try:
        _reach(OPENAI_URL)
        data = _download(url)
        if hashlib.sha256(data).hexdigest() != digest:
            raise ConnectionError("the download has the wrong SHA-256")
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        partial.write_bytes(data)
        return partial.replace(target)
    except (OSError, http.client.HTTPException) as error:
        raise ModelError(f"can't fetch {url} ({error}): save it as {target}") from error


def _download(url: str) -> bytes:
    from tqdm import tqdm

    name = url.rpartition("/")[2]
    with (
        urllib.request.urlopen(url, timeout=STALL_SECONDS) as reply,
        tqdm.wrapattr(reply, "read", total=reply.length, desc=name) as watched,
    ):
        return b"".join(iter(lambda: watched.read(1 << 16), b""))


def _from_hub(repository: str, revision: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    def snapshot(*, offline: bool) -> Path:
        files = [*VOCABULARIES, "merges.txt", *config.FILES]
        return Path(
            hub.snapshot_download(
                repository, revision=revision, allow_patterns=files, local_files_only=offline
            )
        )

    with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
        hub.get_cached_repo_tree(repository, revision=revision)  # shows if a snapshot is whole
        return snapshot(offline=True)
    try:
        if constants.HF_HUB_OFFLINE:
            raise ConnectionError("HF_HUB_OFFLINE is set")
        _reach(constants.ENDPOINT)
        return snapshot(offline=False)
    except errors.GatedRepoError as error:
        raise ModelError("is gated: accept its terms at Hugging Face and set HF_TOKEN") from error
    except errors.RevisionNotFoundError as error:
        raise ModelError(f"Hugging Face has no revision {revision} of {repository}") from error
    except errors.RepositoryNotFoundError as error:
        raise ModelError(
            "no such file, folder or Hugging Face repository (a private one needs HF_TOKEN)"
        ) from error
    except Exception as error:  # the hub's client lets its transports' own errors through
        if folder := _cached_snapshot(repository, revision):
            return folder
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"can't fetch {repository} from {constants.ENDPOINT} ({cause}):"
            " name a folder with its tokenizer files instead, as in --model NAME=FOLDER"
        ) from error


def _cached_snapshot(repository: str, revision: str) -> Path | None:
    """What any client has left in Hugging Face's cache, if it has the two files that matter."""
    home = Path(constants.HF_HUB_CACHE, "models--" + repository.replace("/", "--"))
    with suppress(OSError):
        revision = (home / "refs" / revision).read_text()
    folder = home / "snapshots" / revision
    whole = all((folder / name).is_file() for name in ("tokenizer.json", "tokenizer_config.json"))
    return folder if whole else None


def _reach(url: str) -> None:
    """Fail within seconds if nothing answers at `url`.

    A socket's timeout would not do: it leaves out the name's look-up, and starts afresh for each
    of the host's addresses.
    """
    answer: Future[None] = Future()

    def ask() -> None:
        try:
            request = urllib.request.Request(url, method="HEAD")
            urllib.request.urlopen(request, timeout=ANSWER_SECONDS).close()
        except urllib.error.HTTPError:
            pass  # a refusal is an answer
        except Exception as error:
            return answer.set_exception(ConnectionError(getattr(error, "reason", error)))
        return answer.set_result(None)

    threading.Thread(target=ask, daemon=True).start()
    with suppress(TimeoutError):
        return answer.result(ANSWER_SECONDS)
    raise ConnectionError(f"no answer in {ANSWER_SECONDS:g} s")
