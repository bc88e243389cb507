//! What the examples that check their answers have in common: flags, the report and plots.

mod launch;
pub mod plot;
#[allow(dead_code, reason = "not every example has checkpoints")]
pub mod saved_curve;

pub use launch::run;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use clap::Args;
use halofem::comm::Comm;
use halofem::mesh::Vtu;
use halofem::plan::PlanKind;
use halofem::{Error, Result};
use serde_json::{Value, json};

#[derive(Args)]
pub struct Flags {
    /// exchange or allreduce
    #[arg(long, default_value_t)]
    pub plan: PlanKind,
    /// Draw the curves in this .svg file
    #[arg(long, value_name = "FILE", default_value = concat!(env!("CARGO_CRATE_NAME"), ".svg"))]
    pub plot: PathBuf,
    /// Write the last state, with its stresses, to this .vtu file
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Print one JSON object; progress then goes to standard error
    #[arg(long)]
    json: bool,
    /// Options for PETSc, such as -snes_monitor
    #[arg(last = true)]
    petsc_options: Vec<String>,
}

/// A result, with its reference value and the relative error that it may have.
pub struct Check {
    name: &'static str,
    found: f64,
    expected: f64,
    tolerance: f64,
    scale: f64,
}

impl Check {
    pub fn new(name: &'static str, found: f64, expected: f64, tolerance: f64) -> Self {
        Self {
            name,
            found,
            expected,
            tolerance,
            scale: expected,
        }
    }

    /// With the error relative to something else, since the reference value may be 0.
    #[allow(dead_code, reason = "not every example has such a value")]
    pub fn relative_to(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    fn error(&self) -> f64 {
        ((self.found - self.expected) / self.scale).abs()
    }

    fn passes(&self) -> bool {
        self.error() <= self.tolerance
    }
}

impl Display for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            name,
            found,
            expected,
            tolerance,
            ..
        } = self;
        let [found, expected] = [found, expected].map(|&value| short(value));
        let (error, tolerance) = (100.0 * self.error(), 100.0 * tolerance);
        write!(
            f,
            "{name} is {found} against {expected}: off by {error:.4} %, with {} % allowed",
            short(tolerance)
        )
    }
}

/// Parses a flag's value.
#[allow(dead_code, reason = "not every example has such a flag")]
pub fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|x: &f64| x.is_normal() && *x > 0.0);
    number.ok_or("it must be a positive number")
}

/// To six significant digits, in any units.
pub fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-3..1e5).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

impl Flags {
    /// Fails before any work is done if the files cannot be written. Collective.
    pub fn prepare(&self, world: &Comm) -> Result<()> {
        if self.json {
            halofem::petsc::print_to_stderr()?;
        }
        if let Some(path) = &self.output {
            Vtu::check_writable(world, path)?;
        }
        plot::check_writable(world, &self.plot)
    }

    /// Prints a line of progress, once.
    pub fn say(&self, world: &Comm, line: impl Display) {
        match (world.rank(), self.json) {
            (0, true) => eprintln!("{line}"),
            (0, false) => println!("{line}"),
            _ => {}
        }
    }

    /// Prints the checks, which join `fields` in the JSON object, or fails if any of them does.
    pub fn report(&self, world: &Comm, mut fields: Value, checks: &[Check]) -> Result<()> {
        let failed = checks.iter().filter(|check| !check.passes());
        let complaints: String = failed.map(|check| format!("\n  {check}")).collect();
        if !complaints.is_empty() {
            return Err(Error::other(format!("the answer is wrong:{complaints}")));
        }
        fields["ranks"] = json!(world.size());
        for check in checks {
            self.say(world, check);
            fields[check.name] = json!(check.found);
        }
        if self.json && world.rank() == 0 {
            println!("{fields}");
        }
        Ok(())
    }
}

/// Runs `job` on rank 0, and names the file in any error. Collective.
pub fn with_file(
    world: &Comm,
    path: &Path,
    job: impl FnOnce() -> std::io::Result<()>,
) -> Result<()> {
    let outcome = if world.rank() == 0 { job() } else { Ok(()) };
    world.agree(outcome.map_err(|cause| Error::other(format!("{}: {cause}", path.display()))))
}
