"""Prints results as Markdown."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


def number(value: object) -> str:
    """About three significant digits, without exponents. None is a cell that doesn't apply."""
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
    return "" if value is None else str(value)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column names the row, and the others are figures."""
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    print(f"### {title}\n")
    for line in lines:
        print("|", " | ".join(map(number, line)), "|")
    print(flush=True)


class Target(NamedTuple):
    """A ratio that should be at least `goal`. It is None if either side could not be measured."""

    name: str
    ratio: float | None
    goal: float


def targets(title: str, rows: Iterable[Target]) -> None:
    table(
        title,
        ["target", "goal", "measured", "met"],
        [
            [name, f"{goal:g}x", *(_verdict(ratio, goal) if ratio else ["not run", ""])]
            for name, ratio, goal in rows
        ],
    )


def _verdict(ratio: float, goal: float) -> list[str]:
    return [f"{number(ratio)}x", "yes" if ratio >= goal else "no"]
