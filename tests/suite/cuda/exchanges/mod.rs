//! Device buffers between ranks. These run twice: staged through the host, and given to MPI directly.

mod collectives;
mod pencils;
mod plans;
