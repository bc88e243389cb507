//! Materials and loads in uniform states, which have closed forms. They need no PETSc.

pub mod cohesive;
mod elastic;
mod plastic;

use halofem::comm::Comm;
use halofem::expr::Tensor;
use halofem::fem::{Assembler, Expression, Model, VectorField};
use halofem::mesh::CellType;
use nalgebra::{Matrix3, Vector3};

use crate::fem::{distorted_box, zeros};

fn block<const D: usize>() -> (Model<D>, VectorField<D>) {
    let cell_type = [CellType::Quad4, CellType::Hex8][D - 2];
    let mut model = Model::new(&distorted_box(&Comm::serial(), cell_type, 2)).unwrap();
    let u = model.vector_field("u");
    (model, u)
}

/// The unknowns of a uniform displacement gradient.
fn uniform<const D: usize>(
    assembler: &mut Assembler,
    u: VectorField<D>,
    gradient: Matrix3<f64>,
) -> Vec<f64> {
    let mut x = zeros(assembler);
    let displacement = |position| std::array::from_fn(|i| (gradient * Vector3::from(position))[i]);
    assembler.interpolate(u, displacement, &mut x).unwrap();
    x
}

fn stress_at(assembler: &mut Assembler, stress: &Expression<Tensor<3>>, x: &[f64]) -> Matrix3<f64> {
    assembler
        .at(x)
        .unwrap()
        .evaluate_at(stress, [0.3; 3])
        .unwrap()
}

fn diagonal(entries: [f64; 3]) -> Matrix3<f64> {
    Matrix3::from_diagonal(&entries.into())
}
