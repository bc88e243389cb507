//! Laws with a norm and a threshold, on both sides of it and at zero.

use approx::assert_relative_eq;
use nalgebra::Matrix3;

use super::routes::{Jet, assert_jets, diagonal, forward};
use super::{back_ends, compile, evaluate, scattered};
use crate::expr::{Scalar, Tensor, Vector, gradient, hessian};

const BULK: f64 = 5.0;
const SHEAR: f64 = 2.0;
const YIELD: f64 = 0.5;
const HARDENING: f64 = 0.7;

/// The incremental energy of J2 plasticity with linear hardening.
fn j2(grad_u: &[Scalar], plastic_strain: Tensor<3>, accumulated: Scalar) -> Scalar {
    let [bulk, shear, initial, hardening] = [0, 1, 2, 3].map(Scalar::parameter);
    let strain = Tensor::from_fn(|i, j| grad_u[3 * i + j]).symmetric();
    let trial = strain.deviatoric() - plastic_strain;
    let excess = 6f64.sqrt() * shear * trial.norm() - (initial + hardening * accumulated);
    let relaxed = excess * excess / (2.0 * (3.0 * shear + hardening));
    bulk / 2.0 * strain.trace().powi(2) + shear * trial.norm_squared()
        - excess.greater_than(1e-12).select(relaxed, 0.0)
}

/// The radial return from a virgin state, and its consistent tangent.
fn radial_return(grad_u: &[f64; 9]) -> Jet<9> {
    let strain = Matrix3::from_row_slice(grad_u).symmetric_part();
    let (trace, identity) = (strain.trace(), Matrix3::identity());
    let trial = strain - trace / 3.0 * identity;
    let mises = 6f64.sqrt() * SHEAR * trial.norm();
    let flow = (mises - YIELD).max(0.0) / (3.0 * SHEAR + HARDENING);
    let (mut scale, mut softening, mut normal) = (1.0, 0.0, Matrix3::zeros());
    if flow > 0.0 {
        scale -= 3.0 * SHEAR * flow / mises;
        softening = 1.0 / (1.0 + HARDENING / (3.0 * SHEAR)) - (1.0 - scale);
        normal = trial.normalize();
    }
    let energy = BULK / 2.0 * trace * trace
        + SHEAR * (scale * trial).norm_squared()
        + (YIELD + 0.5 * HARDENING * flow) * flow;
    let stress = BULK * trace * identity + 2.0 * SHEAR * scale * trial;
    let tangent = |a: usize, b: usize| {
        let volumetric = identity[a] * identity[b];
        let symmetric = 0.5 * (f64::from(a == b) + f64::from(a == b % 3 * 3 + b / 3));
        BULK * volumetric + 2.0 * SHEAR * scale * (symmetric - volumetric / 3.0)
            - 2.0 * SHEAR * softening * normal[a] * normal[b]
    };
    let row = |a| std::array::from_fn(|b| tangent(a, b));
    (
        energy,
        std::array::from_fn(|a| stress[a]),
        std::array::from_fn(row),
    )
}

#[test]
fn j2_has_the_elastic_tangent_at_zero_strain_and_the_consistent_one_beyond_yield() {
    let pressure = [0.5, 0.0, 0.0, 0.0, 0.5, 0.0, 0.0, 0.0, 0.5];
    let points = [
        vec![[0.0; 9], pressure],
        scattered(5, -0.01, 0.01),
        scattered(5, -0.3, 0.3),
    ];
    let cases: Vec<_> = points
        .iter()
        .flatten()
        .map(|x| (*x, radial_return(x)))
        .collect();
    let virgin = |v: Vector<9>| {
        j2(
            &v.entries().collect::<Vec<_>>(),
            Tensor::zeros(),
            0.0.into(),
        )
    };
    assert_jets(virgin, &[BULK, SHEAR, YIELD, HARDENING], 1e-13, &cases);
}

#[test]
fn the_tapes_of_j2_are_short() {
    let energy = |v: &[Scalar]| {
        let plastic_strain = Tensor::from_fn(|i, j| v[9 + if i == j { i } else { 2 + i + j }]);
        j2(v, plastic_strain, v[15])
    };
    let stress = compile(16, |v| {
        [gradient(energy(v), &v[..9]), vec![energy(v)]].concat()
    });
    let tangent = compile(16, |v| hessian(energy(v), &v[..9]));
    let instructions = [stress.cost().0, tangent.cost().0];
    assert!(
        instructions[0] <= 80 && instructions[1] <= 125,
        "{instructions:?}"
    );
}

/// A separation with its traction and stiffness.
type Response = ([f64; 2], [f64; 2], [[f64; 2]; 2]);

#[track_caller]
fn assert_interface(law: impl Fn(Vector<2>) -> Vector<2>, cases: &[Response]) {
    let tape = compile(2, |v| {
        let traction: Vec<_> = law(Vector::from([v[0], v[1]])).entries().collect();
        let rows = traction.iter().flat_map(|&t| gradient(t, v)).collect();
        [forward(&traction, v), rows, traction].concat()
    });
    for back_end in back_ends() {
        for &(point, traction, [[a, b], [c, d]]) in cases {
            let found: Vec<[f64; 10]> = evaluate(back_end, &tape, &[], &[point]);
            let expected = [a, c, b, d, a, b, c, d, traction[0], traction[1]];
            assert_relative_eq!(found[0][..], expected[..], epsilon = 1e-13);
        }
    }
}

#[test]
fn coulomb_friction_sticks_at_zero_slip() {
    let (stiffness, limit) = (10.0, 3.0);
    let return_map = |slip: Vector<2>| {
        let trial = stiffness * slip;
        trial
            .norm()
            .at_most(limit)
            .select(trial, limit * trial / trial.norm())
    };
    let stuck = diagonal([stiffness; 2]);
    let cases = [
        ([0.0; 2], [0.0; 2], stuck),
        ([0.1, -0.2], [1.0, -2.0], stuck),
        ([0.0, 2.0], [0.0, limit], diagonal([limit / 2.0, 0.0])),
    ];
    assert_interface(return_map, &cases);
}

#[test]
fn a_bilinear_cohesive_law_is_elastic_at_zero_opening() {
    let (stiffness, onset, failure) = (10.0, 1.0, 3.0);
    let law = |jump: Vector<2>| {
        let opening = Vector::from([jump[0].max(0.0), jump[1]]);
        let size = opening.norm();
        let softening = failure * (size - onset) / (size * (failure - onset));
        let damage = size.greater_than(onset).select(softening.min(1.0), 0.0);
        stiffness * (jump - damage * opening)
    };
    let elastic = diagonal([stiffness; 2]);
    // At a size of 2 the traction is 5, so the secant is 2.5, and the slope along the jump is -5.
    let mixed = [
        [2.5 - 7.5 * 0.36, -7.5 * 0.48],
        [-7.5 * 0.48, 2.5 - 7.5 * 0.64],
    ];
    let cases = [
        ([0.0; 2], [0.0; 2], elastic),
        ([-2.0, 0.0], [-20.0, 0.0], elastic),
        ([1.2, 1.6], [3.0, 4.0], mixed),
        ([4.0, 1.0], [0.0; 2], diagonal([0.0; 2])),
    ];
    assert_interface(law, &cases);
}
