//! The last few states that were reached, from which the next can be guessed.

use super::Solver;
use super::systems::Log;
use crate::Result;
use crate::comm::Op;
use crate::fem::Snapshot;
use crate::plan::Plan;

/// Three states give a parabola.
const MOST_STATES: usize = 3;

/// Parameters are on a line if they are off it by less than this share of their change.
const STRAIGHT: f64 = 1e-9;

/// A guess whose weights sum to more in magnitude reaches too far. Equal steps have 3 and 7.
const MOST_WEIGHT: f64 = 20.0;

/// A guess must leave less than this share of the last state's imbalance.
const GOOD_GUESS: f64 = 0.25;

/// Each state with its parameters, the latest last.
#[derive(Debug, Default)]
pub(super) struct Trail(Vec<(Vec<f64>, Snapshot)>);

impl Trail {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, parameters: &[f64], state: &Snapshot) {
        self.0.retain(|(earlier, _)| earlier != parameters);
        if self.0.len() == MOST_STATES {
            self.0.remove(0);
        }
        self.0.push((parameters.into(), state.clone()));
    }

    /// The polynomial through the latest states that lie on a line with these parameters.
    fn extrapolate(&self, parameters: &[f64]) -> Option<Snapshot> {
        let states = || self.0.iter().rev();
        let weights = weights(states().map(|(earlier, _)| earlier.as_slice()), parameters)?;
        Snapshot::combine(weights.into_iter().zip(states().map(|(_, state)| state)))
    }
}

/// Lagrange's weights at `target` for the leading `points` that are on its line with the first.
fn weights<'a>(mut points: impl Iterator<Item = &'a [f64]>, target: &[f64]) -> Option<Vec<f64>> {
    let latest = points.next()?;
    let way = |index: usize| target[index] - latest[index];
    let moved = (0..target.len()).find(|&index| way(index) != 0.0)?;
    let place_of = |point: &[f64]| {
        let place = (point[moved] - latest[moved]) / way(moved);
        let is_on_line = |index: usize| {
            (point[index] - latest[index] - place * way(index)).abs() <= STRAIGHT * way(index).abs()
        };
        (0..target.len()).all(is_on_line).then_some(place)
    };
    let places: Vec<_> = std::iter::once(0.0)
        .chain(points.map_while(place_of))
        .collect();
    let of_first = |count: usize| {
        let weight = |i: usize| {
            let others = (0..count).filter(|&j| j != i);
            others
                .map(|j| (1.0 - places[j]) / (places[i] - places[j]))
                .product()
        };
        Vec::<f64>::from_iter((0..count).map(weight))
    };
    let mut candidates = (2..=places.len()).rev().map(of_first);
    candidates.find(|weights| weights.iter().map(|weight| weight.abs()).sum::<f64>() <= MOST_WEIGHT)
}

impl Solver {
    /// A state that is much nearer to equilibrium at the current parameters than the last one, if the
    /// trail leads to one. Collective.
    pub(super) fn extrapolate(&mut self, log: &mut Log) -> Result<Option<Snapshot>> {
        let guess =
            (self.extrapolates).then(|| self.trail.extrapolate(self.assembler.parameters()));
        let Some(mut guess) = guess.flatten() else {
            return Ok(None);
        };
        self.assembler.snap_to_prescribed(&mut guess)?;
        let mut imbalance = |state: &Snapshot| {
            let forces = log.timed(|_| self.assembler.linearised_residual(state))?;
            let square: f64 = forces.iter().map(|force| force * force).sum();
            (self.assembler.plan().comm())
                .all_reduce_value(square, Op::Sum)
                .map(f64::sqrt)
        };
        let is_good = imbalance(&guess)? < GOOD_GUESS * imbalance(&self.accepted)?;
        Ok(is_good.then_some(guess))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weights_of(points: &[[f64; 2]], target: [f64; 2]) -> Option<Vec<f64>> {
        weights(points.iter().map(|point| point.as_slice()), &target)
    }

    #[test]
    fn equal_steps_have_binomial_weights() {
        let points = [[7.0, 3.0], [7.0, 2.0], [7.0, 1.0]];
        assert_eq!(weights_of(&points, [7.0, 4.0]).unwrap(), [3.0, -3.0, 1.0]);
        assert_eq!(weights_of(&points[..2], [7.0, 4.0]).unwrap(), [2.0, -1.0]);
        assert_eq!(weights_of(&points[..1], [7.0, 4.0]), None);
    }

    #[test]
    fn bends_and_long_reaches_are_left_out() {
        let points = [[6.0, 3.0], [4.0, 2.0], [4.0, 1.0]];
        assert_eq!(weights_of(&points, [8.0, 4.0]).unwrap(), [2.0, -1.0]);
        assert_eq!(weights_of(&points, [6.0, 4.0]), None);
        assert_eq!(weights_of(&points, [6.0, 3.0]), None);
        assert_eq!(weights_of(&points, [60.0, 30.0]), None);
    }
}
