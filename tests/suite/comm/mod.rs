//! Tests of `comm`.

#[cfg(feature = "mpi")]
mod adoption;
mod chunks;
mod collectives;
mod communicators;
mod faults;
#[cfg(feature = "mpi")]
mod jobs;
#[cfg(feature = "mpi")]
mod large;
mod messages;
mod operators;
mod random;
mod rank_mesh;
mod replicas;
mod requests;
mod streams;
mod strided;
mod support;
mod threads;
mod worked;
