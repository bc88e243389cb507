//! Parallel assembly of sparse finite element systems for PETSc.

pub mod comm;
pub mod error;
pub mod expr;
pub mod fem;
pub mod mesh;
#[cfg(feature = "petsc")]
pub mod petsc;
pub mod plan;
mod runtime;
#[cfg(feature = "petsc")]
pub mod solve;

pub use error::{Error, Result};
pub use runtime::{Runtime, World, init, run};
