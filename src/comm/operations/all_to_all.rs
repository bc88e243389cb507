//! All-to-all: by blocks, between two axes, and by boxes.

use std::ops::Range;
use std::sync::Arc;

use super::cut::{Cut, Use, check_shape, equal_share, overlap, with_shares};
use super::gives_both_buffers;
use crate::Result;
use crate::comm::backend::Collective;
use crate::comm::call::sealed::Prepare;
use crate::comm::call::{Preparation, Transfer};
use crate::comm::pieces::{Buffer, Pieces, Ranges};
use crate::comm::region::Region;
use crate::comm::signature::Signature;
use crate::comm::staging::Spacing;
use crate::comm::{Call, Comm, Element, Source, Target, check_length};
use crate::error::CommError;

/// See [`Comm::all_to_all`].
#[derive(Debug)]
pub struct AllToAll<S, R> {
    send: S,
    receive: R,
    /// Of the input and of the output.
    cuts: [Cut; 2],
    changes_axis: bool,
}

/// See [`Comm::all_to_all_boxes`].
#[derive(Debug)]
pub struct AllToAllBoxes<S, R> {
    send: S,
    receive: R,
    boxes: [Boxes; 2],
}

/// For each rank, a range on each axis.
type Boxes = Vec<Vec<Range<usize>>>;

impl Comm {
    /// Block `j` of rank `i` becomes block `i` of rank `j`. With [`axes`](Call::axes), it changes
    /// the axis along which a distributed array is split. Collective.
    pub fn all_to_all<S: Source, R: Target<Element = S::Element>>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, AllToAll<S, R>> {
        self.call(AllToAll {
            send,
            receive,
            cuts: Default::default(),
            changes_axis: false,
        })
    }

    /// Sends one box of an array to each rank, and receives one from each. Collective.
    ///
    /// A box is a range on each axis. Paired boxes have equally many elements, which are matched in
    /// row-major order. Cells outside the boxes stay untouched.
    pub fn all_to_all_boxes<S: Source, R: Target<Element = S::Element>>(
        &self,
        send: S,
        send_boxes: impl IntoIterator<Item = impl Into<Vec<Range<usize>>>>,
        receive: R,
        receive_boxes: impl IntoIterator<Item = impl Into<Vec<Range<usize>>>>,
    ) -> Call<'_, AllToAllBoxes<S, R>> {
        let boxes = [
            send_boxes.into_iter().map(Into::into).collect(),
            receive_boxes.into_iter().map(Into::into).collect(),
        ];
        self.call(AllToAllBoxes {
            send,
            receive,
            boxes,
        })
    }

    /// A varying all-to-all of slices that allocates nothing, for consecutive ranges that are used again
    /// and again with one element type. All ranks give the same bound on all their lengths. Collective.
    pub(crate) fn all_to_all_ranges<T: Element>(
        &self,
        (send, sent): (&[T], &Arc<Ranges>),
        (receive, received): (&mut [T], &Arc<Ranges>),
        most: usize,
    ) -> Result<()> {
        if self.is_checking() {
            let call = self.all_to_all(send, receive).send_counts(sent.counts());
            return call.receive_counts(received.counts()).run();
        }
        for (ranges, len) in [(sent, send.len()), (received, receive.len())] {
            check_length("list of counts", self.size(), ranges.list.len())?;
            check_length("buffer", ranges.end(), len)?;
        }
        let pieces = |buffer, ranges| Pieces {
            buffer,
            ranges: Arc::clone(ranges),
        };
        let (send, receive) = (
            pieces(Buffer::source(send), sent),
            pieces(Buffer::target(receive), received),
        );
        // SAFETY: both slices are borrowed for the whole call, and the pieces tile them.
        unsafe {
            self.backend.collective(
                Collective::AllToAllVarying {
                    send,
                    receive,
                    most,
                },
                None,
            )
        }
    }
}

