"""Runs halofem and DOLFINx in turns, checks that they agree, and prints the tables of docs/performance.md.

Start it through scripts/compare, which makes DOLFINx's environment and builds against its PETSc.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from harness import FINE, PEERS, Figures, bracket, build, measure, on
from ratio_plot import Bar, draw
from tables import beside, check_answers, error, in_turns, judged, ms, row, table

BRACKET = "bracket"
# The nodes, quadrature points and components of each workload's cells.
SHAPES = {
    "poisson-tet4": (4, 1, 1),
    "neohooke-tet4": (4, 1, 3),
    "neohooke-tet10": (10, 4, 3),
    "neohooke-hex8": (8, 8, 3),
    BRACKET: (4, 1, 3),
}
# Ten times the cells.
LARGE = {"poisson-tet4": 138, "neohooke-tet4": 104, "neohooke-tet10": 43, "neohooke-hex8": 104}
RANKS = (1, 2)
TIMES: dict[str, Callable[[Figures], float]] = {
    "Residual": lambda figures: figures["residual_s"],
    "Hessian": lambda figures: figures["hessian_s"],
    "Set-up and Hessian": lambda figures: figures["setup_s"] + figures["hessian_s"],
}
# The ratios that we aim at, for each of those times.
GOALS = dict.fromkeys(SHAPES, (3.0, 10.0, 3.0)) | {"neohooke-tet10": (2.5, 10.0, 3.0), "neohooke-hex8": (2.5, 8.0, 3.0)}
SOLVE_SIZE = 0.035
PROBLEM = ["--fix", "clamp", "--move", "load=0.1,0.15,-0.5", "--steps", 4]
SOLUTION = ["nodes", "energy", "reaction", "max_displacement"]
# What benches/peers/dolfinx_solve.py asks of PETSc. Naming the lag keeps halofem from choosing it.
PEER_OPTIONS = [
    *("-snes_rtol", "1e-8", "-ksp_type", "cg", "-ksp_rtol", "1e-5", "-pc_type", "gamg"),
    *("-snes_linesearch_type", "none", "-snes_lag_preconditioner", "1"),
]
TUNED_OPTIONS = "-ref_snes_ksp_ew -ref_snes_lag_preconditioner -2 -ref_snes_lag_preconditioner_persists"


class Comparison:
    def __init__(self, workloads: list[str], rounds: int) -> None:
        self.workloads, self.rounds = workloads, rounds
        self.bench, self.example = build("bench", "assembly"), build("example", "hyperelastic")
        self.runs = cache(self.assemble)
        self.bars: list[Bar] = []

    def assemble(self, workload: str) -> dict[str, Figures]:
        argument = f"neohooke-tet4:{bracket(FINE)['binary']}" if workload == BRACKET else workload
        commands = {f"halofem {ranks}": on(ranks, self.bench, argument) for ranks in RANKS}
        commands["two threads"] = on(1, self.bench, "--threads=2", argument)
        peer = [sys.executable, PEERS / "dolfinx_assembly.py", argument]
        runs = in_turns(commands | {f"DOLFINx {ranks}": on(ranks, *peer) for ranks in RANKS}, self.rounds)
        check_answers(runs, runs["DOLFINx 1"], ["dofs", "nnz", "energy", "residual_norm", "hessian_norm"], 1e-10)
        for ranks in RANKS:
            threaded = {"three threads": measure(*on(ranks, self.bench, "--threads=3", argument))}
            threaded |= {"two threads": runs["two threads"]} if ranks == 1 else {}
            check_answers(threaded, runs[f"halofem {ranks}"], ["energy", "bits"], 0.0)
        return runs

    def assembly(self) -> None:
        table("Workload", "Ranks", *TIMES, "With the first Hessian")
        for workload in self.workloads:
            for ranks in RANKS:
                own, other = (self.runs(workload)[f"{side} {ranks}"] for side in ("halofem", "DOLFINx"))
                goals = zip(TIMES.values(), GOALS[workload], strict=True)
                cells = [beside(time(own), time(other), goal) for time, goal in goals]
                first = (other["setup_s"] + other["hessian_s"]) / (own["setup_s"] + own["first_hessian_s"])
                row(f"`{workload}`", ranks, *cells, judged(first, GOALS[workload][2]))
                self.bars += [Bar(name, workload, ranks, time(other) / time(own)) for name, time in TIMES.items()]

    def solve(self) -> None:
        table("Solver", "Ranks", "Time", "Assembly", "Newton", "Krylov", "Error", "DOLFINx over it", "Tuned over it")
        problem = ["--mesh", bracket(SOLVE_SIZE)["binary"], *PROBLEM]
        ours = [self.example, *problem, "--json"]
        peer = [sys.executable, PEERS / "dolfinx_solve.py", *problem, "--solver"]
        # Its iterative solves stop too early to check ours against.
        exact = measure(*on(2, *peer, "lu"))
        commands = {
            "halofem": [*ours, "--", "-snes_rtol", 1e-8],
            "halofem, DOLFINx's options": [*ours, "--", *PEER_OPTIONS],
            "halofem, those and no extrapolation": [*ours, "--no-extrapolation", "--", *PEER_OPTIONS],
            "DOLFINx, tuned": ["env", f"PETSC_OPTIONS={TUNED_OPTIONS}", *peer, "amg"],
            "DOLFINx": [*peer, "amg"],
        }
        goals = {"halofem": (3.0, 2.0), "halofem, DOLFINx's options": (1.2, 0.0)}
        for ranks in RANKS:
            runs = in_turns({name: on(ranks, *command) for name, command in commands.items()}, self.rounds)
            own = {name: run for name, run in runs.items() if name.startswith("halofem")}
            check_answers(own, exact, SOLUTION, 1e-7)
            for name, run in runs.items():
                ratios = [runs[other]["solve_s"] / run["solve_s"] for other in ("DOLFINx", "DOLFINx, tuned")]
                times = [f"{run[field]:.2f} s" for field in ("solve_s", "assembly_s")]
                pairs = zip(ratios, goals.get(name, (0.0, 0.0)), strict=True)
                shown = [judged(ratio, goal) if name in own else "" for ratio, goal in pairs]
                worst = max(error(run, exact, field) for field in SOLUTION)
                row(name, ranks, *times, run["newton_iterations"], run["krylov_iterations"], f"{worst:.0e}", *shown)

    def cores(self) -> None:
        table("Workload", "Two threads: residual", "Hessian", "Two ranks: residual", "Hessian")
        for workload in self.workloads:
            runs, fields = self.runs(workload), ("residual_s", "hessian_s")
            gains = [runs["halofem 1"][f] / runs[name][f] for name in ("two threads", "halofem 2") for f in fields]
            row(f"`{workload}`", *(judged(gain, 1.7) for gain in gains))

    def products(self) -> None:
        table("Workload", "Matrix-free / `MatMult`")
        for workload in ("neohooke-tet10", "neohooke-hex27"):
            run = in_turns({workload: on(1, self.bench, workload)}, self.rounds)[workload]
            check_answers({workload: run}, {"hvp_norm": run["matmult_norm"]}, ["hvp_norm"], 1e-10)
            row(f"`{workload}`", beside(run["hvp_s"], run["matmult_s"], 1.0))

    def memory(self) -> None:
        table("Workload", "Matrix", "All else", "At its peak", "All else on two ranks")
        for workload in self.workloads:
            one, two = (self.runs(workload)[f"halofem {ranks}"] for ranks in RANKS)
            sizes = [one["other_bytes"], one["other_peak_bytes"], two["other_bytes"]]
            shares = [f"{size / one['matrix_bytes']:.0%}" for size in sizes]
            row(f"`{workload}`", f"{one['matrix_bytes'] / 1e6:.0f} MB", *shares)

    def growth(self) -> None:
        table("Workload", "Unknowns", "Cells", "For each cell: set-up", "Residual", "Hessian", "Memory")
        for workload in filter(LARGE.__contains__, self.workloads):
            sizes = {"small": workload, "large": f"{workload}:{LARGE[workload]}"}
            runs = in_turns({name: on(1, self.bench, size) for name, size in sizes.items()}, self.rounds)
            small, large = (run | {"bytes": run["matrix_bytes"] + run["other_bytes"]} for run in runs.values())
            factor = large["cells"] / small["cells"]
            changes = [large[f] / small[f] / factor - 1 for f in ("setup_s", "residual_s", "hessian_s", "bytes")]
            row(f"`{workload}`", f"{large['dofs']:,}", f"{factor:.1f} x", *(f"{change:+.0%}" for change in changes))

    def limits(self) -> None:
        machines = [measure(*on(ranks, self.bench, "--machine")) for ranks in RANKS]
        table("Ranks", "Memory bandwidth", "Multiply-adds")
        for rates in machines:
            bandwidth, rate = rates["bytes_per_s"] / 1e9, rates["multiply_adds_per_s"] / 1e9
            row(rates["ranks"], f"{bandwidth:.1f} GB/s", f"{rate:.1f} G/s")
        others = ("Arithmetic", "Ours over the larger")
        table("Workload", "Residual: memory", *others, "Hessian: memory", *others)
        for workload in self.workloads:
            run, cells = self.runs(workload)["halofem 1"], []
            for field, (traffic, arithmetic) in least_work(run, *SHAPES[workload]).items():
                bounds = [traffic / machines[0]["bytes_per_s"], arithmetic / machines[0]["multiply_adds_per_s"]]
                cells += [*(f"{ms(bound)} ms" for bound in bounds), f"{run[field] / max(bounds):.1f} x"]
            row(f"`{workload}`", *cells)


def least_work(run: Figures, nodes: int, points: int, components: int) -> dict[str, tuple[int, int]]:
    """The bytes and multiply-adds of each call, counted as docs/performance.md says."""
    inputs = 4 * nodes * run["cells"] + 24 * run["nodes"] + 8 * run["dofs"]
    # The Jacobian, its inverse, and the gradient of the unknowns.
    loading = 9 * nodes + 30 + components * (3 * nodes + 9)
    vector = components * (9 + 3 * nodes)
    size = nodes * components
    matrix = 9 * nodes + 9 * components * size + 3 * size * (size + 1) // 2
    return {
        "residual_s": (inputs + 16 * run["dofs"], run["cells"] * points * (loading + vector)),
        "hessian_s": (inputs + 16 * run["nnz"], run["cells"] * points * (loading + matrix)),
    }


def main() -> None:
    tables = ["assembly", "solve", "cores", "products", "memory", "growth", "limits"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, action="append", help="print just this table")
    parser.add_argument("--workload", choices=SHAPES, action="append", help="time just this workload")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the assembly table's ratios")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.plot and "assembly" not in (arguments.only or tables):
        parser.error("--plot needs the assembly table")
    os.environ |= {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
    comparison = Comparison(arguments.workload or list(SHAPES), arguments.rounds)
    for name in arguments.only or tables:
        getattr(comparison, name)()
    if arguments.plot:
        draw(comparison.bars, arguments.plot)


if __name__ == "__main__":
    main()
