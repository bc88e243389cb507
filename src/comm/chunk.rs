//! Which part of a distributed array each rank holds. Nothing here sends a message.

use std::num::NonZeroUsize;
use std::ops::Range;

use super::{BlockRule, Comm, normalise_axis};
use crate::Result;
use crate::error::CommError;

/// One rank's part of an array that is cut along one axis by the [`BlockRule`].
///
/// ```
/// use halofem::comm::Chunk;
///
/// let chunk = Chunk::new(&[7, 3], 0, 1, 3)?;
/// assert_eq!(chunk.offset(), 3);
/// assert_eq!(chunk.shape(), [2, 3]);
/// assert_eq!(chunk.ranges(), [3..5, 0..3]);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    split_axis: Option<usize>,
    shape: Vec<usize>,
    ranges: Vec<Range<usize>>,
}

impl Chunk {
    /// The part that `rank` holds in a group of `size`. [`Comm::chunk`] fills in those two.
    ///
    /// A negative axis counts from the end. With `None`, every rank holds the whole array.
    pub fn new(
        global_shape: &[usize],
        split_axis: impl Into<Option<isize>>,
        rank: usize,
        size: usize,
    ) -> Result<Self> {
        let parts = group_with(rank, size)?;
        let split_axis = (split_axis.into())
            .map(|axis| normalise_axis(axis, global_shape.len()))
            .transpose()?;
        let mut ranges: Vec<_> = global_shape.iter().map(|&length| 0..length).collect();
        if let Some(axis) = split_axis {
            ranges[axis] = block(global_shape[axis], rank, parts);
        }
        Ok(Self {
            split_axis,
            shape: ranges.iter().map(Range::len).collect(),
            ranges,
        })
    }

    /// The first global index on the split axis, or 0 if there is none.
    pub fn offset(&self) -> usize {
        self.span().start
    }

    /// The start and end on the split axis, which is all that a sparse matrix needs.
    ///
    /// Without a split axis, it is the whole of the first axis.
    pub fn span(&self) -> Range<usize> {
        let range = self.ranges.get(self.split_axis.unwrap_or(0));
        range.cloned().unwrap_or_default()
    }

    /// The local shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The global indices held, on every axis.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }
}

/// The lengths and starts of all ranks' [`Chunk`]s, as the varying collectives take them.
///
/// ```
/// use halofem::comm::ChunkCounts;
///
/// let chunks = ChunkCounts::new(&[7, 3], 0, 1, 3)?;
/// assert_eq!(chunks.counts(), [3, 2, 2]);
/// assert_eq!(chunks.displacements(), [0, 3, 5]);
/// assert_eq!(chunks.receive_shape(), [6, 3]);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChunkCounts {
    counts: Vec<usize>,
    displacements: Vec<usize>,
    receive_shape: Vec<usize>,
}

impl ChunkCounts {
    /// As `rank` sees them in a group of `size`. [`Comm::chunk_counts`] fills in those two.
    ///
    /// A negative axis counts from the end.
    pub fn new(shape: &[usize], axis: isize, rank: usize, size: usize) -> Result<Self> {
        let parts = group_with(rank, size)?;
        let axis = normalise_axis(axis, shape.len())?;
        let (mut counts, mut displacements) = (Vec::new(), Vec::new());
        (counts.try_reserve_exact(size))
            .and_then(|()| displacements.try_reserve_exact(size))
            .map_err(|_| CommError::invalid("group size", "its counts do not fit in memory"))?;
        for peer in 0..size {
            let range = block(shape[axis], peer, parts);
            counts.push(range.len());
            displacements.push(range.start);
        }
        let mut receive_shape = shape.to_vec();
        receive_shape[axis] = (counts[rank].checked_mul(size))
            .ok_or_else(|| CommError::invalid("shape", "the receive shape overflows"))?;
        Ok(Self {
            counts,
            displacements,
            receive_shape,
        })
    }

    /// Each rank's length on the axis.
    pub fn counts(&self) -> &[usize] {
        &self.counts
    }

    /// Each rank's first index on the axis.
    pub fn displacements(&self) -> &[usize] {
        &self.displacements
    }

    /// The shape that holds a piece of this rank's length from every rank.
    pub fn receive_shape(&self) -> &[usize] {
        &self.receive_shape
    }
}

impl Comm {
    /// This rank's part of an array. [`Chunk::new`] tells about any rank of any group.
    pub fn chunk(
        &self,
        global_shape: &[usize],
        split_axis: impl Into<Option<isize>>,
    ) -> Result<Chunk> {
        Chunk::new(global_shape, split_axis, self.rank(), self.size())
    }

    /// The counts and displacements that cut an axis into one chunk for each rank.
    pub fn chunk_counts(&self, shape: &[usize], axis: isize) -> Result<ChunkCounts> {
        ChunkCounts::new(shape, axis, self.rank(), self.size())
    }
}

/// The size of a group, if `rank` is in it.
fn group_with(rank: usize, size: usize) -> Result<NonZeroUsize> {
    NonZeroUsize::new(size)
        .filter(|_| rank < size)
        .ok_or_else(|| CommError::NoSuchRank { rank, size }.into())
}

fn block(length: usize, part: usize, parts: NonZeroUsize) -> Range<usize> {
    let range = BlockRule::new(length as u64, parts).range(part);
    range.start as usize..range.end as usize
}
