//! The way that the parameters are to take, and how far a step on it may shrink.

use std::ops::RangeInclusive;

use crate::Result;
use crate::error::SolveError;
use crate::fem::Parameter;

/// Smaller steps would be lost in the rounding of the time.
pub(super) const SMALLEST_OF_ALL: f64 = 1e-9;

/// Legs for [`Solver::follow`](super::Solver::follow), each of which takes some parameters linearly
/// from where they are to new values.
///
/// ```
/// # use halofem::{fem::{Model, Region}, mesh::{CellType, Mesh}, solve::{LoadPath, Solver}};
/// # let world = halofem::init()?;
/// # let mut model = Model::<2>::new(&Mesh::grid(&world, CellType::Tri3, &[1, 1], &[1.0, 1.0])?)?;
/// # let (u, load, heat) = (model.scalar_field("u"), model.parameter("load"), model.parameter("heat"));
/// # model.energy(Region::ALL, |p| (p.value(u) - p.parameter(load) - p.parameter(heat)).powi(2))?;
/// # let mut solver = Solver::new(&model)?;
/// let path = LoadPath::new()
///     .leg([(load, 1.0)], 10)
///     .hold(2)
///     .automatic_leg([(load, 0.0), (heat, 80.0)], 0.1, 1e-4..=0.5);
/// solver.follow(&path, |step| Ok(println!("{step}")))?;
/// assert_eq!(solver.state()?.parameter(heat)?, 80.0);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct LoadPath {
    pub(super) legs: Vec<Leg>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Leg {
    /// Parameters that the leg takes from these values, wherever they are.
    pub from: Vec<(Parameter, f64)>,
    pub to: Vec<(Parameter, f64)>,
    pub pace: Pace,
}

/// How a leg is divided. An automatic leg is one planned step that starts out divided.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Pace {
    pub planned: u64,
    /// Fractions of a planned step. Without a smallest, the solver's [`Cutback`](super::Cutback) gives it.
    pub first: f64,
    pub smallest: Option<f64>,
    pub largest: f64,
    /// What a planned step dissipates, if that decides the parameters.
    pub energy: Option<f64>,
}

impl Pace {
    fn even(steps: usize) -> Self {
        Self {
            planned: steps as u64,
            first: 1.0,
            smallest: None,
            largest: 1.0,
            energy: None,
        }
    }
}

impl LoadPath {
    /// A path with no legs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a leg of equal planned steps. Each is landed on exactly, whatever smaller steps it takes
    /// to get there.
    pub fn leg(self, to: impl IntoIterator<Item = (Parameter, f64)>, steps: usize) -> Self {
        self.with(to, Pace::even(steps))
    }

    /// Adds a leg whose steps grow while Newton's method is quick, and shrink when it fails. The first
    /// step and the limits are fractions of the leg. Only its end is planned.
    pub fn automatic_leg(
        self,
        to: impl IntoIterator<Item = (Parameter, f64)>,
        first: f64,
        limits: RangeInclusive<f64>,
    ) -> Self {
        let pace = Pace {
            planned: 1,
            first,
            smallest: Some(*limits.start()),
            largest: *limits.end(),
            energy: None,
        };
        self.with(to, pace)
    }

    /// Adds a leg on which each planned step dissipates `energy`. The parameters move on the line to their
    /// new values, backwards too, so it follows a curve through its peak and through snap-back. It ends when
    /// they get there, or after `most_steps` planned steps.
    ///
    /// Steps that are not planned land where dissipation begins and where it runs out.
    pub fn dissipating_leg(
        self,
        to: impl IntoIterator<Item = (Parameter, f64)>,
        energy: f64,
        most_steps: usize,
    ) -> Self {
        let pace = Pace {
            energy: Some(energy),
            ..Pace::even(most_steps)
        };
        self.with(to, pace)
    }

    /// Adds a leg in which no parameter moves.
    pub fn hold(self, steps: usize) -> Self {
        self.leg([], steps)
    }

    pub(super) fn ramp(parameter: Parameter, range: RangeInclusive<f64>, steps: usize) -> Self {
        let mut path = Self::new().leg([(parameter, *range.end())], steps);
        path.legs[0].from.push((parameter, *range.start()));
        path
    }

    fn with(mut self, to: impl IntoIterator<Item = (Parameter, f64)>, pace: Pace) -> Self {
        let (from, to) = (Vec::new(), to.into_iter().collect());
        self.legs.push(Leg { from, to, pace });
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.legs.is_empty() {
            return Err(SolveError::NoSteps.into());
        }
        (self.legs.iter().enumerate()).try_for_each(|(index, leg)| leg.check(index))
    }
}

impl Leg {
    fn check(&self, index: usize) -> Result<()> {
        let Pace {
            planned,
            first,
            largest,
            ..
        } = self.pace;
        let smallest = self.pace.smallest.unwrap_or(first);
        let is_repeated = |at: usize| self.to[..at].iter().any(|(p, _)| *p == self.to[at].0);
        let why = if planned == 0 {
            return Err(SolveError::NoSteps.into());
        } else if ![SMALLEST_OF_ALL, smallest, first, largest, 1.0].is_sorted() {
            format!(
                "its smallest, first and largest steps are {smallest}, {first} and {largest}, but must \
                 be fractions of the leg in that order, between {SMALLEST_OF_ALL:e} and 1"
            )
        } else if (0..self.to.len()).any(is_repeated) {
            "it names a parameter twice".into()
        } else if let Some(energy) = self.pace.energy.filter(|&it| !(it > 0.0 && it.is_finite())) {
            format!("its steps must dissipate a positive and finite energy, not {energy}")
        } else if self.pace.energy.is_some() && self.to.is_empty() {
            "it names no parameter to move".into()
        } else {
            return Ok(());
        };
        let what = format!("leg {index} of the load path");
        Err(SolveError::Invalid { what, why }.into())
    }
}