impl<S, R> Call<'_, AllToAll<S, R>> {
    /// The axis that the blocks follow each other on, in both arrays. The default is 0. Without
    /// counts, the blocks are equal.
    pub fn axis(mut self, axis: isize) -> Self {
        self.operation
            .cuts
            .iter_mut()
            .for_each(|cut| cut.axis = axis);
        self.operation.changes_axis = false;
        self
    }

    /// Cuts along `send`, the new split axis, and joins along `receive`, the old one, so that every
    /// element keeps its global coordinates. They must differ. Without counts, lengths follow the
    /// [`BlockRule`](crate::comm::BlockRule).
    pub fn axes(mut self, send: isize, receive: isize) -> Self {
        [self.operation.cuts[0].axis, self.operation.cuts[1].axis] = [send, receive];
        self.operation.changes_axis = true;
        self
    }

    /// The length along the send axis of the block for each rank. If one rank gives any counts,
    /// all must give some.
    pub fn send_counts(mut self, counts: impl Into<Vec<usize>>) -> Self {
        self.operation.cuts[0].counts = Some(counts.into());
        self
    }

    /// The length along the receive axis of the block from each rank.
    pub fn receive_counts(mut self, counts: impl Into<Vec<usize>>) -> Self {
        self.operation.cuts[1].counts = Some(counts.into());
        self
    }

    /// Where the block for each rank starts, if they do not follow each other.
    pub fn send_displacements(mut self, displacements: impl Into<Vec<usize>>) -> Self {
        self.operation.cuts[0].displacements = Some(displacements.into());
        self
    }

    /// Where the block from each rank starts, if they do not follow each other.
    pub fn receive_displacements(mut self, displacements: impl Into<Vec<usize>>) -> Self {
        self.operation.cuts[1].displacements = Some(displacements.into());
        self
    }
}

gives_both_buffers!([S, R] AllToAll<S, R>, [S, R] AllToAllBoxes<S, R>);

impl<S: Source, R: Target> Prepare for AllToAll<S, R> {
    #[inline]
    fn shortcut(&mut self, size: usize) -> Option<Transfer> {
        let input = self.send.plain()?;
        let slice_len: usize = input.slice_shape.iter().product();
        let (send, receive) = input.paired(self.receive.plain_mut()?, 1)?;
        let is_plain = !self.changes_axis
            && self.cuts.iter().all(Cut::is_plain)
            && (send.count / slice_len).is_multiple_of(size);
        is_plain.then(|| Collective::AllToAll { send, receive }.into())
    }

    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        by_axes(
            preparation,
            &self.send.region(),
            &self.receive.region_mut(),
            &self.cuts,
            self.changes_axis,
        )
    }
}

impl<S: Source, R: Target> Prepare for AllToAllBoxes<S, R> {
    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        by_boxes(
            preparation,
            &self.send.region(),
            &self.receive.region_mut(),
            &self.boxes,
        )
    }
}

fn by_axes(
    preparation: &mut Preparation<'_>,
    send: &Region,
    receive: &Region,
    cuts: &[Cut; 2],
    changes_axis: bool,
) -> Result<Transfer> {
    let (comm, axes) = (
        preparation.comm,
        [cuts[0].axis_of(send)?, cuts[1].axis_of(receive)?],
    );
    if changes_axis && axes[0] == axes[1] {
        return Err(CommError::invalid(
            "axes",
            format!(
                "both are axis {}: use `axis` to exchange blocks along one",
                axes[0]
            ),
        ));
    }
    let is_varying = changes_axis || cuts.iter().any(Cut::is_varying);
    let describe = |sends: &[Region], receives: &[Region]| {
        let call = format!(
            "{} all-to-all of {} along axes {axes:?}",
            if is_varying { "varying" } else { "equal" },
            send.kind.name
        );
        Signature::new(call).with_pieces(sends.iter().enumerate(), receives.iter().enumerate())
    };
    for (cut, whole, axis, usage) in [
        (&cuts[0], send, axes[0], Use::Read),
        (&cuts[1], receive, axes[1], Use::Written),
    ] {
        if !changes_axis && !cut.is_varying() {
            equal_share(comm, whole, axis, usage)?;
        }
    }
    // The equal form needs each rank's piece only to describe it.
    if is_varying || comm.is_checking() || send.shape != receive.shape {
        let (sends, receives) = (
            cuts[0].pieces(comm, send, axes[0], Use::Read)?,
            cuts[1].pieces(comm, receive, axes[1], Use::Written)?,
        );
        check_shape(
            "output's own block",
            &sends[comm.rank()],
            &receives[comm.rank()],
        )?;
        preparation.sign(|| describe(&sends, &receives));
        if is_varying {
            return exchange(preparation, sends, receives);
        }
    }
    let send = with_shares(comm, send, axes[0], |shares| {
        preparation.staging.outgoing(comm, shares)
    })?;
    let receive = with_shares(comm, receive, axes[1], |shares| {
        preparation.staging.incoming(comm, shares)
    })?;
    Ok(Collective::AllToAll { send, receive }.into())
}

