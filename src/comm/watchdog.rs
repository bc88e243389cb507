//! Agreeing on a failure when the other ranks may be stuck in a call that the failing one has left.

use std::time::{Duration, Instant};

use super::backend::{Collective, Reach};
use super::mpi::Session;
use super::operator::Operator;
use super::pieces::Buffer;
use super::{Comm, Op};
use crate::{Error, Result};

/// A communicator kept free for failures. A failing rank that the others do not join there in
/// time prints the cause and aborts the job, so that nothing hangs.
#[derive(Clone, Debug)]
pub(crate) struct Watchdog {
    comm: Comm,
}

impl Watchdog {
    /// How long a failing rank waits for ranks that are as far along as it is.
    pub const PATIENCE: Duration = Duration::from_secs(5);

    /// Collective.
    pub fn new(comm: &Comm) -> Result<Self> {
        Ok(Self {
            comm: comm.duplicate()?,
        })
    }

    /// Like [`Comm::agree`], but a failing rank waits no longer than `patience`. Collective.
    pub fn agree<T>(&self, result: Result<T>, patience: Duration) -> Result<T> {
        let [first, _] = self.meet(result.as_ref().err(), false, patience)?;
        self.comm.share_failure(result, first)
    }

    /// For an error from a collective call whose successful ranks do not stop to agree. Returns
    /// rank 0's error if all ranks failed, and aborts the job otherwise.
    #[cfg(feature = "petsc")]
    pub fn settle(&self, error: Error) -> Error {
        match self.meet(Some(&error), true, Self::PATIENCE) {
            Ok([first, 1]) => self
                .comm
                .share_failure::<()>(Err(error), first)
                .expect_err("a rank failed"),
            Ok(_) => self.abort(&error),
            Err(_) => error,
        }
    }

    /// Returns the lowest failing rank, and 1 if all ranks are settling.
    fn meet(
        &self,
        error: Option<&Error>,
        settling: bool,
        patience: Duration,
    ) -> Result<[usize; 2]> {
        let own = [
            error.map_or(self.comm.size(), |_| self.comm.rank()),
            usize::from(settling),
        ];
        let mut all = own;
        let (send, receive) = (Buffer::source(&own), Buffer::target(&mut all));
        let call = Collective::Reduce {
            send: Some(send),
            receive,
            operator: Operator::builtin::<usize>(Op::Min)?,
            reach: Reach::All,
        };
        let backend = &self.comm.backend;
        // SAFETY: both arrays live until the ticket completes or the process ends.
        let mut ticket = unsafe { backend.start_collective(call, None) }?;
        match error.filter(|_| self.comm.as_raw().is_some()) {
            Some(error) => {
                let start = Instant::now();
                while backend.test(&mut ticket)?.is_none() {
                    if start.elapsed() > patience {
                        self.abort(error);
                    }
                    std::thread::sleep(Duration::from_micros(100));
                }
            }
            None => backend.wait(&mut ticket).map(drop)?,
        }
        Ok(all)
    }

    fn abort(&self, error: &Error) -> ! {
        // One write, so that the lines of several ranks do not interleave.
        let message = format!("error on rank {}: {error}\n", self.comm.rank());
        eprint!("{message}");
        Session::abort()
    }
}
