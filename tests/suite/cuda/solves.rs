//! The example and the benchmarks, run as a user runs them.

use serde_json::Value;

use crate::launch::mpirun;
use crate::programs::{assert_close, assert_refused, build, json_lines};

#[test]
fn asking_for_a_gpu_where_there_is_none_is_a_clear_error() {
    let program = build("--example", "hyperelastic");
    let job = mpirun(
        2,
        "env",
        [
            "CUDA_VISIBLE_DEVICES=",
            program.to_str().unwrap(),
            "--device",
            "cuda",
        ],
    );
    assert_refused(&job, "there is no CUDA GPU: ");
}

#[test]
#[ignore = "needs a device"]
fn the_example_finds_dolfinxs_solution() {
    let cases: Value =
        serde_json::from_str(include_str!("../../../meshes/solutions.json")).unwrap();
    let expected = cases
        .as_array()
        .unwrap()
        .iter()
        .find(|case| case["mesh"] == "plate-tri6.msh")
        .unwrap();
    let arguments = "--mesh meshes/plate-tri6.msh --move load=0.6,0.2 --device cuda --json";
    let found = &json_lines(&mpirun(
        2,
        build("--example", "hyperelastic"),
        arguments.split_whitespace(),
    ))[0];
    for field in ["energy", "reaction", "max_displacement"] {
        assert_close(found, expected, field, 1e-7);
    }
}

#[test]
#[ignore = "needs a device"]
fn the_benchmarks_answer_as_on_the_cpu() {
    let program = build("--bench", "assembly");
    let [found, expected] = ["cuda", "cpu"].map(|device| {
        json_lines(&mpirun(
            2,
            &program,
            ["neohooke-tet4:4", "--device", device],
        ))
        .remove(0)
    });
    for field in [
        "dofs",
        "nnz",
        "energy",
        "residual_norm",
        "hvp_norm",
        "hessian_norm",
    ] {
        assert_close(&found, &expected, field, 1e-12);
    }
    assert!(found["copy_to_host_s"].is_f64());
    // It checks each transpose itself.
    let permuted = &json_lines(&mpirun(1, build("--bench", "permute"), ["33"]))[0];
    assert_eq!(permuted["transposes_s"].as_array().unwrap().len(), 4);
}

#[test]
#[ignore = "needs a device"]
fn a_driver_that_is_older_than_nvrtc_is_named() {
    let program = build("--example", "hyperelastic");
    if super::card().name() == "Emulated GPU" {
        let job = mpirun(
            2,
            "env",
            [
                "EMULATOR_OLD_DRIVER=1",
                program.to_str().unwrap(),
                "--device",
                "cuda",
            ],
        );
        assert_refused(&job, "the driver is for CUDA 11, but NVRTC is of CUDA 12");
    }
}
