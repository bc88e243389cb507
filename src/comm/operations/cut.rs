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

/// What to do without counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shares {
    Equal,
    ByBlockRule,
}

/// Pieces that are read may overlap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    Written,
}

impl Cut {
    pub fn is_varying(&self) -> bool {
        self.counts.is_some() || self.displacements.is_some()
    }

    pub fn axis_of(&self, region: &Region) -> Result<usize> {
        normalise_axis(self.axis, region.shape.len())
    }

    /// Cuts along `axis`, which is this cut's own unless the array's axes have been swapped.
    pub fn pieces(
        &self,
        comm: &Comm,
        whole: &Region,
        axis: usize,
        shares: Shares,
        usage: Use,
    ) -> Result<Vec<Region>> {
        let (len, size, what) = (
            whole.shape[axis],
            comm.size(),
            if usage == Use::Read {
                "input"
            } else {
                "output"
            },
        );
        let piece = |range| whole.clone().slice(axis, range);
        let Some(counts) = &self.counts else {
            if self.displacements.is_some() {
                return Err(CommError::invalid("displacements", "they need counts too"));
            }
            if shares == Shares::Equal && !len.is_multiple_of(size) {
                return Err(CommError::invalid(
                    what,
                    format!("{len} slices cannot be shared equally by {size} ranks: give counts"),
                ));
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
