//! One step of a dissipating leg: the ways to try it, and whether it has kept to the path.

use super::follow::may_be_cured;
use super::guide::{Guide, Tactic};
use super::increment::Attempt;
use super::systems::Log;
use super::{Report, Solver};
use crate::Result;
use crate::error::SolveError;
use crate::plan::Plan;

/// An unsteered step raises the loads by this share, before any cutback.
const UNSTEERED: f64 = 0.02;

/// No step may dissipate more than this many planned ones.
const EXCESS: f64 = 1.5;

/// The forces have reversed if their work on the step changes its sign, by more than this share.
const REVERSAL: f64 = 1e-3;

impl Solver {
    pub(super) fn check_can_guide(&self) -> Result<()> {
        let why = if !self.assembler.counts_dissipation() {
            "nothing in the model dissipates energy; a law of your own says so with `count_as_dissipated`"
        } else if self.has_bounds() {
            "it cannot keep to bounds, nor stagger a field"
        } else if !self.snes.leaves_stride()? {
            "it takes Newton's steps in its own way, so leave out the options -snes_type, -snes_linesearch_type and -snes_linesearch_alpha"
        } else if self.snes.takes_differences()? {
            "it needs the matrix, so leave out the options -snes_mf and -snes_mf_operator"
        } else {
            return Ok(());
        };
        let (what, why) = ("dissipating leg".into(), why.into());
        Err(SolveError::Invalid { what, why }.into())
    }

    /// Like [`advance`](Self::advance). Steered iterations have no line search, and can cycle between
    /// points that load and unload. Collective.
    pub(super) fn advance_guided(
        &mut self,
        guide: &Guide,
        attempt: Attempt<'_>,
        log: &mut Log,
        report: &mut Report,
    ) -> Result<bool> {
        let ahead = guide.origin + UNSTEERED * self.progress.size * guide.scale();
        let mut outcome = Ok(false);
        for (tactic, place) in [
            (Tactic::Nearest, guide.origin),
            (Tactic::Unsteered, ahead.min(guide.limits[1])),
            (Tactic::Lowest, guide.origin),
        ] {
            self.guide = Some(Guide {
                tactic,
                place,
                ..guide.clone()
            });
            let parameters = guide.line.at(place);
            let ends = [
                attempt.ends[0],
                if place == guide.origin {
                    attempt.ends[0]
                } else {
                    &parameters
                },
            ];
            outcome = self.advance(Attempt { ends, ..attempt }, log, report);
            if !outcome.as_ref().is_err_and(may_be_cured) {
                break;
            }
        }
        outcome
    }

    /// Fails if the step to `x` has jumped, or has gone back without softening. Collective.
    pub(super) fn check_path(&mut self, x: &[f64]) -> Result<()> {
        let (Some(guide), Some(before)) = (&self.guide, &self.effort) else {
            return Ok(());
        };
        let comm = self.assembler.plan().comm().clone();
        let state = self.assembler.at(x)?;
        let share = (state.dissipated_energy()? - guide.spent) / guide.unit;
        let has_turned_back = guide.place < guide.origin && {
            let [first, last] = before.works_until(&state.effort()?, &comm)?;
            share < guide.share / 2.0 || last / first < -REVERSAL
        };
        if share > EXCESS || has_turned_back {
            return Err(SolveError::OffPath.into());
        }
        Ok(())
    }
}
