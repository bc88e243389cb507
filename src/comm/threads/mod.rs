//! The thread back end: ranks are threads of one process.

mod backend;
mod hub;
mod meeting;

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::{Comm, Registration};
use hub::Hub;
use meeting::{Group, Seat};

pub(crate) use backend::Activity;
pub(super) use backend::{ThreadBackend, serial};

/// Runs a job on ranks that are threads of this process, with no MPI.
///
/// Thread ranks count their [`Traffic`], can be delayed, and turn a mismatched collective or a
/// deadlock into an error. They exchange and assemble; a PETSc solve needs MPI.
///
/// A rank that communicates from two threads at once must do so through [`Comm::stream`], or its
/// waits may be taken for a deadlock.
///
/// ```
/// use halofem::comm::{Op, Threads};
///
/// let sums = Threads::new(3).run(|comm| comm.all_reduce_value(comm.rank() as u64, Op::Sum));
/// assert_eq!(sums, [Ok(3), Ok(3), Ok(3)]);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Threads {
    size: usize,
    delays: Delays,
}

#[derive(Clone, Copy, Debug, Default)]
struct Delays {
    slow_rank: Option<(usize, Duration)>,
    jitter_seed: Option<u64>,
}

/// What one rank has sent. A collective counts as one message, with the bytes of the larger of
/// its input and output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The number of messages.
    pub messages: u64,
    /// Their total size.
    pub bytes: u64,
}

impl Threads {
    /// A job of `size` ranks.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            delays: Delays::default(),
        }
    }

    /// Holds back every message of one rank.
    #[must_use]
    pub fn delay(mut self, rank: usize, by: Duration) -> Self {
        self.delays.slow_rank = Some((rank, by));
        self
    }

    /// Holds back every message by a short random time, which shuffles the order in which
    /// different senders' messages arrive.
    #[must_use]
    pub fn jitter(mut self, seed: u64) -> Self {
        self.delays.jitter_seed = Some(seed);
        self
    }

    /// Runs `job` on every rank, and returns the results in rank order.
    ///
    /// # Panics
    /// If a rank panics, with the first panic, once the other ranks have ended.
    pub fn run<R: Send>(&self, job: impl Fn(&Comm) -> R + Sync) -> Vec<R> {
        let (hub, group) = (Arc::new(Hub::new(self.size)), Group::world(self.size));
        let first_panic = Mutex::new(None);
        let rank_job = |rank| {
            let comm = ThreadBackend::comm(
                &hub,
                Seat {
                    group: Arc::clone(&group),
                    rank,
                },
                self.delays,
            );
            let _world = Registration::for_rank(&comm);
            let result = panic::catch_unwind(AssertUnwindSafe(|| job(&comm))).map_err(|payload| {
                first_panic
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .get_or_insert(payload);
            });
            hub.leave();
            result.ok()
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let ranks: Vec<_> = (0..self.size)
                .map(|rank| scope.spawn(move || rank_job(rank)))
                .collect();
            ranks
                .into_iter()
                .filter_map(|rank| rank.join().ok().flatten())
                .collect()
        });
        match first_panic
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
        {
            Some(payload) => panic::resume_unwind(payload),
            None => results,
        }
    }
}
