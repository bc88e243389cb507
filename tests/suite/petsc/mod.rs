//! Real PETSc under `mpirun`, with hand-written kernels whose answers are known.

mod convergence;
mod failures;
mod linear;
mod matrices;
mod nonlinear;
mod options;
mod problems;
mod session;
