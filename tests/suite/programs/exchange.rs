use super::{build, json_lines};
use crate::launch::mpirun;

/// The benchmark itself fails if a result differs from PETSc's.
#[test]
fn the_benchmark_gets_petscs_results_in_every_case() {
    let program = build("--bench", "exchange");
    let lines = json_lines(&mpirun(2, &program, ["--unknowns", "3000", "--turns", "1"]));
    let of_case = |case| lines.iter().filter(move |line| line["case"] == case);
    for case in ["ghosted", "separate", "matrix"] {
        assert_eq!(of_case(case).count(), 6, "{case}");
        for line in of_case(case) {
            assert!(line["ghosts"].as_u64() >= Some(100), "{line}");
            assert!(line["speedup"].is_f64(), "{line}");
        }
    }
    assert_eq!(of_case("set-up").count(), 4);
    for line in of_case("set-up") {
        for memory in ["peak_bytes", "kept_bytes"] {
            let growth = line["growth"][memory].as_f64().unwrap();
            assert!((5.0..15.0).contains(&growth), "{line}");
        }
    }
}
