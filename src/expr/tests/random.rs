//! Random programs, whose steps share operands freely, against plain `f64` arithmetic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::routes::forward;
use super::{back_ends, compile, evaluate, scattered};
use crate::expr::calculus::HESSIAN_FORMS;
use crate::expr::{Scalar, Tensor, Vector, gradient, of_eigenvalues};

const PARAMETERS: [f64; 2] = [0.7, -1.3];
const CONSTANTS: [f64; 4] = [0.0, 1.0, 2.0, -0.3];
const STEP: f64 = 1e-7;

/// An operation, and which earlier values it takes.
type Line = (u8, Index, Index);

/// The operations that are spelt differently for `f64`.
trait Number: Sized {
    fn if_above(self, threshold: f64, then: Self, otherwise: Self) -> Self;
    fn length(self, other: Self) -> Self;
    /// The trace of the cosine of `[[self, other], [other, 0]]`.
    fn trace_of_cosine(self, other: Self) -> Self;
}

impl Number for f64 {
    fn if_above(self, threshold: f64, then: Self, otherwise: Self) -> Self {
        if self > threshold { then } else { otherwise }
    }

    fn length(self, other: Self) -> Self {
        self.hypot(other)
    }

    fn trace_of_cosine(self, other: Self) -> Self {
        2.0 * (0.5 * self).cos() * (0.5 * self).hypot(other).cos()
    }
}

impl Number for Scalar {
    fn if_above(self, threshold: f64, then: Self, otherwise: Self) -> Self {
        self.greater_than(threshold).select(then, otherwise)
    }

    fn length(self, other: Self) -> Self {
        Vector::from([self, other]).norm()
    }

    fn trace_of_cosine(self, other: Self) -> Self {
        let tensor = Tensor::from([[self, other], [other, 0.0.into()]]);
        of_eigenvalues(tensor, |[a, b]| a.cos() + b.cos())
    }
}

/// Appends the value of each line. All are smooth enough for rounding errors to stay small.
macro_rules! execute {
    ($lines:expr, $values:expr) => {
        for (operation, x, y) in $lines {
            let (x, y) = (*x.get(&$values), *y.get(&$values));
            $values.push(match operation {
                0..=2 => x + y,
                3..=5 => x - y,
                6..=9 => x * y,
                10 => -x,
                11 => -x * y - x,
                12 => x / (1.0 + y * y),
                13 => x.sin(),
                14 => (x * x + 1.0).ln(),
                15 => x.max(y),
                16 => x.if_above(0.123, y * x.ln(), (0.5 - x).sqrt()),
                17 => x.if_above(0.217, x.ln().if_above(-0.4, (x - 0.5).sqrt(), y), x * y),
                18 => (x - y).if_above(0.071, x, y.min(x * x)),
                19 => x.length(y - 0.37),
                20 => x.trace_of_cosine(y),
                _ => (x * x + 0.5).powf(y.tanh()),
            });
        }
    };
}

fn lines() -> impl Strategy<Value = Vec<Line>> {
    vec((0..22u8, any::<Index>(), any::<Index>()), 1..50)
}

fn traced(lines: &[Line], inputs: &[Scalar]) -> Vec<Scalar> {
    let parameters = [0, 1].map(Scalar::parameter);
    let mut values = [&CONSTANTS.map(Scalar::from)[..], &parameters, inputs].concat();
    execute!(lines, values);
    values
}

fn plain(lines: &[Line], inputs: &[f64]) -> Vec<f64> {
    let mut values = [&CONSTANTS[..], &PARAMETERS, inputs].concat();
    execute!(lines, values);
    values
}

fn largest(values: &[f64]) -> f64 {
    values
        .iter()
        .fold(1.0, |largest, value| value.abs().max(largest))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn tapes_agree_with_plain_arithmetic(lines in lines(), outputs in any::<[Index; 8]>()) {
        let tape = compile(3, |v| {
            let values = traced(&lines, v);
            outputs.iter().map(|output| *output.get(&values)).collect()
        });
        let points = scattered::<3>(40, -1.0, 1.0);
        for back_end in back_ends() {
            let found: Vec<[f64; 8]> = evaluate(back_end, &tape, &PARAMETERS, &points);
            for (point, found) in points.iter().zip(found) {
                let values = plain(&lines, point);
                for (output, found) in outputs.iter().zip(found) {
                    let expected = *output.get(&values);
                    prop_assert!((found - expected).abs() <= 1e-12 * largest(&values));
                }
            }
        }
    }

    #[test]
    fn all_derivatives_agree_with_each_other_and_with_finite_differences(lines in lines()) {
        let tape = compile(3, |v| {
            let energy = traced(&lines, v).iter().rev().take(6).sum::<Scalar>().powi(2);
            let (reverse, along_axes) = (gradient(energy, v), forward(&[energy], v));
            let [weights, tangents] = HESSIAN_FORMS.map(|form| form(energy, v).unwrap());
            let rows = along_axes.iter().flat_map(|&slope| gradient(slope, v)).collect();
            [weights, tangents, rows, along_axes, reverse, vec![energy]].concat()
        });
        for point in scattered::<3>(8, -1.0, 1.0) {
            let mut stencil = [point; 7];
            for axis in 0..3 {
                stencil[2 * axis][axis] += STEP;
                stencil[2 * axis + 1][axis] -= STEP;
            }
            let results = evaluate::<3, 34>(pulp::Arch::new(), &tape, &PARAMETERS, &stencil);
            let found = results[6];
            let agree = |a: f64, b: f64, tolerance| (a - b).abs() <= tolerance * largest(&found);
            for i in 0..3 {
                let slope = |k: usize| (results[2 * i][k] - results[2 * i + 1][k]) / (2.0 * STEP);
                prop_assert!(agree(found[27 + i], found[30 + i], 1e-11));
                prop_assert!(agree(found[27 + i], slope(33), 1e-5));
                for j in 0..3 {
                    let entry = 3 * i + j;
                    prop_assert!(agree(found[entry], found[9 + entry], 1e-11));
                    prop_assert!(agree(found[entry], found[18 + entry], 1e-11));
                    prop_assert!(agree(found[entry], slope(30 + j), 1e-5));
                }
            }
        }
    }
}
