//! Messages between known neighbours, which travel while the caller works.

use std::ops::Range;

use super::backend::{Backend, Buffer, Filter, Ticket};
use super::{Comm, Element, SendMode};
use crate::Result;

/// The part of a buffer that goes to one rank, or comes from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub rank: usize,
    pub range: Range<usize>,
}

/// A buffer and its segments, which must be in ascending order and must not overlap.
pub(crate) struct Side<'a, B> {
    pub data: B,
    pub segments: &'a [Segment],
}

impl Comm {
    /// Starts all messages, runs `work`, and waits for them, also if `work` panics. Nothing is
    /// allocated once `tickets` has room for all segments.
    pub(crate) fn exchange_during<T: Element, R>(
        &self,
        send: Side<'_, &[T]>,
        receive: Side<'_, &mut [T]>,
        tickets: &mut Vec<Ticket>,
        work: impl FnOnce() -> R,
    ) -> Result<R> {
        let mut in_flight = InFlight {
            backend: &*self.backend,
            tickets,
        };
        let (source, target) = (Buffer::source(send.data), Buffer::target(receive.data));
        let mut end = 0;
        for Segment { rank, range } in receive.segments {
            assert!(std::mem::replace(&mut end, range.end) <= range.start);
            let data = target.part(range.clone());
            // SAFETY: the parts are disjoint and borrowed, and `in_flight` waits on every way out.
            in_flight.tickets.push(unsafe {
                self.backend.start_receive(
                    data,
                    Filter {
                        from: Some(*rank),
                        tag: Some(0),
                    },
                )
            }?);
        }
        for Segment { rank, range } in send.segments {
            let data = source.part(range.clone());
            // SAFETY: the data is borrowed, and `in_flight` waits on every way out.
            let ticket = unsafe { self.backend.start_send(data, *rank, 0, SendMode::Standard) }?;
            in_flight.tickets.push(ticket);
        }
        let result = work();
        in_flight.wait().map(|()| result)
    }
}

struct InFlight<'a> {
    backend: &'a dyn Backend,
    tickets: &'a mut Vec<Ticket>,
}

impl InFlight<'_> {
    fn wait(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for mut ticket in self.tickets.drain(..) {
            outcome = outcome.and(self.backend.wait(&mut ticket).map(drop));
        }
        outcome
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        // Tickets remain only while another failure is on its way out, and that one is the cause.
        let _ = self.wait();
    }
}
