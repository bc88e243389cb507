use halofem::petsc::{Mat, NonlinearSystem, Snes};
use halofem::plan::Plan;

use super::problems::{
    Bars, Bratu, Scalar, distance, one_row_each, with_both_plans, with_options, wrap,
};

#[test]
fn newton_converges_quadratically_to_bratus_solution() {
    with_both_plans(|comm, kind| {
        let errors = [40, 80].map(|cells| {
            let mut bratu = Bratu::new(comm, kind, cells);
            let mut snes = Snes::new(bratu.chain.stiffness()).unwrap();
            let mut x = bratu.zeros();
            let report = snes.solve(&mut bratu, &mut x).unwrap();
            assert!(snes.is_direct());
            assert_eq!(report.reason, "CONVERGED_FNORM_RELATIVE");
            assert_eq!(report.krylov_iterations, report.newton_iterations);
            assert_eq!(report.residual_norms.len(), report.newton_iterations + 1);
            let norms: Vec<_> = report
                .residual_norms
                .iter()
                .map(|norm| norm / report.residual_norms[0])
                .collect();
            assert!(
                norms
                    .windows(2)
                    .all(|pair| pair[1] < pair[0].powi(2) + 1e-12),
                "{norms:?}"
            );
            assert!(norms.len() > 3 && norms[norms.len() - 1] < 1e-10);
            distance(comm, &x, &bratu.exact())
        });
        assert!((3.9..4.1).contains(&(errors[0] / errors[1])), "{errors:?}");
    });
}

#[test]
fn an_iterative_solve_reaches_its_own_tolerance() {
    with_both_plans(|comm, kind| {
        let mut bratu = Bratu::new(comm, kind, 400);
        let mut snes =
            with_options("-pc_type=gamg", || Snes::new(bratu.chain.stiffness())).unwrap();
        let mut x = bratu.zeros();
        let report = snes.solve(&mut bratu, &mut x).unwrap();
        assert!(!snes.is_direct() && report.krylov_iterations > 2 * report.newton_iterations);
        assert!(report.residual_norms[report.newton_iterations] < 1e-8 * report.residual_norms[0]);
        assert!(distance(comm, &x, &bratu.exact()) < 1e-5);
    });
}

#[test]
fn tiny_and_empty_systems_solve() {
    with_both_plans(|comm, kind| {
        // With one unknown, 4 u = exp(u) / 2 times lambda.
        let mut bratu = Bratu::new(comm, kind, 2);
        bratu.lambda = 4.0 / 0.5_f64.exp();
        let mut x = bratu.zeros();
        Snes::new(bratu.chain.stiffness())
            .unwrap()
            .solve(&mut bratu, &mut x)
            .unwrap();
        assert!(distance(comm, &x, &vec![0.5; x.len()]) < 1e-9);

        let mut bratu = Bratu::new(comm, kind, 1);
        let report = Snes::new(bratu.chain.stiffness())
            .unwrap()
            .solve(&mut bratu, &mut [])
            .unwrap();
        assert_eq!(
            (report.newton_iterations, report.residual_norms),
            (0, vec![0.0])
        );
    });
}

#[test]
fn a_trial_that_one_rank_cannot_evaluate_is_shortened() {
    with_both_plans(|comm, kind| {
        // From 10, the full step for ln x = 0 lands at -13.
        let mut x = [if comm.rank() == comm.size() - 1 {
            10.0
        } else {
            1.5
        }];
        let mut snes = Snes::new(one_row_each(comm, kind)).unwrap();
        let report = snes
            .solve(&mut Scalar(|x: f64| (x.ln(), 1.0 / x)), &mut x)
            .unwrap();
        assert!(report.rejected_trials >= 2, "{report:?}");
        assert!((x[0] - 1.0).abs() < 1e-9);

        let report = snes
            .solve(&mut Scalar(|x| (x - 1e15, 1.0)), &mut x)
            .unwrap();
        assert_eq!(report.newton_iterations, 1, "long steps are not cut");
    });
}

#[test]
fn a_jacobian_may_be_kept_or_replaced() {
    with_both_plans(|comm, kind| {
        let mut bratu = Bratu::new(comm, kind, 30);
        let (mut snes, mut x) = (Snes::new(bratu.chain.stiffness()).unwrap(), bratu.zeros());
        bratu.jacobian(&x, snes.matrix_mut()).unwrap();
        let kept = snes
            .solve(
                &mut wrap(&mut bratu, Bratu::residual, |_, _, _| Ok(())),
                &mut x,
            )
            .unwrap();
        assert!(
            kept.newton_iterations > 10,
            "a frozen Jacobian converges linearly: {kept:?}"
        );
        assert!(distance(comm, &x, &bratu.exact()) < 1e-3);

        for options in ["", "-pc_type=gamg", "-pc_type=bjacobi", "-snes_mf_operator"] {
            let replace = |bratu: &mut Bratu, x: &[f64], matrix: &mut Mat| {
                *matrix = bratu.chain.stiffness();
                bratu.jacobian(x, matrix)
            };
            let (matrix, mut y) = (bratu.chain.stiffness(), bratu.zeros());
            let mut system = wrap(&mut bratu, Bratu::residual, replace);
            let report =
                with_options(options, || Snes::new(matrix)?.solve(&mut system, &mut y)).unwrap();
            assert!(
                report.newton_iterations <= 5 && distance(comm, &x, &y) < 1e-7,
                "{options}: {report:?}"
            );
        }

        let longer = Bars::chain(comm, kind, 60);
        let mut y = bratu.zeros();
        let mut system = wrap(&mut bratu, Bratu::residual, |_, _, matrix| {
            *matrix = longer.stiffness();
            Ok(())
        });
        let error = snes.solve(&mut system, &mut y).unwrap_err().to_string();
        assert!(error.contains("new matrix has"), "{error}");
        assert_eq!(snes.matrix().owned_len(), longer.plan.owned_len());
    });
}

#[test]
fn closures_serve_as_residual_and_jacobian() {
    with_both_plans(|comm, kind| {
        let square = (comm.rank() + 2) as f64;
        let mut x = [1.0];
        let mut snes = Snes::new(one_row_each(comm, kind)).unwrap();
        let residual = |x: &[f64], f: &mut [f64]| {
            f[0] = x[0] * x[0] - square;
            Ok(())
        };
        snes.solve_with(&mut x, residual, |x, matrix| {
            matrix.assemble(|values| {
                values[0] = 2.0 * x[0];
                Ok(())
            })
        })
        .unwrap();
        assert!(distance(comm, &x, &[square.sqrt()]) < 1e-9);
    });
}
