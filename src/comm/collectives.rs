//! Blocking collectives on slices.

use std::slice;

use super::backend::{Buffer, Collective, Pieces, Reach};
use super::{Comm, Element, Op};
use crate::Result;
use crate::error::CommError;

impl Comm {
    /// Returns once every rank has called it. Collective.
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: there are no buffers.
        unsafe { self.backend.collective(Collective::Barrier) }
    }

    /// Gives every rank the root's data. Collective.
    pub fn broadcast<T: Element>(&self, data: &mut [T], root: usize) -> Result<()> {
        self.check_rank(root)?;
        let call = Collective::Broadcast {
            data: Buffer::target(data),
            root,
        };
        // SAFETY: the slice is borrowed for the whole call.
        unsafe { self.backend.collective(call) }
    }

    /// Combines all ranks' inputs element by element, on every rank. Collective.
    pub fn all_reduce<T: Element>(&self, send: &[T], receive: &mut [T], op: Op) -> Result<()> {
        self.reduce(send, receive, op, Reach::All)
    }

    /// Combines one value from each rank, on every rank. Collective.
    pub fn all_reduce_value<T: Element>(&self, value: T, op: Op) -> Result<T> {
        let mut result = value;
        self.all_reduce(&[value], slice::from_mut(&mut result), op)?;
        Ok(result)
    }

    /// The sum of the lower ranks' values, which is zero on rank 0. Collective.
    pub fn offset<T: Element>(&self, value: T) -> Result<T> {
        let mut result = T::default();
        self.reduce(
            &[value],
            slice::from_mut(&mut result),
            Op::Sum,
            Reach::ExclusiveScan,
        )?;
        Ok(if self.rank() == 0 {
            T::default()
        } else {
            result
        })
    }

    fn reduce<T: Element>(
        &self,
        send: &[T],
        receive: &mut [T],
        op: Op,
        reach: Reach,
    ) -> Result<()> {
        check_length("output", send.len(), receive.len())?;
        let (send, receive) = (Buffer::source(send), Buffer::target(receive));
        // SAFETY: both slices are borrowed for the whole call, and are equally long.
        unsafe {
            self.backend.collective(Collective::Reduce {
                send,
                receive,
                op,
                reach,
            })
        }
    }

    /// Joins the ranks' pieces in rank order, on every rank. Collective.
    pub fn all_gather_vec<T: Element>(&self, piece: &[T]) -> Result<Vec<T>> {
        let mut counts = vec![0; self.size()];
        self.all_gather(
            &[piece.len()],
            &mut counts,
            &Counts::new(vec![1; self.size()])?,
        )?;
        let mut whole = vec![T::default(); counts.iter().sum()];
        self.all_gather(piece, &mut whole, &Counts::new(counts)?)?;
        Ok(whole)
    }

    /// Joins pieces of known lengths in rank order, on every rank. Collective.
    pub(crate) fn all_gather<T: Element>(
        &self,
        piece: &[T],
        whole: &mut [T],
        counts: &Counts,
    ) -> Result<()> {
        check_length("list of counts", self.size(), counts.counts.len())?;
        check_length("input", counts.counts[self.rank()] as usize, piece.len())?;
        check_length("output", counts.total, whole.len())?;
        let pieces = Pieces {
            counts: Buffer::source(&counts.counts),
            starts: Buffer::source(&counts.starts),
        };
        let (send, receive) = (Buffer::source(piece), Buffer::target(whole));
        // SAFETY: all four slices are borrowed for the whole call, and the pieces tile the output.
        unsafe {
            self.backend.collective(Collective::AllGather {
                send,
                receive,
                pieces,
            })
        }
    }
}

/// The length of each rank's piece, in the form that back ends take.
#[derive(Debug)]
pub(crate) struct Counts {
    counts: Vec<i32>,
    starts: Vec<i32>,
    total: usize,
}

impl Counts {
    pub fn new(lengths: Vec<usize>) -> Result<Self> {
        let total = lengths.iter().sum();
        i32::try_from(total).map_err(|_| CommError::TooLarge { count: total })?;
        let counts: Vec<_> = lengths.into_iter().map(|length| length as i32).collect();
        let starts = counts
            .iter()
            .scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
        Ok(Self {
            starts: starts.collect(),
            counts,
            total,
        })
    }
}

fn check_length(what: &str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(CommError::Length {
        what: what.into(),
        expected,
        found,
    }
    .into())
}
