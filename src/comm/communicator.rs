//! Making and describing communicators.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::backend::{Backend, Settings};
use super::sparse::Discovery;
use super::staging::Pool;
use super::threads::{self, Activity, ThreadBackend};
use super::{Call, Traffic};
use crate::Result;
use crate::error::CommError;

/// A group of ranks that can talk to each other. Traffic of different communicators never mixes.
///
/// Clones share one communicator, which is released when the last of them is dropped. That drop is collective.
///
/// ```
/// use halofem::comm::Op;
///
/// let ranks = halofem::comm::Threads::new(4).run(|comm| -> halofem::Result<()> {
///     let pair = comm.split(comm.rank() as u32 / 2, 0)?;
///     let sum = pair.all_reduce_value(comm.rank() as u32, Op::Sum)?;
///     assert_eq!(sum, [1, 1, 5, 5][comm.rank()]);
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Clone)]
pub struct Comm {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) shared: Arc<Shared>,
    /// The back end's answers, which every call needs.
    rank: usize,
    size: usize,
    is_checking: bool,
}

#[derive(Default)]
pub(super) struct Shared {
    pub discovery: Mutex<Discovery>,
    pub pool: Pool,
}

impl Comm {
    pub(super) fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            rank: backend.rank(),
            size: backend.size(),
            is_checking: backend.settings().is_checking,
            backend,
            shared: Arc::default(),
        }
    }

    /// A communicator of one thread rank, which needs no MPI.
    pub fn serial() -> Self {
        threads::serial()
    }

    /// A duplicate of one of the `mpi` crate's communicators, which stays the caller's. It also
    /// works if the caller started MPI and halofem was never [started](crate::init). Collective.
    #[cfg(feature = "mpi")]
    pub fn adopt(comm: &impl ::mpi::traits::Communicator) -> Result<Self> {
        // SAFETY: the crate's communicators hold a valid handle while they are borrowed.
        unsafe { super::mpi::MpiBackend::adopt(comm.as_raw()) }.map(Self::new)
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether there is more than one rank.
    pub fn is_distributed(&self) -> bool {
        self.size() > 1
    }

    /// A new communicator of this rank alone, on the same back end: MPI's "self".
    pub fn alone(&self) -> Result<Self> {
        self.backend.alone().map(Self::new)
    }

    /// A new communicator of the same ranks. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        self.confirm_if_checking("duplicate")?;
        self.backend
            .duplicate(self.backend.settings())
            .map(Self::new)
    }

    /// Groups the ranks of equal colour, ordered by key and then by old rank. Collective.
    pub fn split(&self, colour: u32, key: i32) -> Result<Self> {
        self.confirm_if_checking("split")?;
        self.backend.split(colour, key).map(Self::new)
    }

    /// Drops this handle, and with the last one the communicator, which is collective. MPI's own world and
    /// self are never freed, since halofem uses duplicates of them.
    pub fn release(self) {}

    /// Whether collectives first make sure that all ranks agree on them.
    ///
    /// With checking, a bad argument on any rank, or a disagreement on the call, its root, operator,
    /// element type, counts or shapes, gives every rank the same error before any data moves. It
    /// costs a small all-reduce for each call. Without it, ranks that disagree on lengths break MPI's
    /// rules, and MPI may then hang or write past a buffer.
    ///
    /// Thread ranks always check. MPI checks in debug builds, unless `HALOFEM_CHECK` is 0, and in
    /// release builds if it is 1.
    pub fn is_checking(&self) -> bool {
        self.is_checking
    }

    /// A duplicate with [checking](Self::is_checking) on or, on MPI, off. Collective.
    pub fn with_checking(&self, is_checking: bool) -> Result<Self> {
        self.with_settings(
            Settings {
                is_checking,
                ..self.backend.settings()
            },
            Ok(()),
        )
    }

    /// A duplicate that passes no count above `limit` to MPI, for testing.
    ///
    /// Longer transfers go through all the same. The default is 2³¹ - 1. Collective.
    pub fn with_count_limit(&self, limit: usize) -> Result<Self> {
        let is_valid = (1..=i32::MAX as usize).contains(&limit);
        let checked = if is_valid {
            Ok(())
        } else {
            Err(CommError::invalid(
                "count limit",
                format!("{limit} is not between 1 and 2^31 - 1"),
            ))
        };
        self.with_settings(
            Settings {
                count_limit: limit,
                ..self.backend.settings()
            },
            checked,
        )
    }

    fn with_settings(&self, settings: Settings, checked: Result<()>) -> Result<Self> {
        self.confirm(&format!("duplicate with {settings:?}"), checked)?;
        self.backend.duplicate(settings).map(Self::new)
    }

    /// Whether any thread may use it. On MPI, that takes
    /// [`Runtime::mpi_from_any_thread`](crate::Runtime::mpi_from_any_thread).
    pub fn is_thread_safe(&self) -> bool {
        self.backend.is_thread_safe()
    }

    /// What this rank has sent so far, on any communicator. Only thread ranks keep count.
    pub fn traffic(&self) -> Option<Traffic> {
        self.backend_as().map(ThreadBackend::traffic)
    }

    /// The MPI handle, which stays this communicator's own, or `None` on thread ranks. Its error
    /// handler is `MPI_ERRORS_RETURN`.
    #[cfg(feature = "mpi")]
    pub fn as_raw(&self) -> Option<::mpi::ffi::MPI_Comm> {
        self.backend_as().map(super::mpi::MpiBackend::raw)
    }

    /// Says that one more thread works for this rank, so that its waits are not yet a deadlock.
    pub(crate) fn activity(&self) -> Activity {
        self.backend_as()
            .map(ThreadBackend::activity)
            .unwrap_or_default()
    }

    fn backend_as<B: Backend>(&self) -> Option<&B> {
        (&*self.backend as &dyn Any).downcast_ref()
    }

    pub(super) fn call<O>(&self, operation: O) -> Call<'_, O> {
        Call {
            comm: self,
            operation,
        }
    }

    pub(super) fn check_rank(&self, rank: usize) -> Result<()> {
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
