//! A formula's first and second derivatives by every route that leads to them.

use super::{back_ends, compile, evaluate_first};
use crate::expr::calculus::HESSIAN_FORMS;
use crate::expr::{Scalar, Vector, derivative, directional, gradient};

/// The value, the gradient and the Hessian.
pub(super) type Jet<const N: usize> = (f64, [f64; N], [[f64; N]; N]);

/// The Jacobian of `of`, column by column.
pub(super) fn forward(of: &[Scalar], v: &[Scalar]) -> Vec<Scalar> {
    let unit = |axis| (0..v.len()).map(move |i| Scalar::from(f64::from(i == axis)));
    (0..v.len())
        .flat_map(|axis| directional(of, v, &unit(axis).collect::<Vec<_>>()))
        .collect()
}

/// For each point, the jets from all routes on all back ends.
pub(super) fn jets<const N: usize>(
    formula: impl Fn(Vector<N>) -> Scalar,
    parameters: &[f64],
    points: &[[f64; N]],
) -> Vec<Vec<Jet<N>>> {
    let mut count = 0;
    let tape = compile(N, |v| {
        let x = Vector::from_fn(|i, _| v[i]);
        let value = formula(x);
        let (reverse, along_axes) = (gradient(value, v), forward(&[value], v));
        let slopes: Vec<_> = derivative(&formula, x).entries().collect();
        let nested = |i| derivative(|x| derivative(&formula, x)[i], x).entries();
        let routes = [
            (&reverse, HESSIAN_FORMS[0](value, v).unwrap()),
            (&reverse, HESSIAN_FORMS[1](value, v).unwrap()),
            (&along_axes, forward(&along_axes, v)),
            (&slopes, forward(&slopes, v)),
            (&slopes, (0..N).flat_map(nested).collect()),
        ];
        let outputs = routes.map(|(first, second)| [&[value], &first[..], &second].concat());
        count = outputs.concat().len();
        outputs.concat()
    });
    let jet = |found: &[f64]| {
        let row = |i: usize| std::array::from_fn(|j| found[1 + N * i + j]);
        (found[0], row(0), std::array::from_fn(|i| row(i + 1)))
    };
    let mut jets = vec![Vec::new(); points.len()];
    for back_end in back_ends() {
        let results = evaluate_first(count, back_end, &tape, parameters, points);
        for (jets, found) in jets.iter_mut().zip(results) {
            jets.extend(found.chunks(1 + N + N * N).map(jet));
        }
    }
    jets
}

/// Each number must be within `tolerance` of the expected one, or both must be NaN.
#[track_caller]
pub(super) fn assert_jets<const N: usize>(
    formula: impl Fn(Vector<N>) -> Scalar,
    parameters: &[f64],
    tolerance: f64,
    cases: &[([f64; N], Jet<N>)],
) {
    let flat = |(value, first, second): &Jet<N>| [&[*value], &first[..], &second.concat()].concat();
    let points: Vec<_> = cases.iter().map(|case| case.0).collect();
    for ((point, expected), jets) in cases.iter().zip(jets(formula, parameters, &points)) {
        for (route, jet) in jets.iter().enumerate() {
            for (place, (found, expected)) in flat(jet).into_iter().zip(flat(expected)).enumerate()
            {
                assert!(
                    (found - expected).abs() <= tolerance || found.is_nan() && expected.is_nan(),
                    "number {place} by route {route} at {point:?} is {found}, not {expected}"
                );
            }
        }
    }
}

pub(super) fn diagonal<const N: usize>(entries: [f64; N]) -> [[f64; N]; N] {
    std::array::from_fn(|i| std::array::from_fn(|j| if i == j { entries[i] } else { 0.0 }))
}
