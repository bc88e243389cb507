"""Runs benches/pencil in turns with mpi4py-fft, and examples/homogenize by both methods, and prints tables.

Start it through scripts/compare-grid, which makes the peer's environment and builds against its MPI.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from harness import PEERS, build, on
from tables import beside, check_answers, in_turns, judged, row, table

RANKS = 2
BACKENDS = ["MPI_P2P", "MPI_P2P (pipelined)", "MPI_A2A"]


def pencils(rounds: int) -> None:
    bench, peer = build("bench", "pencil"), "mpi4py-fft"
    commands = {
        f"{parts.replace(',', ' x ')} | `{backend}`": on(RANKS, bench, "--process-grid", parts, "--backend", backend)
        for parts in ("2,1", "1,2")
        for backend in BACKENDS
    }
    runs = in_turns(commands | {peer: on(RANKS, sys.executable, PEERS / "pencil_transposes.py")}, rounds)
    other = runs.pop(peer)
    table("Process grid", "Back end", "Four transposes", "In copies", "FFT there and back", "Scratch", "Allocations")
    for name, run in runs.items():
        transposes, fft = (
            beside(run[field], other[field], goal)
            for field, goal in (("four_transposes_s", 1.3), ("fft_round_trip_s", 1))
        )
        copies = f"{4 * run['four_transposes_s'] / run['four_copies_s']:.1f}"
        scratch = f"{run['transpose_scratch_pencils']:.2f} / {run['fft_scratch_pencils']:.2f}"
        row(name, transposes, copies, fft, scratch, run["allocations"])


def homogenisation(rounds: int) -> None:
    example = build("example", "homogenize")
    table("Voxels", "Iterations: FFT / GAMG", "Time", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for size in (32, 64, 128):
            flags = ["--cube", "--size", size, "--contrast", 10, "--json", "--picture", Path(folder, "flux.png")]
            commands = {method: on(RANKS, example, *flags, "--method", method) for method in ("fft", "sparse")}
            runs = in_turns(commands, rounds)
            for run in runs.values():
                run["conductivity"] = [entry for entries in run["conductivity"] for entry in entries]
            check_answers(runs, runs["sparse"], ["conductivity", "mean_flux"], 1e-8)
            fft, sparse = runs.values()
            goal = 5 if size == 128 else 0
            time, memory = (
                f"{fft[field] / unit:.2f} / {sparse[field] / unit:.2f} {name}, {judged(sparse[field] / fft[field], goal)}"
                for field, unit, name in (("solve_s", 1, "s"), ("peak_bytes", 1e9, "GB"))
            )
            row(f"{size}³", f"{fft['iterations']} / {sparse['iterations']}", time, memory)


def main() -> None:
    tables = {"pencils": pencils, "homogenisation": homogenisation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables, action="append", help="print just this table")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each side takes")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    os.environ |= {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
    for name in arguments.only or tables:
        tables[name](arguments.rounds)


if __name__ == "__main__":
    main()
