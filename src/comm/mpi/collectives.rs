//! Hands each collective to MPI's own, past the 32-bit limit too.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use mpi::ffi::{self, MPI_Datatype, MPI_Op};

use super::Handle;
use super::datatypes::{Resource, address, wire_type};
use super::session::{Family, check, family};
use super::tickets::Launch;
use crate::Result;
use crate::comm::backend::{Collective, Reach};
use crate::comm::pieces::{Buffer, Pieces, Ranges};

/// `MPI_IN_PLACE` is a macro, and so not among the bindings. For an MPI whose value is not known,
/// the input is copied instead.
pub(super) fn in_place_marker() -> Option<*mut c_void> {
    let has_integer_handles = size_of::<ffi::MPI_Comm>() == size_of::<c_int>();
    let marker = match (family(), has_integer_handles) {
        (Family::OpenMpi, false) => 1,
        (Family::Mpich, true) => usize::MAX,
        _ => return None,
    };
    Some(std::ptr::without_provenance_mut(marker))
}

/// Makes the blocking call or starts the non-blocking one, as the launch asks.
macro_rules! either {
    ($launch:expr, $handle:expr, $blocking:ident, $starting:ident $(, $argument:expr)*) => {
        // SAFETY: the caller keeps the buffers valid, each count fits its buffer, and the launch
        // keeps everything else that MPI is given until the request completes. The ranks agree on
        // the lengths, which only checking enforces.
        check(unsafe {
            match $launch.is_blocking {
                true => ffi::$blocking($($argument,)* $handle.raw),
                false => ffi::$starting($($argument,)* $handle.raw, $launch.request()),
            }
        })
    };
}

/// # Safety
/// As for [`issue`].
pub(super) unsafe fn start(handle: &Handle, call: &Collective) -> Result<Launch> {
    let mut launch = Launch::started();
    // SAFETY: the caller's promise.
    unsafe { issue(handle, call, &mut launch) }.map(|()| launch)
}

