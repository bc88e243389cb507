//! A real material against its closed forms.

use approx::assert_relative_eq;
use nalgebra::{Matrix3, SMatrix};

use super::{back_ends, compile, evaluate, scattered};
use crate::expr::{Scalar, Tape, Tensor, derivative, directional, gradient, hessian};

const MU: f64 = 0.8;
const LAMBDA: f64 = 1.7;

/// With μ and λ as the parameters.
fn energy(f: Tensor<3>) -> Scalar {
    let (mu, lambda) = (Scalar::parameter(0), Scalar::parameter(1));
    let log_j = f.determinant().ln();
    mu / 2.0 * (f.norm_squared() - 3.0) - mu * log_j + lambda / 2.0 * log_j.powi(2)
}

fn deformation(grad_u: &[Scalar]) -> Tensor<3> {
    Tensor::identity() + Tensor::from_fn(|i, j| grad_u[3 * i + j])
}

fn stress_and_energy() -> Tape {
    compile(9, |v| {
        let energy = energy(deformation(v));
        [gradient(energy, v), vec![energy]].concat()
    })
}

fn tangent() -> Tape {
    compile(9, |v| hessian(energy(deformation(v)), v))
}

fn exact_stress(f: Matrix3<f64>) -> Matrix3<f64> {
    MU * f + (LAMBDA * f.determinant().ln() - MU) * f.try_inverse().unwrap().transpose()
}

fn exact_tangent(f: Matrix3<f64>) -> SMatrix<f64, 9, 9> {
    let (inverse, log_j) = (f.try_inverse().unwrap(), f.determinant().ln());
    let curvature = SMatrix::from_fn(|row, column| {
        let (i, j, k, l) = (row / 3, row % 3, column / 3, column % 3);
        LAMBDA * inverse[(j, i)] * inverse[(l, k)]
            + (MU - LAMBDA * log_j) * inverse[(j, k)] * inverse[(l, i)]
    });
    MU * SMatrix::<f64, 9, 9>::identity() + curvature
}

#[track_caller]
fn assert_rows<const R: usize, const C: usize>(found: &[f64], exact: SMatrix<f64, R, C>) {
    let rows = exact.transpose();
    assert_relative_eq!(found, rows.as_slice(), epsilon = 1e-13);
}

/// Calls `check` with the displacement gradient and the outputs at many points.
fn check_outputs<const M: usize>(tape: &Tape, check: impl Fn(Matrix3<f64>, [f64; M])) {
    let points = scattered::<9>(70, -0.25, 0.25);
    for back_end in back_ends() {
        for (point, found) in points
            .iter()
            .zip(evaluate(back_end, tape, &[MU, LAMBDA], &points))
        {
            check(Matrix3::from_row_slice(point), found);
        }
    }
}

#[test]
fn energy_and_stress_match() {
    check_outputs(&stress_and_energy(), |grad_u, found: [f64; 10]| {
        let f = Matrix3::identity() + grad_u;
        let log_j = f.determinant().ln();
        let energy =
            MU / 2.0 * (f.norm_squared() - 3.0) - MU * log_j + LAMBDA / 2.0 * log_j.powi(2);
        assert_relative_eq!(found[9], energy, epsilon = 1e-14);
        assert_rows(&found[..9], exact_stress(f));
    });
}

#[test]
fn tangent_matches() {
    check_outputs(&tangent(), |grad_u, found: [f64; 81]| {
        let exact = exact_tangent(Matrix3::identity() + grad_u);
        assert_rows(&found, exact);
    });
}

#[test]
fn tangent_times_a_varying_direction_matches() {
    let tape = compile(9, |v| {
        directional(&gradient(energy(deformation(v)), v), v, v)
    });
    check_outputs(&tape, |grad_u, found: [f64; 9]| {
        let direction = SMatrix::<f64, 9, 1>::from_column_slice(grad_u.transpose().as_slice());
        let exact = exact_tangent(Matrix3::identity() + grad_u) * direction;
        assert_rows(&found, exact);
    });
}

#[test]
fn derivative_gives_the_stress_at_constant_and_repeated_entries() {
    let tape = compile(9, |v| {
        let [zero, one] = [0.0, 1.0].map(Scalar::from);
        let f = [
            [1.0 + v[0], v[1], zero],
            [v[1], 1.0 + v[0], -v[1]],
            [zero, zero, one],
        ];
        derivative(energy, Tensor::from(f)).entries().collect()
    });
    check_outputs(&tape, |grad_u, found: [f64; 9]| {
        let (a, b) = (1.0 + grad_u[(0, 0)], grad_u[(0, 1)]);
        let exact = exact_stress(Matrix3::new(a, b, 0.0, b, a, -b, 0.0, 0.0, 1.0));
        assert_rows(&found, exact);
    });
}

#[test]
fn an_inverted_cell_gives_nan() {
    let mut inverted = [0.0; 9];
    inverted[0] = -2.0;
    for back_end in back_ends() {
        let found: Vec<[f64; 10]> =
            evaluate(back_end, &stress_and_energy(), &[MU, LAMBDA], &[inverted]);
        assert!(found[0].iter().all(|value| value.is_nan()));
    }
}

#[test]
fn tapes_are_short_and_their_frames_fit_in_cache() {
    let (instructions, stores) = stress_and_energy().cost();
    assert!(
        instructions <= 65 && stores <= 26,
        "{instructions}, {stores}"
    );
    let (instructions, stores) = tangent().cost();
    assert!(
        instructions <= 120 && stores <= 75,
        "{instructions}, {stores}"
    );
    assert!(tangent().frame_len() <= 64, "{}", tangent().frame_len());
}
