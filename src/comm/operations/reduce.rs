//! Reduce, all-reduce, the scans and reduce-scatter.

use std::sync::Arc;

use super::cut::{Cut, Use, check_shape};
use super::{Everywhere, Rooted, Scattered, gives_both_buffers};
use crate::Result;
use crate::comm::backend::{Collective, Reach};
use crate::comm::call::sealed::Prepare;
use crate::comm::call::{Preparation, Transfer};
use crate::comm::operator::Operator;
use crate::comm::pieces::{Buffer, Pieces, Ranges};
use crate::comm::region::Region;
use crate::comm::signature::Signature;
use crate::comm::staging::Spacing;
use crate::comm::{Call, Comm, Element, Input, Op, Source, Target, check_length};
use crate::error::CommError;

/// See [`Comm::reduce`], [`Comm::all_reduce`], [`Comm::scan`] and [`Comm::reduce_scatter`].
pub struct Reduce<S, R, V = Rooted> {
    send: S,
    receive: R,
    choice: Choice,
    variant: V,
}

impl<S, R, V> std::fmt::Debug for Reduce<S, R, V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reduce").finish_non_exhaustive()
    }
}

enum Choice {
    Builtin(Op),
    Custom(Operator),
}

impl Comm {
    /// Combines all ranks' inputs element by element, on the root. Input and output have equally
    /// many elements. On the other ranks, `receive` is left as it is. Collective.
    pub fn reduce<S: Input<R::Element>, R: Target>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, Reduce<S, R>> {
        self.reduction(send, receive, Rooted(0))
    }

    /// Like [`reduce`](Self::reduce), with the same bits on every rank. Collective.
    pub fn all_reduce<S: Input<R::Element>, R: Target>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, Reduce<S, R, Everywhere>> {
        self.reduction(send, receive, Everywhere(Reach::All))
    }

    /// Gives rank `r` the inputs of ranks `0..=r`, combined. Collective.
    pub fn scan<S: Input<R::Element>, R: Target>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, Reduce<S, R, Everywhere>> {
        self.reduction(send, receive, Everywhere(Reach::Scan))
    }

    /// Gives rank `r` the inputs of ranks `0..r`, combined. Rank 0's output is left as it is.
    /// Collective.
    pub fn exclusive_scan<S: Input<R::Element>, R: Target>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, Reduce<S, R, Everywhere>> {
        self.reduction(send, receive, Everywhere(Reach::ExclusiveScan))
    }

    /// Combines all ranks' inputs, cuts the result along an axis, and gives piece `r` to rank `r`.
    /// Collective.
    pub fn reduce_scatter<S: Source, R: Target<Element = S::Element>>(
        &self,
        send: S,
        receive: R,
    ) -> Call<'_, Reduce<S, R, Scattered>> {
        self.reduction(send, receive, Scattered(Cut::default()))
    }

    /// A summing reduce-scatter that allocates nothing, for consecutive ranges that are used again
    /// and again. Collective.
    pub(crate) fn sum_ranges(
        &self,
        whole: &[f64],
        piece: &mut [f64],
        ranges: &Arc<Ranges>,
    ) -> Result<()> {
        if self.is_checking() {
            return self
                .reduce_scatter(whole, piece)
                .counts(ranges.counts())
                .run();
        }
        check_length("list of counts", self.size(), ranges.list.len())?;
        check_length("input", ranges.end(), whole.len())?;
        check_length("output", ranges.of(self.rank()).len(), piece.len())?;
        let call = Collective::ReduceScatter {
            send: Pieces {
                buffer: Buffer::source(whole),
                ranges: Arc::clone(ranges),
            },
            receive: Buffer::target(piece),
            operator: Operator::builtin::<f64>(Op::Sum)?,
        };
        // SAFETY: both slices are borrowed for the whole call, and the pieces tile the input.
        unsafe { self.backend.collective(call, None) }
    }

    fn reduction<S, R, V>(&self, send: S, receive: R, variant: V) -> Call<'_, Reduce<S, R, V>> {
        self.call(Reduce {
            send,
            receive,
            choice: Choice::Builtin(Op::Sum),
            variant,
        })
    }
}

