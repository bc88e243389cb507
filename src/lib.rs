//! Parallel assembly of sparse finite element systems for PETSc.
//!
//! - With elements of your own, you need [`comm`], [`plan`] and `petsc`.
//! - With an energy, describe it in [`fem`], on a [`mesh`] and in the terms of [`expr`], and hand
//!   it to `solve`.
//! - For structured grids and FFTs, there is [`grid`].
//!
//! A parallel program starts with [`run`]. A function marked "Collective." must be called by every
//! rank, in the same order everywhere.
//!
//! ```
//! use halofem::comm::Op;
//!
//! fn main() -> std::process::ExitCode {
//!     halofem::run(|world| {
//!         let ranks = world.all_reduce_value(1_u64, Op::Sum)?;
//!         assert_eq!(ranks, world.size() as u64);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | Feature | Adds | Without it |
//! |---|---|---|
//! | `mpi` | ranks that are MPI processes | ranks are [threads](comm::Threads) |
//! | `petsc` | the modules `petsc` and `solve` | matrices come out as `sprs` CSR |
//! | `metis` | graph partitioning | a space-filling curve partitions |
//! | `cuda`, off by default | the module `cuda`, for NVIDIA GPUs | all runs on the CPU |

pub mod comm;
#[cfg(feature = "cuda")]
pub mod cuda;
pub mod error;
pub mod expr;
pub mod fem;
pub mod grid;
mod huge_pages;
pub mod mechanics;
pub mod mesh;
#[cfg(feature = "petsc")]
pub mod petsc;
pub mod plan;
mod runtime;
#[cfg(feature = "petsc")]
pub mod solve;

#[cfg(feature = "mpi")]
pub use mpi;
// Their types are in the API, so these are the versions that programs need.
pub use {bytemuck, half, nalgebra, ndarray, num_complex, sprs};

pub use error::{Error, Result};
pub use runtime::{Runtime, World, init, run};

/// This crate's version, such as `"1.2.3"`.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[cfg(doctest)]
#[doc = include_str!("../docs/collectives.md")]
struct CollectivesManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/plans.md")]
struct PlansManual;
