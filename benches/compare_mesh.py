"""Runs benches/mesh in turns with meshio and DOLFINx, and on growing files, and prints tables.

Start it through scripts/compare-mesh, which makes the peers' environment.
"""

import argparse
import os
import sys

from harness import FINE, PEER_MPIRUN, PEERS, bracket, build, measure

PEER = [sys.executable, PEERS / "read_mesh.py"]
# Refined once, these give about 1, 3 and 10 times the cells of the fine bracket.
GROWING = [0.044, 0.0295, 0.0194]


def compare(ours: list[object], theirs: list[object], field: str, rounds: int) -> str:
    """The cells of a row: the first call of a process, then the best of all calls."""
    turns = [(measure(*ours), measure(*theirs)) for _ in range(rounds)]
    own, other = turns[0]
    if own["cells"] != other["cells"]:
        sys.exit(f"{own['file']} has {own['cells']} cells, but the peer finds {other['cells']}")
    cells = [f"{own['cells']:,}"]
    for name in (f"first_{field}", field):
        own_s, other_s = (min(figures[name] for figures in side) for side in zip(*turns, strict=True))
        cells.append(f"{1e3 * own_s:.0f} / {1e3 * other_s:.0f} ms, {other_s / own_s:.1f} x")
    return " | ".join(cells)


def beside_meshio(bench: str, rounds: int) -> None:
    print("| Reading | Cells | First call | Best call |\n|---|---|---|---|")
    for encoding, path in bracket(FINE).items():
        row = compare([bench, "--read-only", "--repeats=5", path], [*PEER, "meshio", path, 5], "read_s", rounds)
        print(f"| {encoding}, beside meshio | {row} |")


def beside_dolfinx(bench: str, rounds: int) -> None:
    print("| On two ranks | Cells | First call | Best call |\n|---|---|---|---|")
    for encoding, path in bracket(FINE).items():
        ours = ["mpirun", "-n", 2, bench, "--repeats=2", path]
        row = compare(ours, [PEER_MPIRUN, "-n", 2, *PEER, "dolfinx", path, 2], "distributed_s", rounds)
        print(f"| {encoding}, beside DOLFINx | {row} |")


def growth(bench: str, rounds: int) -> None:
    print("| Per cell | Cells | Reading | Peak | On two ranks | Peak | Imbalance |\n|---|---|---|---|---|---|---|")
    for encoding in ("ASCII", "binary"):
        for h in GROWING:
            path = bracket(h, 1)[encoding]
            runs = [measure("mpirun", "-n", 2, bench, "--repeats=1", path) for _ in range(rounds)]
            count = runs[0]["cells"]
            cells = [encoding, f"{count:,}"]
            for stage in ("read", "distributed"):
                seconds, peak = min(figures[f"{stage}_s"] for figures in runs), runs[0][f"{stage}_peak_bytes"]
                cells += [f"{1e9 * seconds / count:.0f} ns", f"{peak / count:.0f} B" if peak else "unknown"]
            print(f"| {' | '.join(cells)} | {runs[0]['imbalance']:.2%} |")


def main() -> None:
    tables = {"meshio": beside_meshio, "dolfinx": beside_dolfinx, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, action="append", help="print just this table")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    bench = build("bench", "mesh")
    for name in arguments.only or tables:
        tables[name](bench, arguments.rounds)
        print(flush=True)


if __name__ == "__main__":
    main()
