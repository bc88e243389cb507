//! Gather, all-gather and scatter.

use std::sync::Arc;

use super::cut::{Cut, Use, check_shape, equal_share, with_shares};
use super::{Everywhere, Rooted, gives_both_buffers};
use crate::Result;
use crate::comm::backend::{Collective, Reach};
use crate::comm::call::sealed::Prepare;
use crate::comm::call::{Preparation, Transfer};
use crate::comm::pieces::{Buffer, Pieces, Ranges};
use crate::comm::region::Region;
use crate::comm::signature::Signature;
use crate::comm::staging::Spacing;
use crate::comm::{Call, Comm, Element, Source, Target, check_length, normalise_axis};
use crate::error::CommError;

/// From this many bytes a rank, an all-gather that must be unpacked is worth making in a way that
/// copies the rank's own piece once instead of twice.
const DIRECT_OWN_PIECE_BYTES: usize = 4096;

/// A blocking all-gather that must be unpacked moves this much of each rank at a time, so that it is
/// unpacked from cache.
const SLAB_BYTES: usize = 256 * 1024;

/// See [`Comm::gather`] and [`Comm::all_gather`].
#[derive(Debug)]
pub struct Gather<S, R, V = Rooted> {
    send: S,
    receive: R,
    options: Options,
    variant: V,
}

/// See [`Comm::scatter`].
#[derive(Debug)]
pub struct Scatter<S, R> {
    send: S,
    receive: R,
    options: Options,
    root: usize,
}

#[derive(Debug, Default)]
struct Options {
    /// Its axis is the send axis, and its counts cut the long array.
    cut: Cut,
    receive_axis: Option<isize>,
}

impl Comm {
    /// Joins the ranks' pieces in rank order along an axis, on the root. On the other ranks,
    /// `receive` is ignored. Collective.
    pub fn gather<S: Source, R: Target<Element = S::Element>>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, Gather<S, R>> {
        self.call(Gather {
            send,
            receive,
            options: Options::default(),
            variant: Rooted(0),
        })
    }

    /// Joins the ranks' pieces in rank order along an axis, on every rank. Collective.
    pub fn all_gather<S: Source, R: Target<Element = S::Element>>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, Gather<S, R, Everywhere>> {
        self.call(Gather {
            send,
            receive,
            options: Options::default(),
            variant: Everywhere(Reach::All),
        })
    }

    /// Cuts the root's array along an axis, and gives piece `r` to rank `r`. On the other ranks,
    /// `send` is ignored. Collective.
    pub fn scatter<S: Source, R: Target<Element = S::Element>>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, Scatter<S, R>> {
        self.call(Scatter {
            send,
            receive,
            options: Options::default(),
            root: 0,
        })
    }

    /// A varying all-gather of slices that allocates nothing, for consecutive ranges that are used
    /// again and again with one element type. Collective.
    pub(crate) fn all_gather_ranges<T: Element>(
        &self,
        piece: &[T],
        whole: &mut [T],
        ranges: &Arc<Ranges>,
    ) -> Result<()> {
        if self.is_checking() {
            return self.all_gather(piece, whole).counts(ranges.counts()).run();
        }
        check_length("list of counts", self.size(), ranges.list.len())?;
        check_length("input", ranges.list[self.rank()].len(), piece.len())?;
        check_length("output", ranges.list[self.size() - 1].end, whole.len())?;
        let receive = Pieces {
            buffer: Buffer::target(whole),
            ranges: Arc::clone(ranges),
        };
        // SAFETY: both slices are borrowed for the whole call, and the pieces tile the output.
        unsafe {
            self.backend.collective(
                Collective::AllGatherVarying {
                    send: Buffer::source(piece),
                    receive,
                },
                None,
            )
        }
    }
}

macro_rules! options {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Call<'_, $type> {
            /// The axis of the array that is sent. The default is 0, and -1 is the last.
            pub fn axis(mut self, axis: isize) -> Self {
                self.operation.options.cut.axis = axis;
                self
            }

            /// The axis of the array that receives, if it is another. Each side is then seen with
            /// its own axis swapped with axis 0, so in 2-D each piece is transposed.
            pub fn receive_axis(mut self, axis: isize) -> Self {
                self.operation.options.receive_axis = Some(axis);
                self
            }

            /// Each rank's length along the axis, if they are not all equal. All ranks must then
            /// call this, but where there is a root, only the root's list is read.
            pub fn counts(mut self, counts: impl Into<Vec<usize>>) -> Self {
                self.operation.options.cut.counts = Some(counts.into());
                self
            }

            /// Where each rank's piece starts along the axis, if they do not follow each other.
            /// Gaps stay untouched.
            pub fn displacements(mut self, displacements: impl Into<Vec<usize>>) -> Self {
                self.operation.options.cut.displacements = Some(displacements.into());
                self
            }
        }
    )*};
}

options!([S, R, V] Gather<S, R, V>, [S, R] Scatter<S, R>);
gives_both_buffers!([S, R, V] Gather<S, R, V>, [S, R] Scatter<S, R>);

