use std::cell::Cell;

use halofem::petsc::{Criteria, Ksp, Mat, Shell, Snes};
use halofem::plan::{Plan, PlanKind};
use halofem::{Error, Result};

use super::line::Line;
use super::problems::{assert_not_converged, with_both_plans, with_options};
use crate::launch::on_mpi;

fn no_set_up(_: &mut Line, _: &Mat) -> Result<()> {
    Ok(())
}

#[test]
fn an_operator_is_solved_with_another_matrix_as_its_preconditioner() {
    with_both_plans(|comm, kind| {
        let mut line = Line::new(comm, kind, 40, &[2]);
        for options in ["", "-pc_type=gamg", "-pc_type=bjacobi", "-pc_type=hypre"] {
            line.coupling = 0.0;
            let mut ksp = Ksp::new(line.matrix()).unwrap();
            // The matrix lacks the coupling, which changes from one solve to the next.
            for coupling in [0.002, -0.003] {
                line.coupling = coupling;
                let (b, mut x) = (line.forces(), line.zeros());
                let shell = Shell::new(&mut line).operator(Line::multiply);
                let report = with_options(options, || ksp.solve_shell(shell, &b, &mut x)).unwrap();
                assert!(report.krylov_iterations > 1, "{options}: {report:?}");
                line.assert_solved(&x);
            }
            line.coupling = 0.0;
            let mut x = line.zeros();
            assert_eq!(
                ksp.solve(&line.forces(), &mut x).unwrap().krylov_iterations,
                1
            );
            line.assert_solved(&x);
        }
    });
}

#[test]
fn a_linear_solve_takes_a_preconditioner_with_or_without_a_matrix() {
    with_both_plans(|comm, kind| {
        let mut line = Line::new(comm, kind, 20, &[1]);
        let b = line.forces();
        let mut iterations = |matrix, options, dress: fn(Shell<Line>) -> Shell<Line>| {
            let mut x = line.zeros();
            let solve = || Ksp::new(matrix)?.solve_shell(dress(Shell::new(&mut line)), &b, &mut x);
            let report = with_options(options, solve).unwrap();
            line.assert_solved(&x);
            report.krylov_iterations
        };
        let other = Line::new(comm, kind, 20, &[1]);
        let exact: fn(Shell<Line>) -> Shell<Line> =
            |shell| shell.preconditioner(no_set_up, Line::green);
        assert_eq!(iterations(other.matrix(), "", exact), 1);
        // The load excites the ten symmetric modes, and a Krylov method needs a step for each.
        assert_eq!(iterations(other.matrix(), "-pc_type=none", exact), 10);
        assert_eq!(
            iterations(other.matrix(), "", |shell| shell
                .preconditioner(Line::set_up_jacobi, Line::jacobi)),
            10
        );
        assert_eq!(
            iterations(other.no_matrix(), "", |shell| shell
                .operator(Line::multiply)),
            10
        );
        assert_eq!(
            iterations(other.no_matrix(), "", |shell| shell
                .operator(Line::multiply)
                .preconditioner(no_set_up, Line::green)),
            1
        );
        // Restarts would slow GMRES down, but mean nothing to conjugate gradients.
        assert_eq!(
            iterations(other.no_matrix(), "-ksp_gmres_restart=2", |shell| shell
                .operator(Line::multiply)
                .positive_definite()),
            10
        );
    });
}

#[test]
fn newton_takes_the_same_steps_with_any_mix_of_operator_and_preconditioner() {
    with_both_plans(|comm, kind| {
        let mut line = Line::nonlinear(comm, kind, 20, &[1]);
        let expected = Snes::new(line.matrix())
            .unwrap()
            .solve(&mut line, &mut Line::new(comm, kind, 20, &[1]).zeros())
            .unwrap();
        assert!(expected.newton_iterations >= 4);
        for (has_entries, has_operator, has_preconditioner, options) in [
            (true, true, false, ""),
            (true, true, false, "-pc_type=gamg"),
            (true, false, true, ""),
            (true, true, true, ""),
            (false, true, false, ""),
            (false, true, true, ""),
            (true, false, false, "-snes_mf_operator"),
            (true, false, true, "-snes_mf_operator"),
            (false, false, true, "-snes_mf_operator"),
        ] {
            let case = format!("{has_entries} {has_operator} {has_preconditioner} {options}");
            let matrix = if has_entries {
                line.matrix()
            } else {
                line.no_matrix()
            };
            let (mut x, set_ups, products) = (line.zeros(), Cell::new(0), Cell::new(0));
            let mut shell = Shell::new(&mut line);
            if has_operator {
                shell = shell.operator(|line, x, y| {
                    products.set(products.get() + 1);
                    line.multiply(x, y)
                });
            }
            if has_preconditioner {
                let count = |_: &mut Line, _: &Mat| {
                    set_ups.set(set_ups.get() + 1);
                    Ok(())
                };
                shell = shell.preconditioner(count, Line::green);
            }
            let options = format!("-ksp_rtol=1e-7 -snes_rtol=1e-10 {options}");
            let solve = || Snes::new(matrix)?.solve_shell(shell, &mut x, Criteria::default());
            let report =
                with_options(&options, solve).unwrap_or_else(|error| panic!("{case}: {error}"));
            line.assert_solved(&x);
            for (found, expected) in report
                .residual_norms
                .iter()
                .zip(&expected.residual_norms)
                .take(4)
            {
                assert!((found / expected - 1.0).abs() < 1e-2, "{case}: {report:?}");
            }
            assert_eq!(
                set_ups.get(),
                usize::from(has_preconditioner) * report.newton_iterations,
                "{case}"
            );
            assert_eq!(
                products.get() >= report.krylov_iterations,
                has_operator,
                "{case}"
            );
        }
    });
}

