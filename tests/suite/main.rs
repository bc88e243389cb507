//! The integration tests, in one binary so that they link once.

mod comm;
mod expr;
mod fem;
mod launch;
mod mesh;
#[cfg(feature = "petsc")]
mod petsc;
mod plan;
#[cfg(feature = "petsc")]
mod programs;
#[cfg(feature = "petsc")]
mod solve;
