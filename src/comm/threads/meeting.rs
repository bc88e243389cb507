//! Carries out a collective once all thread ranks have arrived, after checking that they agree.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::comm::backend::{Buffer, Collective, Reach};
use crate::error::CommError;

/// The ranks of one communicator.
pub(super) struct Group {
    /// Keeps its traffic apart from that of all others.
    pub context: u64,
    pub threads: Arc<[usize]>,
}

impl Group {
    fn new(threads: Arc<[usize]>) -> Arc<Self> {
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
    /// A split by colour and key, or else a duplicate.
    Regroup {
        by: Option<(u32, i32)>,
        seat: Arc<OnceLock<Seat>>,
    },
}

impl Call {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Regroup { by: None, .. } => "duplicate",
            Self::Regroup { .. } => "split",
            Self::Collective(Collective::Barrier) => "barrier",
            Self::Collective(Collective::Broadcast { .. }) => "broadcast",
            Self::Collective(Collective::Reduce {
                reach: Reach::All, ..
            }) => "all-reduce",
            Self::Collective(Collective::Reduce { .. }) => "exclusive scan",
            Self::Collective(Collective::AllGather { .. }) => "all-gather",
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Regroup { .. } | Self::Collective(Collective::Barrier) => 0,
            Self::Collective(
                Collective::Broadcast { data: receive, .. }
                | Collective::Reduce { receive, .. }
                | Collective::AllGather { receive, .. },
            ) => receive.byte_count(),
        }
    }

    /// Everything that the ranks must agree on.
    unsafe fn signature(&self) -> String {
        let name = self.name();
        match *self {
            Self::Regroup { .. } | Self::Collective(Collective::Barrier) => name.into(),
            Self::Collective(Collective::Broadcast { data, root }) => {
                format!("{name} of {} {:?} from rank {root}", data.count, data.kind)
            }
            Self::Collective(Collective::Reduce { send, op, .. }) => {
                format!("{name} ({op:?}) of {} {:?}", send.count, send.kind)
            }
            Self::Collective(Collective::AllGather { send, pieces, .. }) => {
                // SAFETY: the caller's promise that the buffers are valid.
                let counts = unsafe { integers(pieces.counts) };
                format!("{name} of {counts:?} {:?}", send.kind)
            }
        }
    }
}

/// # Safety
/// There is one call for each rank of the group, and all their buffers are valid.
pub(super) unsafe fn hold(group: &Group, calls: &[Call]) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut signatures = calls
        .iter()
        .map(|call| unsafe { call.signature() })
        .enumerate();
    let first = signatures.next().unwrap_or_default().1;
    if let Some((rank, other)) = signatures.find(|(_, signature)| *signature != first) {
        return Err(CommError::Mismatch {
            ranks: [0, rank],
            calls: [first, other],
        }
        .into());
    }
    let collectives: Vec<_> = (calls.iter())
        .filter_map(|call| {
            if let Call::Collective(call) = call {
                Some(*call)
            } else {
                None
            }
        })
        .collect();
    // SAFETY: the caller's promise, and the ranks agree on all sizes.
    unsafe { copy(&collectives) };
    regroup(group, calls);
    Ok(())
}

/// Gathers what the ranks bring in one pass, and hands it out in a second.
unsafe fn copy(calls: &[Collective]) {
    let mut pooled = Vec::new();
    // SAFETY: the caller promises valid buffers of agreeing sizes.
    unsafe {
        for (rank, call) in calls.iter().enumerate() {
            match *call {
                Collective::Broadcast { data, root } if root == rank => {
                    pooled = read(data).to_vec()
                }
                Collective::Barrier | Collective::Broadcast { .. } => {}
                Collective::Reduce { send, .. } if rank == 0 => pooled = read(send).to_vec(),
                Collective::Reduce {
                    send,
                    receive,
                    op,
                    reach,
                } => {
                    if reach == Reach::ExclusiveScan {
                        write(receive, &pooled);
                    }
                    send.kind.combine(op, &mut pooled, read(send));
                }
                Collective::AllGather { send, .. } => pooled.extend_from_slice(read(send)),
            }
        }
        for call in calls {
            match *call {
                Collective::Barrier
                | Collective::Reduce {
                    reach: Reach::ExclusiveScan,
                    ..
                } => {}
                Collective::Broadcast { data: receive, .. }
                | Collective::Reduce { receive, .. } => {
                    write(receive, &pooled);
                }
                Collective::AllGather {
                    receive, pieces, ..
                } => {
                    let mut rest = pooled.as_slice();
                    for (&start, &count) in
                        integers(pieces.starts).iter().zip(integers(pieces.counts))
                    {
                        let part = receive.part(start as usize, count as usize);
                        let piece;
                        (piece, rest) = rest.split_at(part.byte_count());
                        write(part, piece);
                    }
                }
            }
        }
    }
}

fn regroup(group: &Group, calls: &[Call]) {
    let mut members: Vec<_> = (calls.iter().enumerate())
        .filter_map(|(rank, call)| match call {
            Call::Regroup { by, seat } => Some((by.unwrap_or_default(), rank, seat)),
            Call::Collective(_) => None,
        })
        .collect();
    members.sort_by_key(|(colour_and_key, ..)| *colour_and_key);
    for members in members.chunk_by(|a, b| a.0.0 == b.0.0) {
        let new = Group::new(
            members
                .iter()
                .map(|(_, rank, _)| group.threads[*rank])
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

/// # Safety
/// The buffer must be readable, and unchanged while the slice lives.
pub(super) unsafe fn read<'a>(buffer: Buffer) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(buffer.address, buffer.byte_count()) }
}

/// Fills the front of a buffer.
///
/// # Safety
/// The buffer must be writable, and apart from `bytes`.
pub(super) unsafe fn write(buffer: Buffer, bytes: &[u8]) {
    assert!(bytes.len() <= buffer.byte_count());
    // SAFETY: the caller's promise, and the bytes fit.
    unsafe {
        buffer
            .address
            .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
    };
}

unsafe fn integers<'a>(buffer: Buffer) -> &'a [i32] {
    // SAFETY: the caller promises a readable buffer.
    bytemuck::cast_slice(unsafe { read(buffer) })
}
