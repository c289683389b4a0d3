"""Prepares SQuAD for training an extractive question answerer, through a tokend server.

    python examples/squad.py dev-v2.0.json features.npz

Each question is paired with windows over its context. A window's label is the first and the last
token of the answer, or the position of [CLS] if the window doesn't hold all of the answer.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokend_client import Client, Encoding, Padding, Truncation

WINDOWS = Truncation(384, "only_second", stride=128, return_overflow=True)
BATCH_SIZE = 512
CONTEXT = 1  # the second text of each pair


class Example(NamedTuple):
    question: str
    context: str
    answer: tuple[int, int] | None
    """Its characters in the context, half open."""


def read_examples(path: Path) -> Iterator[Example]:
    for article in json.loads(path.read_bytes())["data"]:
        for paragraph in article["paragraphs"]:
            for entry in paragraph["qas"]:
                spans = [
                    (answer["answer_start"], answer["answer_start"] + len(answer["text"]))
                    for answer in entry["answers"]
                ]
                question = entry["question"].strip()
                yield Example(question, paragraph["context"], spans[0] if spans else None)


def answer_positions(window: Encoding, answer: tuple[int, int] | None) -> tuple[int, int]:
    seen = window.char_span(0, len(window), sequence=CONTEXT)
    inside = answer and seen and seen[0] <= answer[0] and answer[1] <= seen[1]
    if inside and answer and (tokens := window.token_span(*answer, sequence=CONTEXT)):
        return tokens[0], tokens[1] - 1
    return 0, 0  # [CLS] comes first


def features(client: Client, examples: list[Example]) -> dict[str, NDArray[np.int64]]:
    """A row for each window, under the names that `transformers` models take."""
    parts = []
    for first in range(0, len(examples), BATCH_SIZE):
        questions, contexts, answers = zip(*examples[first : first + BATCH_SIZE], strict=True)
        windows = client.prepare(
            questions,
            contexts,
            truncation=WINDOWS,
            padding=Padding(WINDOWS.max_tokens),
            include=["offsets", "attention_mask"],
        )
        arrays = windows.to_arrays()
        positions = np.array([answer_positions(w, answers[w.input_index]) for w in windows])
        parts.append(
            {
                "input_ids": arrays["ids"],
                "attention_mask": arrays["attention_mask"],
                "start_positions": positions[:, 0],
                "end_positions": positions[:, 1],
                "example_index": first + arrays["input_index"],
            }
        )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description="Prepare SQuAD features through tokend.")
    parser.add_argument("squad", type=Path, help="a SQuAD 1.1 or 2.0 JSON file")
    parser.add_argument("output", type=Path, help="the .npz file to write")
    parser.add_argument("--server", default="127.0.0.1:50051")
    parser.add_argument("--model", default="distilbert-base-uncased")
    arguments = parser.parse_args()

    if not (examples := list(read_examples(arguments.squad))):
        parser.error(f"{arguments.squad} has no questions")
    with Client(arguments.server, model=arguments.model) as client:
        arrays = features(client, examples)
    np.savez(arguments.output, allow_pickle=False, **arrays)
    print(f"{len(examples)} questions gave {len(arrays['input_ids'])} windows")


if __name__ == "__main__":
    main()
