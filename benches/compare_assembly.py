"""Runs benches/assembly and DOLFINx in turns, checks that they agree, and prints the ratios.

Start it through scripts/compare, which makes DOLFINx's environment.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import gmsh

ROOT = Path(__file__).resolve().parent.parent
BOXES = ["poisson-tet4", "neohooke-tet4", "neohooke-tet10", "neohooke-hex8"]
ANSWERS = ["dofs", "nnz", "energy", "residual_norm", "hessian_norm"]
TIMES = ["residual_s", "hessian_s", "setup_s"]

Figures = dict[str, Any]


def fine_bracket() -> Path:
    path = ROOT / "target" / "bracket-fine.msh"
    if not path.exists():
        gmsh.initialize(["gmsh", "-setnumber", "h", "0.021", "-v", "0", "-bin"])
        gmsh.open(str(ROOT / "meshes" / "bracket.geo"))
        gmsh.model.mesh.generate(3)
        gmsh.write(str(path))
        gmsh.finalize()
    return path


def measure(command: list[str], path: str) -> Figures:
    environment = os.environ | {"PATH": path, "RAYON_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=1800, cwd=ROOT)
    return json.loads(done.stdout.splitlines()[-1])


def compare(workload: str, rounds: int) -> str:
    """One row of the table, from each side's best times."""
    peer = [sys.executable, str(ROOT / "benches" / "peers" / "dolfinx_assembly.py"), workload]
    peer_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(measure(["cargo", "bench", "--quiet", "--bench", "assembly", "--", workload], os.environ["PATH"]))
        theirs.append(measure(peer, peer_path))
    for field in ANSWERS:
        if not math.isclose(ours[0][field], theirs[0][field], rel_tol=1e-10):
            sys.exit(f"{workload}: {field} is {ours[0][field]}, but DOLFINx finds {theirs[0][field]}")
    cells = []
    for field in TIMES:
        own, other = (min(run[field] for run in runs) for runs in (ours, theirs))
        cells.append(f"{1e3 * own:.0f} / {1e3 * other:.0f} ms, {other / own:.1f} x")
    return f"| `{workload.replace(f'{ROOT}/', '')}` | {ours[0]['dofs']:,} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default the four boxes and the fine bracket")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each side takes")
    arguments = parser.parse_args()
    print("| Workload | Unknowns | Residual | Hessian | Set-up |\n|---|---|---|---|---|", flush=True)
    for workload in arguments.workloads or [*BOXES, f"neohooke-tet4:{fine_bracket()}"]:
        print(compare(workload, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
