use halofem::Error;
use halofem::error::PetscError;
use halofem::petsc::{Ksp, Mat, Snes, set_option};
use halofem::plan::PlanKind;

use super::linear::recover;
use super::problems::{Bars, Bratu, distance, with_options};
use crate::launch::on_mpi;

#[test]
fn one_option_is_enough_to_change_the_method() {
    on_mpi(&[1, 2], |comm| {
        let small = Bars::net(comm, PlanKind::Exchange, 20);
        let serial_only = (comm.size() == 1)
            .then_some(["ilu", "icc"])
            .into_iter()
            .flatten();
        for name in ["gamg", "jacobi", "sor", "asm", "none"]
            .into_iter()
            .chain(serial_only)
        {
            let mut ksp =
                with_options(&format!("-pc_type={name}"), || Ksp::new(small.stiffness())).unwrap();
            assert!(
                !ksp.is_direct() && recover(&small, &mut ksp).krylov_iterations > 1,
                "{name}"
            );
        }
        let large = Bars::net(comm, PlanKind::Exchange, 144);
        let package = [
            "-pc_factor_mat_solver_type=petsc",
            "-pc_factor_mat_solver_type=mumps",
        ][comm.size() - 1];
        for option in [
            "-pc_type=lu",
            "-pc_type=cholesky",
            "-ksp_type=preonly",
            package,
        ] {
            let mut ksp = with_options(option, || Ksp::new(large.stiffness())).unwrap();
            assert!(
                ksp.is_direct() && recover(&large, &mut ksp).krylov_iterations == 1,
                "{option}"
            );
        }
    });
}

#[test]
fn a_prefix_keeps_solvers_apart() {
    on_mpi(&[2], |comm| {
        let net = Bars::net(comm, PlanKind::Exchange, 20);
        let is_direct = |prefix| {
            Ksp::with_prefix(net.stiffness(), prefix)
                .unwrap()
                .is_direct()
        };
        with_options("-heat_pc_type=jacobi", || {
            assert!(is_direct("") && !is_direct("heat_"))
        });
        with_options("-pc_type=jacobi", || {
            assert!(!is_direct("") && is_direct("heat_"))
        });

        let mut bratu = Bratu::new(comm, PlanKind::Exchange, 20);
        let (matrix, mut x) = (Mat::from_plan(&bratu.chain.plan).unwrap(), bratu.zeros());
        let options = "-snes_rtol=0.99 -heat_snes_rtol=1e-3 -heat_pc_type=jacobi -heat_snes_linesearch_damping=0.5";
        let mut snes = with_options(options, || Snes::with_prefix(matrix, "heat_")).unwrap();
        let report = snes.solve(&mut bratu, &mut x).unwrap();
        // Half steps halve the residual, more or less.
        assert!((9..=12).contains(&report.newton_iterations), "{report:?}");
        assert!(report.krylov_iterations > 2 * report.newton_iterations);

        let is_invalid = |error| matches!(error, Error::Petsc(PetscError::Invalid { .. }));
        assert!(is_invalid(
            Ksp::with_prefix(net.stiffness(), "-heat_").unwrap_err()
        ));
        assert!(is_invalid(set_option("pc_type", "lu").unwrap_err()));
        assert!(is_invalid(set_option("-pc_type", "l\0u").unwrap_err()));
    });
}

#[test]
fn other_nonlinear_methods_work_through_options() {
    on_mpi(&[1, 2], |comm| {
        let mut bratu = Bratu::new(comm, PlanKind::Exchange, 20);
        for options in [
            "-snes_linesearch_type=basic",
            "-snes_linesearch_type=cp",
            "-snes_type=newtontr",
            "-snes_type=qn -snes_qn_scale_type=jacobian",
            "-snes_mf_operator",
            "-snes_mf",
            "-snes_fd_color",
            "-snes_lag_jacobian=2",
            "-pc_type=gamg -snes_ksp_ew -snes_lag_preconditioner=-2",
            "-snes_monitor_cancel",
        ] {
            let (matrix, mut x) = (Mat::from_plan(&bratu.chain.plan).unwrap(), bratu.zeros());
            let solved = with_options(options, || Snes::new(matrix)?.solve(&mut bratu, &mut x));
            let report = solved.unwrap_or_else(|error| panic!("{options}: {error}"));
            assert!(distance(comm, &x, &bratu.exact()) < 2e-3, "{options}");
            assert!(
                report.residual_norms.last().unwrap() < &1e-8,
                "{options}: {report:?}"
            );
        }
    });
}

#[test]
fn an_option_that_petsc_refuses_is_one_typed_error() {
    on_mpi(&[1, 3], |comm| {
        let net = Bars::net(comm, PlanKind::Exchange, 6);
        for option in [
            "-pc_type",
            "-ksp_type",
            "-snes_type",
            "-snes_rtol",
            "-pc_factor_mat_solver_type",
        ] {
            let mut bratu = Bratu::new(comm, PlanKind::Exchange, 6);
            let (matrix, mut x) = (Mat::from_plan(&bratu.chain.plan).unwrap(), bratu.zeros());
            let solved = with_options(&format!("{option}=nonsense"), || {
                Snes::new(matrix)?.solve(&mut bratu, &mut x)
            });
            let Err(Error::Petsc(PetscError::Failed { message, .. })) = solved else {
                panic!("{option}: {solved:?}");
            };
            assert!(message.contains("nonsense"), "{option}: {message}");
        }
        recover(&net, &mut Ksp::new(net.stiffness()).unwrap());
    });
}

#[test]
fn options_for_all_levels_reach_the_finest() {
    on_mpi(&[1], |comm| {
        let large = Bars::net(comm, PlanKind::Exchange, 144);
        let [by_default, by_name] = ["", "-pc_type=gamg"].map(|choice| {
            let options = format!("{choice} -mg_levels_ksp_chebyshev_esteig=0,0.4,0,1.5");
            with_options(&options, || {
                recover(&large, &mut Ksp::new(large.stiffness()).unwrap()).krylov_iterations
            })
        });
        assert_eq!(by_default, by_name);
    });
}
