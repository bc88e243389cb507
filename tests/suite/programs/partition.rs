use std::path::Path;

use serde_json::Value;

use super::{assert_close, build, json_lines};
use crate::launch::mpirun;

const BRACKET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/meshes/bracket-tet4.msh");

fn run(program: &Path, size: usize, arguments: &[&str]) -> Value {
    let job = mpirun(size, program, arguments.iter().chain(&["--json"]));
    let [report] = json_lines(&job).try_into().unwrap();
    report
}

/// The folder holds meshes that other people made, and their values in `expected.json`.
#[test]
fn public_files_give_their_expected_values() {
    let Some(folder) = std::env::var_os("HALOFEM_PUBLIC_MESHES") else {
        return eprintln!("skipped: HALOFEM_PUBLIC_MESHES is not set");
    };
    let (folder, program) = (Path::new(&folder), build("--example", "partition"));
    let all: Value =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let all = all.as_object().unwrap();
    assert!(!all.is_empty());
    for (name, expected) in all {
        let path = folder.join(name);
        let has_short_floats = std::fs::read(&path)
            .unwrap()
            .windows(7)
            .any(|word| word == b"Float32");
        let tolerance = if has_short_floats { 1e-6 } else { 1e-9 };
        for size in [1, 3] {
            let mut found = run(&program, size, &["--mesh", path.to_str().unwrap()]);
            for field in ["dim", "nodes", "cells"] {
                assert_eq!(found[field], expected[field], "{field} of {name}");
            }
            for (group, count) in expected["groups"].as_object().into_iter().flatten() {
                assert_eq!(found["groups"][group], *count, "group {group} of {name}");
            }
            let mut expected = expected.clone();
            for report in [&mut found, &mut expected] {
                let corners = report["bbox"].as_array().unwrap().iter();
                report["bbox"] = corners
                    .flat_map(|corner| corner.as_array().unwrap().clone())
                    .collect();
            }
            assert_close(&found, &expected, "measure", tolerance);
            assert_close(&found, &expected, "bbox", tolerance);
        }
    }
}

#[test]
fn parts_are_balanced_and_coloured_whatever_the_number_of_ranks() {
    let (program, folder) = (
        build("--example", "partition"),
        tempfile::tempdir().unwrap(),
    );
    let output = folder.path().join("parts.vtu");
    let [real, simulated] = [3, 2].map(|size| {
        let arguments = [
            "--mesh",
            BRACKET,
            "--parts",
            "3",
            "--output",
            output.to_str().unwrap(),
        ];
        (
            run(&program, size, &arguments),
            std::fs::read(&output).unwrap(),
        )
    });
    assert!(real.1 == simulated.1);
    for field in ["parts", "imbalance", "cut_facets", "ghost_nodes"] {
        assert_eq!(real.0[field], simulated.0[field]);
    }
    let written = halofem::mesh::MeshData::read(&output).unwrap();
    let parts = written
        .cell_data()
        .iter()
        .find(|array| array.name() == "rank")
        .unwrap();
    let sizes = [0.0, 1.0, 2.0].map(|part| {
        parts
            .values()
            .iter()
            .filter(|&&other| other == part)
            .count()
    });
    let imbalance = 3.0 * sizes.into_iter().max().unwrap() as f64 / written.cell_count() as f64;
    assert!(imbalance < 1.05 && (imbalance - real.0["imbalance"].as_f64().unwrap()).abs() < 1e-12);
}

#[test]
fn bad_input_gives_one_message_and_a_failure() {
    let program = build("--example", "partition");
    for (arguments, message) in [
        (&["--mesh", "nowhere.inp"][..], "cannot read nowhere.inp"),
        (
            &["--mesh", "nowhere.inp", "--parts", "5"],
            "cannot read nowhere.inp",
        ),
        (&["--mesh", BRACKET, "--parts", "0"], "invalid value '0'"),
    ] {
        let job = mpirun(2, &program, arguments);
        assert!(
            !job.success && job.stdout.is_empty() && job.stderr.matches(message).count() == 1,
            "{job:?}"
        );
    }
}
