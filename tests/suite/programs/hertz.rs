use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::json;

use super::{assert_close, assert_refused, build, json_lines, run_plotting};
use crate::launch::{Outcome, quick_or_full};

/// The job, and its plot.
fn run(ranks: usize, arguments: &str) -> (Outcome, String) {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("--example", "hertz"));
    let folder = tempfile::tempdir().unwrap();
    let job = run_plotting(
        &PROGRAM,
        ranks,
        folder.path(),
        &format!("--json {arguments}"),
    );
    let plot = std::fs::read_to_string(folder.path().join("plot.svg"));
    (job, plot.unwrap_or_default())
}

/// On two ranks, or in full on 1, 2 and 3 with both plans.
fn everywhere(check: impl Fn(usize, &str)) {
    for &ranks in quick_or_full(&[2][..], &[1, 2, 3]) {
        for plan in quick_or_full(&["exchange"][..], &["exchange", "allreduce"]) {
            check(ranks, plan);
        }
    }
}

/// The tolerances are those of the peak pressure and of the half width.
fn assert_finds(
    ranks: usize,
    arguments: &str,
    [force, peak, width]: [f64; 3],
    tolerances: [f64; 2],
) {
    let (job, plot) = run(ranks, &format!("--force {force} {arguments}"));
    let [found] = json_lines(&job).try_into().unwrap();
    let expected = json!({ "force": force, "peak_pressure": peak, "half_width": width });
    assert_close(&found, &expected, "force", 1e-7);
    assert_close(&found, &expected, "peak_pressure", tolerances[0]);
    assert_close(&found, &expected, "half_width", tolerances[1]);
    let dots = found["profile"].as_array().unwrap().len();
    assert!(plot.contains("Hertz") && plot.matches("<circle").count() == dots);
}

#[test]
fn a_cylinder_has_hertzs_pressure_and_width() {
    everywhere(|ranks, plan| {
        assert_finds(
            ranks,
            &format!("--plan {plan}"),
            [8.630749, 5.494505, 1.0],
            [0.005; 2],
        );
    });
}

#[test]
#[ignore = "slow"]
fn a_ball_has_hertzs_pressure_and_width() {
    everywhere(|ranks, plan| {
        let arguments = format!("--dim 3 --plan {plan}");
        assert_finds(ranks, &arguments, [14.652015, 6.995822, 1.0], [0.01, 0.015]);
    });
}

#[test]
fn other_units_and_materials_need_no_tuning() {
    // Steel in metres and pascals, rubber in micrometres, and a load that hardly dents a foam.
    let cases: [[f64; 4]; 3] = [
        [0.02, 3e5, 210e9, 0.29],
        [500.0, 0.4, 2.0, 0.499],
        [1e3, 1e-9, 1.0, -0.5],
    ];
    for &[radius, force, young, poisson] in &cases[..quick_or_full(1, 3)] {
        let pi = std::f64::consts::PI;
        let width = (4.0 * force * radius * (1.0 - poisson * poisson) / (pi * young)).sqrt();
        let arguments =
            format!("--radius {radius} --young {young} --poisson {poisson} --plan allreduce");
        assert_finds(
            3,
            &arguments,
            [force, 2.0 * force / (pi * width), width],
            [0.005; 2],
        );
    }
}

#[test]
fn bad_numbers_are_refused_by_name() {
    let cases = [
        ("--force 1e4", "outside Hertz's theory"),
        (
            "--radius -1",
            "'--radius <RADIUS>': it must be a positive number",
        ),
        ("--force 1e-30", "too small to resolve"),
        ("--young nan", "--young"),
        ("--poisson 0.5", "--poisson"),
        ("--dim 4", "--dim"),
    ];
    for (arguments, words) in &cases[..quick_or_full(1, cases.len())] {
        assert_refused(&run(2, arguments).0, words);
    }
}
