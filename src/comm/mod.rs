//! Communicators and collectives: the only place that sends a message.
//!
//! A [`Comm`] runs on MPI (see [`run`](crate::run)) or on [`Threads`], with the same behaviour. A
//! function marked "Collective." must be called by every rank of the communicator, in the same order
//! everywhere.
//!
//! Each family of operations is one method, which takes slices or `ndarray` views with any strides
//! and returns a [`Call`]. Options choose the form, and the call is then run or started.
//!
//! ```
//! use halofem::comm::{Op, Threads};
//! use ndarray::{Array2, array};
//!
//! Threads::new(2).run(|comm| -> halofem::Result<()> {
//!     let own = array![[1, 2], [3, 4]] * (comm.rank() + 1);
//!     let mut whole = Array2::zeros((2, 4));
//!     comm.all_gather(own.t(), &mut whole).axis(1).run()?;
//!     assert_eq!(whole, array![[1, 3, 2, 6], [2, 4, 4, 8]]);
//!
//!     let largest = comm.all_reduce(own, Array2::zeros((2, 2))).op(Op::Max).start()?;
//!     assert_eq!(largest.wait()?.1, array![[2, 4], [6, 8]]);
//!     Ok(())
//! }).into_iter().for_each(Result::unwrap);
//! ```

mod agree;
mod backend;
mod block_rule;
mod buffers;
mod call;
mod chunk;
mod communicator;
#[cfg(feature = "cuda")]
mod device;
mod element;
mod event;
mod flight;
mod known;
mod memory;
#[cfg(feature = "mpi")]
mod mpi;
mod neighbours;
pub mod operations;
mod operator;
mod pieces;
mod post;
mod rank_mesh;
mod region;
pub mod replicas;
mod request;
mod signature;
mod sparse;
mod staging;
mod status;
mod stream;
mod threads;
mod values;
#[cfg(feature = "mpi")]
mod watchdog;

pub use block_rule::BlockRule;
pub use buffers::{InPlace, Input, Source, Target};
pub use call::{Call, Operation};
pub use chunk::{Chunk, ChunkCounts};
pub use communicator::Comm;
pub use element::{Element, Located};
pub use event::Event;
pub use known::{default, resolve, set_default, world};
pub use operator::Op;
pub use rank_mesh::{MeshDimension, RankMesh};
pub use request::{Request, Scope, scope};
pub use status::{SendMode, Status};
pub use stream::{Job, Stream};
pub use threads::{Threads, Traffic};

#[cfg(feature = "mpi")]
pub(crate) use self::{mpi::Session, watchdog::Watchdog};
#[cfg(feature = "cuda")]
pub(crate) use device::{DeviceMessages, DeviceRun};
pub(crate) use known::Registration;
pub(crate) use neighbours::{Messages, Segment};
pub(crate) use pieces::Ranges;
pub(crate) use post::{Clerks, Lists, Splitters, group_by_rank, map_lists};

use crate::Result;
use crate::error::CommError;

/// Negative axes count from the end.
#[inline]
pub(crate) fn normalise_axis(axis: isize, ndim: usize) -> Result<usize> {
    let index = if axis < 0 {
        ndim.checked_add_signed(axis)
    } else {
        Some(axis as usize)
    };
    index
        .filter(|&index| index < ndim)
        .ok_or_else(|| CommError::NoSuchAxis { axis, ndim }.into())
}

#[inline]
fn check_length(what: &str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(CommError::Length {
        what: what.into(),
        expected,
        found,
    }
    .into())
}
