//! Where a function of one number, which may have kinks and plateaus, changes its sign.

use crate::Result;

/// A number and the function's value there.
pub(crate) type Sample = [f64; 2];

/// Narrows a bracket until a value is within `tolerance` of zero, and returns that number. After `most`
/// evaluations it returns the end whose value is negative.
///
/// The value at `below` is negative, and that at `above` is positive or NaN.
pub(crate) fn narrow(
    [mut below, mut above]: [Sample; 2],
    (tolerance, most): (f64, usize),
    mut function: impl FnMut(f64) -> Result<f64>,
) -> Result<f64> {
    // Two samples on one side extrapolate well even if a kink lies between them and the other end.
    let (mut recent, mut widths) = ([below, above], [f64::INFINITY; 2]);
    for _ in 0..most {
        let ([[a, at_a], [b, at_b]], width) = (recent, (above[0] - below[0]).abs());
        let is_inside = |x: f64| (x - below[0]) * (above[0] - x) > 0.0;
        let secant = b - at_b * (b - a) / (at_b - at_a);
        let next = if is_inside(secant) && width <= widths[0] / 2.0 {
            secant
        } else {
            below[0].midpoint(above[0])
        };
        if !is_inside(next) {
            break;
        }
        let sample = [next, function(next)?];
        if sample[1].abs() <= tolerance {
            return Ok(next);
        }
        let side = if sample[1] < 0.0 {
            &mut below
        } else {
            &mut above
        };
        recent = [std::mem::replace(side, sample), sample];
        widths = [widths[1], width];
    }
    Ok(below[0])
}

#[cfg(test)]
mod tests {
    use super::narrow;

    fn find(function: impl Fn(f64) -> f64, [from, to]: [f64; 2]) -> (f64, usize) {
        let mut count = 0;
        let root = narrow([from, to].map(|x| [x, function(x)]), (1e-13, 200), |x| {
            count += 1;
            Ok(function(x))
        });
        (root.unwrap(), count)
    }

    #[test]
    fn it_finds_roots_beside_kinks_plateaus_and_gaps() {
        let penalty = |x: f64| x - 1.0 + 1e3 * (x - 0.25).max(0.0);
        let plateau = |x: f64| (0.5 - x).min(1e-9);
        let undefined = |x: f64| -(2.0 * (0.6 - x)).ln();
        for ((root, count), expected) in [
            (find(|x| x * x - 2.0, [0.0, 2.0]), 2.0_f64.sqrt()),
            (find(penalty, [0.0, 1.0]), 251.0 / 1001.0),
            (find(plateau, [1.7, 0.0]), 0.5),
            (find(undefined, [0.0, 9.0]), 0.1),
        ] {
            assert!((root - expected).abs() < 1e-12, "{root} is not {expected}");
            // Bisection would take 43 or more.
            assert!(count <= 30, "{expected} took {count} evaluations");
        }
    }
}
