//! The sizes by which a solver judges a state.

use super::{Assembler, State};
use crate::Result;
use crate::comm::{InPlace, Op};
use crate::plan::{FieldLayout, Plan};

/// The residual, and the sizes that it is judged by.
pub(crate) struct Forces {
    /// An owned vector.
    pub residual: Vec<f64>,
    /// The norm of each nodal field's forces on its constrained unknowns.
    pub reactions: Vec<f64>,
    /// The largest magnitude among the unknowns.
    pub largest_unknown: f64,
}

impl Forces {
    pub fn weakest_reactions(&self) -> f64 {
        (self.reactions.iter().copied().reduce(f64::min)).unwrap_or(0.0)
    }
}

impl State<'_> {
    /// Fails with a cell, unless they are finite. Collective.
    pub(crate) fn forces(&self) -> Result<Forces> {
        let mut residual = vec![0.0; self.assembler.borrow().plan.owned_len()];
        self.residual(&mut residual)?;
        let cell = self.spoiling_cell();
        let assembler = &mut **self.assembler.borrow_mut();
        super::agree_on_cell(assembler.plan.comm(), cell)?;
        let layouts = assembler.field_layouts();
        assembler.total_forces()?;
        let Assembler {
            whole,
            forces,
            constraints,
            unknowns,
            ..
        } = assembler;
        let square = |field: &FieldLayout| {
            let fixed = constraints
                .unknowns
                .iter()
                .filter(|&&unknown| field.range().contains(&(unknown as usize)));
            fixed
                .filter(|&&unknown| whole.layout().is_owned(unknown))
                .map(|&unknown| forces[unknown as usize].powi(2))
                .sum()
        };
        let mut squares: Vec<f64> = layouts.iter().map(square).collect();
        whole.comm().all_reduce(InPlace, &mut squares).run()?;
        let largest = unknowns
            .iter()
            .fold(0.0, |largest, value| value.abs().max(largest));
        let largest_unknown = whole.comm().all_reduce_value(largest, Op::Max)?;
        Ok(Forces {
            residual,
            reactions: squares.into_iter().map(f64::sqrt).collect(),
            largest_unknown,
        })
    }

    /// The lowest of this rank's cells that spoilt the vector just assembled.
    pub(crate) fn spoiling_cell(&self) -> Option<u64> {
        let mut assembler = self.assembler.borrow_mut();
        let is_finite = assembler
            .forces
            .iter()
            .fold(true, |all, force| all & force.is_finite());
        if is_finite {
            None
        } else {
            assembler.lowest_bad_cell(self.step)
        }
    }
}
