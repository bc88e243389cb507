//! Whole solves, with real PETSc under `mpirun`.

mod bounds;
mod checkpoints;
mod checkpoints_format;
#[cfg(target_os = "linux")]
mod checkpoints_killed;
mod checkpoints_refused;
pub mod checkpoints_support;
mod cohesive;
mod coupled;
mod economy;
mod embedded;
mod exact;
mod failures;
mod holding;
mod ledger;
mod stepping;

use halofem::comm::Comm;
use halofem::fem::{Model, Parameter, VectorField};
use halofem::mesh::Mesh;

use crate::fem::neo_hookean;
use crate::launch::quick_or_full;

fn rank_counts() -> &'static [usize] {
    quick_or_full(&[1, 3], &[1, 2, 3, 5, 7])
}

/// The rubber bracket of the quick start.
fn bracket(comm: &Comm) -> halofem::Result<(Model<3>, VectorField<3>, Parameter)> {
    let mut model = Model::new(&Mesh::read(comm, "meshes/bracket-tet4.msh")?)?;
    let (u, t) = (model.vector_field("u"), model.parameter("t"));
    model.energy("solid", |p| neo_hookean(p.grad(u), 1.0, 1.5))?;
    model.fix(u, "clamp", [0.0; 3])?;
    model.fix(u, "load", [0.1 * t, 0.15 * t, -0.5 * t])?;
    Ok((model, u, t))
}
