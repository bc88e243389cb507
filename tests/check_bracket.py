"""Compares the JSON of examples/hyperelastic, on the standard input, with DOLFINx's. The argument is the rank count."""

import json
import math
import sys
from pathlib import Path

TOLERANCE = 1e-7


def as_vector(value: float | list[float]) -> list[float]:
    return value if isinstance(value, list) else [value]


def main() -> None:
    found = json.load(sys.stdin)
    expected = json.loads(Path("meshes/solutions.json").read_text())[0] | {"ranks": int(sys.argv[1])}
    for field in ["ranks", "nodes", "energy", "reaction", "max_displacement"]:
        ours, theirs = as_vector(found[field]), as_vector(expected[field])
        if not math.dist(ours, theirs) <= TOLERANCE * math.hypot(*theirs):
            sys.exit(f"{field} is {ours}, not {theirs}")
    print(f"the bracket on {found['ranks']} ranks matches DOLFINx")


if __name__ == "__main__":
    main()
