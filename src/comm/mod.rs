//! Communicators and collectives: the only place that sends a message.
//!
//! A [`Comm`] runs on MPI (see [`init`](crate::init)) or on [`Threads`], with the same behaviour.
//! A function marked "Collective." must be called by every rank of the communicator, in the same
//! order everywhere.
//!
//! ```
//! use halofem::comm::{Op, Threads};
//!
//! let sums = Threads::new(3).run(|comm| comm.all_reduce_value(comm.rank() + 1, Op::Sum));
//! assert_eq!(sums, [Ok(6), Ok(6), Ok(6)]);
//! ```

mod agree;
mod backend;
mod block_rule;
mod collectives;
mod element;
#[cfg(feature = "mpi")]
mod mpi;
mod neighbours;
mod sparse;
mod threads;
#[cfg(feature = "mpi")]
mod watchdog;

pub use block_rule::BlockRule;
pub use element::{Element, Op};
pub use threads::{Threads, Traffic};

#[cfg(feature = "mpi")]
pub(crate) use self::{mpi::Session, watchdog::Watchdog};
pub(crate) use backend::Ticket;
pub(crate) use collectives::Counts;
pub(crate) use neighbours::{Segment, Side};

use std::any::Any;
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::error::CommError;
use backend::Backend;

/// A group of ranks that can talk to each other.
///
/// Clones share one communicator, which is released when the last of them is dropped.
#[derive(Clone)]
pub struct Comm {
    backend: Arc<dyn Backend>,
    discovery: Arc<Mutex<sparse::Discovery>>,
}

impl Comm {
    fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            discovery: Arc::default(),
        }
    }

    /// A communicator of this thread alone, which needs no MPI.
    pub fn serial() -> Self {
        threads::serial()
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.backend.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.backend.size()
    }

    /// The same ranks, with traffic that never mixes with this communicator's. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        self.backend.duplicate().map(Self::new)
    }

    /// Groups the ranks of equal colour, ordered by key and then by old rank. Collective.
    pub fn split(&self, colour: u32, key: i32) -> Result<Self> {
        self.backend.split(colour, key).map(Self::new)
    }

    /// What this rank has sent so far, on any communicator. Only thread ranks keep count.
    pub fn traffic(&self) -> Option<Traffic> {
        self.backend_as::<threads::ThreadBackend>()
            .map(threads::ThreadBackend::traffic)
    }

    /// The MPI handle, which stays this communicator's own, or `None` on thread ranks.
    #[cfg(feature = "mpi")]
    pub fn raw(&self) -> Option<::mpi::ffi::MPI_Comm> {
        self.backend_as::<mpi::MpiBackend>()
            .map(mpi::MpiBackend::raw)
    }

    fn backend_as<B: Backend>(&self) -> Option<&B> {
        (&*self.backend as &dyn Any).downcast_ref()
    }

    fn check_rank(&self, rank: usize) -> Result<()> {
        let size = self.size();
        if rank < size {
            Ok(())
        } else {
            Err(CommError::NoSuchRank { rank, size }.into())
        }
    }
}

impl std::fmt::Debug for Comm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Comm")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish()
    }
}
