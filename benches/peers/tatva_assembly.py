"""Times tatva (JAX) on the neo-Hookean workloads of docs/performance.md; one JSON line each.

    python tatva_assembly.py [neohooke-tet4[:N]] [neohooke-hex8[:N]]

Runs on the GPU where JAX finds one. Compilation is reported apart from the timings, the
values stay on the device, and the best of several colour batch sizes counts.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tatva import Mesh, Operator, element, sparse

jax.config.update("jax_enable_x64", True)

MU, LAMBDA = 1.0, 1.5


def cube(n: int, tets: bool) -> Mesh:
    ids = np.arange((n + 1) ** 3).reshape((n + 1,) * 3)
    coords = np.stack(np.indices(ids.shape)[::-1], -1).reshape(-1, 3) / n
    offsets = itertools.product((0, 1), repeat=3)
    corners = np.stack([ids[k : k + n, j : j + n, i : i + n].ravel() for k, j, i in offsets], 1)
    if tets:
        split = [[0, 1, 3, 7], [0, 5, 1, 7], [0, 4, 5, 7], [0, 3, 2, 7], [0, 6, 4, 7], [0, 2, 6, 7]]
        cells = corners[:, split].reshape(-1, 4)
    else:
        cells = corners[:, [0, 1, 3, 2, 4, 5, 7, 6]]
    return Mesh(jnp.asarray(coords), jnp.asarray(cells, dtype=jnp.int32))


def seconds(function: Callable[..., Any], *arguments: jax.Array) -> tuple[float, float, Any]:
    """Time of the first call, best time of later calls, and the result."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - start)
    return times[0], min(times[1:]), result


def run(name: str, n: int) -> None:
    tets = name.endswith("tet4")
    mesh = cube(n, tets)
    op = Operator(mesh, element.Tetrahedron4() if tets else element.Hexahedron8())

    def energy(u: jax.Array) -> jax.Array:
        f = jnp.eye(3) + op.grad(u.reshape(-1, 3))
        log_j = jnp.log(jnp.sum(f[..., 0, :] * jnp.cross(f[..., 1, :], f[..., 2, :]), -1))
        return op.integrate(MU / 2 * (jnp.sum(f * f, (-2, -1)) - 3) - MU * log_j + LAMBDA / 2 * log_j**2)

    x, y, z = mesh.coords.T
    u = 0.05 * jnp.stack([jnp.sin(jnp.pi * x) * y, x * z, jnp.cos(jnp.pi * y) * x], 1).ravel()
    start = time.perf_counter()
    colored = sparse.ColoredMatrix.from_csr(sparse.pattern_from_mesh(mesh, n_dofs_per_node=3))
    setup = time.perf_counter() - start
    gradient = jax.grad(energy)
    _, residual_s, residual = seconds(jax.jit(gradient), u)
    _, hvp_s, _ = seconds(jax.jit(lambda u, v: jax.jvp(gradient, (u,), (v,))[1]), u, u)
    batches = (1, 10, 100) if jax.default_backend() == "gpu" else (1,)
    trials = [seconds(jax.jit(sparse.jacfwd(gradient, colored, color_batch_size=b)), u) for b in batches]
    first, hessian_s, hessian = min(trials, key=lambda trial: trial[1])
    result = {
        "workload": name,
        "n": n,
        "device": jax.devices()[0].device_kind,
        "dofs": u.size,
        "setup_s": setup,
        "first_hessian_s": first,
        "residual_s": residual_s,
        "hvp_s": hvp_s,
        "hessian_s": hessian_s,
        "energy": float(energy(u)),
        "residual_norm": float(jnp.linalg.norm(residual)),
        "hessian_norm": float(jnp.linalg.norm(hessian.data)),
    }
    print(json.dumps(result), flush=True)


if __name__ == "__main__":
    for argument in sys.argv[1:] or ("neohooke-tet4", "neohooke-hex8"):
        name, _, n = argument.partition(":")
        run(name, int(n or 48))