#[test]
fn a_shell_that_fails_on_one_rank_ends_the_solve_on_all() {
    with_both_plans(|comm, kind| {
        let (rank, message) = (comm.size() - 1, "the spectrum is missing".to_owned());
        let errors = [
            Error::other("no memory for the transform"),
            Error::Panicked { rank, message },
        ];
        let cases = ["operator", "set-up", "apply"].into_iter();
        for (part, options) in cases.flat_map(|part| {
            [
                "",
                "-ksp_type=cg",
                "-ksp_type=gmres -ksp_error_if_not_converged",
            ]
            .map(|options| (part, options))
        }) {
            for (expected, is_linear) in errors
                .iter()
                .flat_map(|error| [(error, true), (error, false)])
            {
                let mut line = Line::new(comm, kind, 12, &[1]);
                let (b, mut x) = (line.forces(), line.zeros());
                let (mut ksp, mut snes) = (
                    Ksp::new(line.matrix()).unwrap(),
                    Snes::new(line.matrix()).unwrap(),
                );
                let calls_left = Cell::new(if part == "set-up" { 1 } else { 3 });
                let fail = |here| {
                    calls_left.set(calls_left.get() - i32::from(here == part));
                    match expected {
                        _ if here != part || calls_left.get() != 0 || comm.rank() != rank => Ok(()),
                        Error::Panicked { message, .. } => {
                            std::panic::resume_unwind(Box::new(message.clone()))
                        }
                        error => Err(error.clone()),
                    }
                };
                let mut solve = |x: &mut [f64]| {
                    let shell = Shell::new(&mut line)
                        .operator(|line, x, y| line.multiply(x, y).and_then(|()| fail("operator")))
                        .preconditioner(
                            |line, matrix| line.set_up_jacobi(matrix).and_then(|()| fail("set-up")),
                            |line, r, z| line.jacobi(r, z).and_then(|()| fail("apply")),
                        );
                    with_options(options, || match is_linear {
                        true => ksp.solve_shell(shell, &b, x).map(drop),
                        false => snes.solve_shell(shell, x, Criteria::default()).map(drop),
                    })
                };
                assert_eq!(solve(&mut x).as_ref(), Err(expected), "{part} {options}");
                assert_eq!((calls_left.get(), x.max_norm()), (0, Ok(0.0)));
                solve(&mut x).unwrap();
                line.assert_solved(&x);
            }
        }
    });
}

#[test]
fn a_matrix_without_entries_says_what_it_lacks() {
    on_mpi(&[1, 3], |comm| {
        // Rank 0 owns no rows.
        let mut matrix = Mat::without_entries(comm, 2 * comm.rank()).unwrap();
        assert_eq!(
            matrix.global_size() as usize,
            comm.size() * (comm.size() - 1)
        );
        assert!(
            matrix
                .assemble(|_| Ok(()))
                .unwrap_err()
                .to_string()
                .contains("no entries")
        );
        let (b, mut x) = (vec![6.0; matrix.owned_len()], vec![0.0; matrix.owned_len()]);
        let mut factor = 3.0;
        let shell = Shell::new(&mut factor).operator(|factor, x, y| {
            (0..y.len()).for_each(|row| y[row] = *factor * x[row]);
            Ok(())
        });
        Ksp::new(matrix)
            .unwrap()
            .solve_shell(shell, &b, &mut x)
            .unwrap();
        assert!(x.iter().all(|x| (x - 2.0).abs() < 1e-12));

        let mut line = Line::new(comm, PlanKind::Exchange, 9, &[1]);
        let (b, mut x, mut ksp) = (
            line.forces(),
            line.zeros(),
            Ksp::new(line.no_matrix()).unwrap(),
        );
        let linear = ksp.solve(&b, &mut x).unwrap_err();
        assert!(
            linear
                .to_string()
                .contains("needs a shell with an operator")
        );
        assert_eq!(
            Snes::new(line.no_matrix())
                .unwrap()
                .solve(&mut line, &mut x),
            Err(linear)
        );

        let shell = Shell::new(&mut line).operator(|_, _, y| {
            y.fill(if comm.rank() == 0 { f64::NAN } else { 1.0 });
            Ok(())
        });
        assert_not_converged(
            comm,
            ksp.solve_shell(shell, &b, &mut x),
            "NANORINF",
            "not finite",
        );

        let mut shell = Shell::new(&mut line).operator(Line::multiply);
        if comm.rank() == 1 {
            shell = shell.preconditioner(no_set_up, Line::green);
        }
        let uneven = ksp.solve_shell(shell, &b, &mut x);
        assert_eq!(
            matches!(uneven, Err(Error::Comm(_))),
            line.plan.comm().size() > 1
        );
    });
}

#[test]
fn a_singular_preconditioner_is_not_taken_for_convergence() {
    on_mpi(&[1, 2], |comm| {
        let line = Line::new(comm, PlanKind::Exchange, 20, &[1]);
        for (is_promised, step) in [(false, 0), (true, 0), (false, 2), (true, 2)] {
            let mut state = ();
            let shell = Shell::new(&mut state).preconditioner(
                |_, _| Ok(()),
                move |_, r, z| {
                    (0..r.len())
                        .filter(|row| step > 0 && row % step == 0)
                        .for_each(|row| z[row] = r[row]);
                    Ok(())
                },
            );
            let shell = if is_promised {
                shell.positive_definite()
            } else {
                shell
            };
            let solved = Ksp::new(line.matrix()).unwrap().solve_shell(
                shell,
                &line.forces(),
                &mut line.zeros(),
            );
            assert_not_converged(comm, solved, "DIVERGED", "");
        }
    });
}
