//! Where a solver is on its paths, and the rules for the size of its next step.
//!
//! Nothing here communicates. Sizes follow from whether attempts failed, were quick or were slow, so
//! all ranks, and runs on other numbers of ranks, arrive at the same bits.

use super::path::Pace;
use super::route::hash;
use crate::Result;
use crate::error::SolveError;

/// A step that was cut back grows again after this many without a failure, even if they were slow.
const CALM_STEPS: u64 = 3;

/// Sizes such as 0.1 add up to a little less than 1, which must not leave a step of its own.
pub(super) const SLIVER: f64 = 1e-10;

/// All that a solver needs, besides its state and parameters, to go on with a run.
///
/// A checkpoint holds [`Step::progress`](super::Step::progress), and there are two ways to use it.
///
/// - Restoring is for the state alone. Whatever is called next starts from there as a
///   new path. Only the time carries on, so that a series can be continued.
/// - [`resume`](Self::resume) is for running the same program again. Its calls of `solve`, `ramp` and
///   `follow` are matched in order with those of the saved run. Those that had ended are skipped,
///   and so is whatever sets, saves or restores the state between them. The one that saved goes on
///   after the saved step, and later ones run as usual. A call that does not match is an error.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// A fingerprint of each call of `solve`, `ramp` or `follow`. The rest is about the last of them.
    pub calls: Vec<u64>,
    /// The indices of those that ended in an error.
    pub failed_calls: Vec<u64>,
    /// How many of the last calls a resumed program has yet to repeat. It is 0 in any step.
    pub calls_to_repeat: u64,
    /// A digest of the parameters that were set since the last call, or 0. The next call's fingerprint
    /// includes it.
    pub settings: u64,
    /// The index of the leg, or [`Self::STOPPED`].
    pub leg: u64,
    /// The leg's planned steps that are done, and the fraction of the next.
    pub planned: u64,
    pub part: f64,
    /// The next step to try, as a fraction of a planned one.
    pub size: f64,
    /// Steps in a row without a cutback.
    pub calm: u64,
    /// Steps accepted in this call.
    pub number: u64,
    /// The time at the leg's start, and at the last step.
    pub start_time: f64,
    pub time: f64,
    /// The energy at the last step, which calls that are skipped report.
    pub energy: f64,
    /// The parameters where the leg's line starts.
    pub start: Vec<f64>,
    /// The parameters of the state that the leg started from. Its first step makes up the difference.
    pub origin: Vec<f64>,
}

/// What to do about a call.
pub(super) enum Entry {
    Begin,
    Skip,
    GoOn,
}

impl Progress {
    /// The callback has ended the path.
    pub const STOPPED: u64 = u64::MAX;

    /// Takes the place of a saved run. Calls that this solver has made too need no repeating.
    pub fn resume(&mut self, saved: Self) {
        let ended = &saved.calls[..saved.calls.len().saturating_sub(1)];
        let made = self.calls[..self.calls_made()].iter().zip(ended);
        let shared = made.take_while(|(ours, theirs)| ours == theirs).count();
        *self = Self {
            calls_to_repeat: (saved.calls.len() - shared) as u64,
            settings: self.settings,
            ..saved
        };
    }

    pub fn is_repeating(&self) -> bool {
        self.calls_to_repeat > 0
    }

    fn calls_made(&self) -> usize {
        self.calls.len() - self.calls_to_repeat as usize
    }

    pub fn note_setting(&mut self, index: usize, value: f64) {
        self.settings = hash([self.settings, index as u64, (value + 0.0).to_bits()]);
    }

    pub fn enter(&mut self, path: u64) -> Result<Entry> {
        let fingerprint = match std::mem::take(&mut self.settings) {
            0 => path,
            settings => hash([path, settings]),
        };
        if !self.is_repeating() {
            self.calls.push(fingerprint);
            self.number = 0;
            return Ok(Entry::Begin);
        }
        let index = self.calls_made();
        let call = index as u64 + 1;
        if self.calls[index] != fingerprint {
            return Err(SolveError::OtherPath { call }.into());
        }
        self.calls_to_repeat -= 1;
        if !self.is_repeating() {
            // If it failed, it is tried again from the last state that it reached.
            self.failed_calls.retain(|&failed| failed != index as u64);
            Ok(Entry::GoOn)
        } else if self.failed_calls.contains(&(index as u64)) {
            Err(SolveError::FailedBefore { call }.into())
        } else {
            Ok(Entry::Skip)
        }
    }

    pub fn note_failure(&mut self) {
        self.failed_calls.push(self.calls.len() as u64 - 1);
    }

    pub fn begin_leg(&mut self, leg: u64, pace: Pace, start: Vec<f64>, origin: Vec<f64>) {
        (self.leg, self.planned, self.part) = (leg, 0, 0.0);
        (self.size, self.calm, self.start_time) = (pace.first, 0, self.time);
        (self.start, self.origin) = (start, origin);
    }

    /// The fraction of the planned step at which the next attempt ends.
    pub fn aim(&self) -> f64 {
        let part = self.part + self.size;
        if part < 1.0 - SLIVER { part } else { 1.0 }
    }

    /// The parameters on the leg's line, at a fraction of the current planned step.
    pub fn on_line(&self, to: &[Option<f64>], pace: Pace, part: f64) -> Vec<f64> {
        let fraction = (self.planned as f64 + part) / pace.planned as f64;
        let ends = self.start.iter().zip(to);
        ends.map(|(&start, end)| between(start, end.unwrap_or(start), fraction))
            .collect()
    }

    /// The parameters to solve for there.
    pub fn parameters(&self, to: &[Option<f64>], pace: Pace, part: f64) -> Vec<f64> {
        if self.planned > 0 || part >= pace.first {
            return self.on_line(to, pace, part);
        }
        let ends = self.origin.iter().zip(self.on_line(to, pace, pace.first));
        ends.map(|(&origin, end)| between(origin, end, part / pace.first))
            .collect()
    }

    /// The size of the attempt after this one, unless that would be less than `smallest`.
    pub fn halved(&self, smallest: f64) -> Option<f64> {
        let half = self.size.min(1.0 - self.part) / 2.0;
        (half >= smallest).then_some(half)
    }

    pub fn accept(&mut self, pace: Pace, part: f64, was_cut: bool, was_quick: bool) {
        self.part = part;
        if self.part == 1.0 {
            (self.planned, self.part) = (self.planned + 1, 0.0);
        }
        self.number += 1;
        let time = self.start_time + (self.planned as f64 + self.part) / pace.planned as f64;
        // A series needs a later time, however little a step has dissipated.
        self.time = time.max(self.time.next_up());
        self.calm = if was_cut { 0 } else { self.calm + 1 };
        if was_quick && !was_cut {
            self.size = pace.largest.min(2.0 * self.size);
        } else if self.calm >= CALM_STEPS && self.size < pace.first {
            self.size = pace.first.min(2.0 * self.size);
        }
    }
}

/// Exact at both ends, and where they are equal.
pub(super) fn between(start: f64, end: f64, fraction: f64) -> f64 {
    if start == end {
        end
    } else {
        (1.0 - fraction) * start + fraction * end
    }
}
