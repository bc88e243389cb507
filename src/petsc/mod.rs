//! Vectors, matrices and solvers of PETSc, made from a plan: the only place that calls PETSc.
//!
//! [`Ksp`] solves a linear system and [`Snes`] a nonlinear one. Both choose a method from the
//! matrix, and every PETSc option overrides that choice. Options come from the command line after
//! `--`, from [`Runtime::petsc_option`](crate::Runtime::petsc_option) and from [`set_option`].
//!
//! A [`Shell`] gives either solver a matrix-free operator or a preconditioner of your own, and a
//! [`Split`] names a block for `-pc_type fieldsplit`. A program that calls PETSc itself exchanges
//! objects through [`raw`], and may start and end PETSc too.
//!
//! These objects need MPI ranks and stay on the thread that started them. Creating and dropping
//! one is collective. When PETSc reports an error on all ranks, all get the same
//! [`PetscError::Failed`](crate::error::PetscError::Failed); when only some ranks meet one, they
//! print it and end the job, since the others may be waiting inside PETSc.
//!
//! ```no_run
//! use halofem::petsc::{Ksp, Mat, Vector};
//! use halofem::plan::Plan;
//!
//! fn solve(plan: &dyn Plan, stiffness: &[f64], load: &[f64]) -> halofem::Result<Vector> {
//!     let mut matrix = Mat::from_plan(plan)?;
//!     matrix.assemble(|values| plan.reverse_add_matrix(stiffness, values))?;
//!     matrix.set_symmetric(true)?;
//!     let (mut b, mut x) = (Vector::from_plan(plan)?, Vector::from_plan(plan)?);
//!     plan.reverse_add(load, &mut b)?;
//!     Ksp::new(matrix)?.solve(&b, &mut x)?;
//!     Ok(x)
//! }
//! ```
//!
//! ```compile_fail,E0277
//! fn send(matrix: halofem::petsc::Mat) {
//!     std::thread::spawn(move || drop(matrix));
//! }
//! ```

mod callbacks;
mod diagnosis;
mod errors;
mod ffi;
mod handle;
mod ksp;
mod mat;
mod method;
mod modes;
mod options;
pub mod raw;
mod root;
mod session;
mod setup;
mod shell;
mod snes;
mod split;
mod team;
mod vector;

pub use ksp::{Ksp, LinearReport};
pub use mat::Mat;
pub use modes::rigid_body_modes;
pub use options::{clear_option, print_to_stderr, set_option};
pub use shell::Shell;
pub use snes::{Criteria, NonlinearReport, NonlinearSystem, Search, Snes};
pub use split::Split;
pub use vector::Vector;

pub(crate) use root::{Sample, narrow};
pub(crate) use session::Session;
pub(crate) use snes::{Steered, Stride, Thrift};
