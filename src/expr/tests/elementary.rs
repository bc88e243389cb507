//! Accuracy and special values of the functions that a tape computes by itself.

use super::{back_ends, compile, evaluate, scattered};
use crate::expr::Scalar;

const SPECIAL: [f64; 18] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    -2.5,
    3.0,
    5e-324,
    1e-310,
    f64::MIN_POSITIVE,
    f64::MAX,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
    706.9,
    709.7,
    710.0,
    -708.5,
    -746.0,
];

fn assert_within_ulps(
    ulps: u64,
    traced: impl Fn(Scalar, Scalar) -> Scalar,
    plain: impl Fn(f64, f64) -> f64,
    points: &[[f64; 2]],
) {
    let tape = compile(2, |v| vec![traced(v[0], v[1])]);
    for back_end in back_ends() {
        for (&[x, y], [found]) in points.iter().zip(evaluate(back_end, &tape, &[], points)) {
            let expected = plain(x, y);
            let allowed = if expected.is_normal() { ulps } else { 0 };
            assert!(
                found.to_bits().abs_diff(expected.to_bits()) <= allowed
                    || (found.is_nan() && expected.is_nan()),
                "{found:e} for {expected:e} at ({x:e}, {y:e}) on {back_end:?}"
            );
        }
    }
}

fn special_pairs() -> Vec<[f64; 2]> {
    SPECIAL
        .iter()
        .flat_map(|&y| SPECIAL.map(|x| [x, y]))
        .collect()
}

/// Arguments from -`limit` to `limit` for each limit, put through `map`.
fn at_scales(limits: &[f64], map: impl Fn([f64; 2]) -> [f64; 2]) -> Vec<[f64; 2]> {
    limits
        .iter()
        .flat_map(|&limit| scattered(20_000, -limit, limit))
        .map(map)
        .collect()
}

#[test]
fn ln_is_within_one_ulp() {
    let points = at_scales(&[1e-9, 0.01, 1.0, 745.0], |[x, y]| {
        [x.exp() * (1.0 + 1e-12 * y), 0.0]
    });
    assert_within_ulps(
        1,
        |x, _| x.ln(),
        |x, _| x.ln(),
        &[points, special_pairs()].concat(),
    );
}

#[test]
fn exp_is_within_one_ulp() {
    let points = at_scales(&[1e-9, 1.0, 30.0, 750.0], |point| point);
    assert_within_ulps(
        1,
        |x, _| x.exp(),
        |x, _| x.exp(),
        &[points, special_pairs()].concat(),
    );
}

#[test]
fn powers_with_moderate_exponents_are_within_three_ulps() {
    let points = at_scales(&[0.01, 1.0, 10.0], |[x, y]| {
        [(x * x * x / 10.0 + x).exp(), y]
    });
    assert_within_ulps(3, Scalar::powf, f64::powf, &points);
}

#[test]
fn powers_of_special_values_follow_std() {
    // The error grows with the exponent, which here reaches 746.
    assert_within_ulps(100, Scalar::powf, f64::powf, &special_pairs());
}

#[test]
fn roots_and_reciprocals_of_special_values_are_exact() {
    assert_within_ulps(0, |x, _| x.sqrt(), |x, _| x.sqrt(), &special_pairs());
    assert_within_ulps(0, |x, _| x.recip(), |x, _| x.recip(), &special_pairs());
    assert_within_ulps(0, |x, _| x.abs(), |x, _| x.abs(), &special_pairs());
}

#[test]
fn min_and_max_keep_a_nan() {
    let tape = compile(2, |v| vec![v[0].min(v[1]), v[0].max(v[1])]);
    let points = special_pairs();
    for back_end in back_ends() {
        for (&[x, y], [min, max]) in points.iter().zip(evaluate(back_end, &tape, &[], &points)) {
            if x.is_nan() || y.is_nan() {
                assert!(min.is_nan() && max.is_nan());
            } else {
                assert_eq!([min, max], [x.min(y), x.max(y)]);
            }
        }
    }
}

#[test]
fn a_special_lane_changes_no_bit_of_the_others() {
    let tape = compile(1, |v| vec![v[0].ln(), v[0].exp(), v[0].powf(1.7)]);
    let ordinary = scattered::<1>(4096, 0.1, 5.0);
    let mut mixed = ordinary.clone();
    mixed
        .iter_mut()
        .step_by(8)
        .for_each(|point| *point = [f64::NAN]);
    for back_end in back_ends() {
        let alone: Vec<[f64; 3]> = evaluate(back_end, &tape, &[], &ordinary);
        let together: Vec<[f64; 3]> = evaluate(back_end, &tape, &[], &mixed);
        assert!((0..alone.len()).all(|k| k % 8 == 0 || alone[k] == together[k]));
    }
}