/// # Safety
/// MPI may be called, and the buffers stay valid until the launch has completed.
pub(super) unsafe fn issue(handle: &Handle, call: &Collective, launch: &mut Launch) -> Result<()> {
    let (limit, size) = (handle.count_limit, handle.size);
    match call {
        Collective::Barrier => either!(launch, handle, MPI_Barrier, MPI_Ibarrier),
        Collective::Broadcast { data, root } => {
            let (data, count, kind) = launch.describe(*data, limit)?;
            either!(
                launch,
                handle,
                MPI_Bcast,
                MPI_Ibcast,
                data,
                count,
                kind,
                *root as c_int
            );
        }
        Collective::Reduce {
            send,
            receive,
            operator,
            reach,
        } => {
            let reduction = launch.reduction(receive.kind, operator);
            // SAFETY: the caller's promise.
            unsafe { reduce(handle, launch, *send, *receive, reduction, *reach) };
        }
        Collective::ReduceScatter {
            send,
            receive,
            operator,
        } => {
            let reduction @ (kind, op) = launch.reduction(receive.kind, operator);
            if (1..=limit).contains(&send.buffer.count) {
                let [counts, _] = narrow(launch, &send.ranges, 1);
                // Some MPIs refuse a null output, even of no elements.
                let output = if receive.count == 0 {
                    std::ptr::dangling_mut::<u128>().cast()
                } else {
                    address(*receive)
                };
                either!(
                    launch,
                    handle,
                    MPI_Reduce_scatter,
                    MPI_Ireduce_scatter,
                    address(send.buffer),
                    output,
                    counts.as_ptr(),
                    kind,
                    op
                );
            } else {
                for root in 0..size {
                    let output = if root == handle.rank {
                        *receive
                    } else {
                        receive.part(0..0)
                    };
                    // SAFETY: the caller's promise.
                    unsafe {
                        reduce(
                            handle,
                            launch,
                            Some(send.piece(root)),
                            output,
                            reduction,
                            Reach::Root(root),
                        )
                    };
                }
            }
        }
        // All ranks know when an equal form moves nothing, and null buffers would look aliased.
        Collective::Gather { send: piece, .. }
        | Collective::Scatter { receive: piece, .. }
        | Collective::AllToAll { send: piece, .. }
            if piece.count == 0 => {}
        Collective::Gather {
            send,
            receive,
            root,
        } => {
            let ((send, count, kind), receive) =
                (launch.describe(*send, limit)?, address(*receive));
            match root {
                Some(root) => either!(
                    launch,
                    handle,
                    MPI_Gather,
                    MPI_Igather,
                    send,
                    count,
                    kind,
                    receive,
                    count,
                    kind,
                    *root as c_int
                ),
                None => either!(
                    launch,
                    handle,
                    MPI_Allgather,
                    MPI_Iallgather,
                    send,
                    count,
                    kind,
                    receive,
                    count,
                    kind
                ),
            }
        }
        Collective::Scatter {
            send,
            receive,
            root,
        } => {
            let (receive, count, kind) = launch.describe(*receive, limit)?;
            either!(
                launch,
                handle,
                MPI_Scatter,
                MPI_Iscatter,
                address(*send),
                count,
                kind,
                receive,
                count,
                kind,
                *root as c_int
            );
        }
        Collective::AllToAll { send, receive } if size == 1 => {
            // SAFETY: the caller's promise. See `exchange` for why MPI is left out.
            unsafe { receive.write(send.bytes()) }
        }
        Collective::AllToAll { send, receive } => {
            let (send, count, kind) = launch.describe(send.part(0..send.count / size), limit)?;
            either!(
                launch,
                handle,
                MPI_Alltoall,
                MPI_Ialltoall,
                send,
                count,
                kind,
                address(*receive),
                count,
                kind
            );
        }
        Collective::AllGatherVarying { send, receive } => {
            let ((kind, units_each), ranges) = (wire_type(send.kind), &receive.ranges);
            let units = units_each
                * ranges
                    .list
                    .iter()
                    .map(ExactSizeIterator::len)
                    .sum::<usize>();
            if units > limit {
                let send = Pieces {
                    buffer: *send,
                    ranges: Ranges::new(vec![0..send.count; size]),
                };
                // SAFETY: the caller's promise.
                unsafe { exchange(handle, launch, &send, receive) }?;
            } else if units > 0 {
                let [counts, starts] = narrow(launch, ranges, units_each);
                let (count, output) = (counts[handle.rank], address(receive.buffer));
                either!(
                    launch,
                    handle,
                    MPI_Allgatherv,
                    MPI_Iallgatherv,
                    address(*send),
                    count,
                    kind,
                    output,
                    counts.as_ptr(),
                    starts.as_ptr(),
                    kind
                );
            }
        }
        Collective::AllToAllVarying {
            send,
            receive,
            most,
        } if size > 1 && most * wire_type(send.buffer.kind).1 <= limit => {
            let (kind, units_each) = wire_type(send.buffer.kind);
            let [sent, received] =
                [send, receive].map(|side| narrow(launch, &side.ranges, units_each));
            // Some MPIs refuse buffers that are null or the same, even of no elements.
            let [input, output] =
                [(send, 1), (receive, 2)].map(|(side, unused)| match side.buffer.count {
                    0 => std::ptr::without_provenance_mut(unused * size_of::<u128>()),
                    _ => address(side.buffer),
                });
            either!(
                launch,
                handle,
                MPI_Alltoallv,
                MPI_Ialltoallv,
                input,
                sent[0].as_ptr(),
                sent[1].as_ptr(),
                kind,
                output,
                received[0].as_ptr(),
                received[1].as_ptr(),
                kind
            );
        }
        Collective::AllToAllVarying { send, receive, .. }
        | Collective::Exchange { send, receive } => {
            // SAFETY: the caller's promise.
            unsafe { exchange(handle, launch, send, receive) }?
        }
    }
    Ok(())
}

