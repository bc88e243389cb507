use approx::assert_abs_diff_eq;
use halofem::Error;
use halofem::comm::Comm;
use halofem::error::{ModelError, SolveError};
use halofem::fem::{Model, Parameter, Region, VectorField};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::PlanKind;
use halofem::solve::{Cutback, Solver};

use super::rank_counts;
use crate::fem::faults::cause;
use crate::fem::neo_hookean;
use crate::launch::on_mpi;
use crate::plan::PLANS;

/// Four unit squares in a row, of which the last is soft, squeezed along the row.
fn bar(comm: &Comm) -> (Model<2>, VectorField<2>) {
    let data = || {
        MeshData::grid(CellType::Quad4, &[4, 1], &[4.0, 1.0])?
            .with_cell_group("stiff", 0..3)?
            .with_cell_group("soft", [3])
    };
    let by_cell = Partition::by_centre(|[x, ..]| x as usize % comm.size());
    let mut model = Model::new(&Mesh::distribute(comm, data, by_cell).unwrap()).unwrap();
    let u = model.vector_field("u");
    model
        .energy("stiff", |p| neo_hookean(p.grad(u), 100.0, 0.0))
        .unwrap();
    model.fix(u.component(0), "xmin", 0.0).unwrap();
    model.fix(u.component(1), "all", 0.0).unwrap();
    (model, u)
}

pub fn squeezed(comm: &Comm, plan: PlanKind) -> (Solver, VectorField<2>, Parameter) {
    let (mut model, u) = bar(comm);
    let squeeze = model.parameter("squeeze");
    model
        .energy("soft", |p| neo_hookean(p.grad(u), 1.0, 0.0))
        .unwrap();
    model.fix(u.component(0), "xmax", -squeeze).unwrap();
    (Solver::with_plan(&model, plan).unwrap(), u, squeeze)
}

/// The stretch s of a cell under a force, from μ (s - 1/s) = force.
fn stretch(mu: f64, force: f64) -> f64 {
    force / (2.0 * mu) + (force / (2.0 * mu)).hypot(1.0)
}

pub fn assert_squeezed_by(solver: &mut Solver, u: VectorField<2>, soft_mu: f64, squeeze: f64) {
    let force = solver.state().unwrap().reaction(u, "xmax").unwrap()[0];
    let length = 3.0 * stretch(100.0, force) + stretch(soft_mu, force);
    assert_abs_diff_eq!(length, 4.0 - squeeze, epsilon = 1e-9);
}

#[test]
fn a_step_that_inverts_the_last_cell_names_it_and_loses_nothing() {
    on_mpi(rank_counts(), |comm| {
        for plan in PLANS {
            let (mut solver, u, squeeze) = squeezed(comm, plan);
            let energy = solver
                .ramp(squeeze, 0.0..=0.1, 1, |_| Ok(()))
                .unwrap()
                .energy;
            solver.set_cutback(Cutback::OFF).unwrap();
            let error = solver.ramp(squeeze, 0.1..=1.2, 1, |_| Ok(())).unwrap_err();
            assert!(
                matches!(&error, Error::Solve(SolveError::GaveUp { cause, .. }) if **cause == SolveError::StepTooLarge { cell: 3 }.into()),
                "{error}"
            );
            assert!(
                error
                    .to_string()
                    .starts_with("at squeeze = 1.2, the solve did not converge"),
                "{error}"
            );
            assert_eq!(solver.state().unwrap().energy(), Ok(energy));

            solver.ramp(squeeze, 0.1..=1.2, 20, |_| Ok(())).unwrap();
            assert_squeezed_by(&mut solver, u, 1.0, 1.2);
        }
    });
}

#[test]
fn a_newton_step_that_inverts_the_last_cell_is_shortened() {
    on_mpi(rank_counts(), |comm| {
        for plan in PLANS {
            // The load is thrice the soft cell's stiffness, so the full step is far past zero length.
            let (mut model, u) = bar(comm);
            model
                .energy("soft", |p| {
                    neo_hookean(p.grad(u), 1.0, 0.0) + 6.0 * p.grad(u)[(0, 0)]
                })
                .unwrap();
            let report = Solver::with_plan(&model, plan).unwrap().solve().unwrap();
            assert!(report.rejected_trials > 0);
            let s = stretch(1.0, -6.0);
            assert_abs_diff_eq!(
                report.energy,
                (s * s - 1.0) / 2.0 - s.ln() + 6.0 * (s - 1.0),
                epsilon = 1e-9
            );
        }
    });
}

#[test]
fn one_ranks_error_in_the_callback_ends_the_ramp_on_all() {
    on_mpi(&[3], |comm| {
        let (mut solver, _, squeeze) = squeezed(comm, PlanKind::Exchange);
        let full = |step: &halofem::solve::Step| {
            if (comm.rank(), step.number()) == (2, 2) {
                Err(Error::other("disk full"))
            } else {
                Ok(())
            }
        };
        assert_eq!(
            solver.ramp(squeeze, 0.0..=0.1, 3, full),
            Err(Error::other("disk full"))
        );
        assert_eq!(
            solver.ramp(squeeze, 0.0..=0.1, 0, |_| Ok(())),
            Err(SolveError::NoSteps.into())
        );
    });
}

#[test]
fn cells_without_a_material_are_reported() {
    on_mpi(rank_counts(), |comm| {
        assert_eq!(
            cause(Solver::new(&bar(comm).0)),
            ModelError::NoEnergy {
                field: "u".into(),
                node: 4
            }
        );
        let (mut model, u) = bar(comm);
        model
            .energy(Region::ALL, |p| p.value(u).norm_squared())
            .unwrap();
        assert!(Solver::new(&model).is_ok());
    });
}

#[test]
fn an_energy_that_is_undefined_at_zero_asks_for_a_guess() {
    on_mpi(&[2], |comm| {
        let (mut model, u) = bar(comm);
        let c = model.scalar_field("c");
        model.fix(u, "all", [0.0; 2]).unwrap();
        model
            .energy(Region::ALL, |p| p.value(c) * p.value(c).ln())
            .unwrap();
        let mut solver = Solver::new(&model).unwrap();
        assert!(
            solver
                .solve()
                .unwrap_err()
                .to_string()
                .contains("set_guess")
        );
        solver.set_guess(c, |_| 0.5).unwrap();
        // The least of c ln c is -1/e, on an area of 4.
        assert_abs_diff_eq!(
            solver.solve().unwrap().energy,
            -4.0 / std::f64::consts::E,
            epsilon = 1e-12
        );
    });
}

#[test]
fn parameters_outlive_a_failure_and_do_not_reach_back() {
    on_mpi(&[2], |comm| {
        let (mut model, u) = bar(comm);
        let (mu, squeeze) = (model.parameter("mu"), model.parameter("squeeze"));
        model
            .energy("soft", |p| {
                p.parameter(mu) * neo_hookean(p.grad(u), 1.0, 0.0)
            })
            .unwrap();
        model.fix(u.component(0), "xmax", -squeeze).unwrap();
        let mut solver = Solver::new(&model).unwrap();
        solver.set_parameter(mu, 2.0).unwrap();
        solver.set_cutback(Cutback::OFF).unwrap();
        assert!(solver.ramp(squeeze, 0.0..=1.2, 1, |_| Ok(())).is_err());
        solver.ramp(squeeze, 0.0..=1.2, 20, |_| Ok(())).unwrap();
        solver.set_parameter(mu, 50.0).unwrap();
        assert_squeezed_by(&mut solver, u, 2.0, 1.2);
    });
}
