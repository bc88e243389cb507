//! Sums over eigenvalues against closed forms, above all where the eigenvalues meet.

use std::array::from_fn;

use nalgebra::{Matrix3, Rotation3};

use super::{sum_of, tensor};
use crate::expr::tests::routes::{Jet, assert_jets, diagonal};
use crate::expr::tests::scattered;
use crate::expr::{Scalar, of_eigenvalues, of_principal_stretches};

fn rows(matrix: Matrix3<f64>) -> [f64; 9] {
    from_fn(|a| matrix[(a / 3, a % 3)])
}

/// Triples about `centre` that are distinct, repeated, and nearly repeated by every order of size.
fn spectra(centre: f64) -> Vec<[f64; 3]> {
    let gaps = (2..=32)
        .map(|k| 10f64.powf(-0.5 * f64::from(k)))
        .chain([0.0]);
    let about = |gap: f64| [[1.0, 0.0, gap], [0.0, gap, -0.6 * gap], [gap, -0.4, 0.0]];
    gaps.flat_map(about)
        .map(|triple| triple.map(|x| centre + x))
        .collect()
}

/// Pairs of frames, of which the first two are the coordinate axes.
fn frames() -> Vec<[Matrix3<f64>; 2]> {
    let rotation = |a: &[f64]| Rotation3::from_euler_angles(a[0], a[1], a[2]).into_inner();
    let angles = [vec![[0.0; 6]], scattered(3, -3.0, 3.0)].concat();
    angles
        .iter()
        .map(|a| [rotation(&a[..3]), rotation(&a[3..])])
        .collect()
}

/// A function w of one eigenvalue.
struct Term {
    value: fn(f64) -> f64,
    slope: fn(f64) -> f64,
    /// The divided difference of the slope, in a form without cancellation.
    secant: fn(f64, f64) -> f64,
}

impl Term {
    /// `left diag(values) rightᵀ` and the jet of Σ w there. `spin` is the stiffness against the
    /// skew part of a change between two axes.
    fn case(
        &self,
        values: [f64; 3],
        [left, right]: [Matrix3<f64>; 2],
        spin: impl Fn(f64, f64) -> f64,
    ) -> ([f64; 9], Jet<9>) {
        let dyad = |i: usize, j: usize| rows(left.column(i) * right.column(j).transpose());
        let turned =
            |d: [f64; 3]| rows(left * Matrix3::from_diagonal(&d.into()) * right.transpose());
        let mut tangent = [[0.0; 9]; 9];
        for (i, j) in (0..9).map(|k| (k / 3, k % 3)) {
            let (shear, spin) = (
                (self.secant)(values[i], values[j]),
                spin(values[i], values[j]),
            );
            let (own, mirrored) = (dyad(i, j), dyad(j, i));
            for (a, b) in (0..81).map(|k| (k / 9, k % 9)) {
                tangent[a][b] +=
                    0.5 * own[a] * (shear * (own[b] + mirrored[b]) + spin * (own[b] - mirrored[b]));
            }
        }
        let value = values.map(self.value).iter().sum();
        (
            turned(values),
            (value, turned(values.map(self.slope)), tangent),
        )
    }

    #[track_caller]
    fn assert_of_stretches(&self, tolerance: f64, term: impl Fn(Scalar) -> Scalar) {
        let spin = |a, b| ((self.slope)(a) + (self.slope)(b)) / (a + b);
        let cases: Vec<_> = (spectra(1.0).into_iter().chain(spectra(1.7)))
            .flat_map(|values| {
                frames()
                    .into_iter()
                    .map(move |frames| self.case(values, frames, spin))
            })
            .collect();
        let formula = |v| of_principal_stretches::<3>(tensor(v), sum_of(&term));
        assert_jets(formula, &[], tolerance, &cases);
    }

    fn symmetric_cases(
        &self,
        spectra: &[[f64; 3]],
        frames: &[[Matrix3<f64>; 2]],
    ) -> Vec<([f64; 9], Jet<9>)> {
        let case = |values, axes| self.case(values, [axes; 2], |_, _| 0.0);
        spectra
            .iter()
            .flat_map(|&values| frames.iter().map(move |pair| case(values, pair[0])))
            .collect()
    }
}

/// `f(x) / x`, for an `f` that starts as `slope * x`.
fn ratio(f: impl Fn(f64) -> f64, x: f64, slope: f64) -> f64 {
    if x == 0.0 { slope } else { f(x) / x }
}

