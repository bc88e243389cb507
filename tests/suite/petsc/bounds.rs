use halofem::Result;
use halofem::comm::Comm;
use halofem::petsc::{Criteria, Mat, NonlinearSystem, Shell, Snes};
use halofem::plan::{AllreducePlan, Pattern, Plan, PlanKind};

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

/// Forty springs between walls, with a force on node 10 and a stop at node 20. Node 30 has two
/// bounds that it never meets, or else is held at zero by equal ones.
fn push_against_a_stop(comm: &Comm, stiffness: f64, length: f64, is_pinned: bool) -> Result<f64> {
    let rows: Vec<_> = (0..39_u32)
        .flat_map(|i| (i.max(1) - 1..=(i + 1).min(38)).map(move |j| [i, j]))
        .collect();
    let plan = AllreducePlan::replicated(
        comm,
        39,
        Some(&Pattern::default().with_couplings(rows.clone())),
    )?;
    let share = f64::from(comm.rank() == 0) * stiffness;
    let entries: Vec<_> = rows
        .iter()
        .map(|[i, j]| if i == j { 2.0 * share } else { -share })
        .collect();
    let by_node = |value: &dyn Fn(u64) -> f64| {
        Vec::from_iter(plan.owned_range().map(|row| value(row + 1) * length))
    };
    let room = if is_pinned { 0.0 } else { 100.0 };
    let mut snes = Snes::new(Mat::from_plan(&plan)?)?;
    snes.set_bounds(
        &by_node(&|node| if node == 30 { -room } else { f64::NEG_INFINITY }),
        &by_node(&|node| {
            [(20, 1.0), (30, room)]
                .into_iter()
                .find(|stop| stop.0 == node)
                .map_or(f64::INFINITY, |stop| stop.1)
        }),
    )?;
    let residual = |x: &[f64], f: &mut [f64]| {
        let u = [vec![0.0], comm.all_gather_vec(x)?, vec![0.0]].concat();
        for (f, node) in f
            .iter_mut()
            .zip(plan.owned_range().map(|row| row as usize + 1))
        {
            *f = stiffness
                * (2.0 * u[node] - u[node - 1] - u[node + 1] - length * f64::from(node == 10));
        }
        Ok(())
    };
    let mut x = vec![0.0; plan.owned_len()];
    let report = snes.solve_with(&mut x, residual, |_, matrix| {
        matrix.assemble(|values| plan.reverse_add_matrix(&entries, values))
    })?;
    // Norms are in the residual's units.
    assert!(
        (0.5..4.0).contains(&(report.residual_norms[0] / (stiffness * length))),
        "{report:?}"
    );
    let exact = |node: u64| match node as f64 {
        node if node <= 20.0 => node / 20.0 + node.min(20.0 - node) / 2.0,
        node if is_pinned => (3.0 - node / 10.0).max(0.0),
        node => 2.0 - node / 20.0,
    };
    Ok(distance(comm, &x, &by_node(&exact)) / length)
}

#[test]
fn bounds_hold_in_any_units() {
    on_mpi(&[1, 3], |comm| {
        for options in ["", "-snes_type=vinewtonssls", "-pc_type=gamg"] {
            for (stiffness, length) in [
                (1.0, 1.0),
                (2e11, 1e-3),
                (1e-10, 1e-10),
                (1e10, 1e10),
                (1e3, 1e-10),
            ] {
                for is_pinned in [false, true] {
                    let error = with_options(options, || {
                        push_against_a_stop(comm, stiffness, length, is_pinned)
                    });
                    // PETSc's semismooth method has a threshold of 1e-6. It may fail, but not lie.
                    if length < 1e-6 && !options.is_empty() && error.is_err() {
                        assert_not_converged(comm, error, "DIVERGED", "");
                        continue;
                    }
                    assert!(
                        error.as_ref().is_ok_and(|&error| error < 1e-5),
                        "{options} {stiffness} {length} {is_pinned}: {error:?}"
                    );
                }
            }
        }
    });
}

#[test]
fn the_semismooth_method_names_a_missing_diagonal() {
    on_mpi(&[2], |comm| {
        let pattern = Pattern::from_csr(&[0, 2, 3], &[0, 1, 0]);
        let plan = AllreducePlan::replicated(comm, 2, Some(&pattern)).unwrap();
        let error = with_options("-snes_type=vinewtonssls", || {
            let mut snes = Snes::new(Mat::from_plan(&plan)?)?;
            snes.set_bounds(&[-1.0], &[1.0])?;
            snes.solve_with(&mut [0.0], |_, _| Ok(()), |_, _| Ok(()))
        });
        assert!(
            error
                .unwrap_err()
                .to_string()
                .contains("a diagonal entry in row 1")
        );
    });
}
