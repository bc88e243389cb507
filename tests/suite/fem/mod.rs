//! Tests of `fem`. They need no PETSc.

mod constraints;
pub mod derivatives;
pub mod embedded;
pub mod faults;
mod history;
mod integrals;
mod kernels;
mod mixed;
mod repeatable;
mod results;
mod terms;

use halofem::comm::Comm;
use halofem::expr::{Scalar, Tensor};
use halofem::fem::{Assembler, Model};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::{Plan, PlanKind};
use nalgebra::{DMatrix, DVector};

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

pub fn assembler<const D: usize>(model: &Model<D>) -> Assembler {
    Assembler::new(model, PlanKind::Exchange).unwrap()
}

pub fn zeros(assembler: &Assembler) -> Vec<f64> {
    vec![0.0; assembler.plan().owned_len()]
}

/// Free unknowns of about this size that are neither smooth nor zero.
pub fn rough(assembler: &Assembler, size: f64) -> Vec<f64> {
    let rows = assembler.plan().owned_range();
    rows.map(|row| size * (1.0 + 7.7 * row as f64).sin())
        .collect()
}

/// The whole Jacobian, on every rank.
pub fn dense_jacobian(assembler: &mut Assembler, x: &[f64]) -> DMatrix<f64> {
    let plan = assembler.plan().clone();
    let mut values = vec![0.0; plan.sparsity().unwrap().value_count()];
    assembler.at(x).unwrap().jacobian(&mut values).unwrap();
    let own: Vec<_> = plan
        .owned_matrix(&values)
        .unwrap()
        .to_dense()
        .into_iter()
        .collect();
    let size = plan.global_size() as usize;
    DMatrix::from_row_slice(size, size, &plan.comm().all_gather_vec(&own).unwrap())
}

/// Checks the Jacobian against differences, and the matrix-free product against the Jacobian.
pub fn assert_consistent(assembler: &mut Assembler, x: &[f64]) {
    let check = assembler.at(x).unwrap().check_jacobian().unwrap();
    assert!(check.error < 1e-6, "{check}");
    let (direction, mut product) = (rough(assembler, 1.0), zeros(assembler));
    let gather = |own: &[f64]| DVector::from(assembler.plan().comm().all_gather_vec(own).unwrap());
    let whole = gather(&direction);
    let matrix = dense_jacobian(assembler, x);
    assembler
        .at(x)
        .unwrap()
        .jacobian_product(&direction, &mut product)
        .unwrap();
    let product = DVector::from(assembler.plan().comm().all_gather_vec(&product).unwrap());
    assert!((&matrix * whole - product).norm() < 1e-12 * matrix.norm());
    if assembler.is_symmetric() {
        assert!((&matrix - matrix.transpose()).norm() < 1e-13 * matrix.norm());
    }
}

#[track_caller]
pub fn assert_near<
    R: nalgebra::Dim,
    C: nalgebra::Dim,
    S: nalgebra::RawStorage<f64, R, C> + std::fmt::Debug,
>(
    found: &nalgebra::Matrix<f64, R, C, S>,
    expected: &nalgebra::Matrix<f64, R, C, S>,
    epsilon: f64,
) {
    let is_near = found
        .iter()
        .zip(expected.iter())
        .all(|(a, b)| (a - b).abs() <= epsilon);
    assert!(
        is_near && found.shape() == expected.shape(),
        "{found:?} is not {expected:?}"
    );
}
