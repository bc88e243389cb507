//! Random programs, whose steps share operands freely, against plain `f64` arithmetic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::{back_ends, compile, evaluate, scattered};
use crate::expr::Scalar;
use crate::expr::calculus::HESSIAN_FORMS;

const PARAMETERS: [f64; 2] = [0.7, -1.3];
const CONSTANTS: [f64; 4] = [0.0, 1.0, 2.0, -0.3];

/// An operation, and which earlier values it takes.
type Line = (u8, Index, Index);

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
                _ => (x * x + 0.5).powf(y.tanh()),
            });
        }
    };
}

fn lines() -> impl Strategy<Value = Vec<Line>> {
    vec((0..17u8, any::<Index>(), any::<Index>()), 1..50)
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
    fn both_forms_of_the_hessian_agree(lines in lines()) {
        let tape = compile(3, |v| {
            let energy = traced(&lines, v).iter().rev().take(6).sum::<Scalar>().powi(2);
            HESSIAN_FORMS.iter().flat_map(|form| form(energy, v).unwrap()).collect()
        });
        let points = scattered::<3>(8, -1.0, 1.0);
        for found in evaluate::<3, 18>(pulp::Arch::new(), &tape, &PARAMETERS, &points) {
            for entry in 0..9 {
                prop_assert!((found[entry] - found[9 + entry]).abs() <= 1e-11 * largest(&found));
            }
        }
    }
}
