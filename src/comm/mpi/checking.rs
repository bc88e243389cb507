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
use crate::comm::backend::{Buffer, Collective, Pieces, Ranges, Reach, Ticket};
use crate::comm::operator::Operator;
use crate::comm::signature::Signature;
use crate::error::CommError;

/// Where a ticket finds its collective once that has been launched or refused.
pub(super) type Verdict = Arc<Mutex<Option<Result<Launch>>>>;

struct Deferred {
    handle: Arc<Handle>,
    /// `None` for a blocking collective, which its caller issues.
    call: Option<Collective>,
    signature: Signature,
    /// This rank's digest and the sum of all.
    digests: Vec<[u64; 3]>,
    summing: Result<Launch>,
    verdict: Verdict,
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
) -> Ticket {
    let mut digests = vec![signature.digest(handle.rank), [0; 3]];
    let both = Buffer::target(digests.as_flattened_mut());
    let summing = Operator::builtin::<u64>(Op::Sum).and_then(|operator| {
        let sum = Collective::Reduce {
            send: Some(both.part(0..3)),
            receive: both.part(3..6),
            operator,
            reach: Reach::All,
        };
        // SAFETY: the digests stay in the queue until their sum has arrived.
        unsafe { collectives::start(channel, &sum) }
    });
    let (verdict, mut queue) = (Verdict::default(), queue());
    queue.push(Deferred {
        handle: Arc::clone(handle),
        call,
        signature,
        digests,
        summing,
        verdict: Arc::clone(&verdict),
    });
    QUEUE_LEN.store(queue.len(), Ordering::Release);
    tickets::deferred(verdict)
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
        if is_first
            && next.summing.as_mut().map_or(true, |sum| {
                sum.complete(false).map(|(_, code)| check(code)).is_some()
            })
        {
            let deferred = queue.remove(index);
            *deferred
                .verdict
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = Some(deferred.launch());
        } else {
            index += 1;
        }
    }
    QUEUE_LEN.store(queue.len(), Ordering::Release);
}

impl Deferred {
    fn launch(&self) -> Result<Launch> {
        self.summing.as_ref().map_err(Clone::clone)?;
        if !Signature::digests_match(self.digests[0], self.digests[1], self.handle.size) {
            Signature::judge(&self.all_signatures()?)?;
        }
        // SAFETY: the promise made to `defer`.
        self.call
            .as_ref()
            .map_or(Ok(Launch::started()), |call| unsafe {
                collectives::start(&self.handle, call)
            })
    }

    /// It takes the refused collective's place in the communicator's order, on every rank.
    fn all_signatures(&self) -> Result<Vec<Signature>> {
        let encoding = |cause: postcard::Error| CommError::Encoding(cause.to_string());
        let own = postcard::to_stdvec(&self.signature).map_err(encoding)?;
        let (length, mut lengths) = ([own.len()], vec![0; self.handle.size]);
        // SAFETY: each call blocks, and its buffers are locals of the right lengths.
        let gather =
            |call| unsafe { collectives::issue(&self.handle, &call, &mut Launch::blocking()) };
        gather(Collective::Gather {
            send: Buffer::source(&length),
            receive: Buffer::target(&mut lengths),
            root: None,
        })?;
        let mut all = vec![0_u8; lengths.iter().sum()];
        let ranges = Ranges::consecutive(lengths);
        gather(Collective::AllGatherVarying {
            send: Buffer::source(&own),
            receive: Pieces {
                buffer: Buffer::target(&mut all),
                ranges: Arc::clone(&ranges),
            },
        })?;
        ranges
            .list
            .iter()
            .map(|range| Ok(postcard::from_bytes(&all[range.clone()]).map_err(encoding)?))
            .collect()
    }
}
