"""Solves the problem of examples/hyperelastic with DOLFINx and prints one JSON line.

    mpirun -n 2 python dolfinx_solve.py --mesh FILE --fix GROUP --move GROUP=X,Y,Z [--solver amg]
"""

import argparse
import json
import time

import gmsh
import numpy as np
import ufl
from dolfinx import fem, io, la
from dolfinx.fem import petsc
from mpi4py import MPI
from petsc4py import PETSc

COMM = MPI.COMM_WORLD
JIT = {"cffi_extra_compile_args": ["-O3", "-march=native", "-ffast-math"], "timeout": 600}
# (simplex, degree): the quadrature degree that gives halofem's rule
QUADRATURE = {(True, 1): 1, (True, 2): 2, (False, 1): 3, (False, 2): 5}
SOLVERS: dict[str, dict[str, object]] = {
    "lu": {"snes_rtol": 1e-11, "ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps"},
    "amg": {"snes_rtol": 1e-8, "ksp_type": "cg", "ksp_rtol": 1e-5, "pc_type": "gamg"},
}


def read(path: str) -> io.gmsh.MeshData:
    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    if COMM.rank == 0:
        gmsh.merge(path)
    data = io.gmsh.model_to_mesh(gmsh.model, COMM, 0, gdim=COMM.bcast(gmsh.model.getDimension()))
    gmsh.finalize()
    return data


def rigid_modes(space: fem.FunctionSpace, dim: int) -> PETSc.NullSpace:
    x = space.tabulate_dof_coordinates()[: space.dofmap.index_map.size_local]
    modes = [np.tile(axis, (len(x), 1)) for axis in np.eye(3)[:dim]]
    modes += [np.cross(axis, x) for axis in np.eye(3)[0 if dim == 3 else 2 :]]
    vectors = [PETSc.Vec().createWithArray(m[:, :dim].ravel().copy(), bsize=dim, comm=COMM) for m in modes]
    for i, vector in enumerate(vectors):
        for earlier in vectors[:i]:
            vector.axpy(-vector.dot(earlier), earlier)
        vector.normalize()
    return PETSc.NullSpace().create(vectors=vectors, comm=COMM)


def main(args: argparse.Namespace) -> None:
    data = read(args.mesh)
    domain, dim = data.mesh, data.mesh.topology.dim
    degree = domain.ufl_domain().ufl_coordinate_element().degree
    space = fem.functionspace(domain, ("Lagrange", degree, (dim,)))
    u, v, w = fem.Function(space), ufl.TestFunction(space), ufl.TrialFunction(space)
    dx = ufl.dx(metadata={"quadrature_degree": QUADRATURE[domain.ufl_cell().is_simplex, degree]})
    mu, lam = args.mu, getattr(args, "lambda")
    f = ufl.Identity(dim) + ufl.grad(u)
    log_j, f_inv = ufl.ln(ufl.det(f)), ufl.inv(f)
    energy = (mu / 2 * (ufl.inner(f, f) - dim) - mu * log_j + lam / 2 * log_j**2) * dx
    residual = ufl.inner(mu * f + (lam * log_j - mu) * f_inv.T, ufl.grad(v)) * dx
    gv, gw = ufl.grad(v) * f_inv, ufl.grad(w) * f_inv
    tangent = mu * ufl.inner(ufl.grad(w), ufl.grad(v)) + lam * ufl.tr(gw) * ufl.tr(gv)
    tangent = (tangent + (mu - lam * log_j) * ufl.inner(gw.T, gv)) * dx

    def nodes(group: str) -> np.ndarray:
        return fem.locate_dofs_topological(space, dim - 1, data.facet_tags.find(data.physical_groups[group].tag))

    group, _, target = args.move.rpartition("=")
    target, moved = np.array([float(c) for c in target.split(",")]), nodes(group)
    shift = fem.Constant(domain, 0 * target)
    bcs = [fem.dirichletbc(0 * target, nodes(args.fix), space), fem.dirichletbc(shift, moved, space)]
    options = SOLVERS[args.solver] | {"snes_linesearch_type": "none", "snes_error_if_not_converged": True}
    problem = petsc.NonlinearProblem(
        residual, u, bcs=bcs, J=tangent, petsc_options_prefix="ref_", petsc_options=options, jit_options=JIT
    )
    problem.A.setOption(PETSc.Mat.Option.SPD, True)
    problem.A.setNearNullSpace(rigid_modes(space, dim))

    PETSc.Log.begin()
    newton = krylov = 0
    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        shift.value = target * step / args.steps
        problem.solve()
        newton += problem.solver.getIterationNumber()
        krylov += problem.solver.getLinearSolveIterations()
    seconds = time.perf_counter() - start

    owned = space.dofmap.index_map.size_local
    force = fem.assemble_vector(fem.form(residual, jit_options=JIT))
    force.scatter_reverse(la.InsertMode.add)
    lengths = np.linalg.norm(u.x.array.reshape(-1, dim), axis=1)
    events = ("SNESFunctionEval", "SNESJacobianEval")
    result = {
        "nodes": space.dofmap.index_map.size_global,
        "energy": COMM.allreduce(fem.assemble_scalar(fem.form(energy, jit_options=JIT))),
        "reaction": COMM.allreduce(force.array.reshape(-1, dim)[moved[moved < owned]].sum(0)).tolist(),
        "max_displacement": COMM.allreduce(lengths.max(), op=MPI.MAX),
        "newton_iterations": newton,
        "krylov_iterations": krylov,
        "solve_s": seconds,
        "assembly_s": sum(PETSc.Log.Event(name).getPerfInfo()["time"] for name in events),
    }
    if COMM.rank == 0:
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--mesh", "--fix", "--move"):
        parser.add_argument(name, required=True)
    parser.add_argument("--mu", type=float, default=1.0)
    parser.add_argument("--lambda", type=float, default=1.5)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--solver", choices=SOLVERS, default="lu")
    main(parser.parse_args())
