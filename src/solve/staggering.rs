//! Solving for one field and for the others by turns.

use super::follow::may_be_cured;
use super::systems::{Equilibrium, Log};
use super::{Report, Solver};
use crate::Result;
use crate::comm::{InPlace, Op};
use crate::fem::Field;
use crate::petsc::Criteria;
use crate::plan::Plan;

/// A crack that runs advances by a cell at most in each.
const MOST_TURNS: usize = 10_000;

/// Newton's method is first tried on all fields once a turn changes the staggered one by less than this
/// share of its largest value.
const CALM: f64 = 1e-4;

/// The next turn would undo any further reduction of the residual.
const ROUGH: f64 = 1e-3;

impl Solver {
    /// Solves for this field and for all the others by turns, until it hardly changes, and only then for
    /// all together. That finds a minimum of an energy that is convex in either but not in both, as in
    /// phase-field fracture. A second call replaces the field. Collective.
    pub fn set_staggered(&mut self, field: impl Field) -> Result<()> {
        let mut is_staggered = vec![false; self.assembler.plan().owned_len()];
        for row in self.assembler.rows_of(field)? {
            is_staggered[row] = true;
        }
        self.staggered_rows = Some(is_staggered);
        Ok(())
    }

    /// Keeps the staggered field, if there is one, as it is at the step's start. Collective.
    pub(super) fn hold_staggered(&mut self) -> Result<()> {
        match self.staggered_rows.clone() {
            Some(is_staggered) => self.hold(&self.accepted.free.clone(), |row| is_staggered[row]),
            None => Ok(()),
        }
    }

    /// Like [`converge`](Self::converge), after any turns. Collective.
    pub(super) fn converge_by_turns(
        &mut self,
        x: &mut [f64],
        criteria: Criteria,
        log: &mut Log,
        report: &mut Report,
    ) -> Result<()> {
        let Some(is_staggered) = self.staggered_rows.clone() else {
            return self.converge(x, criteria, log, report);
        };
        let mut calm = CALM;
        for _ in 0..MOST_TURNS {
            if self.take_turn(x, &is_staggered, log, report)? > calm {
                continue;
            }
            let mut together = x.to_vec();
            match self.converge(&mut together, criteria, log, report) {
                Err(cause) if may_be_cured(&cause) && calm > f64::EPSILON => calm /= 10.0,
                outcome => return outcome.map(|()| x.copy_from_slice(&together)),
            }
        }
        self.converge(x, criteria, log, report)
    }

    /// Returns the staggered field's largest change, as a share of its largest value. Collective.
    fn take_turn(
        &mut self,
        x: &mut [f64],
        is_staggered: &[bool],
        log: &mut Log,
        report: &mut Report,
    ) -> Result<f64> {
        let before = x.to_vec();
        for holds_staggered in [true, false] {
            let (force, noise) = self.scales(x, log)?;
            let rough = Criteria::default().reference_norm(force).noise(noise);
            self.hold(x, |row| is_staggered[row] == holds_staggered)?;
            let mut system = Equilibrium {
                assembler: &mut self.assembler,
                log,
                is_matrix_current: false,
            };
            report.count(system.solve((&mut self.snes, None), x, rough.reduction(ROUGH)))?;
        }
        self.hold(x, |_| false)?;
        let mut largest = [0.0, f64::MIN_POSITIVE];
        for row in (0..x.len()).filter(|&row| is_staggered[row]) {
            largest[0] = (x[row] - before[row]).abs().max(largest[0]);
            largest[1] = x[row].abs().max(largest[1]);
        }
        let comm = self.assembler.plan().comm();
        comm.all_reduce(InPlace, &mut largest).op(Op::Max).run()?;
        Ok(largest[0] / largest[1])
    }
}
