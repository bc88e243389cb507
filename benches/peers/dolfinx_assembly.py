"""Times DOLFINx on the assembly workloads of docs/performance.md and prints one JSON line each.

    mpirun -n 2 python dolfinx_assembly.py [WORKLOAD[:N] ...] [neohooke-tet4:FILE.msh]

DOLFINx gets every advantage that a careful user would give it: native, fast-math kernels,
compilation left out of the timings, and the better of two spellings of the tangent.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem import petsc
from mpi4py import MPI
from petsc4py import PETSc

from dolfinx_solve import read

COMM = MPI.COMM_WORLD
JIT = {"cffi_extra_compile_args": ["-O3", "-march=native", "-ffast-math"], "timeout": 600}
MU, LAMBDA = 1.0, 1.5
TET, HEX = mesh.CellType.tetrahedron, mesh.CellType.hexahedron
# name: (cell, degree, components, quadrature degree, cells per side)
WORKLOADS = {
    "poisson-tet4": (TET, 1, 1, 1, 64),
    "neohooke-tet4": (TET, 1, 3, 1, 48),
    "neohooke-tet10": (TET, 2, 3, 2, 20),
    "neohooke-hex8": (HEX, 1, 3, 3, 48),
}


def seconds(action: Callable[[], object], repeats: int = 5) -> float:
    """Best time of the slowest rank."""
    times = []
    for _ in range(repeats):
        COMM.Barrier()
        start = time.perf_counter()
        action()
        times.append(COMM.allreduce(time.perf_counter() - start, op=MPI.MAX))
    return min(times)


def field(x: np.ndarray) -> np.ndarray:
    return 0.05 * np.array([np.sin(np.pi * x[0]) * x[1], x[0] * x[2], np.cos(np.pi * x[1]) * x[0]])


def forms(space: fem.FunctionSpace, u: fem.Function, dx: ufl.Measure) -> tuple[ufl.Form, ufl.Form, list[ufl.Form]]:
    """Energy, residual, and the spellings of the tangent."""
    v, w = ufl.TestFunction(space), ufl.TrialFunction(space)
    if not u.ufl_shape:
        energy = 0.5 * ufl.inner(ufl.grad(u), ufl.grad(u)) * dx
        residual = ufl.inner(ufl.grad(u), ufl.grad(v)) * dx
        return energy, residual, [ufl.inner(ufl.grad(w), ufl.grad(v)) * dx]
    f = ufl.Identity(3) + ufl.grad(u)
    log_j, f_inv = ufl.ln(ufl.det(f)), ufl.inv(f)
    energy = (MU / 2 * (ufl.inner(f, f) - 3) - MU * log_j + LAMBDA / 2 * log_j**2) * dx
    residual = ufl.inner(MU * f + (LAMBDA * log_j - MU) * f_inv.T, ufl.grad(v)) * dx
    gv, gw = ufl.grad(v) * f_inv, ufl.grad(w) * f_inv
    by_hand = (
        MU * ufl.inner(ufl.grad(w), ufl.grad(v))
        + LAMBDA * ufl.tr(gw) * ufl.tr(gv)
        + (MU - LAMBDA * log_j) * ufl.inner(gw.T, gv)
    ) * dx
    return energy, residual, [by_hand, ufl.derivative(ufl.derivative(energy, u, v), u, w)]


def run(name: str, size: str) -> None:
    cell, degree, components, order, default_n = WORKLOADS[name]
    n: int | str = size
    if size.endswith(".msh"):
        domain = read(size).mesh
    else:
        n = int(size or default_n)
        domain = mesh.create_unit_cube(COMM, n, n, n, cell, ghost_mode=mesh.GhostMode.none)
    element = ("Lagrange", degree, (3,)) if components == 3 else ("Lagrange", degree)
    space = fem.functionspace(domain, element)
    u = fem.Function(space)
    u.interpolate(field if components == 3 else lambda x: field(x)[0])
    energy, residual, tangents = forms(space, u, ufl.dx(metadata={"quadrature_degree": order}))
    energy, residual, *tangents = (fem.form(f, jit_options=JIT) for f in [energy, residual, *tangents])

    def setup() -> None:
        fem.functionspace(domain, element)
        petsc.create_matrix(tangents[0]).destroy()

    vector, matrix = petsc.create_vector(space), petsc.create_matrix(tangents[0])
    native = fem.create_matrix(tangents[0])

    def assemble_residual() -> None:
        u.x.scatter_forward()
        with vector.localForm() as local:
            local.set(0.0)
        petsc.assemble_vector(vector, residual)
        vector.ghostUpdate(PETSc.InsertMode.ADD, PETSc.ScatterMode.REVERSE)

    def assemble_petsc(form: fem.Form) -> None:
        u.x.scatter_forward()
        matrix.zeroEntries()
        petsc.assemble_matrix(matrix, form)
        matrix.assemble()

    def assemble_native(form: fem.Form) -> None:
        u.x.scatter_forward()
        native.data[:] = 0.0
        fem.assemble_matrix(native, form)
        native.scatter_reverse()

    result = {
        "workload": name,
        "n": n,
        "ranks": COMM.size,
        "dofs": vector.getSize(),
        "setup_s": seconds(setup, 2),
        "residual_s": seconds(assemble_residual),
        "hessian_s": min(seconds(lambda: assemble_petsc(f), 3) for f in tangents),
        "hessian_native_csr_s": min(seconds(lambda: assemble_native(f), 3) for f in tangents),
    }
    product = vector.duplicate()
    result |= {
        "matmult_s": seconds(lambda: matrix.mult(vector, product)),
        "nnz": int(matrix.getInfo(PETSc.Mat.InfoType.GLOBAL_SUM)["nz_used"]),
        "energy": COMM.allreduce(fem.assemble_scalar(energy)),
        "residual_norm": vector.norm(),
        "hessian_norm": matrix.norm(PETSc.NormType.FROBENIUS),
    }
    if COMM.rank == 0:
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:] or WORKLOADS:
        name, _, n = argument.partition(":")
        run(name, n)
