//! What becomes of a step that fails.

use super::path::SMALLEST_OF_ALL;
use crate::Result;
use crate::error::SolveError;

/// How a [`Solver`](super::Solver) retries a step that failed. By default it halves the step, down to
/// 1e-4 of the planned one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Cutback {
    pub(super) smallest: Option<f64>,
    pub(super) patience: usize,
}

impl Default for Cutback {
    fn default() -> Self {
        Self::down_to(1e-4)
    }
}

impl Cutback {
    /// The first failure is final, on automatic legs too.
    pub const OFF: Self = Self {
        smallest: None,
        patience: 20,
    };

    /// Halves a step for as long as that leaves this fraction of the planned one. Automatic legs have
    /// their own limit.
    pub fn down_to(fraction: f64) -> Self {
        Self {
            smallest: Some(fraction),
            ..Self::OFF
        }
    }

    /// Sets the Newton iterations, by default 20, after which an attempt is dropped for a smaller one
    /// unless each further iteration halves the residual.
    pub fn patience(self, iterations: usize) -> Self {
        Self {
            patience: iterations,
            ..self
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.smallest {
            Some(fraction) if !(SMALLEST_OF_ALL..=1.0).contains(&fraction) => {
                Err(SolveError::Invalid {
                    what: "cutback".into(),
                    why: format!("{fraction} is not between {SMALLEST_OF_ALL:e} and 1"),
                }
                .into())
            }
            _ => Ok(()),
        }
    }
}
