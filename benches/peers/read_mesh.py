"""Times reading a Gmsh file as benches/mesh does, and prints one JSON line.

    python read_mesh.py meshio FILE REPEATS
    mpirun -n 2 python read_mesh.py dolfinx FILE REPEATS
"""

import json
import sys
import time


def with_meshio(path: str, repeats: int) -> None:
    import meshio

    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        mesh = meshio.read(path, file_format="gmsh")
        seconds.append(time.perf_counter() - start)
        dim = max(block.dim for block in mesh.cells)
        cells = sum(len(block) for block in mesh.cells if block.dim == dim)
        del mesh
    print(json.dumps({"cells": cells, "first_read_s": seconds[0], "read_s": min(seconds)}))


def with_dolfinx(path: str, repeats: int) -> None:
    from dolfinx_solve import COMM, read

    seconds = []
    for _ in range(repeats):
        COMM.barrier()
        start = time.perf_counter()
        topology = read(path).mesh.topology
        seconds.append(max(COMM.allgather(time.perf_counter() - start)))
    if COMM.rank == 0:
        cells = topology.index_map(topology.dim).size_global
        print(json.dumps({"cells": cells, "first_distributed_s": seconds[0], "distributed_s": min(seconds)}))


if __name__ == "__main__":
    {"meshio": with_meshio, "dolfinx": with_dolfinx}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
