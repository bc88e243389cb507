//! Functions of eigenvalues against the same functions of invariants, and their limits.

mod closed_forms;

use super::routes::{assert_jets, forward, jets};
use super::{compile, evaluate, inputs, scattered};
use crate::error::ExprError;
use crate::expr::{
    Function, Scalar, Tensor, Vector, derivative, gradient, hessian, of_eigenvalues,
    of_principal_stretches,
};

fn tensor<const D: usize, const N: usize>(v: Vector<N>) -> Tensor<D> {
    Tensor::from_fn(|i, j| v[D * i + j])
}

fn sum_of<const D: usize>(term: impl Fn(Scalar) -> Scalar) -> impl Fn([Scalar; D]) -> Scalar {
    move |values| values.into_iter().map(&term).sum()
}

/// Compares the jets of two formulas.
#[track_caller]
fn assert_same<const N: usize>(
    points: &[[f64; N]],
    spectral: impl Fn(Vector<N>) -> Scalar,
    invariant: impl Fn(Vector<N>) -> Scalar,
) {
    let expected = jets(invariant, &[0.8], points)
        .into_iter()
        .map(|jets| jets[0]);
    let cases: Vec<_> = points.iter().copied().zip(expected).collect();
    assert_jets(spectral, &[0.8], 1e-10, &cases);
}

/// Ogden's energy with exponents 2 and -2, which is that of Mooney and Rivlin.
fn ogden(f: Tensor<3>, temperature: Scalar) -> Scalar {
    of_principal_stretches(f, |stretches| {
        let j = stretches[0] * stretches[1] * stretches[2];
        let powers = |alpha: Scalar| sum_of(|x| (x / j.cbrt()).powf(alpha))(stretches);
        Scalar::parameter(0) * temperature.exp() * powers(2.0.into())
            + 0.3 * powers((-2.0).into())
            + 10.0 * (j - 1.0 - temperature).powi(2)
    })
}

fn mooney_rivlin(f: Tensor<3>, temperature: Scalar) -> Scalar {
    let j = f.determinant();
    Scalar::parameter(0) * temperature.exp() * j.powf(-2.0 / 3.0) * f.norm_squared()
        + 0.3 * j.powf(-4.0 / 3.0) * f.cofactor().norm_squared()
        + 10.0 * (j - 1.0 - temperature).powi(2)
}

/// Displacement gradients of every size.
fn displacements<const N: usize>() -> Vec<[f64; N]> {
    let of_size = |k| scattered(8, -0.3 * 0.1f64.powi(k), 0.3 * 0.1f64.powi(k));
    (0..17).flat_map(of_size).chain([[0.0; N]]).collect()
}

#[test]
fn ogden_with_squares_matches_the_invariant_form() {
    let f = |v| Tensor::identity() + tensor(v);
    assert_same::<9>(
        &displacements(),
        |v| ogden(f(v), 0.1.into()),
        |v| mooney_rivlin(f(v), 0.1.into()),
    );
}

#[test]
fn structural_zeros_and_captured_fields_keep_derivatives_exact() {
    let f = |v: Vector<6>, hoop: Scalar| {
        let mut f = Tensor::from_fn(|i, j| {
            if i < 2 && j < 2 {
                v[2 * i + j]
            } else {
                0.0.into()
            }
        });
        f[(2, 2)] = hoop;
        Tensor::identity() + f
    };
    for share in [0.0, 1.0] {
        let f = |v: Vector<6>| f(v, share * v[4]);
        assert_same(
            &displacements(),
            |v| ogden(f(v), v[5]),
            |v| mooney_rivlin(f(v), v[5]),
        );
    }
}

#[test]
fn a_stress_and_its_jacobian_are_exact_where_most_entries_are_constants() {
    let tape = compile(2, |v| {
        let mut f = Tensor::identity();
        (f[(0, 0)], f[(0, 1)]) = (1.0 + v[0], v[1]);
        let error = derivative(|f| ogden(f, v[1]) - mooney_rivlin(f, v[1]), f);
        let error: Vec<_> = error.entries().collect();
        [forward(&error, v), error].concat()
    });
    for errors in evaluate::<2, 27>(pulp::Arch::new(), &tape, &[0.8], &displacements()) {
        assert!(errors.iter().all(|error| error.abs() < 1e-10), "{errors:?}");
    }
}

#[test]
fn functions_with_corners_or_poles_between_the_eigenvalues_are_exact() {
    let points = [
        [1.0, 0.0, 0.0, -1.0],
        [0.3, 0.7, 0.1, -0.5],
        [2.0, 0.1, 0.1, 2.0],
    ];
    let symmetric = |v| tensor::<2, 4>(v).symmetric();
    assert_same(
        &points,
        |v| of_eigenvalues(tensor(v), |[a, b]| a.max(b)),
        |v| 0.5 * symmetric(v).trace() + 0.5f64.sqrt() * symmetric(v).deviatoric().norm(),
    );
    assert_same(
        &points,
        |v| of_eigenvalues::<2>(tensor(v), sum_of(Scalar::recip)),
        |v| symmetric(v).inverse().trace(),
    );
}

#[test]
fn an_inverted_or_flat_deformation_gives_nan() {
    let spoilt = (f64::NAN, [f64::NAN; 4], [[f64::NAN; 4]; 4]);
    let cases = [[-1.0, 0.0, 0.0, 1.0], [1.0, 2.0, 2.0, 4.0], [f64::NAN; 4]].map(|f| (f, spoilt));
    assert_jets(
        |v| of_principal_stretches(tensor(v), |[a, b]| a + b),
        &[],
        0.0,
        &cases,
    );
}

#[test]
fn only_a_third_derivative_by_the_tensor_is_an_error() {
    let energy = |a: Scalar, t: Scalar| {
        of_eigenvalues(
            Tensor::from([[a, 1.0.into()], [1.0.into(), -a]]),
            sum_of(|x| (t * x).powi(4)),
        )
    };
    let slope = |a, t| derivative(|a| energy(a, t), a);
    let third_derivatives: [&dyn Fn(&[Scalar]) -> _; 3] = [
        &|v| hessian(slope(v[0], v[1]), v),
        &|v| gradient(hessian(energy(v[0], v[1]), v)[0], v),
        &|v| {
            vec![derivative(
                |a| derivative(|a| slope(a, v[1]), a),
                0.0.into(),
            )]
        },
    ];
    for formula in third_derivatives {
        let error = Function::trace(|| formula(&inputs(2))).unwrap_err();
        assert_eq!(error, ExprError::ThirdDerivative.into());
    }

    // The energy is 2 t⁴ (a² + 1)².
    let entropy = |v: Vector<2>| derivative(|t| energy(v[0], t), v[1]);
    let jet = (32.0, [64.0, 96.0], [[128.0, 192.0], [192.0, 192.0]]);
    assert_jets(entropy, &[], 1e-12, &[([1.0, 1.0], jet)]);
}

#[test]
fn structural_zeros_shorten_the_tape() {
    let instructions = |size: usize| {
        let tangent = compile(9, |v| {
            let grad_u = Tensor::<3>::from_fn(|i, j| v[3 * i + j] * f64::from(i.max(j) < size));
            hessian(
                of_principal_stretches(Tensor::identity() + grad_u, sum_of(|x| x.ln().powi(2))),
                v,
            )
        });
        tangent.cost().0
    };
    let found = [instructions(2), instructions(3)];
    assert!(found[0] <= 235 && found[1] <= 1300, "{found:?}");
}
