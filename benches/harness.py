"""What the comparison scripts share: meshes, builds and runs."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "target" / "bench-meshes"
PEERS = ROOT / "benches" / "peers"
PEER_MPIRUN = Path(sys.executable).with_name("mpirun")
FINE = 0.021

Command = list[object]
Figures = dict[str, Any]


def bracket(h: float, refinements: int = 0) -> dict[str, Path]:
    """The file in each encoding, which is meshed on first use."""
    paths = {encoding: FOLDER / f"bracket-{h}-{refinements}-{encoding}.msh" for encoding in ("ASCII", "binary")}
    if not all(path.exists() for path in paths.values()):
        import gmsh  # A GPU machine runs the rest without it.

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


def on(ranks: int, *command: object) -> Command:
    """Under the peers' MPI."""
    return [PEER_MPIRUN, "-n", ranks, *command]


def run(*command: object) -> str:
    words = ["timeout", "1800", *map(str, command)]
    done = subprocess.run(words, capture_output=True, check=False, cwd=ROOT, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}this failed with status {done.returncode}: {shlex.join(words)}")
    return done.stdout


def measure(*command: object) -> Figures:
    return json.loads(run(*command).splitlines()[-1])


def build(kind: str, name: str) -> str:
    """The path of a `bench` or an `example`, built for release."""
    print(f"building {name}", file=sys.stderr)
    messages = run("cargo", "build", "--release", f"--{kind}", name, "--message-format=json-render-diagnostics")
    return next(path for line in messages.splitlines() if (path := json.loads(line).get("executable")))
