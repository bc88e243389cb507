"""Runs the tests on a GPU, plain and under compute-sanitizer, and times assembly beside tatva.

Start it through scripts/check-gpu. It fails if an answer is wrong, and marks the figures that miss their goals.
"""

import argparse
import importlib.util
import os
import shutil
import sys
from functools import cache
from pathlib import Path

from harness import PEERS, Figures, measure, run
from tables import check_answers, judged, row, table

WORKLOADS = ["poisson-tet4", "neohooke-tet4", "neohooke-tet10", "neohooke-hex8", "j2-hex8"]
OF_TATVA = ["neohooke-tet4", "neohooke-hex8"]
# How many times as fast as tatva we aim to be.
GOALS = {"residual_s": 2.0, "hvp_s": 2.0, "hessian_s": 20.0}
MOST_WRITES = 8.0
LONGEST_START_S = 2.0
LEAST_SHARE_OF_COPY = 0.7


def fine_ms(seconds: float) -> str:
    return f"{1e3 * seconds:.3g} ms"


def at_most(figure: float, goal: float, unit: str) -> str:
    return f"{figure:.2f} {unit}" if figure <= goal else f"**{figure:.2f} {unit}, over {goal:g}**"


class Checks:
    def __init__(self, folder: Path, side: int | None) -> None:
        self.folder, self.side = folder.resolve(), side
        self.own = cache(lambda name: measure(self.folder / "assembly", "--device", "cuda", self.sized(name)))

    def sized(self, workload: str) -> str:
        return f"{workload}:{self.side}" if self.side else workload

    def suite(self, *wrapper: str) -> list[str]:
        lines = run(*wrapper, self.folder / "suite", "--ignored", "--nocapture", "cuda::").splitlines()
        if any("ok. 0 passed" in line for line in lines):
            sys.exit("the suite has no tests of the GPU")
        return lines

    def tests(self) -> None:
        lines = self.suite() if self.side else self.suite("env", "HALOFEM_WORKLOADS=1")
        print(*(line for line in lines if "differs from" in line or "test result" in line), sep="\n")

    def sanitizer(self) -> None:
        if not shutil.which("compute-sanitizer"):
            sys.exit("compute-sanitizer was not found: it comes with the CUDA toolkit")
        for tool in ("memcheck", "racecheck", "synccheck", "initcheck"):
            # The tests ask for too much memory on purpose, and every failed call is an error of ours anyway.
            options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            print(f"{tool}: {self.suite('compute-sanitizer', *options)[-1].lstrip('= ')}", flush=True)

    def assembly(self) -> None:
        print(f"\nOn {self.own(WORKLOADS[0])['device']}:")
        table("Workload", "Residual", "Product", "Hessian", "Over writing it", "To the host", "To the first Hessian")
        for name in WORKLOADS:
            own = self.own(name)
            writes = at_most(own["hessian_s"] / own["write_values_s"], MOST_WRITES, "x")
            start = at_most(own["setup_s"] + own["first_hessian_s"], LONGEST_START_S, "s")
            row(f"`{name}`", *(fine_ms(own[field]) for field in GOALS), writes, fine_ms(own["copy_to_host_s"]), start)

    def tatva(self) -> None:
        if not importlib.util.find_spec("tatva"):
            sys.exit("the peer is missing: pip install tatva, and JAX for CUDA")
        table("Workload", "tatva's device", "Residual", "Product", "Hessian")
        for name in OF_TATVA:
            own: Figures = self.own(name)
            other = measure(sys.executable, PEERS / "tatva_assembly.py", self.sized(name))
            check_answers({name: own}, other, ["dofs", "energy", "residual_norm", "hessian_norm"], 1e-10)
            times = {field: f"{fine_ms(own[field])} / {fine_ms(other[field])}" for field in GOALS}
            ratios = [f"{times[field]}, {judged(other[field] / own[field], goal)}" for field, goal in GOALS.items()]
            row(f"`{name}`", other["device"], *ratios)

    def transposes(self) -> None:
        figures = measure(self.folder / "permute", self.side or 512)
        table("Side", "Copy", *(f"{step}: share of its speed" for step in ("X to Y", "Y to Z", "Z to Y", "Y to X")))
        shares = [judged(figures["copy_s"] / time, LEAST_SHARE_OF_COPY) for time in figures["transposes_s"]]
        row(figures["n"], fine_ms(figures["copy_s"]), *shares)


def use_packaged_nvrtc() -> None:
    """Lets the programs find the NVRTC of NVIDIA's Python packages, which JAX installs."""
    packages = importlib.util.find_spec("nvidia")
    roots = (packages and packages.submodule_search_locations) or []
    folders = [str(library.parent) for root in roots for library in Path(root).glob("*/lib/libnvrtc.so.*")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))


def main() -> None:
    checks = ["tests", "assembly", "transposes", "sanitizer", "tatva"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the built programs are")
    parser.add_argument("--only", choices=checks, action="append", help="make just this check")
    parser.add_argument("--side", type=int, metavar="N", help="use N boxes along a side, for a quick trial")
    arguments = parser.parse_args()
    os.environ.pop("HALOFEM_WORKLOADS", None)
    all_checks = Checks(arguments.folder, arguments.side)
    use_packaged_nvrtc()
    failed = []
    for name in arguments.only or checks:
        try:
            getattr(all_checks, name)()
        except SystemExit as failure:
            print(failure, file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"these checks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
