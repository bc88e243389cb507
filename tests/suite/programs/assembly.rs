use std::f64::consts::PI;

use nalgebra::{Matrix3, Vector3};
use serde_json::json;

use super::{assert_close, build, json_lines};
use crate::launch::{mpirun, quick_or_full};

#[test]
fn the_benchmark_gives_dolfinxs_energies_and_norms() {
    let table = [
        (
            "neohooke-tet10",
            206_763,
            17_061_129,
            0.0103978991906940,
            0.0155147567427977,
            168.731557849,
        ),
        (
            "poisson-tet4",
            274_625,
            4_018_753,
            0.0026810056897968,
            0.0021769918725136,
            51.2684306925,
        ),
        (
            "neohooke-tet4",
            352_947,
            15_369_273,
            0.0103967129669112,
            0.0109699385483610,
            154.184880825,
        ),
        (
            "neohooke-hex8",
            352_947,
            27_437_625,
            0.0103934255969963,
            0.0109677558159459,
            66.2611081229,
        ),
    ];
    let program = build("--bench", "assembly");
    for &(workload, dofs, nnz, energy, residual, hessian) in &table[..quick_or_full(1, 4)] {
        let expected = json!({ "dofs": dofs, "nnz": nnz, "energy": energy, "residual_norm": residual, "hessian_norm": hessian });
        let found = &json_lines(&mpirun(2, &program, [workload]))[0];
        expected
            .as_object()
            .unwrap()
            .keys()
            .for_each(|field| assert_close(found, &expected, field, 1e-10));
    }
}

/// The strain at each Gauss point of a unit cube of n³ trilinear cells.
fn strains(n: usize) -> impl Iterator<Item = Matrix3<f64>> {
    let triples = |n: usize| {
        (0..n.pow(3)).map(move |k| Vector3::new(k % n, k / n % n, k / n / n).cast::<f64>())
    };
    let displacement = |x: Vector3<f64>| {
        0.05 * Vector3::new(x.y * (PI * x.x).sin(), x.x * x.z, x.x * (PI * x.y).cos())
    };
    let points = triples(n).flat_map(move |cell| triples(2).map(move |point| (cell, point)));
    points.map(move |(cell, point)| {
        let place = point.map(|side| 0.5 + (side - 0.5) / 3.0_f64.sqrt());
        let terms = triples(2).map(|corner| {
            let factors = corner.zip_map(&place, |side, at| side * at + (1.0 - side) * (1.0 - at));
            let slopes = corner.zip_map(&factors, |side, own| {
                (2.0 * side - 1.0) * factors.product() / own
            });
            displacement((cell + corner) / n as f64) * slopes.transpose() * n as f64
        });
        terms.sum::<Matrix3<f64>>().symmetric_part()
    })
}

#[test]
fn the_plastic_workload_has_the_energy_of_a_radial_return() {
    let (n, mu, lambda, yield_stress, hardening) = (5, 1.0, 1.5, 0.16, 0.1);
    let (mut total, mut yielded_before, mut yielding) = (0.0, 0.0, 0.0);
    let weight = 1.0 / strains(n).count() as f64;
    for strain in strains(n) {
        let (mut plastic, mut equivalent) = (Matrix3::zeros(), 0.0);
        let [earlier_flow, flow] = [0.8, 1.0].map(|share| {
            let elastic: Matrix3<f64> = share * strain - plastic;
            let stress = 2.0 * mu * (elastic - elastic.trace() / 3.0 * Matrix3::identity());
            let von_mises = 1.5_f64.sqrt() * stress.norm();
            let excess: f64 = von_mises - yield_stress - hardening * equivalent;
            let flow = excess.max(0.0) / (3.0 * mu + hardening);
            plastic += 1.5 * flow / von_mises * stress;
            equivalent += flow;
            flow
        });
        let elastic = strain - plastic;
        let stored = lambda / 2.0 * elastic.trace().powi(2)
            + mu * elastic.norm_squared()
            + hardening / 2.0 * equivalent * equivalent;
        total += weight * (stored + yield_stress * flow);
        yielded_before += weight * f64::from(earlier_flow > 0.0);
        yielding += weight * f64::from(flow > 0.0);
    }
    assert!(
        yielded_before > 0.2 && (0.4..0.6).contains(&yielding),
        "{yielded_before} {yielding}"
    );

    let job = mpirun(
        2,
        build("--bench", "assembly"),
        ["j2-hex8:5", "j2-tet4:5", "neohooke-hex8:5"],
    );
    let [hexahedra, tetrahedra, elastic] = json_lines(&job).try_into().unwrap();
    let expected = json!({ "energy": total });
    assert_close(&hexahedra, &expected, "energy", 1e-12);
    // They interpolate the same displacement differently.
    assert_close(&tetrahedra, &expected, "energy", 0.05);
    assert!(
        hexahedra
            .as_object()
            .unwrap()
            .keys()
            .eq(elastic.as_object().unwrap().keys())
    );
}