impl<S, R: Target, V> Call<'_, Reduce<S, R, V>> {
    /// The operator. The default is the sum.
    pub fn op(mut self, op: Op) -> Self {
        self.operation.choice = Choice::Builtin(op);
        self
    }

    /// An associative operator of your own, which combines in rank order: lower ranks are on the
    /// left. It must not communicate, and on MPI a panic in it ends the job.
    pub fn with(
        mut self,
        operator: impl Fn(R::Element, R::Element) -> R::Element + Send + Sync + 'static,
    ) -> Self {
        self.operation.choice = Choice::Custom(Operator::custom(operator, false));
        self
    }

    /// Like [`with`](Self::with), for an operator whose operands may be swapped, which is faster.
    pub fn with_commutative(
        mut self,
        operator: impl Fn(R::Element, R::Element) -> R::Element + Send + Sync + 'static,
    ) -> Self {
        self.operation.choice = Choice::Custom(Operator::custom(operator, true));
        self
    }
}

impl<S, R> Call<'_, Reduce<S, R>> {
    /// The rank that gets the result. The default is 0.
    pub fn root(mut self, root: usize) -> Self {
        self.operation.variant.0 = root;
        self
    }
}

impl<S, R> Call<'_, Reduce<S, R, Scattered>> {
    /// The axis to cut along. The default is 0, and -1 is the last.
    pub fn axis(mut self, axis: isize) -> Self {
        self.operation.variant.0.axis = axis;
        self
    }

    /// Each rank's length along the axis. The default is the [`BlockRule`](crate::comm::BlockRule).
    pub fn counts(mut self, counts: impl Into<Vec<usize>>) -> Self {
        self.operation.variant.0.counts = Some(counts.into());
        self
    }
}

gives_both_buffers!([S, R, V] Reduce<S, R, V>);

impl<S: Input<R::Element>, R: Target> Prepare for Reduce<S, R> {
    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        let method = self.choice.method::<R::Element>()?;
        reduce(
            preparation,
            self.send.input(),
            &self.receive.region_mut(),
            method,
            Reach::Root(self.variant.0),
        )
    }
}

impl<S: Input<R::Element>, R: Target> Prepare for Reduce<S, R, Everywhere> {
    #[inline]
    fn shortcut(&mut self, _: usize) -> Option<Transfer> {
        let (Choice::Builtin(op), reach @ Reach::All) = (&self.choice, self.variant.0) else {
            return None;
        };
        let (send, receive) = self
            .send
            .plain_input()?
            .paired(self.receive.plain_mut()?, 1)?;
        let operator = Operator::builtin::<R::Element>(*op).ok()?;
        Some(
            Collective::Reduce {
                send: Some(send),
                receive,
                operator,
                reach,
            }
            .into(),
        )
    }

    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        let method = self.choice.method::<R::Element>()?;
        reduce(
            preparation,
            self.send.input(),
            &self.receive.region_mut(),
            method,
            self.variant.0,
        )
    }
}

impl<S: Source, R: Target> Prepare for Reduce<S, R, Scattered> {
    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        let method = self.choice.method::<R::Element>()?;
        reduce_scatter(
            preparation,
            &self.send.region(),
            &self.receive.region_mut(),
            method,
            &self.variant.0,
        )
    }
}

struct Method {
    operator: Operator,
    /// For packed min/max: turns the maxima into minima before the reduction, and back after it.
    mirror: Option<unsafe fn(Buffer)>,
}

impl Choice {
    fn method<T: Element>(&self) -> Result<Method> {
        /// The buffer is a staged one, of `T`.
        unsafe fn mirror<T: Element>(buffer: Buffer) {
            for index in buffer.count / 2..buffer.count {
                // SAFETY: the caller's promise. Minima of valid elements are valid.
                let element = unsafe { &mut *buffer.address.cast::<T>().add(index) };
                *element = element.mirrored().unwrap_or(*element);
            }
        }
        Ok(match self {
            Self::Custom(operator) => Method {
                operator: operator.clone(),
                mirror: None,
            },
            Self::Builtin(op @ Op::PackedMinMax) => {
                T::default()
                    .mirrored()
                    .ok_or_else(|| op.unsupported::<T>())?;
                Method {
                    operator: Operator::builtin::<T>(Op::Min)?,
                    mirror: Some(mirror::<T>),
                }
            }
            Self::Builtin(op) => Method {
                operator: Operator::builtin::<T>(*op)?,
                mirror: None,
            },
        })
    }
}

