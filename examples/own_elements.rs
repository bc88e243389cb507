//! Bratu's problem, -u'' = λ exp(u) on (0, 1) with u = 0 at both ends, with a hand-written kernel.
//!
//! `mpirun -n 3 own_elements [--plan exchange|allreduce]`

use std::process::ExitCode;

use clap::Parser;
use halofem::comm::{BlockRule, Comm, Op};
use halofem::petsc::{Mat, Snes, Vector};
use halofem::plan::{AnyPlan, ElementIndex, ElementLoop, Elements, Layout, Pattern, PlanKind};

/// Solves Bratu's problem in parallel, and checks the answer against the closed form.
#[derive(Parser)]
struct Arguments {
    /// How unknowns travel between ranks: exchange or allreduce
    #[arg(long, default_value_t)]
    plan: PlanKind,
    /// Options for PETSc
    #[arg(last = true)]
    petsc: Vec<String>,
}

const CELLS: u64 = 1000;
const H: f64 = 1.0 / CELLS as f64;
/// The closed form is u = 2 ln(cosh θ / cosh(θ (1 - 2x))), for λ = 8 (θ / cosh θ)².
const THETA: f64 = 0.5;

fn source(u: f64) -> f64 {
    8.0 * (THETA / THETA.cosh()).powi(2) * u.exp()
}

/// A linear element, with its source lumped at the nodes.
fn residual(_: ElementIndex, u: &[f64], r: &mut [f64]) {
    r[0] = (u[0] - u[1]) / H - H / 2.0 * source(u[0]);
    r[1] = (u[1] - u[0]) / H - H / 2.0 * source(u[1]);
}

fn tangent(_: ElementIndex, u: &[f64], k: &mut [f64]) {
    let diagonal = |u| 1.0 / H - H / 2.0 * source(u);
    k.copy_from_slice(&[diagonal(u[0]), -1.0 / H, -1.0 / H, diagonal(u[1])]);
}

fn solve(world: &Comm, kind: PlanKind) -> halofem::Result<()> {
    // This rank's part of the mesh: its nodes' ids, and its cells as positions in that list.
    let own_cells = BlockRule::over(world, CELLS).range(world.rank());
    let ids: Vec<u64> = (own_cells.start..=own_cells.end).collect();
    let nodes = 0..ids.len() as u32;
    let connectivity: Vec<u32> = nodes.clone().skip(1).flat_map(|b| [b - 1, b]).collect();
    let is_end = |&node: &u32| [0, CELLS].contains(&ids[node as usize]);
    let ends: Vec<u32> = nodes.filter(is_end).collect();

    let layout = Layout::from_ids(world, &ids)?.with_fixed(&ends)?;
    let cells = [Elements::new(layout.fields()[0], 2, connectivity)];
    let plan = AnyPlan::new(kind, &layout, Some(&Pattern::from_elements(&cells)))?;
    let elements = ElementLoop::new(&plan, &cells)?;

    let mut x = Vector::from_plan(&plan)?;
    Snes::new(Mat::from_plan(&plan)?)?.solve_with(
        &mut x,
        |x, r| elements.residual(x, r, residual),
        |x, matrix| matrix.assemble(|values| elements.jacobian(x, values, tangent)),
    )?;

    let exact = |x: f64| 2.0 * (THETA.cosh() / (THETA * (1.0 - 2.0 * x)).cosh()).ln();
    let u = elements.local(&x)?;
    let errors = std::iter::zip(ids, u).map(|(id, u)| (u - exact(id as f64 * H)).abs());
    // A NaN counts as an infinite error.
    let own = errors.fold(0.0, |worst, error| error.min(f64::INFINITY).max(worst));
    let error = world.all_reduce_value(own, Op::Max)?;
    let verdict = format!("the largest error at a node is {error:.3e}");
    if error > 0.1 * H * H {
        return Err(halofem::Error::other(verdict));
    }
    if world.rank() == 0 {
        println!("{verdict}");
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    halofem::run(|world| solve(world, arguments.plan))
}
