//! Unused sides and norms at zero, against derivatives worked by hand.

use super::routes::{Jet, assert_jets, diagonal};
use crate::expr::{Scalar, Vector};

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

/// Each case is x with the value and two derivatives.
#[track_caller]
fn assert_curve(formula: impl Fn(Scalar) -> Scalar, parameters: &[f64], cases: &[[f64; 4]]) {
    let case = |&[x, value, first, second]: &[f64; 4]| ([x], (value, [first], [[second]]));
    let cases: Vec<_> = cases.iter().map(case).collect();
    assert_jets(|v| formula(v[0]), parameters, 1e-14, &cases);
}

#[test]
fn an_unused_side_reaches_no_derivative() {
    let flat = |x| [x, 0.0, 0.0, 0.0];
    let cases = [flat(0.0), flat(-1.0), flat(-INFINITY), [1.0, 0.0, 1.0, 1.0]];
    assert_curve(|x| x.greater_than(0.0).select(x * x.ln(), 0.0), &[], &cases);
    assert_curve(|x| x.at_most(0.0).select(0.0, x * x.ln()), &[], &cases);
    let constant_nan = |x: Scalar| x.at_least(0.0).select(x * x, NAN * x * x);
    assert_curve(
        constant_nan,
        &[],
        &[[3.0, 9.0, 6.0, 2.0], [-1.0, NAN, NAN, NAN]],
    );
}

#[test]
fn nan_in_a_condition_or_on_the_used_side_spreads() {
    let spoilt = [[-1.0, NAN, NAN, NAN]];
    let formulas: [fn(Scalar) -> Scalar; 5] = [
        |x| x.ln().at_least(0.0).select(x * x, x.exp()),
        |x| (x.less_than(0.0) | x.ln().less_than(0.0)).select(x * x, 0.0),
        |x| (x.at_least(0.0) & !x.ln().less_than(0.0)).select(0.0, x * x),
        |x| x.less_than(0.0).select(x.sqrt(), x),
        |x| x.sqrt().max(1.0),
    ];
    for formula in formulas {
        assert_curve(formula, &[], &spoilt);
    }
}

#[test]
fn a_value_may_be_shared_by_several_branches_and_the_outside() {
    let formula = |x: Scalar| {
        let cube = x.powi(3);
        let root = cube.cbrt().sqrt();
        cube + x.at_least(1.0).select(root * cube, 0.0) + x.at_least(4.0).select(root, x)
    };
    let cases = [
        [-1.0, -2.0, 4.0, -6.0],
        [0.0, 0.0, 1.0, 0.0],
        [1.0, 3.0, 7.5, 14.75],
        [4.0, 194.0, 160.25, 94.0 - 1.0 / 32.0],
    ];
    let cases = cases.map(|[x, value, first, second]| ([x], (value, [first], [[second]])));
    assert_jets(|v| formula(v[0]), &[], 1e-12, &cases);
}

#[test]
fn an_inner_condition_may_be_nan_where_it_is_unused() {
    let formula = |x: Scalar| {
        let inner = x.ln().greater_than(0.0).select((x - 1.0).sqrt(), x.recip());
        x.greater_than(0.0).select(inner, x * x).powi(2)
    };
    let cases = [
        [-1.0, 1.0, -4.0, 12.0],
        [0.0, 0.0, 0.0, 0.0],
        [1.0, 1.0, -2.0, 6.0],
        [5.0, 4.0, 1.0, 0.0],
    ];
    assert_curve(formula, &[], &cases);
}

#[test]
fn parameters_and_constants_may_decide() {
    let divided = |x: Scalar, by: Scalar| by.greater_than(0.0).select(x * x / by, x);
    let by_parameter = |x| divided(x, Scalar::parameter(0));
    assert_curve(by_parameter, &[0.0], &[[3.0, 3.0, 1.0, 0.0]]);
    assert_curve(by_parameter, &[2.0], &[[3.0, 4.5, 3.0, 1.0]]);
    assert_curve(by_parameter, &[NAN], &[[3.0, NAN, NAN, NAN]]);
    assert_curve(|x| divided(x, 0.0.into()), &[], &[[3.0, 3.0, 1.0, 0.0]]);
    assert_curve(|x| divided(x, 2.0.into()), &[], &[[3.0, 4.5, 3.0, 1.0]]);
    assert_curve(|x| divided(x, NAN.into()), &[], &[[3.0, NAN, NAN, NAN]]);
}

#[test]
fn an_unused_input_may_be_nan() {
    let formula =
        |v: Vector<2>| v[0] * v[0] + v[0].less_than(0.0).select((v[0] * v[1]).powi(2), 0.0);
    let jet = (9.0, [6.0, 0.0], diagonal([2.0, 0.0]));
    assert_jets(
        formula,
        &[],
        0.0,
        &[([3.0, NAN], jet), ([3.0, INFINITY], jet)],
    );
}

#[test]
fn min_and_max_hide_infinite_slopes_before_and_after_them() {
    let cases = [[0.0, 1.0, 0.0, 0.0], [4.0, 2.0, 0.25, -1.0 / 32.0]];
    assert_curve(|x| x.sqrt().max(1.0), &[], &cases);
    assert_curve(|x| -(-x.sqrt()).min(-1.0), &[], &cases);
    assert_curve(|x| x.recip().min(2.0), &[], &[[0.0, 2.0, 0.0, 0.0]]);
    assert_curve(
        |x| x.max(0.0).sqrt(),
        &[],
        &[[-1.0, 0.0, 0.0, 0.0], cases[1]],
    );
    assert_curve(|x| x.max(0.0).powf(1.5), &[], &[[-1.0, 0.0, 0.0, 0.0]]);
}

#[test]
fn a_norm_is_flat_at_zero_and_finite_near_it() {
    let flat: Jet<2> = (0.0, [0.0; 2], diagonal([0.0; 2]));
    let cone = (2.0, [0.0, 1.0], diagonal([0.5, 0.0]));
    let cases = [
        ([0.0; 2], flat),
        ([1e-110, 1e-155], flat),
        ([0.0, 2.0], cone),
    ];
    assert_jets(Vector::norm, &[], 1e-15, &cases);
    let tiny = [0.0, 1e-30, 1e-59, 1e-61, 1e-110].map(|x| ([x, -x], flat));
    assert_jets(|v| v.norm().powi(3), &[], 1e-15, &tiny);
}

#[test]
fn squares_of_a_norm_have_their_exact_curvature_at_zero() {
    let squares: [fn(Scalar, Scalar) -> Scalar; 6] = [
        |n, k| k * n.powi(2),
        |n, k| k * (n * n),
        |n, k| 0.5 * k * n * 2.0 * n,
        |n, k| (n * k.sqrt()).powf(2.0),
        |n, k| (n / k).powi(2) * k.powi(3),
        |n, k| -n * (k * -n),
    ];
    let cases = [([0.0, 0.0, 4.0], (0.0, [0.0; 3], diagonal([8.0, 8.0, 0.0])))];
    for square in squares {
        let norm = |v: Vector<3>| Vector::from([v[0], v[1]]).norm();
        assert_jets(|v| square(norm(v), v[2]), &[], 0.0, &cases);
        assert_jets(
            |v| square(norm(v), Scalar::parameter(0)),
            &[4.0],
            0.0,
            &cases,
        );
    }
}
