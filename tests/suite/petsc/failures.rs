use halofem::comm::Comm;
use halofem::error::PetscError;
use halofem::petsc::{Ksp, Mat, NonlinearSystem, Snes};
use halofem::plan::{ExchangePlan, Layout, Pattern, Plan, PlanKind};
use halofem::{Error, Result};
use sprs::CsMat;

use super::problems::{
    Bars, Bratu, Scalar, assert_not_converged, distance, one_row_each, with_both_plans,
    with_options, wrap,
};
use crate::launch::mpi_jobs;

#[test]
fn a_callback_that_fails_on_one_rank_ends_the_solve_on_all() {
    with_both_plans(|comm, kind| {
        let last = comm.size() - 1;
        let refusal = Error::other("cell 3 is upside down");
        let panic = Error::Panicked {
            rank: last,
            message: "cell 3 is missing".into(),
        };
        let mut bratu = Bratu::new(comm, kind, 20);
        for options in [
            "",
            "-snes_linesearch_type=basic",
            "-snes_error_if_not_converged",
        ] {
            // Calls alternate between the residual and the Jacobian.
            for (failing_call, expected) in [(1, &refusal), (2, &panic), (3, &panic), (4, &refusal)]
            {
                let calls = std::cell::Cell::new(0);
                let count = |()| {
                    calls.set(calls.get() + 1);
                    match expected {
                        _ if comm.rank() != last || calls.get() != failing_call => Ok(()),
                        Error::Panicked { message, .. } => {
                            std::panic::resume_unwind(Box::new(message.clone()))
                        }
                        error => Err(error.clone()),
                    }
                };
                let (matrix, mut x) = (bratu.chain.stiffness(), bratu.zeros());
                let mut snes = with_options(options, || Snes::new(matrix)).unwrap();
                let mut system = wrap(
                    &mut bratu,
                    |bratu, x, f| bratu.residual(x, f).and_then(count),
                    |bratu, x, matrix| bratu.jacobian(x, matrix).and_then(count),
                );
                assert_eq!(
                    snes.solve(&mut system, &mut x).as_ref(),
                    Err(expected),
                    "{options}"
                );
                assert_eq!((calls.get(), &x), (failing_call, &bratu.zeros()));
                snes.solve(&mut bratu, &mut x).unwrap();
                assert!(distance(comm, &x, &bratu.exact()) < 2e-3);
            }
        }
    });
}

#[test]
fn a_solve_that_does_not_converge_says_why() {
    with_both_plans(|comm, kind| {
        let is_last = comm.rank() == comm.size() - 1;
        let fails = |options, on_last_rank: fn(f64) -> (f64, f64), reason, words| {
            let mut snes = with_options(options, || Snes::new(one_row_each(comm, kind))).unwrap();
            let mut system = Scalar(|x| if is_last { on_last_rank(x) } else { (x, 1.0) });
            let mut x = [1.0];
            let result = snes.solve(&mut system, &mut x);
            assert_not_converged(comm, result.clone(), reason, words);
            assert_eq!(x, [1.0]);
            snes.solve(&mut Scalar(|x| (x - 3.0, 1.0)), &mut x).unwrap();
            assert_eq!(x, [3.0]);
            result.unwrap_err()
        };
        let cliff = |x| (if x == 1.0 { 1.0 } else { f64::INFINITY }, 1.0);
        fails(
            "",
            |_| (f64::NAN, 1.0),
            "FUNCTION_DOMAIN",
            "not finite at the starting point",
        );
        fails("", cliff, "FUNCTION_DOMAIN", "trial steps were not finite");
        fails(
            "-snes_linesearch_type=basic",
            cliff,
            "DIVERGED",
            "one trial step was not finite",
        );
        fails(
            "",
            |x| (x, f64::NAN),
            "JACOBIAN_DOMAIN",
            "Jacobian has an entry that is not finite",
        );
        fails("", |x| (x, 0.0), "LINEAR_SOLVE", "singular");
        fails(
            "-snes_linesearch_type=basic",
            |x| (x.cbrt(), x.cbrt().powi(-2) / 3.0),
            "DTOL",
            "grew",
        );
        let error = fails("-snes_max_it=2", |x| (x, 2.0), "MAX_IT", "iteration limit");
        let Error::Petsc(PetscError::NotConverged {
            iterations,
            residual_norm,
            rejected_trials,
            ..
        }) = error
        else {
            unreachable!()
        };
        assert_eq!((iterations, residual_norm, rejected_trials), (2, 0.25, 0));

        let mut bratu = Bratu::new(comm, kind, 20);
        let mut x = bratu.zeros();
        let mut snes = with_options("-pc_type=none -ksp_max_it=2", || {
            Snes::new(bratu.chain.stiffness())
        })
        .unwrap();
        assert_not_converged(
            comm,
            snes.solve(&mut bratu, &mut x),
            "LINEAR_SOLVE",
            "DIVERGED_ITS",
        );
        // Beyond 3.52 the equation has no solution.
        bratu.lambda = 10.0;
        assert_not_converged(
            comm,
            snes.solve(&mut bratu, &mut x),
            "DIVERGED",
            "did not converge",
        );

        x.extend(is_last.then_some(0.0));
        assert!(matches!(
            snes.solve(&mut bratu, &mut x),
            Err(Error::Petsc(PetscError::Length { .. }))
        ));
    });
}

