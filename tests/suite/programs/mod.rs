//! The examples and benchmarks, run as a user runs them.

mod assembly;
mod cook;
mod delamination;
mod exchange;
mod hertz;
mod homogenize;
mod hyperelastic;
mod ironing;
mod own_elements;
mod partition;
mod pencil;
mod phase_field;
mod plasticity;
mod quickstart;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::launch::{Outcome, mpirun};

/// Builds an `--example` or a `--bench`, so that a stale one is never tested.
pub fn build(kind: &str, name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--message-format=json", kind, name]);
    if cfg!(feature = "cuda") {
        cargo.args(["--features", "cuda"]);
    }
    // Build scripts that watch these would run again, and everything would be rebuilt.
    for (variable, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(variable);
    }
    let output = cargo.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    messages
        .filter_map(|message| Some(message.unwrap()["executable"].as_str()?.into()))
        .last()
        .unwrap()
}

/// The JSON objects that make up the standard output of a successful job.
pub fn json_lines(job: &Outcome) -> Vec<Value> {
    assert!(job.success, "{job:?}");
    job.stdout
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

/// Compares numbers, or arrays of them as vectors.
pub fn assert_close(found: &Value, expected: &Value, field: &str, tolerance: f64) {
    let numbers = |object: &Value| match &object[field] {
        Value::Array(items) => nalgebra::DVector::from_iterator(
            items.len(),
            items.iter().map(|item| item.as_f64().unwrap()),
        ),
        number => nalgebra::DVector::from_element(1, number.as_f64().expect(field)),
    };
    let error = (numbers(found) - numbers(expected)).norm() / numbers(expected).norm();
    assert!(
        error <= tolerance,
        "{field} is off by {error:e}:\n{found}\n{expected}"
    );
}

/// Runs an example that plots, with its plot in `folder`. Arguments are separated by spaces.
fn run_plotting(program: &Path, ranks: usize, folder: &Path, arguments: &str) -> Outcome {
    let arguments = format!("--plot {}/plot.svg {arguments}", folder.display());
    mpirun(ranks, program, arguments.split_whitespace())
}

/// The job failed with one message, which has these words, and printed no result.
pub fn assert_refused(job: &Outcome, words: &str) {
    assert!(!job.success && !job.stdout.contains('{'), "{job:?}");
    assert_eq!(job.stderr.matches("error: ").count(), 1, "{job:?}");
    assert!(job.stderr.contains(words), "{job:?}");
}
