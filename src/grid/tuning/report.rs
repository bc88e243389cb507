//! What the tuner has timed.

use std::fmt::{self, Display};
use std::time::Duration;

use super::Stage;
use crate::grid::{HaloBackend, TransposeBackend};

/// A configuration that the tuner times in one stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// What is timed.
    pub stage: Stage,
    /// R and C.
    pub process_grid: [usize; 2],
    /// It matters for transposes.
    pub transpose_backend: TransposeBackend,
    /// It matters for halos.
    pub halo_backend: HaloBackend,
}

/// How a candidate did. Times are means over the ranks and the timed trials.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// What was timed.
    pub candidate: Candidate,
    /// The time of a trial, with its weights.
    pub mean: Duration,
    /// That of each of its four transposes or three halo updates, without.
    pub steps: Vec<Duration>,
    /// Whether it was given up after one timed trial.
    pub is_abandoned: bool,
    /// Whether it won its stage.
    pub is_chosen: bool,
}

/// All that was timed, in order. It is the same on all ranks, and prints as a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TuningReport {
    /// One for each candidate of each stage.
    pub outcomes: Vec<Outcome>,
}

impl Display for TuningReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = |time: &Duration| format!("{:.3}", 1e3 * time.as_secs_f64());
        write!(
            f,
            "{:12}{:11}{:21}{:>10}  each step, in ms",
            "stage", "grid", "back end", "mean"
        )?;
        for Outcome {
            candidate,
            mean,
            steps,
            is_abandoned,
            is_chosen,
        } in &self.outcomes
        {
            let (stage, backend) = match candidate.stage {
                Stage::Transposes => ("transposes", candidate.transpose_backend.to_string()),
                Stage::Halos => ("halos", candidate.halo_backend.to_string()),
            };
            let grid = candidate
                .process_grid
                .map(|parts| parts.to_string())
                .join(" x ");
            let steps = Vec::from_iter(steps.iter().map(ms)).join(", ");
            let verdict = match (is_chosen, is_abandoned) {
                (true, _) => "  chosen",
                (_, true) => "  abandoned",
                _ => "",
            };
            write!(
                f,
                "\n{stage:12}{grid:11}{backend:21}{:>10}  {steps}{verdict}",
                ms(mean)
            )?;
        }
        Ok(())
    }
}
