"""Runs benches/mesh in turns with meshio and DOLFINx, and on growing files, and prints tables.

Start it through scripts/compare-mesh, which makes the peers' environment.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import gmsh

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "target" / "bench-meshes"
PEER = [sys.executable, str(ROOT / "benches" / "peers" / "read_mesh.py")]
PEER_MPIRUN = str(Path(sys.executable).with_name("mpirun"))
FINE = 0.021
# Refined once, these give about 1, 3 and 10 times the cells of the fine bracket.
GROWING = [0.044, 0.0295, 0.0194]

Figures = dict[str, Any]


def bracket(h: float, refinements: int) -> dict[str, Path]:
    """The file in each encoding, which is meshed on first use."""
    paths = {encoding: FOLDER / f"bracket-{h}-{refinements}-{encoding}.msh" for encoding in ("ASCII", "binary")}
    if not all(path.exists() for path in paths.values()):
        FOLDER.mkdir(parents=True, exist_ok=True)
        gmsh.initialize(["gmsh", "-v", "0"])
        gmsh.parser.setNumber("h", [h])
        gmsh.merge(str(ROOT / "meshes" / "bracket.geo"))
        gmsh.model.mesh.generate(3)
        # New nodes stay on the straight edges, where they cannot tangle a cell.
        gmsh.option.setNumber("Mesh.SecondOrderLinear", 1)
        for _ in range(refinements):
            gmsh.model.mesh.refine()
        for encoding, path in paths.items():
            gmsh.option.setNumber("Mesh.Binary", encoding == "binary")
            gmsh.write(str(FOLDER / "unfinished.msh"))
            (FOLDER / "unfinished.msh").rename(path)
        gmsh.finalize()
    return paths


def run(*command: object) -> str:
    words = ["timeout", "1800", *map(str, command)]
    return subprocess.run(words, stdout=subprocess.PIPE, check=True, cwd=ROOT, text=True).stdout


def measure(*command: object) -> Figures:
    return json.loads(run(*command).splitlines()[-1])


def build() -> str:
    messages = run("cargo", "bench", "--bench", "mesh", "--no-run", "--message-format=json-render-diagnostics")
    return next(path for line in messages.splitlines() if (path := json.loads(line).get("executable")))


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
    for encoding, path in bracket(FINE, 0).items():
        row = compare([bench, "--read-only", "--repeats=5", path], [*PEER, "meshio", path, 5], "read_s", rounds)
        print(f"| {encoding}, beside meshio | {row} |")


def beside_dolfinx(bench: str, rounds: int) -> None:
    print("| On two ranks | Cells | First call | Best call |\n|---|---|---|---|")
    for encoding, path in bracket(FINE, 0).items():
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
    bench = build()
    for name in arguments.only or tables:
        tables[name](bench, arguments.rounds)
        print(flush=True)


if __name__ == "__main__":
    main()
