use approx::assert_abs_diff_eq;
use halofem::mechanics::{J2Plasticity, LinearElastic, Solid};

use super::*;
use crate::fem::faults::cause;
use crate::fem::{assembler, assert_consistent, assert_near, dense_jacobian, rough};

/// Its shear modulus is 400, and it yields in shear at 2 and then hardens by a third of 300.
fn steel() -> J2Plasticity {
    J2Plasticity::new(
        LinearElastic::new(1000.0, 0.25),
        2.0 * 3.0_f64.sqrt(),
        300.0,
    )
}

#[test]
fn shear_yields_hardens_unloads_and_yields_backwards() {
    let (mut model, u) = block::<2>();
    let plastic = Solid::new(u)
        .locking_free()
        .add_plastic(&mut model, "all", |_| steel())
        .unwrap();
    let equivalent = model
        .expression("all", |p| p.updated(plastic.equivalent_strain))
        .unwrap();
    let mut assembler = assembler(&model);
    // Beyond yield the slope is 1 / (1/400 + 1/100) = 80.
    for (shear, stress, flow) in [
        (0.004, 1.6, 0.0),
        (0.03, 4.0, 0.02),
        (0.025, 2.0, 0.02),
        (0.0, -4.8, 0.028),
    ] {
        let x = uniform(
            &mut assembler,
            u,
            Matrix3::new(0.0, shear, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
        );
        assert_abs_diff_eq!(
            stress_at(&mut assembler, &plastic.stress, &x)[(0, 1)],
            stress,
            epsilon = 1e-11
        );
        let state = assembler.at(&x).unwrap();
        assert_abs_diff_eq!(
            state.reaction(u, "ymax").unwrap()[0],
            stress,
            epsilon = 1e-11
        );
        assert_abs_diff_eq!(
            state.integral(&equivalent).unwrap(),
            flow / 3.0_f64.sqrt(),
            epsilon = 1e-13
        );
        assembler.commit(&x).unwrap();
    }
}

#[test]
fn the_tangent_is_elastic_at_rest_and_after_a_step_and_consistent_in_flow() {
    let ((mut plastic, u), (mut elastic, v)) = (block::<3>(), block::<3>());
    Solid::new(u)
        .add_plastic(&mut plastic, "all", |_| steel())
        .unwrap();
    Solid::new(v)
        .add(&mut elastic, "all", |_| LinearElastic::new(1000.0, 0.25))
        .unwrap();
    let (mut plastic, mut elastic) = (assembler(&plastic), assembler(&elastic));
    let (rest, x) = (zeros(&plastic), rough(&plastic, 0.02));
    let stiffness = dense_jacobian(&mut elastic, &rest);
    assert_near(&dense_jacobian(&mut plastic, &rest), &stiffness, 1e-10);
    assert!((dense_jacobian(&mut plastic, &x) - &stiffness).norm() > 0.1 * stiffness.norm());
    assert_consistent(&mut plastic, &x);
    plastic.commit(&x).unwrap();
    assert_near(&dense_jacobian(&mut plastic, &x), &stiffness, 1e-10);
}

#[test]
fn a_refused_material_adds_nothing() {
    let (mut model, u) = block::<2>();
    let soft = J2Plasticity::new(LinearElastic::new(1.0, 0.3), -1.0, 0.0);
    let refused = cause(Solid::new(u).add_plastic(&mut model, "all", |_| soft));
    assert_eq!(
        refused.to_string(),
        "the yield stress must be positive, but is -1"
    );
    assert!(
        Solid::new(u)
            .plane_stress()
            .add_plastic(&mut model, "all", |_| steel())
            .is_err()
    );
    Solid::new(u)
        .add_plastic(&mut model, "all", |_| steel())
        .unwrap();
    assembler(&model);
}
