//! The checking mode: a collective reaches MPI only once all ranks are known to agree on it.
//!
//! Ranks sum digests of their signatures, without blocking, so that starting a collective never
//! waits for another rank. Every later wait, test or probe then issues the collectives whose sums
//! have arrived, in the order in which they were started on their communicator.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::session::check;
use super::tickets::{self, Launch};
use super::{Handle, collectives};
use crate::Result;
use crate::comm::Op;
use crate::comm::backend::{Collective, Reach, Ticket};
use crate::comm::operator::Operator;
use crate::comm::pieces::{Buffer, Pieces, Ranges};
use crate::comm::signature::Signature;
use crate::error::CommError;

/// Where a ticket finds its collective once that has been launched or refused.
pub(super) type Verdict = Arc<Mutex<Option<Result<Launch>>>>;

struct Deferred {
    handle: Arc<Handle>,
    /// `None` for a blocking collective, which its caller issues.
    call: Option<Collective>,
    signature: Signature,
    stage: Stage,
    /// The stage's own collective.
    launch: Launch,
    verdict: Verdict,
}

/// The later stages explain a mismatch. They take the refused collective's place in the
/// communicator's order, on every rank.
enum Stage {
    /// This rank's digest and the sum of all.
    Digests(Vec<[u64; 3]>),
    /// This rank's signature, and the length of every rank's followed by that of its own.
    Lengths(Vec<u8>, Vec<usize>),
    /// All signatures followed by this rank's own, and where each lies.
    Signatures(Vec<u8>, Arc<Ranges>),
}

static QUEUE: Mutex<Vec<Deferred>> = Mutex::new(Vec::new());
static QUEUE_LEN: AtomicUsize = AtomicUsize::new(0);

fn queue() -> MutexGuard<'static, Vec<Deferred>> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub(super) fn is_busy() -> bool {
    QUEUE_LEN.load(Ordering::Acquire) > 0
}

/// # Safety
/// MPI may be called, and the call's buffers stay valid until the ticket has completed or failed.
pub(super) unsafe fn defer(
    handle: &Arc<Handle>,
    channel: &Handle,
    call: Option<Collective>,
    signature: Signature,
) -> Result<Ticket> {
    let mut digests = vec![signature.digest(handle.rank), [0; 3]];
    let both = Buffer::target(digests.as_flattened_mut());
    let sum = Collective::Reduce {
        send: Some(both.part(0..3)),
        receive: both.part(3..6),
        operator: Operator::builtin::<u64>(Op::Sum)?,
        reach: Reach::All,
    };
    // SAFETY: the digests stay in the queue until their sum has arrived.
    let launch = unsafe { collectives::start(channel, &sum) }?;
    let (verdict, mut queue) = (Verdict::default(), queue());
    queue.push(Deferred {
        handle: Arc::clone(handle),
        call,
        signature,
        stage: Stage::Digests(digests),
        launch,
        verdict: Arc::clone(&verdict),
    });
    QUEUE_LEN.store(queue.len(), Ordering::Release);
    Ok(tickets::deferred(verdict))
}

/// Passes a verdict on every collective that is ready for one. MPI may be called.
pub(super) fn progress() {
    if !is_busy() {
        return;
    }
    let (mut queue, mut index) = (queue(), 0);
    while let Some((next, earlier)) = queue.get_mut(..=index).and_then(<[_]>::split_last_mut) {
        let is_first = !earlier
            .iter()
            .any(|other| Arc::ptr_eq(&other.handle, &next.handle));
        match is_first.then(|| next.advance().transpose()).flatten() {
            Some(verdict) => {
                *queue
                    .remove(index)
                    .verdict
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner) = Some(verdict)
            }
            None => index += 1,
        }
    }
    QUEUE_LEN.store(queue.len(), Ordering::Release);
}

impl Deferred {
    /// Never blocks. Gives the collective once it has been launched.
    fn advance(&mut self) -> Result<Option<Launch>> {
        let Some((_, code)) = self.launch.complete(false) else {
            return Ok(None);
        };
        check(code);
        let (size, encoding) = (self.handle.size, |cause: postcard::Error| {
            CommError::Encoding(cause.to_string())
        });
        let (stage, gather) = match &self.stage {
            Stage::Digests(digests) if Signature::digests_match(digests[0], digests[1], size) => {
                return self.issue().map(Some);
            }
            Stage::Digests(_) => {
                let own = postcard::to_stdvec(&self.signature).map_err(encoding)?;
                let mut lengths = vec![own.len(); size + 1];
                let both = Buffer::target(&mut lengths);
                (
                    Stage::Lengths(own, lengths),
                    Collective::Gather {
                        send: both.part(size..size + 1),
                        receive: both.part(0..size),
                        root: None,
                    },
                )
            }
            Stage::Lengths(own, lengths) => {
                let (ranges, total) = (
                    Ranges::consecutive(lengths[..size].iter().copied()),
                    lengths[..size].iter().sum(),
                );
                let mut bytes = [&vec![0; total], own.as_slice()].concat();
                let both = Buffer::target(&mut bytes);
                let receive = Pieces {
                    buffer: both.part(0..total),
                    ranges: Arc::clone(&ranges),
                };
                (
                    Stage::Signatures(bytes, ranges),
                    Collective::AllGatherVarying {
                        send: both.part(total..both.count),
                        receive,
                    },
                )
            }
            Stage::Signatures(bytes, ranges) => {
                let all: Result<Vec<_>, _> = ranges
                    .list
                    .iter()
                    .map(|range| postcard::from_bytes(&bytes[range.clone()]))
                    .collect();
                return Signature::judge(&all.map_err(encoding)?)
                    .and_then(|()| self.issue())
                    .map(Some);
            }
        };
        self.stage = stage;
        // SAFETY: the stage keeps the buffers until the launch has completed.
        self.launch = unsafe { collectives::start(&self.handle, &gather) }?;
        Ok(None)
    }

    fn issue(&self) -> Result<Launch> {
        // SAFETY: the promise made to `defer`.
        self.call
            .as_ref()
            .map_or(Ok(Launch::started()), |call| unsafe {
                collectives::start(&self.handle, call)
            })
    }
}