impl Method {
    fn describe(&self, name: &str, input: &Region) -> String {
        let operator = match self.operator {
            _ if self.mirror.is_some() => format!("{:?}", Op::PackedMinMax),
            Operator::Builtin(op, _) => format!("{op:?}"),
            Operator::Custom {
                is_commutative: true,
                ..
            } => "a commutative function".into(),
            Operator::Custom { .. } => "a function".into(),
        };
        format!(
            "{name} of {:?} {} by {operator}",
            input.shape, input.kind.name
        )
    }
}

fn reduce(
    preparation: &mut Preparation<'_>,
    send: Option<Region>,
    output: &Region,
    method: Method,
    reach: Reach,
) -> Result<Transfer> {
    preparation.staging.needs_host = true;
    let (comm, input) = (preparation.comm, send.as_ref().unwrap_or(output));
    preparation.sign(|| {
        Signature::new(match reach {
            Reach::Root(root) => format!("{} with root {root}", method.describe("reduce", input)),
            // MPI wants this form from all ranks or none.
            Reach::All if send.is_none() => method.describe("all-reduce in place", input),
            Reach::All => method.describe("all-reduce", input),
            Reach::Scan => method.describe("scan", input),
            Reach::ExclusiveScan => method.describe("exclusive scan", input),
        })
    });
    let (staging, count, Method { operator, mirror }) =
        (&mut preparation.staging, input.count(), method);
    let has_output = match reach {
        Reach::Root(root) => comm.check_rank(root).map(|()| root == comm.rank())?,
        Reach::ExclusiveScan => comm.rank() > 0,
        Reach::All | Reach::Scan => true,
    };
    if has_output || reach == Reach::ExclusiveScan {
        check_length("output", count, output.count())?;
    }
    if send.is_none() && has_output && mirror.is_none() && comm.backend.reduces_in_place() {
        return Ok(Collective::Reduce {
            send: None,
            receive: staging.updated(comm, output)?,
            operator,
            reach,
        }
        .into());
    }

    let is_overwritten = mirror.is_some() || (send.is_none() && has_output);
    let send = if is_overwritten {
        staging.packed(comm, input)
    } else {
        staging.outgoing(comm, input)
    }?;
    let receive = match (has_output, reach) {
        (true, _) if mirror.is_none() => staging.incoming(comm, output)?,
        (false, Reach::Root(_)) => send.part(0..0),
        _ => staging.scratch(comm, input, count)?,
    };
    if let Some(mirror) = mirror {
        if !count.is_multiple_of(2) {
            return Err(CommError::invalid(
                "input",
                format!("packed min/max needs an even number of elements, not {count}"),
            ));
        }
        // SAFETY: the input has been staged, and has the type that the function was made for.
        unsafe { mirror(send) };
        if has_output {
            staging.before_unpacking(mirror, receive);
            staging.unpack_later(receive, output);
        }
    }
    Ok(Collective::Reduce {
        send: Some(send),
        receive,
        operator,
        reach,
    }
    .into())
}

fn reduce_scatter(
    preparation: &mut Preparation<'_>,
    send: &Region,
    receive: &Region,
    method: Method,
    cut: &Cut,
) -> Result<Transfer> {
    if method.mirror.is_some() {
        return Err(CommError::invalid(
            "operator",
            "a reduce-scatter would part packed minima from their maxima",
        ));
    }
    preparation.staging.needs_host = true;
    let (comm, axis) = (preparation.comm, cut.axis_of(send)?);
    let pieces = cut.pieces(comm, send, axis, Use::Read)?;
    check_length(
        "input",
        pieces.iter().map(Region::count).sum(),
        send.count(),
    )?;
    check_shape("output", &pieces[comm.rank()], receive)?;
    preparation.sign(|| {
        let counts: Vec<_> = pieces.iter().map(|piece| piece.shape[axis]).collect();
        Signature::new(format!(
            "{} into {counts:?} along axis {axis}",
            method.describe("reduce-scatter", send)
        ))
    });
    let send = preparation
        .staging
        .outgoing_pieces(comm, &pieces, Spacing::Consecutive)?;
    Ok(Collective::ReduceScatter {
        send,
        receive: preparation.staging.incoming(comm, receive)?,
        operator: method.operator,
    }
    .into())
}
