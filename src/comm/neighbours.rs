//! Messages between known neighbours, which travel while the caller works.

use std::ops::Range;
use std::sync::Arc;

use super::backend::{Backend, Collective, Filter, Reach, Ticket};
use super::operator::Operator;
use super::pieces::Buffer;
use super::{Comm, Element, Op, SendMode};
use crate::Result;

/// The part of a buffer that goes to one rank, or comes from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub rank: usize,
    pub range: Range<usize>,
}

/// Messages in flight. Dropping it waits for them.
pub(crate) struct Messages {
    backend: Arc<dyn Backend>,
    tickets: Vec<Ticket>,
}

// SAFETY: through a shared reference, only the tickets' numbers are read.
unsafe impl Sync for Messages {}

impl Messages {
    /// Nothing more is allocated while at most `capacity` messages are in flight.
    pub fn new(comm: &Comm, capacity: usize) -> Self {
        Self {
            backend: Arc::clone(&comm.backend),
            tickets: Vec::with_capacity(capacity),
        }
    }

    /// # Safety
    /// `data` stays valid and unchanged until the next [`wait`](Self::wait) or the drop.
    pub unsafe fn send<T: Element>(&mut self, data: *const [T], to: usize) -> Result<()> {
        let data = Buffer::raw(data);
        // SAFETY: the caller's promise.
        let ticket = unsafe { self.backend.start_send(data, to, 0, SendMode::Standard) };
        self.keep(ticket)
    }

    /// Receives into each segment. They must be in ascending order and must not overlap.
    ///
    /// # Safety
    /// `data` stays valid and unused until the next [`wait`](Self::wait) or the drop.
    pub unsafe fn receive<T: Element>(&mut self, data: &mut [T], from: &[Segment]) -> Result<()> {
        let (data, mut end) = (Buffer::target(data), 0);
        for Segment { rank, range } in from {
            assert!(std::mem::replace(&mut end, range.end) <= range.start);
            // SAFETY: the caller's promise, and the parts are disjoint.
            unsafe { self.post_receive(data.part(range.clone()), *rank) }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`receive`](Self::receive).
    pub unsafe fn receive_from<T: Element>(&mut self, data: *mut [T], rank: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.post_receive(Buffer::raw(data), rank) }
    }

    /// # Safety
    /// As for [`receive`](Self::receive).
    unsafe fn post_receive(&mut self, data: Buffer, rank: usize) -> Result<()> {
        let filter = Filter {
            from: Some(rank),
            tag: Some(0),
        };
        // Ranks that disagree on the order of their exchanges send messages of other lengths.
        let is_guarded = self.backend.settings().is_checking && !self.backend.takes_device_memory();
        // SAFETY: the caller's promise.
        let ticket = unsafe {
            match is_guarded {
                true => self.backend.start_guarded_receive(data, filter),
                false => self.backend.start_receive(data, filter),
            }
        };
        self.keep(ticket)
    }

    /// Starts to find the least of all ranks' numbers, with no checking. Collective.
    ///
    /// # Safety
    /// Both arrays stay valid and unused until the next [`wait`](Self::wait) or the drop.
    pub unsafe fn all_reduce_min<const N: usize>(
        &mut self,
        own: &[u64; N],
        least: &mut [u64; N],
    ) -> Result<()> {
        let call = Collective::Reduce {
            send: Some(Buffer::source(own)),
            receive: Buffer::target(least),
            operator: Operator::builtin::<u64>(Op::Min)?,
            reach: Reach::All,
        };
        // SAFETY: the caller's promise.
        let ticket = unsafe { self.backend.start_collective(call, None) };
        self.keep(ticket)
    }

    /// After an error, nothing is left in flight.
    fn keep(&mut self, ticket: Result<Ticket>) -> Result<()> {
        match ticket {
            Ok(ticket) => self.tickets.push(ticket),
            Err(cause) => {
                let _ = self.wait();
                return Err(cause);
            }
        }
        Ok(())
    }

    pub fn wait(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for ticket in &mut self.tickets {
            outcome = outcome.and(self.backend.wait(ticket).map(drop));
        }
        self.tickets.clear();
        outcome
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        // Tickets remain only while another failure is on its way out, and that one is the cause.
        let _ = self.wait();
    }
}

impl std::fmt::Debug for Messages {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(&self.tickets).finish()
    }
}
