//! Tests of `fem`. They need no PETSc.

mod derivatives;
pub mod embedded;
pub mod faults;
mod integrals;
mod mixed;
mod repeatable;

use halofem::comm::Comm;
use halofem::expr::{Scalar, Tensor};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};

pub const LINE_CELLS: [CellType; 2] = [CellType::Line2, CellType::Line3];
pub const PLANE_CELLS: [CellType; 5] = [
    CellType::Tri3,
    CellType::Tri6,
    CellType::Quad4,
    CellType::Quad8,
    CellType::Quad9,
];
pub const SOLID_CELLS: [CellType; 5] = [
    CellType::Tet4,
    CellType::Tet10,
    CellType::Hex8,
    CellType::Hex20,
    CellType::Hex27,
];

pub fn neo_hookean<const D: usize>(gradient: Tensor<D>, mu: f64, lambda: f64) -> Scalar {
    let f = Tensor::identity() + gradient;
    let log_j = f.determinant().ln();
    mu / 2.0 * (f.norm_squared() - D as f64) - mu * log_j + lambda / 2.0 * log_j.powi(2)
}

pub fn unit_box(cell_type: CellType, n: usize) -> halofem::Result<MeshData> {
    MeshData::grid(
        cell_type,
        &vec![n; cell_type.dim()],
        &vec![1.0; cell_type.dim()],
    )
}

/// The unit square or cube with its inner corners moved off the grid. Simplices keep straight
/// edges, without which their rules are not exact enough for a patch test.
pub fn distorted_box(comm: &Comm, cell_type: CellType, n: usize) -> Mesh {
    Mesh::distribute(comm, || distorted_data(cell_type, n), Partition::curve()).unwrap()
}

pub fn distorted_data(cell_type: CellType, n: usize) -> halofem::Result<MeshData> {
    let (dim, n_f) = (cell_type.dim(), n as f64);
    let shift = |corner: [f64; 3], axis: usize| {
        let is_inner = axis < dim
            && corner[..dim]
                .iter()
                .all(|&index| 0.0 < index && index < n_f);
        if is_inner {
            0.1 * (12.9 * corner[0] + 7.3 * corner[1] + 3.7 * corner[2] + 2.0 * axis as f64).sin()
                / n_f
        } else {
            0.0
        }
    };
    let distort = |position: [f64; 3]| {
        let index = position.map(|x| (2.0 * n_f * x).round() / 2.0);
        let (below, above) = (index.map(f64::floor), index.map(f64::ceil));
        std::array::from_fn(|axis| position[axis] + (shift(below, axis) + shift(above, axis)) / 2.0)
    };
    Ok(unit_box(cell_type, n)?.map_coordinates(distort))
}
