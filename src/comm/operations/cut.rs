//! Cutting an array along an axis into one piece for each rank.

use std::ops::Range;

use crate::Result;
use crate::comm::region::Region;
use crate::comm::{BlockRule, Comm, check_length, normalise_axis};
use crate::error::CommError;

#[derive(Clone, Debug, Default)]
pub(super) struct Cut {
    pub axis: isize,
    pub counts: Option<Vec<usize>>,
    pub displacements: Option<Vec<usize>>,
}

/// Pieces that are read may overlap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    Written,
}

impl Use {
    /// What the long array is to the caller.
    fn name(self) -> &'static str {
        if self == Self::Read {
            "input"
        } else {
            "output"
        }
    }
}

/// The length of each rank's equal share of an axis.
#[inline]
pub(super) fn equal_share(comm: &Comm, whole: &Region, axis: usize, usage: Use) -> Result<usize> {
    let (len, size) = (whole.shape[axis], comm.size());
    if len.is_multiple_of(size) {
        return Ok(len / size);
    }
    Err(CommError::invalid(
        usage.name(),
        format!("{len} slices cannot be shared equally by {size} ranks: give counts"),
    ))
}

/// Calls `stage` with an array's equal shares, one after another, as a single region.
#[inline]
pub(super) fn with_shares<R>(
    comm: &Comm,
    whole: &Region,
    axis: usize,
    stage: impl FnOnce(&Region) -> R,
) -> R {
    if axis == 0 {
        stage(whole)
    } else {
        stage(&whole.stacked(axis, comm.size(), whole.shape[axis] / comm.size()))
    }
}

impl Cut {
    #[inline]
    pub fn is_varying(&self) -> bool {
        self.counts.is_some() || self.displacements.is_some()
    }

    /// Whether it makes equal pieces along the first axis.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.axis == 0 && !self.is_varying()
    }

    #[inline]
    pub fn axis_of(&self, region: &Region) -> Result<usize> {
        normalise_axis(self.axis, region.shape.len())
    }

    /// Cuts along `axis`, which is this cut's own unless the array's axes have been swapped. Without
    /// counts, the block rule applies.
    pub fn pieces(
        &self,
        comm: &Comm,
        whole: &Region,
        axis: usize,
        usage: Use,
    ) -> Result<Vec<Region>> {
        let (len, size, what) = (whole.shape[axis], comm.size(), usage.name());
        let piece = |range| whole.clone().slice(axis, range);
        let Some(counts) = &self.counts else {
            if self.displacements.is_some() {
                return Err(CommError::invalid("displacements", "they need counts too"));
            }
            let rule = BlockRule::over(comm, len as u64);
            return Ok((0..size)
                .map(|rank| rule.range(rank))
                .map(|range| piece(range.start as usize..range.end as usize))
                .collect());
        };
        check_length("list of counts", size, counts.len())?;
        check_length(
            "list of displacements",
            size,
            self.displacements.as_ref().map_or(size, Vec::len),
        )?;
        let (mut ranges, mut end) = (Vec::with_capacity(size), 0_usize);
        for (rank, &count) in counts.iter().enumerate() {
            let start = self
                .displacements
                .as_ref()
                .map_or(end, |starts| starts[rank]);
            end = start.saturating_add(count);
            if count > 0 && end > len {
                return Err(CommError::invalid(
                    "counts",
                    format!(
                        "rank {rank}'s piece is {start}..{end}, but the {what} has {len} slices"
                    ),
                ));
            }
            ranges.push(if count == 0 { 0..0 } else { start..end });
        }
        if usage == Use::Written && self.displacements.is_some() {
            check_disjoint(&ranges)?;
        }
        Ok(ranges.into_iter().map(piece).collect())
    }
}

fn check_disjoint(ranges: &[Range<usize>]) -> Result<()> {
    let mut filled: Vec<_> = ranges
        .iter()
        .enumerate()
        .filter(|(_, range)| !range.is_empty())
        .collect();
    filled.sort_by_key(|(_, range)| range.start);
    match filled
        .windows(2)
        .find(|pair| pair[0].1.end > pair[1].1.start)
    {
        Some(pair) => Err(overlap("displacements", pair[0].0, pair[1].0)),
        None => Ok(()),
    }
}

pub(super) fn overlap(what: &str, first: usize, second: usize) -> crate::Error {
    CommError::invalid(
        what,
        format!("the pieces from ranks {first} and {second} overlap in the output"),
    )
}

pub(super) fn check_shape(what: &str, expected: &Region, found: &Region) -> Result<()> {
    if expected.shape == found.shape {
        return Ok(());
    }
    Err(CommError::Shape {
        what: what.into(),
        expected: expected.shape.to_vec(),
        found: found.shape.to_vec(),
    }
    .into())
}