impl<S, R> Call<'_, Gather<S, R>> {
    /// The rank that gets the result. The default is 0.
    pub fn root(mut self, root: usize) -> Self {
        self.operation.variant.0 = root;
        self
    }
}

impl<S, R> Call<'_, Scatter<S, R>> {
    /// The rank that has the data. The default is 0.
    pub fn root(mut self, root: usize) -> Self {
        self.operation.root = root;
        self
    }
}

impl<S: Source, R: Target> Prepare for Gather<S, R> {
    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        gather(
            preparation,
            self.send.region(),
            self.receive.region_mut(),
            &self.options,
            Some(self.variant.0),
        )
    }
}

impl<S: Source, R: Target> Prepare for Gather<S, R, Everywhere> {
    #[inline]
    fn shortcut(&mut self, size: usize) -> Option<Transfer> {
        let (send, receive) = self.send.plain()?.paired(self.receive.plain_mut()?, size)?;
        let is_plain = self.options.cut.is_plain() && self.options.receive_axis.is_none();
        is_plain.then(|| {
            Collective::Gather {
                send,
                receive,
                root: None,
            }
            .into()
        })
    }

    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        gather(
            preparation,
            self.send.region(),
            self.receive.region_mut(),
            &self.options,
            None,
        )
    }
}

impl<S: Source, R: Target> Prepare for Scatter<S, R> {
    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        scatter(
            preparation,
            self.send.region(),
            self.receive.region_mut(),
            &self.options,
            self.root,
        )
    }
}

/// A rank's own piece and, where it has one, the long array, both in wire order.
struct Sides<'a> {
    comm: &'a Comm,
    cut: &'a Cut,
    /// What is done to the long array.
    usage: Use,
    own: Region,
    whole: Option<Region>,
    /// Along which the pieces follow each other.
    axis: usize,
    /// The send and the receive axis, as given.
    axes: [usize; 2],
}

impl<'a> Sides<'a> {
    /// Wire order depends on the axes alone and never on a layout, on which ranks may differ.
    #[inline(always)]
    fn new(
        comm: &'a Comm,
        options: &'a Options,
        mut own: Region,
        whole: Region,
        root: Option<usize>,
        usage: Use,
    ) -> Result<Self> {
        root.map_or(Ok(()), |root| comm.check_rank(root))?;
        let (ndim, cut) = (own.shape.len(), &options.cut);
        let axes = [
            cut.axis_of(&own)?,
            normalise_axis(options.receive_axis.unwrap_or(cut.axis), ndim)?,
        ];
        let [own_axis, mut axis] = if usage == Use::Written {
            axes
        } else {
            [axes[1], axes[0]]
        };
        let mut whole = root.is_none_or(|root| root == comm.rank()).then_some(whole);
        if let Some(whole) = whole.as_ref().filter(|whole| whole.shape.len() != ndim) {
            let why = format!(
                "a piece has shape {:?}, which is no part of an array of shape {:?}",
                own.shape, whole.shape
            );
            return Err(CommError::invalid("dimensions", why));
        }
        if own_axis != axis {
            (own, whole) = (
                own.swap_axes(0, own_axis),
                whole.map(|whole| whole.swap_axes(0, axis)),
            );
            axis = 0;
        }
        Ok(Self {
            comm,
            cut,
            usage,
            own,
            whole,
            axis,
            axes,
        })
    }

    /// Keeps one slab of rows, of equal pieces that interleave. Returns whether more follow.
    #[inline]
    fn narrow_to_slab(&mut self, number: usize) -> bool {
        let (rows, bytes) = (self.own.shape[0], self.own.count() * self.own.kind.bytes);
        if bytes <= 2 * SLAB_BYTES {
            return false;
        }
        let each = rows.div_ceil(bytes / SLAB_BYTES);
        let slab = number * each..rows.min((number + 1) * each);
        for region in std::iter::once(&mut self.own).chain(&mut self.whole) {
            *region = region.clone().slice(0, slab.clone());
        }
        slab.end < rows
    }

    /// Every rank's piece of the long array, or none where there is no such array.
    fn pieces(&self) -> Result<Vec<Region>> {
        let Some(whole) = &self.whole else {
            return Ok(Vec::new());
        };
        let pieces = self.cut.pieces(self.comm, whole, self.axis, self.usage)?;
        check_shape(
            if self.usage == Use::Written {
                "input"
            } else {
                "output"
            },
            &pieces[self.comm.rank()],
            &self.own,
        )?;
        Ok(pieces)
    }

    /// Checks the shapes and describes the call. The equal form needs no list of pieces for that.
    #[inline(always)]
    fn check(
        &self,
        preparation: &mut Preparation<'_>,
        name: &str,
        root: Option<usize>,
    ) -> Result<()> {
        let fits = match self.whole.as_ref().filter(|_| !self.cut.is_varying()) {
            Some(whole) => self.own.is_part_of(
                whole,
                self.axis,
                equal_share(self.comm, whole, self.axis, self.usage)?,
            ),
            None => true,
        };
        if fits && !self.comm.is_checking() {
            Ok(())
        } else {
            self.describe(preparation, name, root)
        }
    }

