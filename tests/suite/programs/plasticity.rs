use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::json;

use super::{assert_close, assert_refused, build, json_lines, run_plotting};
use crate::launch::Outcome;

fn run(ranks: usize, folder: &Path, arguments: &str) -> Outcome {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("--example", "plasticity"));
    run_plotting(&PROGRAM, ranks, folder, arguments)
}

#[test]
fn the_cylinder_reaches_its_limit_whether_or_not_it_is_interrupted() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, name) = (folder.path(), folder.path().display());
    let job = run(1, folder, &format!("--json --output {name}/ring.vtu"));
    let [whole] = json_lines(&job).try_into().unwrap();
    let expected = json!({ "limit_pressure": 192.0906, "elastic_stiffness": 50.0 / 0.0288889 });
    assert_close(&whole, &expected, "limit_pressure", 1e-3);
    assert_close(&whole, &expected, "elastic_stiffness", 1e-4);
    let read = |file: &str| std::fs::read_to_string(folder.join(file)).unwrap();
    assert!(read("ring.vtu").contains("equivalent plastic strain"));
    assert_eq!(
        read("plot.svg").matches("<circle").count(),
        46,
        "a dot for each state"
    );

    // It stops where the first unloading begins.
    let saving = format!("--json --checkpoint {name}/saved");
    assert_refused(
        &run(1, folder, &format!("{saving} --stop-after 25")),
        "stopped",
    );
    let job = run(2, folder, &format!("{saving} --plan allreduce"));
    assert_eq!(job.stderr.matches("step ").count(), 20, "{job:?}");
    let [resumed] = json_lines(&job).try_into().unwrap();
    let [whole, resumed] = [whole, resumed].map(|found| {
        let curve: Vec<[f64; 2]> = serde_json::from_value(found["curve"].clone()).unwrap();
        curve.into_flattened()
    });
    approx::assert_relative_eq!(resumed[..], whole[..], max_relative = 1e-6);

    std::fs::remove_file(folder.join("saved.json")).unwrap();
    assert_refused(&run(2, folder, &saving), "saved.json: No such file");
}

#[test]
fn a_coarse_mesh_fails_the_check() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(
        &run(2, folder.path(), "--json --size 1"),
        "limit_pressure is",
    );
}
