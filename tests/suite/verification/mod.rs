//! Benchmarks with answers from closed forms, published tables and other codes.
//! `docs/verification.md` lists them, and `--nocapture` prints their figures.

mod cook;
mod cylinder;
mod figures;
mod loads;
mod nafems;
mod periodic;
mod rates;
mod vessels;

use std::f64::consts::FRAC_PI_2;

use halofem::Result;
use halofem::comm::{Comm, Op};
use halofem::fem::{Model, VectorField};
use halofem::mesh::{CellType, Mesh, MeshData};

use crate::mesh::support::spread;

/// The first quadrant between two ellipses, given by their semi-axes. A solid one is 1 high.
fn quarter_ring_data(
    cell_type: CellType,
    divisions: &[usize],
    inner: [f64; 2],
    outer: [f64; 2],
) -> Result<MeshData> {
    let lengths = [1.0, FRAC_PI_2, 1.0];
    let grid = MeshData::grid(cell_type, divisions, &lengths[..divisions.len()])?;
    Ok(grid.map_coordinates(|[s, angle, z]| {
        let [a, b] = [0, 1].map(|axis| inner[axis] + s * (outer[axis] - inner[axis]));
        [a * angle.cos(), b * angle.sin(), z]
    }))
}

/// The sides of a quarter ring.
const INNER: &str = "xmin";
const OUTER: &str = "xmax";
const ON_X_AXIS: &str = "ymin";
const ON_Y_AXIS: &str = "ymax";

/// Between circles, with `n` cells each way and one layer of solids.
fn quarter_ring(comm: &Comm, cell_type: CellType, n: usize, [a, b]: [f64; 2]) -> Result<Mesh> {
    let divisions = &[n, n, 1][..cell_type.dim()];
    spread(comm, || {
        quarter_ring_data(cell_type, divisions, [a; 2], [b; 2])
    })
}

fn hold_cuts<const D: usize>(model: &mut Model<D>, u: VectorField<D>) -> Result<()> {
    model.fix(u.component(0), ON_Y_AXIS, 0.0)?;
    model.fix(u.component(1), ON_X_AXIS, 0.0)
}

/// Puts one layer of solids in plane strain, as a plane mesh is already.
fn hold_layer<const D: usize>(model: &mut Model<D>, u: VectorField<D>) -> Result<()> {
    if D == 3 {
        model.fix(u.component(2), "zmin", 0.0)?;
        model.fix(u.component(2), "zmax", 0.0)?;
    }
    Ok(())
}

/// A position with z = 0, if it has a z.
fn in_plane<const D: usize>([x, y]: [f64; 2]) -> [f64; D] {
    std::array::from_fn(|axis| [x, y, 0.0][axis])
}

fn is_at<const N: usize>(place: [f64; N]) -> impl Fn([f64; 3]) -> bool {
    move |x| place.iter().zip(x).all(|(a, b)| (a - b).abs() < 1e-9)
}

/// The largest magnitude on any rank. A NaN counts as infinite.
fn largest(comm: &Comm, values: impl IntoIterator<Item = f64>) -> Result<f64> {
    let size = |value: f64| value.abs().min(f64::INFINITY);
    comm.all_reduce_value(values.into_iter().map(size).fold(0.0, f64::max), Op::Max)
}
