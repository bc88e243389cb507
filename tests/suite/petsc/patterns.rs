//! A Jacobian whose pattern changes during a solve.

use halofem::comm::Comm;
use halofem::petsc::{Criteria, Ksp, Mat, NonlinearSystem, Shell, Snes};
use halofem::plan::PlanKind;

use super::bounds::{assert_rests_on_obstacle, place_obstacle};
use super::line::Line;
use super::linear::recover;
use super::problems::{Bars, with_both_plans, with_options, wrap};
use super::splits::{ADDITIVE, SCHUR};
use crate::launch::on_mpi;

fn in_contact(comm: &Comm, kind: PlanKind, fields: &[usize], follows_contact: bool) -> Line {
    let mut line = Line::nonlinear(comm, kind, 60, fields);
    (line.contact, line.coupling, line.follows_contact) = (30.0, 1e-3, follows_contact);
    line.renew_plan();
    line
}

#[test]
fn newton_takes_the_same_steps_as_with_a_pattern_that_holds_every_contact() {
    with_both_plans(|comm, kind| {
        let mut whole = in_contact(comm, kind, &[2, 1], false);
        let guess = |x: f64| 0.3 * (6.0 * std::f64::consts::PI * x).sin();
        let (mut snes, mut x) = (Snes::new(whole.matrix()).unwrap(), whole.sample(guess));
        let expected = snes.solve(&mut whole, &mut x).unwrap().residual_norms;
        let preconditioners = [
            "",
            "-pc_type=lu",
            "-pc_type=gamg",
            "-pc_type=bjacobi",
            "-pc_type=hypre",
            ADDITIVE,
            SCHUR,
        ];
        for (options, is_matrix_free) in preconditioners
            .into_iter()
            .flat_map(|options| [(options, false), (options, true)])
        {
            let mut line = in_contact(comm, kind, &[2, 1], true);
            let (mut matrix, splits, mut x) = (line.matrix(), line.splits(), line.sample(guess));
            matrix.set_near_null_space(&[vec![1.0; x.len()]]).unwrap();
            line.nonzero_counts.push(matrix.global_nnz());
            let mut shell = Shell::new(&mut line);
            if is_matrix_free {
                shell = shell.operator(Line::multiply);
            }
            let report = with_options(
                &format!("{options} -ksp_rtol=1e-9 -snes_rtol=1e-10"),
                || {
                    let mut snes = Snes::new(matrix)?;
                    snes.set_splits(&splits)?;
                    let report = snes.solve_shell(shell, &mut x, Criteria::default())?;
                    assert!(snes.matrix().is_symmetric());
                    Ok::<_, halofem::Error>(report)
                },
            );
            let report = report.unwrap_or_else(|error| panic!("{options}: {error}"));
            line.assert_solved(&x);
            assert_eq!(report.residual_norms.len(), expected.len(), "{options}");
            for (found, expected) in report.residual_norms.iter().zip(&expected) {
                assert!(
                    (found - expected).abs() < 1e-4 * expected + 1e-9,
                    "{options}: {report:?}"
                );
            }
            let counts = &line.nonzero_counts;
            assert!(
                counts[1] > counts[0] && counts.last() == counts.first(),
                "{counts:?}"
            );
            if options == SCHUR {
                assert_eq!(report.krylov_iterations, report.newton_iterations);
            }
        }
    });
}

#[test]
fn bounds_outlast_the_matrix() {
    with_both_plans(|comm, kind| {
        for options in ["", "-pc_type=gamg", "-pc_type=hypre"] {
            let mut line = Line::new(comm, kind, 40, &[1]);
            line.follows_contact = true;
            let (mut snes, mut x) = (Snes::new(line.matrix()).unwrap(), line.zeros());
            place_obstacle(&line, &mut snes, 0.25);
            with_options(options, || snes.solve(&mut line, &mut x)).unwrap();
            assert!(line.nonzero_counts.len() > 1);
            assert_rests_on_obstacle(&line, &x, 0.25);
        }
    });
}

