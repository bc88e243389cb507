//! What a back end must do. Buffers are untyped here; checking and packing happen above.

use std::any::Any;
use std::sync::Arc;

use super::element::{Element, Kind, Op};
use crate::Result;

/// Contiguous elements that an operation reads or writes until it completes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub address: *mut u8,
    pub count: usize,
    pub kind: Kind,
}

// SAFETY: only an address. Whoever starts an operation promises exclusive use until it completes.
unsafe impl Send for Buffer {}

impl Buffer {
    /// A buffer that is only read.
    pub fn source<T: Element>(data: &[T]) -> Self {
        Self {
            address: data.as_ptr().cast_mut().cast(),
            count: data.len(),
            kind: T::KIND,
        }
    }

    pub fn target<T: Element>(data: &mut [T]) -> Self {
        Self {
            address: data.as_mut_ptr().cast(),
            count: data.len(),
            kind: T::KIND,
        }
    }

    pub fn byte_count(self) -> usize {
        self.count * self.kind.bytes()
    }

    /// The `count` elements from `start` on.
    pub fn part(self, start: usize, count: usize) -> Self {
        assert!(start + count <= self.count);
        Self {
            address: self.address.wrapping_add(start * self.kind.bytes()),
            count,
            ..self
        }
    }
}

/// Where each rank's piece lies in a buffer: two arrays of one `i32` a rank.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pieces {
    pub counts: Buffer,
    pub starts: Buffer,
}

/// Who gets which part of a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    All,
    /// Each rank gets the lower ranks combined; rank 0 gets nothing.
    ExclusiveScan,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Collective {
    Barrier,
    Broadcast {
        data: Buffer,
        root: usize,
    },
    Reduce {
        send: Buffer,
        receive: Buffer,
        op: Op,
        reach: Reach,
    },
    AllGather {
        send: Buffer,
        receive: Buffer,
        pieces: Pieces,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SendMode {
    Standard,
    /// Completes only once the matching receive has begun.
    Synchronous,
}

/// An operation in flight. Its meaning is the back end's own.
#[derive(Debug)]
pub(crate) struct Ticket(pub(super) u64);

/// A message that is waiting to be received.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub from: usize,
    pub bytes: usize,
}

/// One rank's end of a communicator.
///
/// The unsafe methods share one contract: every buffer stays valid, and is touched by nobody else,
/// until the call returns or, where it gives a ticket, until that ticket has completed or failed.
pub(super) trait Backend: Any + Send + Sync {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    fn duplicate(&self) -> Result<Arc<dyn Backend>>;
    fn split(&self, colour: u32, key: i32) -> Result<Arc<dyn Backend>>;

    unsafe fn start_send(
        &self,
        data: Buffer,
        to: usize,
        tag: i32,
        mode: SendMode,
    ) -> Result<Ticket>;
    unsafe fn start_receive(&self, data: Buffer, from: usize, tag: i32) -> Result<Ticket>;
    unsafe fn start_collective(&self, call: Collective) -> Result<Ticket>;

    unsafe fn collective(&self, call: Collective) -> Result<()> {
        // SAFETY: the caller's promise lasts until this returns, which is after the wait.
        self.wait(unsafe { self.start_collective(call) }?)
    }

    fn wait(&self, ticket: Ticket) -> Result<()>;

    /// Waits until the ticket completes (`None`) or a message with this tag can be received, in
    /// which case the ticket is still in flight.
    fn wait_or_probe(&self, ticket: &mut Ticket, tag: i32) -> Result<Option<Arrival>>;
}
