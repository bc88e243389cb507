//! What to tune, and how to time it.

use crate::Result;
use crate::error::GridError;
use crate::grid::{Axis, BackendFamily, ElementType, Margins};

/// One of the two things that can be timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// X to Y, Y to Z, Z to Y and Y to X.
    #[default]
    Transposes,
    /// A halo update in each direction.
    Halos,
}

/// The options of [`Grid::tuned`](crate::grid::Grid::tuned), which must be the same on all ranks.
///
/// The process grid is tuned if the configuration has none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tuning {
    /// Whether to choose the transpose back end. Off by default.
    pub chooses_transpose_backend: bool,
    /// Whether to choose the halo back end. Off by default.
    pub chooses_halo_backend: bool,
    /// The stage that runs first, and chooses the process grid.
    pub process_grid_by: Stage,
    /// Back ends of these families are not tried. Nor are those that are not built in.
    pub excluded: Vec<BackendFamily>,
    /// Whether a process grid may cut the distribution dims into unequal parts. On by default.
    pub allows_uneven_parts: bool,
    /// Trials of each candidate that are not timed: 3.
    pub warm_up_trials: usize,
    /// Those that are: 5.
    pub timed_trials: usize,
    /// The type of the values.
    pub element: ElementType,
    /// A candidate is abandoned if this times its first timed trial exceeds the best mean so far. The
    /// default of 0 abandons none.
    pub skip_threshold: f64,
    /// The transposes of a trial: X to Y, Y to Z, Z to Y and Y to X.
    pub transposes: [TransposeTrial; 4],
    /// The halo updates of a trial.
    pub halos: HaloTrial,
}

/// One transpose of a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TransposeTrial {
    /// The factor on its time: 1. With 0, it is left out.
    pub weight: f64,
    /// Off by default.
    pub is_in_place: bool,
    /// The input's halos and padding.
    pub input: Margins,
    /// The output's.
    pub output: Margins,
}

/// The halo updates of a trial.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct HaloTrial {
    /// That of the pencils.
    pub axis: Axis,
    /// Their halos and padding.
    pub margins: Margins,
    /// In X, Y, Z order.
    pub is_periodic: [bool; 3],
}

impl Default for TransposeTrial {
    fn default() -> Self {
        Self {
            weight: 1.0,
            is_in_place: false,
            input: Margins::default(),
            output: Margins::default(),
        }
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            chooses_transpose_backend: false,
            chooses_halo_backend: false,
            process_grid_by: Stage::default(),
            excluded: Vec::new(),
            allows_uneven_parts: true,
            warm_up_trials: 3,
            timed_trials: 5,
            element: ElementType::default(),
            skip_threshold: 0.0,
            transposes: Default::default(),
            halos: HaloTrial::default(),
        }
    }
}

impl Tuning {
    /// The defaults, with both back ends to be chosen.
    pub fn with_backends() -> Self {
        Self {
            chooses_transpose_backend: true,
            chooses_halo_backend: true,
            ..Self::default()
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.timed_trials == 0 {
            return Err(GridError::invalid(
                "tuning",
                "it needs at least one timed trial",
            ));
        }
        if self.transposes.iter().all(|trial| trial.weight == 0.0) {
            return Err(GridError::invalid("weight", "at least one must be above 0"));
        }
        let weights = self.transposes.iter().map(|trial| ("weight", trial.weight));
        match weights
            .chain([("skip threshold", self.skip_threshold)])
            .find(|(_, x)| !(x.is_finite() && *x >= 0.0))
        {
            Some((what, x)) => Err(GridError::invalid(
                what,
                format!("{x} is not a finite number from 0 up"),
            )),
            None => Ok(()),
        }
    }
}
