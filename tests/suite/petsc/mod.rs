//! Real PETSc under `mpirun`, with hand-written kernels whose answers are known.

mod binding;
mod bounds;
mod convergence;
mod downhill;
mod failures;
mod groups;
mod hosted;
#[cfg(target_os = "linux")]
mod in_c;
mod line;
mod linear;
mod matrices;
mod nonlinear;
mod options;
mod patterns;
pub mod problems;
mod raw;
mod session;
mod shells;
mod splits;
