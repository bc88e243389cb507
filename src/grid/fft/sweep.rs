//! The way of complex values through the three pencils, with a transform along each.

use std::sync::Arc;

use num_complex::Complex;
use rustfft::{FftDirection, FftPlanner};

use super::Real;
use super::lines::{Batch, batches};
use crate::Result;
use crate::grid::block::Block;
use crate::grid::scratch::Room;
use crate::grid::transfer::Side;
use crate::grid::{Axis, Grid, GridElement};

/// The complex transforms along one axis.
pub(super) struct Lines<T> {
    /// Forward, then backward.
    plans: [Arc<dyn rustfft::Fft<T>>; 2],
    batch: Batch<Complex<T>>,
    scratch: Vec<Complex<T>>,
    axis: usize,
}

impl<T: Real> Lines<T>
where
    Complex<T>: GridElement,
{
    pub fn new(planner: &mut FftPlanner<T>, axis: Axis, len: usize) -> Self {
        let plans = [planner.plan_fft_forward(len), planner.plan_fft_inverse(len)];
        let scratch_len = plans
            .iter()
            .map(|plan| plan.get_inplace_scratch_len())
            .max();
        Self {
            plans,
            batch: Batch::new(len),
            scratch: vec![Complex::default(); scratch_len.unwrap_or(0)],
            axis: axis as usize,
        }
    }

    /// # Safety
    /// The source can be read and the target written. They are the same block, or apart.
    pub unsafe fn transform(
        &mut self,
        direction: FftDirection,
        [source, target]: [Block<Complex<T>>; 2],
        factor: Option<T>,
    ) {
        let plan = &self.plans[usize::from(direction == FftDirection::Inverse)];
        let mut process = |line: &mut [Complex<T>]| {
            plan.process_with_scratch(line, &mut self.scratch);
            factor.inspect(|&factor| line.iter_mut().for_each(|value| *value = *value * factor));
        };
        for (source, target, count) in batches(source, target, self.axis, self.batch.capacity()) {
            // SAFETY: the caller's promise.
            unsafe { self.batch.gather(source, self.axis) };
            self.batch.lines(count).for_each(&mut process);
            // SAFETY: as above.
            unsafe { self.batch.scatter(target, self.axis) };
        }
    }
}

/// A grid of its own, and room for the pencils on the way.
pub(super) struct Sweep {
    pub grid: Grid,
    rooms: [Room; 2],
}

impl Sweep {
    pub fn new(grid: Grid) -> Self {
        Self {
            grid,
            rooms: Default::default(),
        }
    }

    /// Where the values lie in the pencils of these axes. Those that need no message between them
    /// share their memory. Without an `end`, the last pencil is in our own room too.
    pub fn sides<T: GridElement>(
        &mut self,
        axes: [Axis; 3],
        end: Option<Block<T>>,
    ) -> [Side<T>; 3] {
        let pencils = axes.map(|axis| self.grid.pencil(axis));
        let moves = [0, 1].map(|at| {
            self.grid
                .shared
                .cut_between(axes[at], axes[at + 1])
                .is_some()
        });
        // Going backwards, each move leads to the other room. The caller's array is a third.
        let mut homes = [if end.is_some() { 2 } else { 0 }; 3];
        for at in [1, 0] {
            homes[at] = if moves[at] {
                usize::from(homes[at + 1] == 0)
            } else {
                homes[at + 1]
            };
        }
        let firsts: [*mut T; 2] = std::array::from_fn(|room| {
            let sizes = (0..3)
                .filter(|&at| homes[at] == room)
                .map(|at| pencils[at].size());
            self.rooms[room].for_elements(sizes.max().unwrap_or(0))
        });
        let mut orders = pencils.each_ref().map(|pencil| pencil.order);
        for at in [1, 0].into_iter().filter(|&at| !moves[at]) {
            orders[at] = orders[at + 1];
        }
        std::array::from_fn(|at| Side {
            axis: axes[at],
            order: orders[at],
            interior: match end {
                Some(end) if homes[at] == 2 => end,
                _ => Block::dense(firsts[homes[at]], pencils[at].extents(), orders[at]),
            },
        })
    }

    /// From one of those sides to the next. Collective.
    ///
    /// # Safety
    /// They come from the latest call of `sides`, whose `end` can be written and fits its pencil.
    pub unsafe fn advance<T: GridElement>(&self, from: Side<T>, to: Side<T>) -> Result<()> {
        match self.grid.shared.cut_between(from.axis, to.axis) {
            // SAFETY: the caller's promise, and such sides are apart.
            Some(_) => unsafe {
                let shared = &self.grid.shared;
                shared.transfer(shared.take_scratch(), [from, to], false)
            },
            None => Ok(()),
        }
    }
}
