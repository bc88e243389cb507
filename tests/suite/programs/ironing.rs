use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use approx::{assert_abs_diff_eq, assert_relative_eq};

use super::{assert_refused, build, json_lines, run_plotting};
use crate::launch::{Outcome, quick_or_full};

fn run(ranks: usize, folder: &Path, arguments: &str) -> Outcome {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("--example", "ironing"));
    let arguments = format!("--json --series {}/all.pvd {arguments}", folder.display());
    run_plotting(&PROGRAM, ranks, folder, &arguments)
}

#[test]
fn the_die_is_dragged_by_coulombs_force_on_any_ranks() {
    let runs = [
        (2, "exchange"),
        (1, "exchange"),
        (3, "allreduce"),
        (3, "exchange"),
        (2, "allreduce"),
    ];
    let mut first = None;
    for (ranks, plan) in &runs[..quick_or_full(1, runs.len())] {
        let folder = tempfile::tempdir().unwrap();
        let arguments = format!("--size 2 --steps 4 --friction 0.3 --plan {plan}");
        let [found] = json_lines(&run(*ranks, folder.path(), &arguments))
            .try_into()
            .unwrap();
        assert_relative_eq!(
            found["drag_ratio"].as_f64().unwrap(),
            0.3,
            max_relative = 0.1
        );
        assert_eq!(found["cutbacks"], 0);
        assert!(
            found["plan_updates"].as_u64().unwrap() >= 6,
            "one for each facet passed"
        );
        let index = std::fs::read_to_string(folder.path().join("all.pvd")).unwrap();
        assert_eq!(index.matches("<DataSet").count(), 5);

        let curve: Vec<[f64; 3]> = serde_json::from_value(found["curve"].clone()).unwrap();
        let first = first.get_or_insert(curve.clone());
        assert_abs_diff_eq!(curve.as_flattened(), first.as_flattened(), epsilon = 1e-7);
    }
}

#[test]
#[ignore = "slow"]
fn bad_input_is_refused_before_any_work() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, words) in [
        (
            "--friction -0.1",
            "the friction coefficient must be at least 0",
        ),
        ("--size 1", "--size"),
        ("--steps 0", "--steps"),
    ] {
        assert_refused(&run(2, folder.path(), arguments), words);
    }
}
