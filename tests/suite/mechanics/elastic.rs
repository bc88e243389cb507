use approx::assert_abs_diff_eq;
use halofem::error::ModelError;
use halofem::expr::Vector;
use halofem::fem::Region;
use halofem::mechanics::*;
use nalgebra::Rotation3;

use super::*;
use crate::fem::faults::cause;
use crate::fem::{assembler, assert_consistent, assert_near, rough};

/// Compares with principal Cauchy stresses, for stretches along turned axes followed by a rotation.
fn check_finite_strain<M: Material + Clone>(
    material: M,
    principal: impl Fn([f64; 3], usize) -> f64,
) {
    for is_locking_free in [false, true] {
        let (mut model, u) = block::<3>();
        let solid = if is_locking_free {
            Solid::new(u).locking_free()
        } else {
            Solid::new(u)
        };
        let stress = solid.add(&mut model, "all", |_| material.clone()).unwrap();
        let mut assembler = assembler(&model);
        let [axes, turn] = [0.4, -1.1]
            .map(|angle| *Rotation3::from_euler_angles(angle, 0.3, 2.0 * angle).matrix());
        for stretches in [[1.0; 3], [1.5, 0.8, 0.8], [1.3, 0.7, 1.05]] {
            let x = uniform(
                &mut assembler,
                u,
                turn * diagonal(stretches) * axes - Matrix3::identity(),
            );
            let expected =
                turn * diagonal([0, 1, 2].map(|i| principal(stretches, i))) * turn.transpose();
            assert_near(&stress_at(&mut assembler, &stress, &x), &expected, 1e-11);
        }
        for size in [0.0, 0.03] {
            let x = rough(&assembler, size);
            assert_consistent(&mut assembler, &x);
        }
        let x = uniform(&mut assembler, u, diagonal([-1.5, 0.0, 0.0]));
        assert_eq!(
            cause(assembler.at(&x).unwrap().energy()),
            ModelError::BadCell { cell: 0 }
        );
    }
}

/// Ogden's principal stress for one term, without the volumetric part.
fn ogden(mu: f64, alpha: f64, stretches: [f64; 3], i: usize) -> f64 {
    let j: f64 = stretches.iter().product();
    let powers = stretches.map(|stretch| (stretch / j.cbrt()).powf(alpha));
    mu / j * (powers[i] - powers.iter().sum::<f64>() / 3.0)
}

#[test]
fn st_venant_kirchhoff_has_its_stresses() {
    // Both Lamé constants are 4.
    check_finite_strain(StVenantKirchhoff(LinearElastic::new(10.0, 0.25)), |s, i| {
        let green = s.map(|s| (s * s - 1.0) / 2.0);
        s[i] * s[i] * (4.0 * green.iter().sum::<f64>() + 8.0 * green[i]) / s.iter().product::<f64>()
    });
}

#[test]
fn neo_hooke_has_its_stresses() {
    check_finite_strain(NeoHookean::new(2.0, 7.0), |s, i| {
        let j: f64 = s.iter().product();
        (2.0 * (s[i] * s[i] - 1.0) + 7.0 * j.ln()) / j
    });
}

#[test]
fn mooney_rivlin_has_its_stresses() {
    check_finite_strain(MooneyRivlin::new(0.8, 0.3, 9.0), |s, i| {
        ogden(1.6, 2.0, s, i) + ogden(-0.6, -2.0, s, i) + 9.0 * (s.iter().product::<f64>() - 1.0)
    });
}

#[test]
fn ogden_has_its_stresses_at_repeated_stretches_too() {
    let terms = [(0.63, 1.3), (0.0012, 5.0), (-0.01, -2.0)];
    check_finite_strain(Ogden::new(terms, 9.0), |s, i| {
        terms
            .iter()
            .map(|&(mu, alpha)| ogden(mu, alpha, s, i))
            .sum::<f64>()
            + 9.0 * (s.iter().product::<f64>() - 1.0)
    });
}

fn ply() -> Orthotropic {
    Orthotropic::new([120.0, 10.0, 8.0], [0.3, 0.25, 0.4], [5.0, 4.0, 3.0])
}