fn by_boxes(
    preparation: &mut Preparation<'_>,
    send: &Region,
    receive: &Region,
    boxes: &[Boxes; 2],
) -> Result<Transfer> {
    let comm = preparation.comm;
    let (sends, receives) = (
        cut_boxes(comm, send, &boxes[0])?,
        cut_boxes(comm, receive, &boxes[1])?,
    );
    check_length(
        "output's own box",
        sends[comm.rank()].count(),
        receives[comm.rank()].count(),
    )?;
    check_disjoint(&boxes[1])?;
    preparation.sign(|| {
        let counts = |pieces: &[Region]| {
            pieces
                .iter()
                .map(|piece| vec![piece.count()])
                .enumerate()
                .collect()
        };
        Signature {
            sends: counts(&sends),
            receives: counts(&receives),
            ..Signature::new(format!("all-to-all of boxes of {}", send.kind.name))
        }
    });
    exchange(preparation, sends, receives)
}

fn exchange(
    Preparation { comm, staging, .. }: &mut Preparation<'_>,
    mut sends: Vec<Region>,
    mut receives: Vec<Region>,
) -> Result<Transfer> {
    // A rank's own piece needs no packing.
    let (from, to) = (&mut sends[comm.rank()], &mut receives[comm.rank()]);
    if from.shape == to.shape {
        staging.copy_later(
            std::mem::replace(from, from.empty()),
            std::mem::replace(to, to.empty()),
        );
    }
    let send = staging.outgoing_pieces(comm, &sends, Spacing::Any)?;
    Ok(Collective::Exchange {
        send,
        receive: staging.incoming_pieces(comm, &receives, Spacing::Any)?,
    }
    .into())
}

fn cut_boxes(comm: &Comm, whole: &Region, boxes: &Boxes) -> Result<Vec<Region>> {
    check_length("list of boxes", comm.size(), boxes.len())?;
    let cut = |(rank, ranges): (usize, &Vec<Range<usize>>)| {
        let fits =
            |(range, &len): (&Range<usize>, &usize)| range.start <= range.end && range.end <= len;
        if ranges.len() != whole.shape.len() || !ranges.iter().zip(&whole.shape).all(fits) {
            return Err(CommError::invalid(
                "box",
                format!(
                    "rank {rank}'s is {ranges:?}, in an array of shape {:?}",
                    whole.shape
                ),
            ));
        }
        Ok(ranges
            .iter()
            .enumerate()
            .fold(whole.clone(), |piece, (axis, range)| {
                piece.slice(axis, range.clone())
            }))
    };
    boxes.iter().enumerate().map(cut).collect()
}

/// Compares pairs of boxes that hold something, which are few unless all ranks talk to all.
fn check_disjoint(boxes: &Boxes) -> Result<()> {
    let filled: Vec<_> = boxes
        .iter()
        .enumerate()
        .filter(|(_, ranges)| !ranges.iter().any(Range::is_empty))
        .collect();
    for (position, (second, ranges)) in filled.iter().enumerate() {
        let meets = |other: &[Range<usize>]| {
            other
                .iter()
                .zip(*ranges)
                .all(|(a, b)| a.start < b.end && b.start < a.end)
        };
        if let Some((first, _)) = filled[..position].iter().find(|(_, other)| meets(other)) {
            return Err(overlap("box", *first, *second));
        }
    }
    Ok(())
}
