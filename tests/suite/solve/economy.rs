//! What the solver saves with multigrid, and that no answer suffers from it.

use approx::assert_relative_eq;
use halofem::comm::Comm;
use halofem::expr::Scalar;
use halofem::fem::{Model, Parameter, Point, Region};
use halofem::mesh::{CellType, Mesh};
use halofem::solve::{LoadPath, Report, Solver, Step};

use crate::launch::{on_mpi, quick_or_full};
use crate::petsc::problems::with_options;

const MULTIGRID: &str = "-pc_type=gamg";

/// Takes t from 0 to `steps` on a unit square that is held at zero on the left and at `end` on the right.
/// Returns the flow through it and the report of each step.
fn conduct(
    comm: &Comm,
    steps: usize,
    end: impl Fn(Scalar) -> Scalar,
    conductivity: impl Fn(&Point<2>, Parameter) -> Scalar,
) -> Vec<(f64, Report)> {
    let mesh = Mesh::grid(comm, CellType::Quad4, &[48, 48], &[1.0; 2]).unwrap();
    let mut model = Model::<2>::new(&mesh).unwrap();
    let (u, t) = (model.scalar_field("u"), model.parameter("t"));
    let energy = |p: &Point<2>| 0.5 * conductivity(p, t) * p.grad(u).norm_squared();
    model.energy(Region::ALL, energy).unwrap();
    model.fix(u, "xmin", 0.0).unwrap();
    model.fix_with(u, "xmax", |p| end(p.parameter(t))).unwrap();
    let (path, mut seen) = (LoadPath::new().leg([(t, steps as f64)], steps), Vec::new());
    let note = |step: &Step| {
        seen.push((step.reaction(u, "xmax")?, step.report().clone()));
        Ok(())
    };
    let report = with_options(MULTIGRID, || Solver::new(&model)?.follow(&path, note));
    assert_eq!(report.unwrap().cutbacks, 0);
    seen
}

fn assert_flows(steps: &[(f64, Report)], expected: impl Fn(f64) -> f64) {
    for ((flow, _), t) in steps.iter().zip(1..) {
        assert_relative_eq!(*flow, expected(f64::from(t)), max_relative = 1e-6);
    }
}

fn a_parabola_is_foreseen_from_the_third_step(comm: &Comm) {
    let steps = conduct(comm, 5, |t| t * t, |_, _| 1.0.into());
    assert_flows(&steps, |t| t * t);
    for (_, report) in &steps[2..] {
        assert!(report.residual_norms[0] < 1e-6, "{report:?}");
        assert!(
            2 * report.krylov_iterations < steps[0].1.krylov_iterations,
            "{steps:?}"
        );
    }
}

fn a_kink_misleads_no_step(comm: &Comm) {
    let steps = conduct(comm, 6, |t| 4.0 - (t - 3.0).abs(), |_, _| 1.0.into());
    assert_flows(&steps, |t| 4.0 - (t - 3.0).abs());
}

/// The right half becomes ten times as conductive with each step, and then as much less.
fn a_hierarchy_that_goes_stale_is_replaced(comm: &Comm) {
    let conductivity = |p: &Point<2>, t| {
        let digits = 4.0 - (p.parameter(t) - 4.0).abs();
        (p.position()[0].greater_than(0.5)).select((digits * 10_f64.ln()).exp(), 1.0)
    };
    let steps = conduct(comm, 10, |t| t, conductivity);
    assert_flows(&steps, |t| {
        t / (0.5 + 0.5 * 10_f64.powf((t - 4.0).abs() - 4.0))
    });
    let most = steps.iter().map(|step| step.1.krylov_iterations).max();
    assert!(most < Some(150), "{steps:?}");
}

#[test]
fn guesses_and_kept_hierarchies_change_no_answer() {
    on_mpi(quick_or_full(&[2], &[1, 2, 3]), |comm| {
        a_parabola_is_foreseen_from_the_third_step(comm);
        a_kink_misleads_no_step(comm);
        a_hierarchy_that_goes_stale_is_replaced(comm);
    });
}
