//! The line in the parameters along which a dissipating leg moves.

use super::progress::between;

/// Each parameter at the start and the end. Places on it run from 0 to 1, and below.
#[derive(Clone, Debug)]
pub(super) struct Line(pub Vec<[f64; 2]>);

impl Line {
    pub fn at(&self, place: f64) -> Vec<f64> {
        let point = |&[start, end]: &[f64; 2]| between(start, end, place);
        self.0.iter().map(point).collect()
    }

    /// If it has a length, and the parameters that it leaves alone are right.
    pub fn place_of(&self, parameters: &[f64]) -> Option<f64> {
        let all = || self.0.iter().zip(parameters);
        let is_on = all().all(|(&[start, end], &value)| start != end || value == start);
        let (&[start, end], value) = all().find(|([start, end], _)| start != end && is_on)?;
        Some((value - start) / (end - start))
    }

    pub fn is_a_point(&self) -> bool {
        self.0.iter().all(|[start, end]| start == end)
    }

    /// How far back one can go from a place before the last load is reversed, or else the start.
    pub fn floor(&self, place: f64) -> f64 {
        let zeros = self.0.iter().map(|[start, end]| start / (start - end));
        let behind = zeros.filter(|&zero| zero.is_finite() && zero <= place);
        behind.reduce(f64::min).unwrap_or(place.min(0.0))
    }
}
