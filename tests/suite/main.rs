//! The integration tests, in one binary so that they link once.

mod allocator;
mod comm;
#[cfg(feature = "petsc")]
mod contact;
#[cfg(feature = "cuda")]
mod cuda;
mod expr;
#[cfg(all(feature = "petsc", target_os = "linux"))]
mod faults;
mod fem;
#[cfg(feature = "petsc")]
mod folder_jobs;
mod grid;
mod launch;
mod layers;
#[cfg(feature = "petsc")]
mod manual;
mod mechanics;
mod mesh;
#[cfg(feature = "petsc")]
mod petsc;
mod plan;
#[cfg(feature = "petsc")]
mod programs;
mod scaling;
#[cfg(feature = "petsc")]
mod solve;
#[cfg(feature = "petsc")]
mod verification;