    fn describe(
        &self,
        preparation: &mut Preparation<'_>,
        name: &str,
        root: Option<usize>,
    ) -> Result<()> {
        let pieces = self.pieces()?;
        let form = if self.cut.is_varying() {
            "varying"
        } else {
            "equal"
        };
        let with_root = root.map_or_else(String::new, |root| format!(" with root {root}"));
        let signature = Signature::new(format!(
            "{form} {name} of {} along axes {:?}{with_root}",
            self.own.kind.name, self.axes
        ));
        let own = root
            .map_or(0..self.comm.size(), |root| root..root + 1)
            .map(|rank| (rank, &self.own));
        preparation.sign(|| match self.usage {
            Use::Written => signature.with_pieces(own, pieces.iter().enumerate()),
            Use::Read => signature.with_pieces(pieces.iter().enumerate(), own),
        });
        Ok(())
    }
}

/// A whole buffer for each rank that `is_peer` picks, and nothing for the others.
fn for_peers(comm: &Comm, buffer: Buffer, is_peer: impl Fn(usize) -> bool) -> Pieces {
    Pieces {
        buffer,
        ranges: Ranges::new(
            (0..comm.size())
                .map(|rank| 0..if is_peer(rank) { buffer.count } else { 0 })
                .collect(),
        ),
    }
}

fn gather(
    preparation: &mut Preparation<'_>,
    send: Region,
    receive: Region,
    options: &Options,
    root: Option<usize>,
) -> Result<Transfer> {
    let comm = preparation.comm;
    let mut sides = Sides::new(comm, options, send, receive, root, Use::Written)?;
    sides.check(
        preparation,
        if root.is_some() {
            "gather"
        } else {
            "all-gather"
        },
        root,
    )?;
    // All ranks must choose alike, so the choice goes by shapes and not by strides.
    let interleaves = root.is_none() && sides.own.shape[..sides.axis].iter().any(|&len| len > 1);
    if let Some(round) = preparation
        .round
        .filter(|_| interleaves && !options.cut.is_varying())
    {
        preparation.needs_another_round = sides.narrow_to_slab(round);
    }
    let (staging, axis, is_varying) = (
        &mut preparation.staging,
        sides.axis,
        options.cut.is_varying(),
    );
    let send = staging.outgoing(comm, &sides.own)?;
    let nothing = send.part(0..0);

    let is_worth_a_direct_copy = |bytes: usize| interleaves && bytes >= DIRECT_OWN_PIECE_BYTES;
    if !is_varying && !is_worth_a_direct_copy(send.byte_count()) {
        let receive = sides.whole.as_ref().map_or(Ok(nothing), |whole| {
            with_shares(comm, whole, axis, |shares| staging.incoming(comm, shares))
        })?;
        return Ok(Collective::Gather {
            send,
            receive,
            root,
        }
        .into());
    }

    let mut pieces = sides.pieces()?;
    let bytes = pieces.iter().map(Region::count).sum::<usize>() * send.kind.bytes;
    if root.is_none() && !is_worth_a_direct_copy(bytes / comm.size()) {
        let addresses = || pieces.iter().map(|piece| piece.address.addr());
        let span = addresses().max().unwrap_or(0) - addresses().min().unwrap_or(0) + bytes;
        let spacing = if i32::try_from(span).is_ok() {
            Spacing::Any
        } else {
            Spacing::Consecutive
        };
        return Ok(Collective::AllGatherVarying {
            send,
            receive: staging.incoming_pieces(comm, &pieces, spacing)?,
        }
        .into());
    }
    let receive = match pieces.get_mut(comm.rank()) {
        Some(own) => {
            staging.copy_later(sides.own, std::mem::replace(own, own.empty()));
            staging.incoming_pieces(comm, &pieces, Spacing::Any)?
        }
        None => for_peers(comm, nothing, |_| false),
    };
    let send = for_peers(comm, send, |rank| {
        rank != comm.rank() && root.is_none_or(|root| root == rank)
    });
    Ok(Collective::Exchange { send, receive }.into())
}

fn scatter(
    preparation: &mut Preparation<'_>,
    send: Region,
    receive: Region,
    options: &Options,
    root: usize,
) -> Result<Transfer> {
    let comm = preparation.comm;
    let sides = Sides::new(comm, options, receive, send, Some(root), Use::Read)?;
    sides.check(preparation, "scatter", Some(root))?;
    let staging = &mut preparation.staging;
    let receive = staging.incoming(comm, &sides.own)?;
    let nothing = receive.part(0..0);
    if !options.cut.is_varying() {
        let send = sides.whole.as_ref().map_or(Ok(nothing), |whole| {
            with_shares(comm, whole, sides.axis, |shares| {
                staging.outgoing(comm, shares)
            })
        })?;
        return Ok(Collective::Scatter {
            send,
            receive,
            root,
        }
        .into());
    }
    let send = match sides.pieces()?.as_slice() {
        [] => for_peers(comm, nothing, |_| false),
        pieces => staging.outgoing_pieces(comm, pieces, Spacing::Any)?,
    };
    Ok(Collective::Exchange {
        send,
        receive: for_peers(comm, receive, |rank| rank == root),
    }
    .into())
}
