//! Which rank holds which part. Every rank can work this out for all of them.

use std::num::NonZeroUsize;
use std::ops::Range;

use super::{Axis, GridConfig, RankOrder};
use crate::comm::BlockRule;

/// A rank's coordinates in the process grid.
pub(super) type Place = [usize; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Decomposition {
    global_dims: [usize; 3],
    cut_dims: [usize; 3],
    pub parts: [usize; 2],
    rank_order: RankOrder,
}

impl Decomposition {
    pub fn new(config: &GridConfig, parts: [usize; 2]) -> Self {
        Self {
            global_dims: config.global_dims,
            cut_dims: config.cut_dims(),
            parts,
            rank_order: config.rank_order,
        }
    }

    pub fn place_of(&self, rank: usize) -> Place {
        let [rows, columns] = self.parts;
        match self.rank_order {
            RankOrder::RowMajor => [rank / columns, rank % columns],
            RankOrder::ColumnMajor => [rank % rows, rank / rows],
        }
    }

    pub fn rank_at(&self, [row, column]: Place) -> usize {
        match self.rank_order {
            RankOrder::RowMajor => row * self.parts[1] + column,
            RankOrder::ColumnMajor => column * self.parts[0] + row,
        }
    }

    /// How many parts of a pencil's direction are not empty. They come first.
    pub fn filled_parts(&self, axis: Axis, direction: Axis) -> usize {
        (axis.cut_of(direction)).map_or(1, |cut| {
            self.parts[cut].min(self.cut_dims[direction as usize])
        })
    }

    /// One of those parts, or of the empty ones after them.
    pub fn part(&self, axis: Axis, direction: Axis, part: usize) -> Range<usize> {
        let filled = self.filled_parts(axis, direction);
        let count = NonZeroUsize::new(filled).unwrap_or(NonZeroUsize::MIN);
        let range = BlockRule::new(self.cut_dims[direction as usize] as u64, count).range(part);
        let end = if part + 1 == filled {
            self.global_dims[direction as usize]
        } else {
            range.end as usize
        };
        range.start as usize..end
    }

    /// The interior of a pencil, in global coordinates.
    pub fn ranges(&self, axis: Axis, place: Place) -> [Range<usize>; 3] {
        Axis::ALL.map(|direction| {
            self.part(
                axis,
                direction,
                axis.cut_of(direction).map_or(0, |cut| place[cut]),
            )
        })
    }

    /// The least and the greatest length among the parts that are not empty.
    pub fn lengths(&self, axis: Axis, direction: Axis) -> [usize; 2] {
        let last = self.filled_parts(axis, direction) - 1;
        let lengths =
            [0, last.saturating_sub(1), last].map(|part| self.part(axis, direction, part).len());
        [lengths[1].min(lengths[2]), lengths[0].max(lengths[2])]
    }

    /// No rank's pencil for this axis has a larger interior.
    pub fn largest_len(&self, axis: Axis) -> usize {
        Axis::ALL
            .iter()
            .map(|&direction| self.lengths(axis, direction)[1])
            .product()
    }
}

/// The part that is so many away from one of `count`, if there is any.
pub(super) fn shift(part: usize, count: usize, by: isize, is_periodic: bool) -> Option<usize> {
    let laps_aside = if is_periodic {
        by.rem_euclid(count as isize)
    } else {
        by
    };
    let shifted = part.checked_add_signed(laps_aside)?;
    (is_periodic || shifted < count).then_some(shifted % count)
}
