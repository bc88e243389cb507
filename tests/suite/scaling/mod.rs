//! What the plans cost: traffic and memory as ranks are added, and allocations.

#[cfg(feature = "mpi")]
mod allocations;
mod block;
mod costs;
mod growth;
