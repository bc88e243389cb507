use super::{build, json_lines};
use crate::launch::mpirun;

/// The benchmark checks its values. Copies of this size write past the cache.
#[test]
fn a_large_cube_of_an_odd_size_comes_back() {
    let [found] = json_lines(&mpirun(2, build("--bench", "pencil"), ["135"]))
        .try_into()
        .unwrap();
    assert_eq!(found["process_grid"], serde_json::json!([2, 1]));
}

#[test]
fn no_back_end_allocates_or_keeps_more_than_two_pencils() {
    let program = build("--bench", "pencil");
    for (backend, parts) in [
        ("MPI_P2P", "2,1"),
        ("MPI_P2P (pipelined)", "1,2"),
        ("MPI_A2A", "2,1"),
    ] {
        let arguments = [
            "HALOFEM_CHECK=0",
            program.to_str().unwrap(),
            "--backend",
            backend,
            "--process-grid",
            parts,
            "64",
        ];
        let [found] = json_lines(&mpirun(2, "env", arguments)).try_into().unwrap();
        assert_eq!(found["allocations"], 0, "{found}");
        for field in ["transpose_scratch_pencils", "fft_scratch_pencils"] {
            assert!(
                (0.01..2.01).contains(&found[field].as_f64().unwrap()),
                "{found}"
            );
        }
    }
}
