//! Tests of `comm`.

mod collectives;
#[cfg(feature = "mpi")]
mod jobs;
mod threads;
