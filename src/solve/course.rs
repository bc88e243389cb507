//! Where the next attempt is to lead, and how far along its leg an accepted one has come.

use super::Solver;
use super::guide::{Guide, NEXT_TO_NOTHING, ONSET, Tactic};
use super::line::Line;
use super::progress::SLIVER;
use super::route::Stage;
use crate::Result;

/// A step that has dissipated this much of its share has done all of it.
const NEARLY_ALL: f64 = 0.999;

/// No step of a dissipating leg advances by more than this share of its line, or of what is left of it.
const LONGEST: f64 = 0.1;

pub(super) struct Course {
    /// The parameters at the step's start and end. A guide starts with both alike.
    pub ends: [Vec<f64>; 2],
    pub can_shrink: bool,
    pub guide: Option<Guide>,
}

impl Solver {
    /// Collective.
    pub(super) fn course(&mut self, Stage { to, pace, .. }: &Stage) -> Result<Course> {
        let (part, aim) = (self.progress.part, self.progress.aim());
        self.guide = None;
        let Some(unit) = pace.energy else {
            let ends = [part, aim].map(|part| self.progress.parameters(to, *pace, part));
            let can_shrink = ends[0] != ends[1];
            return Ok(Course {
                ends,
                can_shrink,
                guide: None,
            });
        };
        let line = self.line(to);
        let here = (self.reached.clone()).and_then(|here| Some((line.place_of(&here)?, here)));
        let Some((place, here)) = here else {
            // A guide needs an equilibrium on its line to start from.
            let start = &self.progress.start;
            return Ok(Course {
                ends: [start.clone(), start.clone()],
                can_shrink: false,
                guide: None,
            });
        };
        let furthest = place + LONGEST * self.progress.size * (1.0 - place).max(1.0);
        let guide = Guide {
            limits: [
                line.floor(place),
                if furthest < 1.0 - SLIVER {
                    furthest
                } else {
                    1.0
                },
            ],
            line,
            tactic: Tactic::Nearest,
            origin: place,
            place,
            unit,
            spent: self.state()?.dissipated_energy()?,
            share: aim - part,
            probes: true,
        };
        Ok(Course {
            ends: [here.clone(), here],
            can_shrink: true,
            guide: Some(guide),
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
        let guide = self.guide.take();
        if (guide.as_ref()).map_or(self.line(to).is_a_point(), |guide| guide.place == 1.0) {
            self.progress.planned = pace.planned - 1;
            return Ok(1.0);
        }
        let Some(guide) = guide else {
            return Ok(aim.min(part + ONSET));
        };
        let share = (self.state()?.dissipated_energy()? - guide.spent) / guide.unit;
        let has_moved = !guide.steers() || guide.place == guide.limits[1];
        // Steps that get nowhere count for ever more, so that the leg ends.
        let is_idle = share < NEXT_TO_NOTHING && !has_moved;
        let least = if is_idle { part.max(ONSET) } else { 0.0 };
        Ok(if share >= NEARLY_ALL * (aim - part) {
            aim
        } else {
            aim.min(part + share.max(least)).max(part.next_up())
        })
    }

    fn line(&self, to: &[Option<f64>]) -> Line {
        let ends = self.progress.start.iter().zip(to);
        Line(Vec::from_iter(
            ends.map(|(&start, end)| [start, end.unwrap_or(start)]),
        ))
    }
}