fn power_secant(exponent: f64, a: f64, b: f64) -> f64 {
    b.powf(exponent - 1.0) * ratio(|r| (exponent * r.ln_1p()).exp_m1(), (a - b) / b, exponent)
}

const HENCKY: Term = Term {
    value: |x| x.ln().powi(2),
    slope: |x| 2.0 * x.ln() / x,
    secant: |a, b| 2.0 * (ratio(f64::ln_1p, (a - b) / b, 1.0) - b.ln()) / (a * b),
};

#[test]
fn half_the_sum_of_squared_stretches_has_the_identity_as_hessian() {
    let half_square = Term {
        value: |x| 0.5 * x * x,
        slope: |x| x,
        secant: |_, _| 1.0,
    };
    half_square.assert_of_stretches(1e-13, |x| 0.5 * x * x);

    fn in_dimension<const D: usize, const N: usize>(points: &[[f64; N]]) {
        let case = |f: &[f64; N]| {
            (
                *f,
                (f.iter().map(|x| 0.5 * x * x).sum(), *f, diagonal([1.0; N])),
            )
        };
        let formula = |v| of_principal_stretches::<D>(tensor(v), sum_of(|x| 0.5 * x * x));
        assert_jets(
            formula,
            &[],
            1e-14,
            &points.iter().map(case).collect::<Vec<_>>(),
        );
    }
    in_dimension::<1, 1>(&[[1.0], [2.0]]);
    in_dimension::<2, 4>(&[
        [1.0, 0.0, 0.0, 1.0],
        [0.6, -0.8, 0.8, 0.6],
        [2.0, 0.3, 0.1, 1.0],
    ]);
}

#[test]
fn ogden_terms_match_their_closed_forms() {
    let ogden = Term {
        value: |x| x.powf(1.3) / 1.3 + 0.01 * x.powi(5) + 0.1 * x.powf(-2.5),
        slope: |x| x.powf(0.3) + 0.05 * x.powi(4) - 0.25 * x.powf(-3.5),
        secant: |a, b| {
            power_secant(0.3, a, b) + 0.05 * power_secant(4.0, a, b)
                - 0.25 * power_secant(-3.5, a, b)
        },
    };
    ogden.assert_of_stretches(1e-11, |x| {
        x.powf(1.3) / 1.3 + 0.01 * x.powi(5) + 0.1 * x.powf(-2.5)
    });
}

#[test]
fn hencky_matches_its_closed_form() {
    HENCKY.assert_of_stretches(1e-11, |x| x.ln().powi(2));
}

#[test]
fn a_tension_split_is_exact_across_its_kink_at_any_scale() {
    let tension = Term {
        value: |x| x.max(0.0).powi(2),
        slope: |x| 2.0 * x.max(0.0),
        secant: |a, b| {
            if a == b {
                2.0 * f64::from(a >= 0.0)
            } else {
                2.0 * (a.max(0.0) - b.max(0.0)) / (a - b)
            }
        },
    };
    let shapes = [
        [1.0, -0.3, 0.5],
        [1.0, 1.0, -0.2],
        [-1.0, -1.0, 0.4],
        [1.0; 3],
        [-1.0; 3],
    ];
    let scaled = [1.0, 1e-6, 1e-20].map(|scale| shapes.map(|shape| shape.map(|x| scale * x)));
    let mut cases = tension.symmetric_cases(&scaled.concat(), &frames());
    let straddling = [[0.0; 3], [1.0, 1e-9, -3e-9], [-2e-13, 1.0, 1e-13]];
    cases.extend(tension.symmetric_cases(&straddling, &frames()[..1]));
    let formula = |v| of_eigenvalues::<3>(tensor(v), sum_of(|x| x.max(0.0).powi(2)));
    assert_jets(formula, &[], 1e-13, &cases);
}

#[test]
fn small_eigenvalues_may_be_added_to_one() {
    let shifted = Term {
        value: |x| (HENCKY.value)(1.0 + x),
        slope: |x| (HENCKY.slope)(1.0 + x),
        secant: |a, b| (HENCKY.secant)(1.0 + a, 1.0 + b),
    };
    let formula = |v| of_eigenvalues::<3>(tensor(v), sum_of(|x| (1.0 + x).ln().powi(2)));
    assert_jets(
        formula,
        &[],
        1e-11,
        &shifted.symmetric_cases(&spectra(0.0), &frames()),
    );
}
