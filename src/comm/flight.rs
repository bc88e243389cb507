//! A started call, from its tickets to its unpacked result.

use smallvec::SmallVec;

use super::backend::Ticket;
use super::staging::Staging;
use super::{Comm, Status};
use crate::Result;

/// Once it is dropped, nothing touches the call's buffers any more.
pub(super) struct Flight {
    comm: Comm,
    /// Each with whether it is a receive.
    tickets: SmallVec<[(Ticket, bool); 2]>,
    staging: Staging,
    /// What has been received so far, or the first failure.
    outcome: Result<Option<Status>>,
}

impl Flight {
    pub fn new(comm: &Comm, staging: Staging) -> Self {
        Self {
            comm: comm.clone(),
            tickets: SmallVec::new(),
            staging,
            outcome: Ok(None),
        }
    }

    pub fn add(&mut self, ticket: Ticket, is_receive: bool) {
        self.tickets.push((ticket, is_receive));
    }

    pub fn wait(&mut self) -> Result<Status> {
        self.advance(true);
        self.outcome.clone().map(Option::unwrap_or_default)
    }

    pub fn test(&mut self) -> Result<bool> {
        self.advance(false);
        if self.tickets.is_empty() {
            self.wait().map(|_| true)
        } else {
            Ok(false)
        }
    }

    /// Whether it has completed without a failure.
    pub fn has_landed(&self) -> bool {
        self.tickets.is_empty() && self.outcome.is_ok()
    }

    fn advance(&mut self, is_blocking: bool) {
        let backend = &self.comm.backend;
        self.tickets.retain(|(ticket, is_receive)| {
            let result = if is_blocking {
                backend.wait(ticket).map(Some)
            } else {
                backend.test(ticket)
            };
            match (result, &mut self.outcome) {
                (Ok(None), _) => return true,
                (Ok(status), Ok(received)) if *is_receive => *received = status,
                (Err(error), outcome @ Ok(_)) => *outcome = Err(error),
                _ => {}
            }
            false
        });
        if self.tickets.is_empty() {
            if let Ok(received) = &self.outcome
                && let Err(cause) = self
                    .staging
                    .unpack(received.map_or(usize::MAX, |status| status.count))
            {
                self.outcome = Err(cause);
            }
            self.staging.release(&self.comm);
        }
    }

    /// Makes its receive, if it has one, complete with or without a message.
    pub fn cancel(&mut self) {
        self.tickets
            .iter_mut()
            .for_each(|(ticket, _)| self.comm.backend.cancel(ticket));
    }

    /// Waits on behalf of a caller who is failing. The other ranks may never come, and the buffers
    /// cannot be let go before they have, so on MPI this ends the job after some seconds.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub fn wait_or_abort(&mut self, cause: &dyn std::fmt::Display) {
        #[cfg(feature = "mpi")]
        if self.comm.as_raw().is_some() {
            let start = std::time::Instant::now();
            while self.test() == Ok(false) {
                if start.elapsed() > super::Watchdog::PATIENCE {
                    eprintln!(
                        "error on rank {}, with a call in flight: {cause}",
                        self.comm.rank()
                    );
                    super::Session::abort();
                }
            }
        }
        self.advance(true);
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if !self.tickets.is_empty() {
            self.cancel();
            if std::thread::panicking() {
                self.wait_or_abort(&"it panicked")
            } else {
                self.advance(true)
            }
        }
    }
}