/// The launcher itself fails the test if the job hangs.
fn assert_job_fails(sizes: &[usize], cause: &str, job: impl FnOnce(&Comm) -> Result<()>) {
    for outcome in mpi_jobs(sizes, job) {
        assert!(
            !outcome.success && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
        assert!(!outcome.stderr.contains("PETSC ERROR"), "{outcome:?}");
    }
}

#[test]
fn a_petsc_error_on_one_rank_ends_the_job_with_its_cause() {
    assert_job_fails(&[1, 2], "missing diagonal", |comm| {
        let first = 2 * comm.rank() as u64;
        let layout = Layout::from_ids(comm, &[first, first + 1])?;
        let columns = if comm.rank() == 0 {
            vec![1, 0]
        } else {
            vec![0, 1]
        };
        let local = CsMat::new((2, 2), vec![0, 1, 2], columns, vec![1.0, 1.0]);
        let plan = ExchangePlan::new(&layout, Some(&Pattern::from_sprs(local.view())))?;
        let mut matrix = Mat::from_plan(&plan)?;
        matrix.assemble(|values| plan.reverse_add_matrix(local.data(), values))?;
        let solve = || Ksp::new(matrix)?.solve(&[1.0, 2.0], &mut [0.0; 2]);
        with_options("-pc_type=bjacobi -sub_pc_type=ilu", solve).map(drop)
    });
}

#[test]
fn a_rank_that_fails_before_an_exchange_ends_the_job() {
    assert_job_fails(&[2], "no material on rank 1", |comm| {
        let mut bratu = Bratu::new(comm, PlanKind::Exchange, 20);
        let (matrix, mut x) = (bratu.chain.stiffness(), bratu.zeros());
        let residual = |bratu: &mut Bratu, x: &[f64], f: &mut [f64]| match comm.rank() {
            1 => Err(Error::other("no material on rank 1")),
            _ => bratu.residual(x, f),
        };
        Snes::new(matrix)?
            .solve(&mut wrap(&mut bratu, residual, Bratu::jacobian), &mut x)
            .map(drop)
    });
}

#[test]
fn a_rank_that_exits_after_dropping_a_solver_ends_the_job() {
    assert_job_fails(&[2], "giving up", |comm| {
        let net = Bars::net(comm, PlanKind::Exchange, 6);
        Ksp::new(net.stiffness())?.solve(&net.bump(), &mut net.bump())?;
        if comm.rank() == 0 {
            eprintln!("giving up");
            std::process::exit(1);
        }
        comm.barrier()
    });
}

#[test]
fn a_rank_that_returns_early_with_a_factorisation_ends_the_job() {
    assert_job_fails(&[2], "the disk is full", |comm| {
        let net = Bars::net(comm, PlanKind::Exchange, 6);
        let mut ksp = Ksp::new(net.stiffness())?;
        ksp.solve(&net.bump(), &mut net.bump())?;
        if comm.rank() == 0 {
            return Err(Error::other("the disk is full"));
        }
        comm.barrier()
    });
}
