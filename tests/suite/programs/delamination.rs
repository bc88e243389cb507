use std::path::PathBuf;
use std::sync::LazyLock;

use super::{assert_refused, build, json_lines, run_plotting};
use crate::launch::{Outcome, quick_or_full};

fn run(ranks: usize, arguments: &str) -> (Outcome, String) {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("--example", "delamination"));
    let folder = tempfile::tempdir().unwrap();
    let job = run_plotting(&PROGRAM, ranks, folder.path(), arguments);
    (
        job,
        std::fs::read_to_string(folder.path().join("plot.svg")).unwrap_or_default(),
    )
}

#[test]
fn other_beams_follow_beam_theory() {
    // The toughness, the opening and the bending stiffness, and then the other flags.
    let cases = [
        (
            1000.0,
            0.002,
            405.0,
            "--strength 30e6 --crack 0.018 --thickness 0.0015 --young 120e9",
        ),
        (0.13, 2.2, 405e3, "--plan allreduce"),
        (0.26, 4.0, 405e3, "--strength 10"),
        (0.26, 3.0, 405e3, "--path-following"),
    ];
    for (toughness, opening, bending, flags) in &cases[..quick_or_full(1, cases.len())] {
        let (job, plot) = run(
            2,
            &format!("--json --toughness {toughness} --opening {opening} {flags}"),
        );
        let [found] = json_lines(&job).try_into().unwrap();
        let curve: Vec<[f64; 2]> = serde_json::from_value(found["curve"].clone()).unwrap();
        let [last, force] = curve[curve.len() - 1];
        assert_eq!(last, *opening);
        let product = 8.0 * (toughness / 12.0_f64).powf(1.5) * f64::sqrt(*bending);
        approx::assert_relative_eq!(force, (product / last).sqrt(), max_relative = 0.015);
        let [work, lost] = ["work", "dissipation"].map(|field| found[field].as_f64().unwrap());
        approx::assert_relative_eq!(work, force * last / 2.0 + lost, max_relative = 0.005);
        assert!(plot.contains("beam theory") && plot.matches("<circle").count() == curve.len());
    }
    assert_refused(
        &run(2, "--toughness -1").0,
        "--toughness <TOUGHNESS>': it must be a positive",
    );
    assert_refused(&run(1, "--strength 1e4").0, "lower the strength");
}
