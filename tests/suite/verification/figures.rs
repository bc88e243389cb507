//! Runs a benchmark on several rank counts and plans, and judges the figures that it reports.

use std::fmt;

use halofem::Result;
use halofem::comm::Comm;
use halofem::fem::Model;
use halofem::petsc::set_option;
use halofem::plan::PlanKind;
use halofem::solve::Solver;
use serde::{Deserialize, Serialize};

use crate::launch::{mpi_jobs, quick_or_full};
use crate::plan::PLANS;

/// Starts a figure in a job's output.
const MARK: &str = "figure: ";

const ALL_SIZES: &[usize] = &[1, 2, 3, 7];

/// Between any two runs, relative to the reference, or absolute if that is zero.
const AGREEMENT: f64 = 1e-9;

/// How far a figure may be from its reference.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Tolerance {
    Absolute(f64),
    Percent(f64),
    /// Never below it.
    PercentAbove(f64),
}

#[derive(Debug, Serialize, Deserialize)]
struct Figure {
    name: String,
    value: f64,
    reference: f64,
    tolerance: Tolerance,
}

impl Figure {
    fn percent_off(&self) -> f64 {
        100.0 * (self.value / self.reference - 1.0)
    }

    fn passes(&self) -> bool {
        match self.tolerance {
            Tolerance::Absolute(most) => (self.value - self.reference).abs() <= most,
            Tolerance::Percent(most) => self.percent_off().abs() <= most,
            Tolerance::PercentAbove(most) => (0.0..=most).contains(&self.percent_off()),
        }
    }

    fn distance_to(&self, other: &Self) -> f64 {
        assert_eq!(self.name, other.name);
        let scale = Some(self.reference.abs()).filter(|&size| size > 0.0);
        (self.value - other.value).abs() / scale.unwrap_or(1.0)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, value, reference) = (&self.name, self.value, self.reference);
        write!(f, "{name}: {value:.10}, reference {reference:.10}, off by ")?;
        match self.tolerance {
            Tolerance::Absolute(most) => write!(f, "{:+.1e} of {most:.0e}", value - reference),
            Tolerance::Percent(most) | Tolerance::PercentAbove(most) => {
                write!(f, "{:+.4} % of {most} %", self.percent_off())
            }
        }
    }
}

/// A benchmark's ranks and plan.
pub struct Run<'a> {
    pub comm: &'a Comm,
    pub plan: PlanKind,
}

impl Run<'_> {
    pub fn solver<const D: usize>(&self, model: &Model<D>) -> Result<Solver> {
        Solver::with_plan(model, self.plan)
    }

    pub fn solved<const D: usize>(&self, model: &Model<D>) -> Result<Solver> {
        let mut solver = self.solver(model)?;
        solver.solve()?;
        Ok(solver)
    }

    /// Reports rank 0's value, which is judged when the job has ended.
    pub fn figure(&self, name: &str, value: f64, reference: f64, tolerance: Tolerance) {
        assert!(value.is_finite(), "{name} is {value}");
        if self.comm.rank() == 0 {
            let figure = Figure {
                name: name.into(),
                value,
                reference,
                tolerance,
            };
            println!("{MARK}{}", serde_json::to_string(&figure).unwrap());
        }
    }
}

/// On 1 and 2 ranks with the exchange plan, and in full on 1, 2, 3 and 7 with both.
pub fn verify(benchmark: impl Fn(&Run<'_>) -> Result<()>) {
    let plans = quick_or_full(&PLANS[..1], &PLANS);
    verify_on(quick_or_full(&[1, 2], ALL_SIZES), plans, benchmark);
}

/// For one that is small enough to have 3 ranks and both plans every time.
pub fn verify_with_both_plans(benchmark: impl Fn(&Run<'_>) -> Result<()>) {
    verify_on(quick_or_full(&[1, 3], ALL_SIZES), &PLANS, benchmark);
}

/// Every figure of every run must be within its tolerance, and agree with that of the first run.
pub fn verify_on(sizes: &[usize], plans: &[PlanKind], benchmark: impl Fn(&Run<'_>) -> Result<()>) {
    let jobs = mpi_jobs(sizes, |comm| {
        if quick_or_full(false, true) {
            // The largest meshes would get an iterative solver, whose error depends on the ranks.
            set_option("-pc_type", "lu")?;
        }
        (plans.iter()).try_for_each(|&plan| benchmark(&Run { comm, plan }))
    });
    let by_size = sizes.iter().zip(jobs).map(|(size, job)| {
        let (stdout, stderr) = (job.stdout, job.stderr);
        assert!(job.success, "on {size} ranks:\n{stdout}\n{stderr}");
        let marked = stdout.lines().filter_map(|line| line.split_once(MARK));
        marked
            .map(|(_, figure)| serde_json::from_str(figure).expect(figure))
            .collect()
    });
    let by_size: Vec<Vec<Figure>> = by_size.collect();
    let first = &by_size[0][..by_size[0].len() / plans.len()];
    assert!(!first.is_empty(), "the benchmark reports nothing");

    let (mut faults, mut widest) = (Vec::new(), 0.0_f64);
    for (size, figures) in sizes.iter().zip(&by_size) {
        assert_eq!(figures.len(), first.len() * plans.len());
        for (plan, run) in plans.iter().zip(figures.chunks(first.len())) {
            for (figure, original) in run.iter().zip(first) {
                let distance = figure.distance_to(original);
                widest = widest.max(distance);
                if !figure.passes() || distance > AGREEMENT {
                    faults.push(format!(
                        "{size} ranks, {plan}: {figure}; {distance:.1e} from the first run"
                    ));
                }
            }
        }
    }
    let text: String = first.iter().map(|figure| format!("\n  {figure}")).collect();
    println!("{text}\n  runs on {sizes:?} ranks with {plans:?} agree to {widest:.1e}");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