/// Counts and starts as MPI takes them, which last until the launch has completed.
fn narrow<'a>(
    launch: &mut Launch,
    ranges: &'a Arc<Ranges>,
    units_each: usize,
) -> &'a [Vec<c_int>; 2] {
    if !launch.is_blocking {
        let owner = Box::new(Arc::clone(ranges));
        launch.resources.push(Resource::Memory(owner));
    }
    let list = |value: fn(&std::ops::Range<usize>) -> usize| {
        let ranges = ranges.list.iter();
        ranges
            .map(|range| (value(range) * units_each) as c_int)
            .collect()
    };
    ranges
        .narrow
        .get_or_init(|| [list(ExactSizeIterator::len), list(|range| range.start)])
}

/// One call for each run of `count_limit` elements. MPI's operators take no derived types.
///
/// # Safety
/// As for [`issue`].
unsafe fn reduce(
    handle: &Handle,
    launch: &mut Launch,
    send: Option<Buffer>,
    receive: Buffer,
    (kind, op): (MPI_Datatype, MPI_Op),
    reach: Reach,
) {
    let total = send.unwrap_or(receive).count;
    for start in (0..total).step_by(handle.count_limit) {
        let run = start..total.min(start + handle.count_limit);
        let count = run.len() as c_int;
        let send = send
            .map(|send| address(send.part(run.clone())))
            .or_else(in_place_marker)
            .expect("in place only where the marker is known");
        let receive = address(if receive.count == 0 {
            receive
        } else {
            receive.part(run)
        });
        match reach {
            Reach::Root(root) => either!(
                launch,
                handle,
                MPI_Reduce,
                MPI_Ireduce,
                send,
                receive,
                count,
                kind,
                op,
                root as c_int
            ),
            Reach::All => either!(
                launch,
                handle,
                MPI_Allreduce,
                MPI_Iallreduce,
                send,
                receive,
                count,
                kind,
                op
            ),
            Reach::Scan => either!(
                launch, handle, MPI_Scan, MPI_Iscan, send, receive, count, kind, op
            ),
            Reach::ExclusiveScan => either!(
                launch,
                handle,
                MPI_Exscan,
                MPI_Iexscan,
                send,
                receive,
                count,
                kind,
                op
            ),
        }
    }
}

/// All-to-all-w lets each rank describe each piece as it needs to. With the other varying forms,
/// ranks would first have to agree on whether any count or displacement is over the limit.
///
/// # Safety
/// As for [`issue`].
unsafe fn exchange(
    handle: &Handle,
    launch: &mut Launch,
    send: &Pieces,
    receive: &Pieces,
) -> Result<()> {
    if handle.size == 1 {
        // MPICH would send itself a message, which a pending receive of any tag can take.
        // SAFETY: the caller's promise.
        unsafe { receive.piece(0).write(send.piece(0).bytes()) };
        return Ok(());
    }
    let mut side = |pieces: &Pieces| -> Result<_> {
        let (mut counts, mut offsets, mut kinds) = (
            vec![0; handle.size],
            vec![0; handle.size],
            Vec::with_capacity(handle.size),
        );
        for (rank, range) in pieces.ranges.list.iter().enumerate() {
            let bytes = if range.is_empty() {
                0
            } else {
                range.start * pieces.buffer.kind.bytes
            };
            // An offset that is over the limit goes into the piece's type.
            offsets[rank] = if bytes <= handle.count_limit {
                bytes as c_int
            } else {
                0
            };
            let kind;
            (counts[rank], kind) = launch.describe_at(
                pieces.piece(rank),
                bytes - offsets[rank] as usize,
                handle.count_limit,
            )?;
            kinds.push(kind);
        }
        let data = if pieces.buffer.count == 0 {
            launch.keep(vec![0_u128]).cast()
        } else {
            address(pieces.buffer)
        };
        Ok((
            data,
            launch.keep(counts),
            launch.keep(offsets),
            launch.keep(kinds),
        ))
    };
    let (send, receive) = (side(send)?, side(receive)?);
    either!(
        launch,
        handle,
        MPI_Alltoallw,
        MPI_Ialltoallw,
        send.0,
        send.1,
        send.2,
        send.3,
        receive.0,
        receive.1,
        receive.2,
        receive.3
    );
    Ok(())
}
