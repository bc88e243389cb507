use halofem::Result;
use halofem::petsc::{Criteria, NonlinearSystem, Shell, Snes};
use halofem::plan::{Plan, PlanKind};

use super::line::Line;
use super::problems::{assert_not_converged, distance, with_both_plans, with_options, wrap};
use super::splits::ADDITIVE;
use crate::launch::on_mpi;

/// Puts a flat obstacle in the way of the parabola, so that it is touched from `edge` to `1 - edge`.
pub fn place_obstacle(line: &Line, snes: &mut Snes, edge: f64) {
    let obstacle = line.sample(|_| line.load * edge * edge);
    let nothing = line.sample(|_| -line.load * f64::INFINITY);
    match line.load > 0.0 {
        true => snes.set_bounds(&nothing, &obstacle).unwrap(),
        false => snes.set_bounds(&obstacle, &nothing).unwrap(),
    }
}

/// The solution meets the obstacle smoothly, and is exact at the nodes if `edge` is one.
#[track_caller]
pub fn assert_rests_on_obstacle(line: &Line, x: &[f64], edge: f64) {
    let exact =
        line.sample(|x| line.load * (edge * edge - (edge - x.min(1.0 - x)).max(0.0).powi(2)));
    let error = distance(line.plan.comm(), x, &exact);
    assert!(error < 1e-7, "off by {error}");
    assert!(x.iter().all(|x| x.abs() <= edge * edge));
}

#[test]
fn a_string_rests_on_an_obstacle() {
    with_both_plans(|comm, kind| {
        for (load, options) in [
            (1.0, ""),
            (-1.0, ""),
            (1.0, "-pc_type=gamg"),
            (-1.0, "-pc_type=hypre"),
            (1.0, "-pc_type=bjacobi"),
            (-1.0, "-snes_type=vinewtonssls"),
            (1.0, "-snes_mf_operator"),
            (1.0, ADDITIVE),
        ] {
            let mut line = Line::new(
                comm,
                kind,
                40,
                if options == ADDITIVE { &[2, 1] } else { &[1] },
            );
            line.load = load;
            with_options(options, || {
                let (mut snes, mut x) = (Snes::new(line.matrix()).unwrap(), line.zeros());
                snes.set_splits(&line.splits()).unwrap();
                // The Jacobian is never assembled again, so no method may spoil it.
                let values = snes.matrix().values().to_vec();
                for edge in [0.25, 0.375, 0.125] {
                    place_obstacle(&line, &mut snes, edge);
                    let solved = snes.solve(
                        &mut wrap(&mut line, Line::residual, |_, _, _| Ok(())),
                        &mut x,
                    );
                    solved.unwrap_or_else(|error| panic!("{options}, {edge}: {error}"));
                    assert_rests_on_obstacle(&line, &x, edge);
                    assert_eq!(snes.matrix().values(), values);
                }
                snes.clear_bounds();
                snes.solve(&mut line, &mut x).unwrap();
                line.assert_solved(&x);
            });
        }
    });
}

#[test]
fn bounds_work_without_a_matrix_and_with_criteria() {
    with_both_plans(|comm, kind| {
        let mut line = Line::new(comm, kind, 40, &[1]);
        let (mut snes, mut x) = (Snes::new(line.no_matrix()).unwrap(), line.zeros());
        place_obstacle(&line, &mut snes, 0.25);
        let mut solve = |x: &mut [f64], criteria| {
            let shell = Shell::new(&mut line)
                .operator(Line::multiply)
                .preconditioner(|_, _| Ok(()), Line::green);
            snes.solve_shell(shell, x, criteria)
                .unwrap()
                .newton_iterations
        };
        assert!(solve(&mut x, Criteria::default()) > 1);
        // The obstacle's reaction is no residual, so the solution passes as it is.
        assert_eq!(solve(&mut x, Criteria::default().reference_norm(1.0)), 0);
        assert_rests_on_obstacle(&line, &x, 0.25);
    });
}

#[test]
fn bounds_are_never_ignored() {
    on_mpi(&[1, 2, 3], |comm| {
        let mut line = Line::new(comm, PlanKind::Exchange, 12, &[1]);
        let (mut snes, mut x) = (Snes::new(line.matrix()).unwrap(), line.zeros());
        let says = |result: Result<()>, words| {
            let error = result.unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        };
        let spike = |value| line.sample(|x| if x == 0.75 { value } else { -1.0 });
        says(
            snes.set_bounds(&spike(1.0), &x),
            "between 1 and 0, in row 8",
        );
        says(snes.set_bounds(&spike(f64::NAN), &x), "between NaN and 0");
        says(snes.set_bounds(&x, &[]), "upper bound has 0 entries");

        place_obstacle(&line, &mut snes, 0.25);
        for (options, words) in [
            ("-snes_type=newtonls", "newtonls ignores them"),
            (
                "-snes_type=vinewtonrsls -pc_type=fieldsplit",
                "use vinewtonssls",
            ),
            (
                "-snes_type=vinewtonssls -snes_mf_operator",
                "needs an assembled operator",
            ),
        ] {
            says(
                with_options(options, || snes.solve(&mut line, &mut x)).map(drop),
                words,
            );
        }
        let mut failing = wrap(&mut line, Line::residual, |_, _, _| {
            Err(halofem::Error::other("no tangent"))
        });
        says(snes.solve(&mut failing, &mut x).map(drop), "no tangent");
        snes.solve(&mut line, &mut x).unwrap();
        assert_rests_on_obstacle(&line, &x, 0.25);

        // On a lower bound, an infinite residual looks like a mere reaction.
        snes.set_bounds(&x, &line.sample(|_| 1.0)).unwrap();
        let infinite = |_: &[f64], f: &mut [f64]| {
            f.fill(f64::INFINITY);
            Ok(())
        };
        assert_not_converged(
            comm,
            snes.solve_with(&mut x, infinite, |_, _| Ok(())),
            "DIVERGED",
            "not finite",
        );
    });
}