#[test]
fn a_new_matrix_takes_over_the_near_null_space_unless_it_has_its_own() {
    with_both_plans(|comm, kind| {
        let truss = Bars::truss(comm, kind, [30, 3, 3], |node, _| node[0] == 0);
        let mut matrix = truss.stiffness();
        matrix
            .set_near_null_space(&truss.rigid_body_modes(0.0))
            .unwrap();
        with_options("-pc_type=gamg -ksp_rtol=1e-12", || {
            let mut ksp = Ksp::new(matrix).unwrap();
            let counts = ["first", "bare", "told that there are none"].map(|case| {
                if case != "first" {
                    *ksp.matrix_mut() = Mat::from_plan(&truss.plan).unwrap();
                    truss.assemble_springs(ksp.matrix_mut(), 1.0);
                    ksp.matrix_mut().set_symmetric(true).unwrap();
                }
                if case.starts_with("told") {
                    ksp.matrix_mut().set_near_null_space(&[]).unwrap();
                }
                recover(&truss, &mut ksp).krylov_iterations
            });
            assert!(
                counts[0].abs_diff(counts[1]) <= 3 && 3 * counts[1] < 2 * counts[2],
                "{counts:?}"
            );
            *ksp.matrix_mut() = Mat::from_plan(&truss.plan).unwrap();
            truss.assemble_springs(ksp.matrix_mut(), 1.0);
            recover(&truss, &mut ksp);
            assert!(!ksp.matrix().is_symmetric());
        });
    });
}

#[test]
fn a_matrix_that_the_solver_cannot_carry_on_with_is_an_error() {
    on_mpi(&[1, 2, 3], |comm| {
        let mut line = Line::nonlinear(comm, PlanKind::Exchange, 12, &[1]);
        let longer = Line::new(comm, PlanKind::Exchange, 13, &[1]);
        let mut unsymmetric = line.matrix();
        unsymmetric.set_symmetric(false).unwrap();
        let mut snes = Snes::new(line.matrix()).unwrap();
        for (new, words) in [
            (longer.matrix(), "new matrix has"),
            (unsymmetric, "method for symmetric matrices"),
            (line.no_matrix(), "cannot replace each other"),
        ] {
            let (mut new, mut x) = (Some(new), line.zeros());
            let mut system = wrap(&mut line, Line::residual, |_, _, matrix| {
                *matrix = new.take().unwrap();
                Ok(())
            });
            let error = snes.solve(&mut system, &mut x).unwrap_err();
            assert_eq!(comm.agree::<()>(Err(error.clone())), Err(error.clone()));
            assert!(error.to_string().contains(words), "{error}");
            *snes.matrix_mut() = line.matrix();
            snes.solve(&mut line, &mut x).unwrap();
            line.assert_solved(&x);
        }
        let mut ksp = Ksp::new(line.matrix()).unwrap();
        *ksp.matrix_mut() = longer.matrix();
        let error = ksp.solve(&line.forces(), &mut line.zeros()).unwrap_err();
        assert!(error.to_string().contains("new matrix has"), "{error}");
    });
}

#[test]
fn ranks_must_replace_and_mark_a_matrix_together() {
    crate::launch::on_mpi(&[2], |comm| {
        let line = Line::new(comm, halofem::plan::PlanKind::Exchange, 8, &[1]);
        let (mut ksp, mut spare) = (Ksp::new(line.matrix()).unwrap(), line.matrix());
        let error = spare
            .set_symmetric(comm.rank() == 0)
            .unwrap_err()
            .to_string();
        assert!(error.contains("set_symmetric(false)"), "{error}");
        if comm.rank() == 1 {
            std::mem::swap(ksp.matrix_mut(), &mut spare);
        }
        let error = ksp
            .solve(&line.forces(), &mut line.zeros())
            .unwrap_err()
            .to_string();
        assert!(error.contains("a new matrix"), "{error}");
    });
}
