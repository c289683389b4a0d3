"""Times Chunk, FitChat and CountChatTokens, from a serialized request to a serialized reply.

    python -m benchmarks.budget FOLDER

Times are CPU time. Each chunker and each conversation gets text that it has not seen.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import semchunk
import tiktoken

from benchmarks import corpus, report
from benchmarks.report import Target
from tokend.service import Models, Service
from tokend_client import tokenizer_pb2 as pb

MODEL = "gpt-4o"
CHUNK_TOKENS = 512
LINEAR = 0.7  # the speed on a tenfold input, as a share of that on the small one


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


class Bench:
    def __init__(self, folder: Path) -> None:
        self.texts = corpus.read(folder)
        self.service = Service(Models.load(["o200k_base"]))
        self.tiktoken = tiktoken.get_encoding("o200k_base")

    def time(self, method: str, **fields: object) -> float:
        request = getattr(pb, f"{method}Request")(model=MODEL, **fields).SerializeToString()
        return milliseconds(partial(self.service.call, method, request))

    def text(self, start: float, end: float, size: int) -> str:
        """Up to `size` bytes from one share of every part."""
        return "".join(corpus.mixed(self.texts, 1 << 14, start, end)[: size >> 14])

    def chat(self, start: float, end: float, size: int) -> list[dict[str, str]]:
        """Messages of `size` bytes, from one share of the first part that is mostly ASCII."""
        plainest = min(self.texts.values(), key=lambda text: len(json.dumps(text)) / len(text))
        contents = corpus.slices(corpus.share(plainest, start, end), size)
        return [
            {"role": "assistant" if index % 2 else "user", "content": content}
            for index, content in enumerate(contents)
        ]

    def chunking(self) -> list[Target]:
        peer = semchunk.chunkerify(self.tiktoken, CHUNK_TOKENS)
        rows = []
        for start, end, size in (0, 0.05, 1 << 18), (0.05, 0.15, 10**6), (0.15, 0.8, 10**7):
            text = self.text(start, end, size)
            megabytes = len(text.encode()) / 1e6
            ours = self.time("Chunk", text=text, max_tokens=CHUNK_TOKENS)
            theirs = milliseconds(partial(peer, text, offsets=True))
            rows.append([f"{megabytes:.1f} MB", megabytes * 1e3 / ours, megabytes * 1e3 / theirs])
        _, small, large = rows  # the first warms both up
        report.table(
            f"Chunk at {CHUNK_TOKENS} tokens, MB/s", ["text", "tokend", "semchunk"], rows[1:]
        )
        return [
            Target("Chunk against semchunk over tiktoken", large[1] / large[2], 5),
            Target("Chunk: speed on ten times the text", large[1] / small[1], LINEAR),
        ]

    def fitting(self) -> list[Target]:
        rows = []
        for start, end, length in (0.8, 0.81, 20), (0.81, 0.82, 200), (0.82, 0.9, 2000):
            messages = self.chat(start, end, 200)[:length]
            body = json.dumps({"messages": messages})
            taken = self.time("FitChat", request_json=body, max_tokens=25 * len(messages))
            rows.append([len(messages), taken, taken * 1e3 / len(messages)])
        report.table("FitChat to half the size", ["messages", "ms", "µs a message"], rows[1:])
        return [Target("FitChat: speed on ten times the messages", rows[1][2] / rows[2][2], LINEAR)]

    def counting(self) -> list[Target]:
        rows, targets = [], []
        for start, end, size in (0.9, 1, 1000), (0.7, 0.8, 250):
            messages = self.chat(start, end, size)
            sizes = [len(self.tiktoken.encode_ordinary(each["content"])) for each in messages]
            length = min(round(100_000 * len(sizes) / sum(sizes)), len(messages) - 40)
            ours, theirs = [], []
            for turn in range(21):
                so_far = messages[: length + 2 * turn]
                body = json.dumps({"messages": so_far})
                ours.append(self.time("CountChatTokens", request_json=body))
                theirs.append(milliseconds(partial(self._count_with_tiktoken, so_far)))
            name = f"{sum(sizes[:length]):,} tokens in {length:,} messages"
            rows.append([name, ours[0], median(ours[1:]), median(theirs)])
            ratio = median(theirs) / median(ours[1:])
            targets.append(Target(f"One more turn against tiktoken, {name}", ratio, 20))
        header = ["conversation", "first count", "after one more turn", "tiktoken"]
        report.table("CountChatTokens, ms", header, rows)
        return targets

    def _count_with_tiktoken(self, messages: list[dict[str, str]]) -> int:
        return sum(len(self.tiktoken.encode_ordinary(each["content"])) for each in messages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="UTF-8 text; 16 MB for the full sizes")
    bench = Bench(parser.parse_args().folder)
    report.targets("Budgeting", [*bench.chunking(), *bench.fitting(), *bench.counting()])


if __name__ == "__main__":
    main()
