//! The work that has been done on a body, and where it went.

use super::{Solver, Step};
use crate::Result;
use crate::fem::State;
use crate::plan::Plan;

/// The energies of a run so far. The work is the sum of the other two, but for the error of its steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Ledger {
    /// Of loads, constraints and whatever else parameters move, by the trapezoidal rule on each step.
    pub work: f64,
    /// See [`State::stored_energy`].
    pub stored: f64,
    /// See [`State::dissipated_energy`].
    pub dissipated: f64,
}

impl Ledger {
    /// Collective.
    fn of(state: &State<'_>, work: f64) -> Result<Self> {
        Ok(Self {
            work,
            stored: state.stored_energy()?,
            dissipated: state.dissipated_energy()?,
        })
    }

    /// The work that is neither stored nor dissipated. It shrinks with the steps, unless the body has
    /// jumped from an unstable state to a lower one.
    pub fn imbalance(&self) -> f64 {
        self.work - self.stored - self.dissipated
    }
}

impl std::fmt::Display for Ledger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            work,
            stored,
            dissipated,
        } = self;
        write!(
            f,
            "work {work:.5e}, stored {stored:.5e}, dissipated {dissipated:.5e}"
        )
    }
}

impl Step<'_> {
    /// The energies after this step. Collective.
    pub fn ledger(&self) -> Result<Ledger> {
        Ledger::of(&self.state, self.work)
    }
}

impl Solver {
    /// The energies in the last state that was reached. Collective.
    pub fn ledger(&mut self) -> Result<Ledger> {
        let work = self.work;
        Ledger::of(&self.state()?, work)
    }

    /// Makes sure of the last state's, before a step. Collective.
    pub(super) fn note_effort(&mut self) -> Result<()> {
        if self.reached.is_none() {
            self.assembler.use_parameters(&self.progress.origin);
            let effort = self.assembler.at_accepted(&self.accepted)?.effort()?;
            self.effort = Some(effort.without_forces());
        } else if self.effort.is_none() {
            self.effort = Some(self.state()?.effort()?);
        }
        Ok(())
    }

    /// For the step that has just been accepted. Collective.
    pub(super) fn add_work(&mut self) -> Result<()> {
        let after = self.state()?.effort()?;
        if let Some(before) = &self.effort {
            let [first, last] = before.works_until(&after, self.assembler.plan().comm())?;
            self.work += first.midpoint(last);
        }
        self.effort = Some(after);
        Ok(())
    }
}
