"""Running the sides of a comparison in turns, checking their answers and printing their ratios."""

import math
import sys
from collections.abc import Iterable, Mapping
from itertools import product

from harness import Command, Figures, measure


def in_turns(commands: Mapping[str, Command], rounds: int) -> dict[str, Figures]:
    """Each command's figures, with its best times."""
    turns = [{name: measure(*command) for name, command in commands.items()} for _ in range(rounds)]
    return {
        name: figures | {field: min(turn[name][field] for turn in turns) for field in figures if field.endswith("_s")}
        for name, figures in turns[0].items()
    }


def error(found: Figures, expected: Figures, field: str) -> float:
    """Relative, of a number or a vector."""
    a, b = (value if isinstance(value, list) else [value] for value in (found[field], expected[field]))
    return math.dist(a, b) / math.hypot(*b)


def check_answers(runs: Mapping[str, Figures], expected: Figures, fields: Iterable[str], tolerance: float) -> None:
    for (name, found), field in product(runs.items(), fields):
        if not error(found, expected, field) <= tolerance:
            sys.exit(f"{field} is {found[field]} for {name}, but should be {expected[field]}")


def table(*header: str) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ms(seconds: float) -> str:
    return f"{1e3 * seconds:.{0 if seconds >= 0.02 else 1}f}"


def judged(ratio: float, goal: float) -> str:
    return f"{ratio:.2f} x" if ratio >= goal else f"**{ratio:.2f} x, under {goal:g}**"


def beside(own: float, other: float, goal: float) -> str:
    return f"{ms(own)} / {ms(other)} ms, {judged(other / own, goal)}"
