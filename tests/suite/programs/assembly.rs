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
