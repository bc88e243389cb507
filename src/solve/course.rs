//! Where the next attempt is to lead, and how far along its leg an accepted one has come.

use super::Solver;
use super::guide::{Guide, Line, ONSET};
use super::route::Stage;
use crate::Result;
use crate::error::SolveError;

/// A step that has dissipated this much of its share has done all of it.
const NEARLY_ALL: f64 = 0.999;

pub(super) struct Course {
    /// The parameters at the step's start and end. A guide starts with both alike.
    pub ends: [Vec<f64>; 2],
    pub can_shrink: bool,
}

impl Solver {
    pub(super) fn check_can_guide(&self) -> Result<()> {
        let why = if !self.assembler.counts_dissipation() {
            "nothing in the model dissipates energy; a law of your own says so with `count_as_dissipated`"
        } else if !self.snes.leaves_stride()? {
            "it takes Newton's steps in its own way, so leave out the options -snes_type, -snes_linesearch_type and -snes_linesearch_alpha"
        } else {
            return Ok(());
        };
        let (what, why) = ("dissipating leg".into(), why.into());
        Err(SolveError::Invalid { what, why }.into())
    }

    /// Sets the guide too. Collective.
    pub(super) fn course(&mut self, Stage { to, pace, .. }: &Stage) -> Result<Course> {
        let (part, aim) = (self.progress.part, self.progress.aim());
        self.guide = None;
        let Some(unit) = pace.energy else {
            let ends = [part, aim].map(|part| self.progress.parameters(to, *pace, part));
            let can_shrink = ends[0] != ends[1];
            return Ok(Course { ends, can_shrink });
        };
        let line = self.line(to);
        let here = (self.reached.clone()).and_then(|here| Some((line.place_of(&here)?, here)));
        let Some((place, here)) = here else {
            // A guide needs an equilibrium on its line to start from.
            let start = &self.progress.start;
            return Ok(Course {
                ends: [start.clone(), start.clone()],
                can_shrink: false,
            });
        };
        self.guide = Some(Guide {
            line,
            place,
            furthest: (place + self.progress.size).min(1.0),
            unit,
            spent: self.state()?.dissipated_energy()?,
            share: aim - part,
            predicts: true,
        });
        Ok(Course {
            ends: [here.clone(), here],
            can_shrink: true,
        })
    }

    /// Notes the parameters of the step that has just been accepted, and returns the fraction of the
    /// planned step at which it ends. Collective.
    pub(super) fn arrive(&mut self, Stage { to, pace, .. }: &Stage) -> Result<f64> {
        let (part, aim) = (self.progress.part, self.progress.aim());
        self.reached = Some(self.assembler.parameters().into());
        if pace.energy.is_none() {
            self.wanted = self.progress.on_line(to, *pace, aim);
            return Ok(aim);
        }
        self.wanted = self.assembler.parameters().into();
        let (share, is_at_end) = match self.guide.take() {
            Some(guide) => (
                (self.state()?.dissipated_energy()? - guide.spent) / guide.unit,
                guide.place == 1.0,
            ),
            None => (0.0, self.line(to).is_a_point()),
        };
        if is_at_end {
            self.progress.planned = pace.planned - 1;
            return Ok(1.0);
        }
        Ok(if share >= NEARLY_ALL * (aim - part) {
            aim
        } else {
            aim.min(part + share.max(ONSET))
        })
    }

    fn line(&self, to: &[Option<f64>]) -> Line {
        let ends = self.progress.start.iter().zip(to);
        Line(Vec::from_iter(
            ends.map(|(&start, end)| [start, end.unwrap_or(start)]),
        ))
    }
}
