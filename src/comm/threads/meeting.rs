//! Carries out a collective once all thread ranks have arrived.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::comm::backend::{Collective, Reach};
use crate::comm::operator::Operator;
use crate::comm::pieces::{Buffer, Pieces};
use crate::{Error, Result};

/// The ranks of one communicator.
pub(super) struct Group {
    /// Keeps its traffic apart from that of all others.
    pub context: u64,
    pub threads: Arc<[usize]>,
}

impl Group {
    pub fn new(threads: Arc<[usize]>) -> Arc<Self> {
        static NEXT_CONTEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            context: NEXT_CONTEXT.fetch_add(1, Ordering::Relaxed),
            threads,
        })
    }

    pub fn world(size: usize) -> Arc<Self> {
        Self::new((0..size).collect())
    }
}

/// One rank's place in a group.
#[derive(Clone)]
pub(super) struct Seat {
    pub group: Arc<Group>,
    pub rank: usize,
}

pub(super) enum Call {
    Collective(Collective),
    Regroup {
        colour: u32,
        key: i32,
        seat: Arc<OnceLock<Seat>>,
    },
}

impl Call {
    /// The larger of its input and its output.
    pub fn bytes(&self) -> usize {
        let total = |pieces: &Pieces| {
            pieces
                .ranges
                .list
                .iter()
                .map(|range| range.len() * pieces.buffer.kind.bytes)
                .sum::<usize>()
        };
        let Self::Collective(call) = self else {
            return 0;
        };
        match call {
            Collective::Barrier => 0,
            Collective::Broadcast { data, .. } => data.byte_count(),
            Collective::Reduce { send, receive, .. } => send.unwrap_or(*receive).byte_count(),
            Collective::Gather { send, receive, .. }
            | Collective::Scatter { send, receive, .. }
            | Collective::AllToAll { send, receive } => send.byte_count().max(receive.byte_count()),
            Collective::ReduceScatter { send: pieces, .. }
            | Collective::AllGatherVarying {
                receive: pieces, ..
            } => total(pieces),
            Collective::AllToAllVarying { send, receive, .. }
            | Collective::Exchange { send, receive } => total(send).max(total(receive)),
        }
    }
}

/// # Safety
/// There is one call for each rank of the group, their signatures match, and their buffers are valid.
pub(super) unsafe fn hold(group: &Group, calls: &[Call]) -> Result<()> {
    let collectives: Vec<_> = calls
        .iter()
        .filter_map(|call| {
            if let Call::Collective(call) = call {
                Some(call)
            } else {
                None
            }
        })
        .collect();
    // SAFETY: the caller's promise.
    unsafe {
        match collectives.first() {
            None => regroup(group, calls),
            Some(Collective::Barrier) => {}
            Some(Collective::Reduce { .. } | Collective::ReduceScatter { .. }) => {
                return reduce(&collectives);
            }
            Some(_) => copy(&collectives),
        }
    }
    Ok(())
}

/// # Safety
/// As for [`hold`].
unsafe fn copy(calls: &[&Collective]) {
    let size = calls.len();
    let share = |buffer: Buffer, rank: usize| {
        buffer.part(buffer.count / size * rank..buffer.count / size * (rank + 1))
    };
    for (to, receiver) in calls.iter().enumerate() {
        let senders = match **receiver {
            Collective::Broadcast { root, .. } if root == to => 0..0,
            Collective::Gather {
                root: Some(root), ..
            } if root != to => 0..0,
            Collective::Broadcast { root, .. } | Collective::Scatter { root, .. } => root..root + 1,
            _ => 0..size,
        };
        for from in senders {
            let (source, target) = match (calls[from], *receiver) {
                (Collective::Broadcast { data: send, .. }, Collective::Broadcast { data, .. }) => {
                    (*send, *data)
                }
                (Collective::Gather { send, .. }, Collective::Gather { receive, .. }) => {
                    (*send, share(*receive, from))
                }
                (Collective::Scatter { send, .. }, Collective::Scatter { receive, .. }) => {
                    (share(*send, to), *receive)
                }
                (Collective::AllToAll { send, .. }, Collective::AllToAll { receive, .. }) => {
                    (share(*send, to), share(*receive, from))
                }
                (
                    Collective::AllGatherVarying { send, .. },
                    Collective::AllGatherVarying { receive, .. },
                ) => (*send, receive.piece(from)),
                (
                    Collective::AllToAllVarying { send, .. },
                    Collective::AllToAllVarying { receive, .. },
                )
                | (Collective::Exchange { send, .. }, Collective::Exchange { receive, .. }) => {
                    (send.piece(to), receive.piece(from))
                }
                _ => unreachable!("calls whose signatures match are of one kind"),
            };
            // SAFETY: the promise made to `hold`.
            unsafe { target.write(source.bytes()) };
        }
    }
}

/// Combines in rank order, with each rank's own operator for its step.
///
/// # Safety
/// As for [`hold`].
unsafe fn reduce(calls: &[&Collective]) -> Result<()> {
    let parts = |call: &Collective| -> (Buffer, Buffer, Operator, Option<Reach>) {
        match call.clone() {
            Collective::Reduce {
                send,
                receive,
                operator,
                reach,
            } => (send.unwrap_or(receive), receive, operator, Some(reach)),
            Collective::ReduceScatter {
                send,
                receive,
                operator,
            } => (send.buffer, receive, operator, None),
            _ => unreachable!("calls whose signatures match are of one kind"),
        }
    };
    let mut total = Vec::new();
    // SAFETY: the promise made to `hold`. All inputs are as long as `total`.
    unsafe {
        for (rank, (input, output, operator, reach)) in
            calls.iter().map(|call| parts(call)).enumerate()
        {
            let mut next = input.bytes().to_vec();
            if rank > 0 {
                Error::catch(rank, || {
                    operator.combine(total.as_ptr(), next.as_mut_ptr(), input.count);
                    Ok(())
                })?;
            }
            match reach {
                Some(Reach::Scan) => output.write(&next),
                Some(Reach::ExclusiveScan) => output.write(&total),
                _ => {}
            }
            total = next;
        }
        for (rank, call) in calls.iter().enumerate() {
            match call {
                Collective::Reduce { receive, reach, .. }
                    if [Reach::All, Reach::Root(rank)].contains(reach) =>
                {
                    receive.write(&total)
                }
                Collective::ReduceScatter { send, receive, .. } => {
                    receive.write(
                        &total[send.ranges.list[rank].start * receive.kind.bytes..]
                            [..receive.byte_count()],
                    );
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn regroup(group: &Group, calls: &[Call]) {
    let mut members: Vec<_> = (calls.iter().enumerate())
        .filter_map(|(rank, call)| match call {
            Call::Regroup { colour, key, seat } => Some((*colour, *key, rank, seat)),
            Call::Collective(_) => None,
        })
        .collect();
    members.sort_by_key(|&(colour, key, ..)| (colour, key));
    for members in members.chunk_by(|a, b| a.0 == b.0) {
        let new = Group::new(
            members
                .iter()
                .map(|&(.., rank, _)| group.threads[rank])
                .collect(),
        );
        for (rank, (.., seat)) in members.iter().enumerate() {
            seat.get_or_init(|| Seat {
                group: Arc::clone(&new),
                rank,
            });
        }
    }
}
