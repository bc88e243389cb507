//! Gather, all-gather and scatter.

use std::sync::Arc;

use super::cut::{Cut, Shares, Use, check_shape};
use super::{Everywhere, Rooted, gives_both_buffers};
use crate::Result;
use crate::comm::backend::{Buffer, Collective, Pieces, Ranges, Reach};
use crate::comm::call::sealed::Prepare;
use crate::comm::call::{Preparation, Transfer};
use crate::comm::region::Region;
use crate::comm::signature::Signature;
use crate::comm::staging::Spacing;
use crate::comm::{Call, Comm, Element, Source, Target, check_length, normalise_axis};

/// From this many bytes a rank, an all-gather that must be unpacked is worth making in a way that
/// copies the rank's own piece once instead of twice.
const DIRECT_OWN_PIECE_BYTES: usize = 4096;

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
            return self
                .all_gather(piece, whole)
                .counts(
                    ranges
                        .list
                        .iter()
                        .map(ExactSizeIterator::len)
                        .collect::<Vec<_>>(),
                )
                .run();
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

/// A rank's own piece and, where it has the long array, all ranks' pieces of that, in wire order.
struct Sides {
    own: Region,
    pieces: Option<Vec<Region>>,
    /// The send and the receive axis.
    axes: [usize; 2],
}

impl Options {
    /// Wire order depends on the axes alone and never on a layout, on which ranks may differ.
    fn sides(
        &self,
        comm: &Comm,
        mut own: Region,
        mut whole: Region,
        root: Option<usize>,
        usage: Use,
    ) -> Result<Sides> {
        root.map_or(Ok(()), |root| comm.check_rank(root))?;
        let ndim = own.shape.len();
        let axes = [
            self.cut.axis_of(&own)?,
            normalise_axis(self.receive_axis.unwrap_or(self.cut.axis), ndim)?,
        ];
        let [own_axis, mut axis] = if usage == Use::Written {
            axes
        } else {
            [axes[1], axes[0]]
        };
        let has_whole = root.is_none_or(|root| root == comm.rank());
        if has_whole && whole.shape.len() != ndim {
            let why = format!(
                "a piece has shape {:?}, which is no part of an array of shape {:?}",
                own.shape, whole.shape
            );
            return Err(crate::error::CommError::invalid("dimensions", why));
        }
        if own_axis != axis {
            own = own.swap_axes(0, own_axis);
            whole = if has_whole {
                whole.swap_axes(0, axis)
            } else {
                whole
            };
            axis = 0;
        }
        let pieces = has_whole
            .then(|| self.cut.pieces(comm, &whole, axis, Shares::Equal, usage))
            .transpose()?;
        if let Some(pieces) = &pieces {
            check_shape(
                if usage == Use::Written {
                    "input"
                } else {
                    "output"
                },
                &pieces[comm.rank()],
                &own,
            )?;
        }
        Ok(Sides { own, pieces, axes })
    }

    fn describe(&self, name: &str, sides: &Sides, root: Option<usize>) -> Signature {
        let form = if self.cut.is_varying() {
            "varying"
        } else {
            "equal"
        };
        let root = root.map_or_else(String::new, |root| format!(" with root {root}"));
        Signature::new(format!(
            "{form} {name} of {} along axes {:?}{root}",
            sides.own.kind.name, sides.axes
        ))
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
    let sides = options.sides(comm, send, receive, root, Use::Written)?;
    let is_receiver = |rank| root.is_none_or(|root| root == rank);
    preparation.sign(|| {
        let sends = (0..comm.size())
            .filter(|&rank| is_receiver(rank))
            .map(|rank| (rank, &sides.own));
        options
            .describe(
                if root.is_some() {
                    "gather"
                } else {
                    "all-gather"
                },
                &sides,
                root,
            )
            .with_pieces(sends, sides.pieces.iter().flatten().enumerate())
    });
    let (Sides { own, pieces, axes }, staging) = (sides, &mut preparation.staging);
    let send = staging.outgoing(comm, &own)?;
    let (nothing, is_varying) = (send.part(0..0), options.cut.is_varying());
    let Some(mut pieces) = pieces else {
        return Ok(match is_varying {
            true => Collective::Exchange {
                send: for_peers(comm, send, is_receiver),
                receive: for_peers(comm, nothing, |_| false),
            },
            false => Collective::Gather {
                send,
                receive: nothing,
                root,
            },
        }
        .into());
    };

    // All ranks must choose alike, so the choice goes by shapes and not by strides.
    let bytes = pieces.iter().map(Region::count).sum::<usize>() * own.kind.bytes;
    let interleaves = own.shape[..axes[1]].iter().any(|&len| len > 1) && axes[0] == axes[1];
    if root.map_or(
        interleaves && bytes >= DIRECT_OWN_PIECE_BYTES * comm.size(),
        |_| is_varying,
    ) {
        let target = std::mem::replace(&mut pieces[comm.rank()], own.empty());
        let receive = staging.incoming_pieces(comm, &pieces, Spacing::Any)?;
        staging.copy_later(own, target);
        return Ok(Collective::Exchange {
            send: for_peers(comm, send, |rank| rank != comm.rank() && is_receiver(rank)),
            receive,
        }
        .into());
    }
    if !is_varying {
        return Ok(Collective::Gather {
            send,
            receive: staging
                .incoming_pieces(comm, &pieces, Spacing::Consecutive)?
                .buffer,
            root,
        }
        .into());
    }
    let addresses = || pieces.iter().map(|piece| piece.address.addr());
    let span = addresses().max().unwrap_or(0) - addresses().min().unwrap_or(0) + bytes;
    let spacing = if i32::try_from(span).is_ok() {
        Spacing::Any
    } else {
        Spacing::Consecutive
    };
    Ok(Collective::AllGatherVarying {
        send,
        receive: staging.incoming_pieces(comm, &pieces, spacing)?,
    }
    .into())
}

fn scatter(
    preparation: &mut Preparation<'_>,
    send: Region,
    receive: Region,
    options: &Options,
    root: usize,
) -> Result<Transfer> {
    let comm = preparation.comm;
    let sides = options.sides(comm, receive, send, Some(root), Use::Read)?;
    preparation.sign(|| {
        options.describe("scatter", &sides, Some(root)).with_pieces(
            sides.pieces.iter().flatten().enumerate(),
            [(root, &sides.own)],
        )
    });
    let (staging, is_varying) = (&mut preparation.staging, options.cut.is_varying());
    let receive = staging.incoming(comm, &sides.own)?;
    let spacing = if is_varying {
        Spacing::Any
    } else {
        Spacing::Consecutive
    };
    let send = sides
        .pieces
        .map(|pieces| staging.outgoing_pieces(comm, &pieces, spacing))
        .transpose()?;
    let nothing = receive.part(0..0);
    Ok(match is_varying {
        true => Collective::Exchange {
            send: send.unwrap_or_else(|| for_peers(comm, nothing, |_| false)),
            receive: for_peers(comm, receive, |rank| rank == root),
        },
        false => Collective::Scatter {
            send: send.map_or(nothing, |pieces| pieces.buffer),
            receive,
            root,
        },
    }
    .into())
}
