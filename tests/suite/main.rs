//! The integration tests, in one binary so that they link once.

mod comm;
mod expr;
mod launch;
mod mesh;
#[cfg(feature = "petsc")]
mod petsc;
mod plan;
