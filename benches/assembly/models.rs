//! The energies of the workloads, written as a user writes them.

use std::f64::consts::PI;

use halofem::Result;
use halofem::expr::Tensor;
use halofem::fem::{Field, Model, Region};
use halofem::mechanics::{J2Plasticity, LinearElastic, Solid};
use halofem::mesh::Mesh;

const MU: f64 = 1.0;
const LAMBDA: f64 = 1.5;

/// With these, about half of the points yield.
const YIELD_STRESS: f64 = 0.16;
const HARDENING: f64 = 0.1;

/// History comes from one earlier step, to this share of the displacement.
#[cfg(any(feature = "petsc", feature = "cuda"))]
pub const EARLIER_SHARE: f64 = 0.8;

pub fn displacement([x, y, z]: [f64; 3]) -> [f64; 3] {
    [y * (PI * x).sin(), x * z, x * (PI * y).cos()].map(|component| 0.05 * component)
}

pub fn poisson(mesh: &Mesh) -> Result<(Model<3>, impl Field<Numbers = f64> + use<>)> {
    let mut model = Model::new(mesh)?;
    let u = model.scalar_field("u");
    model.energy(Region::ALL, |p| p.grad(u).norm_squared() / 2.0)?;
    Ok((model, u))
}

pub fn neo_hooke(mesh: &Mesh) -> Result<(Model<3>, impl Field<Numbers = [f64; 3]> + use<>)> {
    let mut model = Model::new(mesh)?;
    let u = model.vector_field("u");
    model.energy(Region::ALL, |p| {
        let f = Tensor::identity() + p.grad(u);
        let log_j = f.determinant().ln();
        MU / 2.0 * (f.norm_squared() - 3.0) - MU * log_j + LAMBDA / 2.0 * log_j.powi(2)
    })?;
    Ok((model, u))
}

pub fn j2(mesh: &Mesh) -> Result<(Model<3>, impl Field<Numbers = [f64; 3]> + use<>)> {
    let mut model = Model::new(mesh)?;
    let u = model.vector_field("u");
    let ratio = LAMBDA / (2.0 * (LAMBDA + MU));
    let elastic = LinearElastic::new(2.0 * MU * (1.0 + ratio), ratio);
    Solid::new(u).add_plastic(&mut model, Region::ALL, |_| {
        J2Plasticity::new(elastic, YIELD_STRESS, HARDENING)
    })?;
    Ok((model, u))
}