#[test]
fn an_orthotropic_solid_has_its_constants_in_a_frame_per_cell() {
    let (mut model, u) = block::<3>();
    let axes = *Rotation3::from_euler_angles(0.2, -0.7, 1.1).matrix();
    let frame = model.per_cell(|_, _| [0, 1, 2].map(|i| [0, 1, 2].map(|j| axes[(i, j)])));
    let stress = Solid::new(u)
        .add(&mut model, "all", |p| ply().in_frame(p.cell(frame)))
        .unwrap();
    let mut assembler = assembler(&model);
    let shear = |a: f64, b: f64, c: f64| Matrix3::new(0.0, a, b, a, 0.0, c, b, c, 0.0);
    for (strain, expected) in [
        (diagonal([1.0, -0.3, -0.25]), diagonal([120.0, 0.0, 0.0])),
        (
            diagonal([-0.3 * 10.0 / 120.0, 1.0, -0.4]),
            diagonal([0.0, 10.0, 0.0]),
        ),
        (
            diagonal([-0.25 * 8.0 / 120.0, -0.4 * 8.0 / 10.0, 1.0]),
            diagonal([0.0, 0.0, 8.0]),
        ),
        (shear(0.5, 0.5, 0.5), shear(5.0, 4.0, 3.0)),
    ] {
        let x = uniform(&mut assembler, u, axes * strain * axes.transpose());
        let expected = axes * expected * axes.transpose();
        assert_near(&stress_at(&mut assembler, &stress, &x), &expected, 1e-11);
    }
}

#[test]
fn a_turned_ply_in_plane_stress_has_the_reduced_stiffness() {
    let (mut model, u) = block::<2>();
    let stress = Solid::new(u)
        .plane_stress()
        .add(&mut model, "all", |_| ply().turned(0.5))
        .unwrap();
    let mut assembler = assembler(&model);
    let axes = *Rotation3::from_euler_angles(0.0, 0.0, 0.5).matrix();
    let x = uniform(
        &mut assembler,
        u,
        axes * diagonal([1.0, 0.0, 0.0]) * axes.transpose(),
    );
    let reduced = diagonal([120.0, 0.3 * 10.0, 0.0]) / (1.0 - 0.3 * 0.3 * 10.0 / 120.0);
    assert_near(
        &stress_at(&mut assembler, &stress, &x),
        &(axes * reduced * axes.transpose()),
        1e-11,
    );
}

#[test]
fn following_pressure_acts_on_the_deformed_area() {
    let (mut model, u) = block::<3>();
    Solid::new(u)
        .add_following_pressure(&mut model, "xmax", |_| 2.0.into())
        .unwrap();
    let mut assembler = assembler(&model);
    let turn = *Rotation3::from_euler_angles(0.3, 0.9, -0.4).matrix();
    let x = uniform(
        &mut assembler,
        u,
        turn * diagonal([0.5, 2.0, 1.5]) - Matrix3::identity(),
    );
    let held = assembler.at(&x).unwrap().reaction(u, "xmax").unwrap();
    assert_near(&Vector3::from(held), &(turn * Vector3::x() * 6.0), 1e-12);
    assert_consistent(&mut assembler, &x);
}

#[test]
fn heat_flows_along_the_frame() {
    let frame = Tensor::from([[0.6, -0.8], [0.8, 0.6]]);
    let (law, gradient) = (
        Conduction::orthotropic([5.0, 2.0], frame),
        Vector::from([-0.8, 0.6]),
    );
    let flux = law.heat_flux(gradient);
    assert_abs_diff_eq!(
        &[0, 1].map(|i| flux[i].value().unwrap())[..],
        &[1.6, -1.2][..],
        epsilon = 1e-14
    );
    assert_abs_diff_eq!(law.energy(gradient).value().unwrap(), 1.0, epsilon = 1e-14);
}

#[test]
fn constants_out_of_range_are_named() {
    let (mut model, u) = block::<2>();
    let (solid, all, m) = (Solid::new(u), &Region::ALL, &mut model);
    let unstable = Orthotropic::new([1.0; 3], [0.6; 3], [1.0; 3]);
    for (result, words) in [
        (
            solid.add(m, all, |_| LinearElastic::new(1.0, 0.5)),
            "Poisson's ratio must be above -1 and below 0.5, but is 0.5",
        ),
        (
            solid.add(m, all, |_| LinearElastic::new(f64::NAN, 0.3)),
            "Young's modulus",
        ),
        (solid.add(m, all, |_| unstable), "ν₂₃"),
        (
            solid.add(m, all, |_| ply().in_frame(2.0 * Tensor::identity())),
            "orthonormal",
        ),
        (
            solid.add(m, all, |_| Ogden::new([(1.0, -2.0)], 1.0)),
            "shear modulus",
        ),
        (
            solid
                .plane_stress()
                .add(m, all, |_| NeoHookean::new(1.0, 1.0)),
            "linear elasticity only",
        ),
        (solid.add(m, "xmin", |_| ply()), "needs 2-D cells"),
    ] {
        let message = cause(result).to_string();
        assert!(message.contains(words), "{message}");
    }
}
