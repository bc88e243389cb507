//! What the plans cost: traffic and memory as ranks are added, and allocations.

#[cfg(feature = "mpi")]
mod allocations;
mod block;
#[path = "../../../benches/contact/blocks.rs"]
mod blocks;
mod contact;
mod costs;
mod growth;
#[path = "../../../benches/contact/traffic.rs"]
mod traffic;
