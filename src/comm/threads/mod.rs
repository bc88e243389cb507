//! The thread back end: ranks are threads of one process.

mod hub;
mod meeting;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::Comm;
use super::backend::{Arrival, Backend, Buffer, Collective, SendMode, Ticket};
use crate::Result;
use hub::{Envelope, Hub};
use meeting::{Call, Group, Seat};

/// Runs a job on ranks that are threads of this process, with no MPI.
///
/// Thread ranks count their [`Traffic`], can be delayed, and turn a mismatched collective or a
/// deadlock into an error. They exchange and assemble; a PETSc solve needs MPI.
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

/// What one rank has sent. A collective counts as one message of the larger of its input and
/// output.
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
            let result = panic::catch_unwind(AssertUnwindSafe(|| job(&comm))).map_err(|payload| {
                first_panic
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .get_or_insert(payload);
            });
            hub.finish();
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

pub(super) fn serial() -> Comm {
    ThreadBackend::comm(
        &Arc::new(Hub::new(1)),
        Seat {
            group: Group::world(1),
            rank: 0,
        },
        Delays::default(),
    )
}

pub(super) struct ThreadBackend {
    hub: Arc<Hub>,
    seat: Seat,
    delays: Delays,
    collectives_started: AtomicU64,
}

impl ThreadBackend {
    fn comm(hub: &Arc<Hub>, seat: Seat, delays: Delays) -> Comm {
        Comm::new(Arc::new(Self {
            hub: Arc::clone(hub),
            seat,
            delays,
            collectives_started: AtomicU64::new(0),
        }))
    }

    pub fn traffic(&self) -> Traffic {
        self.hub.traffic(self.thread())
    }

    /// This rank's number in the whole job.
    fn thread(&self) -> usize {
        self.seat.group.threads[self.seat.rank]
    }

    fn hold_back(&self) {
        if let Some((_, by)) = self
            .delays
            .slow_rank
            .filter(|(rank, _)| *rank == self.thread())
        {
            std::thread::sleep(by);
        }
        if let Some(seed) = self.delays.jitter_seed {
            use std::hash::BuildHasher;
            let draw =
                rustc_hash::FxBuildHasher.hash_one((seed, self.thread(), self.traffic().messages));
            std::thread::sleep(Duration::from_micros(draw % 300));
        }
    }

    fn join(&self, call: Call) -> Result<Ticket> {
        self.hold_back();
        self.hub.join(
            &self.seat,
            self.collectives_started.fetch_add(1, Ordering::Relaxed),
            call,
        )
    }

    fn regroup(&self, by: Option<(u32, i32)>) -> Result<Arc<dyn Backend>> {
        let seat = Arc::new(std::sync::OnceLock::new());
        self.wait(self.join(Call::Regroup {
            by,
            seat: Arc::clone(&seat),
        })?)?;
        let seat = seat
            .get()
            .expect("a completed split seats every rank")
            .clone();
        Ok(Self::comm(&self.hub, seat, self.delays).backend)
    }
}

impl Backend for ThreadBackend {
    fn rank(&self) -> usize {
        self.seat.rank
    }

    fn size(&self) -> usize {
        self.seat.group.threads.len()
    }

    fn duplicate(&self) -> Result<Arc<dyn Backend>> {
        self.regroup(None)
    }

    fn split(&self, colour: u32, key: i32) -> Result<Arc<dyn Backend>> {
        self.regroup(Some((colour, key)))
    }

    unsafe fn start_send(
        &self,
        data: Buffer,
        to: usize,
        tag: i32,
        mode: SendMode,
    ) -> Result<Ticket> {
        self.hold_back();
        let envelope = Envelope {
            context: self.seat.group.context,
            from: self.seat.rank,
            tag,
        };
        // SAFETY: the caller keeps the buffer valid.
        unsafe {
            self.hub.send(
                self.thread(),
                self.seat.group.threads[to],
                envelope,
                data,
                mode,
            )
        }
    }

    unsafe fn start_receive(&self, data: Buffer, from: usize, tag: i32) -> Result<Ticket> {
        let envelope = Envelope {
            context: self.seat.group.context,
            from,
            tag,
        };
        // SAFETY: the caller keeps the buffer valid until the ticket completes.
        unsafe { self.hub.receive(self.thread(), envelope, data) }
    }

    unsafe fn start_collective(&self, call: Collective) -> Result<Ticket> {
        self.join(Call::Collective(call))
    }

    fn wait(&self, ticket: Ticket) -> Result<()> {
        self.hub.wait(self.thread(), &ticket, None).map(drop)
    }

    fn wait_or_probe(&self, ticket: &mut Ticket, tag: i32) -> Result<Option<Arrival>> {
        self.hub
            .wait(self.thread(), ticket, Some((self.seat.group.context, tag)))
    }
}
