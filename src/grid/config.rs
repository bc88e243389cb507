//! What a grid is made from.

use serde::{Deserialize, Serialize};

use super::{HaloBackend, TransposeBackend};
use crate::Result;
use crate::error::GridError;

/// An axis of the grid. `axis as usize` is its place in every list that is in X, Y, Z order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Axis {
    /// Axis 0.
    #[default]
    X,
    /// Axis 1.
    Y,
    /// Axis 2.
    Z,
}

impl Axis {
    /// X, Y and Z.
    pub const ALL: [Self; 3] = [Self::X, Self::Y, Self::Z];

    /// Which coordinate of the process grid cuts a direction in this axis's pencils, if one does.
    pub(super) fn cut_of(self, direction: Self) -> Option<usize> {
        let place = direction as usize;
        (direction != self).then(|| place - usize::from(place > self as usize))
    }
}

/// Where the ranks lie in an R x C process grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RankOrder {
    /// Rank r is at (r / C, r % C).
    #[default]
    RowMajor,
    /// Rank r is at (r % R, r / R).
    ColumnMajor,
}

/// The settings of a [`Grid`](super::Grid), which must be the same on all ranks. Lists are in X, Y, Z order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GridConfig {
    /// The extents of the grid, none of them zero.
    pub global_dims: [usize; 3],
    /// R and C, whose product is the number of ranks. Of the two axes that a pencil does not span,
    /// the lower is cut into R parts and the higher into C. Without it, the grid must be
    /// [tuned](super::Grid::tuned).
    pub process_grid: Option<[usize; 2]>,
    /// Where the ranks lie in it.
    pub rank_order: RankOrder,
    /// The extents that are cut evenly, from 1 up to the global ones. What is left goes to the last
    /// part that is not empty.
    pub distribution_dims: Option<[usize; 3]>,
    /// For each pencil, whether its own axis runs fastest in memory, followed by the next ones in turn.
    /// Otherwise X does, then Y, then Z.
    pub axis_contiguous: [bool; 3],
    /// For each pencil, the axes from fastest to slowest. It overrides those flags.
    pub memory_order: Option<[[Axis; 3]; 3]>,
    /// How transposes send their values.
    pub transpose_backend: TransposeBackend,
    /// How halo updates do.
    pub halo_backend: HaloBackend,
}

impl GridConfig {
    /// The defaults for a grid of these extents, with no process grid yet.
    pub fn new(global_dims: [usize; 3]) -> Self {
        Self {
            global_dims,
            process_grid: None,
            rank_order: RankOrder::default(),
            distribution_dims: None,
            axis_contiguous: [false; 3],
            memory_order: None,
            transpose_backend: TransposeBackend::default(),
            halo_backend: HaloBackend::default(),
        }
    }

    /// The same with this [process grid](Self::process_grid).
    #[must_use]
    pub fn with_process_grid(self, process_grid: [usize; 2]) -> Self {
        Self {
            process_grid: Some(process_grid),
            ..self
        }
    }

    pub(super) fn cut_dims(&self) -> [usize; 3] {
        self.distribution_dims.unwrap_or(self.global_dims)
    }

    pub(super) fn order_of(&self, axis: Axis) -> [Axis; 3] {
        let first = if self.axis_contiguous[axis as usize] {
            axis as usize
        } else {
            0
        };
        let rotated = [0, 1, 2].map(|place| Axis::ALL[(first + place) % 3]);
        self.memory_order
            .map_or(rotated, |orders| orders[axis as usize])
    }

    /// Of all but the back ends. The process grid may be unset.
    pub(super) fn check_geometry(&self, ranks: usize) -> Result<()> {
        let (global, cut) = (self.global_dims, self.cut_dims());
        if global.contains(&0) {
            return Err(GridError::invalid(
                "global dims",
                format!("{global:?} has a zero"),
            ));
        }
        if (0..3).any(|axis| !(1..=global[axis]).contains(&cut[axis])) {
            let why = format!("each of {cut:?} must be from 1 to the global extent in {global:?}");
            return Err(GridError::invalid("distribution dims", why));
        }
        if let Some([rows, columns]) = self.process_grid
            && rows.checked_mul(columns) != Some(ranks)
        {
            let why = format!("{rows} x {columns} does not make the {ranks} ranks");
            return Err(GridError::invalid("process grid", why));
        }
        for order in self.memory_order.iter().flatten() {
            if !Axis::ALL.iter().all(|axis| order.contains(axis)) {
                let why = format!("{order:?} does not name each axis once");
                return Err(GridError::invalid("memory order", why));
            }
        }
        Ok(())
    }
}
