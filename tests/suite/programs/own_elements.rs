use super::build;
use crate::launch::mpirun;

const SOURCE: &str = include_str!("../../../examples/own_elements.rs");

#[test]
fn bratus_problem_has_one_answer_for_all_ranks_and_plans() {
    let program = build("--example", "own_elements");
    let runs = [(1, "exchange"), (3, "exchange"), (2, "allreduce")].map(|(size, plan)| {
        let job = mpirun(size, &program, ["--plan", plan]);
        assert!(job.success, "{job:?}");
        job.stdout
    });
    assert!(runs[0].starts_with("the largest error"));
    assert!(runs.iter().all(|run| *run == runs[0]), "{runs:?}");

    let unsolved = mpirun(2, &program, ["--", "-snes_type", "ksponly"]);
    assert!(!unsolved.success, "{unsolved:?}");
}

#[test]
fn the_example_is_short() {
    assert!(SOURCE.lines().count() < 100);
}
