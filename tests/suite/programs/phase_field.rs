use serde_json::json;

use super::{assert_close, build, json_lines, run_plotting};

#[test]
#[ignore = "slow"]
fn the_strip_tears_at_griffiths_opening() {
    let (program, folder) = (
        build("--example", "phase_field"),
        tempfile::tempdir().unwrap(),
    );
    let job = run_plotting(
        &program,
        2,
        folder.path(),
        "--json --young 70000 --toughness 8",
    );
    let [found] = json_lines(&job).try_into().unwrap();
    // Cells of half the damage's length scale raise the toughness to 9.5.
    let expected = json!({ "critical_opening": 0.052099, "crack_energy": 285.0 });
    assert_close(&found, &expected, "critical_opening", 0.05);
    assert_close(&found, &expected, "crack_energy", 0.05);
}
