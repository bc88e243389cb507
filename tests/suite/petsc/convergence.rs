use halofem::petsc::{Criteria, Snes};
use halofem::plan::PlanKind;

use super::problems::{Scalar, assert_not_converged, one_row_each, with_options};
use crate::launch::on_mpi;

/// A slope that is too steep, so that each iteration leaves exactly a quarter of the residual.
fn quartering(x: f64) -> (f64, f64) {
    (x, 4.0 / 3.0)
}

#[test]
fn tolerances_stop_at_the_right_iteration() {
    on_mpi(&[1, 2], |comm| {
        let first = (comm.size() as f64).sqrt();
        let iterations = |options, criteria| {
            let mut snes = with_options(options, || {
                Snes::new(one_row_each(comm, PlanKind::Exchange))
            })
            .unwrap();
            snes.solve_until(&mut Scalar(quartering), &mut [1.0], criteria)
                .unwrap()
                .newton_iterations
        };
        let plain = Criteria::default();
        // Powers of 1/4 first fall below 1e-10, 1e-8, 1e-6, 1e-4 and 1e-3 at 17, 14, 10, 7 and 5.
        assert_eq!(iterations("", plain), 17);
        assert_eq!(iterations("-pc_type=jacobi", plain), 14);
        assert_eq!(iterations("-snes_rtol=1e-4", plain), 7);
        assert_eq!(iterations("", plain.reduction(1e-3)), 5);
        assert_eq!(iterations("", plain.reference_norm(1e4 * first)), 10);
        assert_eq!(iterations("", plain.reference_norm(1e-4)), 17);
        assert_eq!(iterations("", plain.reference_norm(1e12)), 0);
        assert_eq!(
            iterations("-snes_force_iteration", plain.reference_norm(1e12)),
            1
        );
        assert_eq!(iterations("-snes_atol=0.1", plain.reduction(1e-3)), 2);
        assert_eq!(
            iterations("", plain.noise(10.0)),
            17,
            "progress is not noise"
        );
        let on_rank_0 = plain.reduction(if comm.rank() == 0 { 1e-3 } else { 0.0 });
        assert_eq!(iterations("", on_rank_0), 5);

        let mut snes = Snes::new(one_row_each(comm, PlanKind::Exchange)).unwrap();
        let refused = snes.solve_until(&mut Scalar(quartering), &mut [1.0], plain.noise(f64::NAN));
        assert!(refused.unwrap_err().to_string().contains("invalid noise"));
    });
}

#[test]
fn noise_counts_once_newton_has_stalled() {
    on_mpi(&[1, 2], |comm| {
        let mut snes = Snes::new(one_row_each(comm, PlanKind::Exchange)).unwrap();
        let noise = |norm| Criteria::default().noise(norm);

        // The residual cannot fall below 1e-6, so the second line search fails.
        let mut floored = Scalar(|x: f64| (x.max(1e-6), 1.0));
        let mut x = [1.0];
        assert_not_converged(
            comm,
            snes.solve_until(&mut floored, &mut x, noise(1e-7)),
            "LINE_SEARCH",
            "line search",
        );
        let report = snes.solve_until(&mut floored, &mut x, noise(1e-5)).unwrap();
        assert_eq!(
            (report.newton_iterations, report.reason.as_str(), x),
            (1, "CONVERGED_FNORM_ABS", [0.0])
        );

        // Below 0.1 each iteration gains only a tenth: 1, 1/4, 1/16, then the stall.
        let mut slowing = Scalar(|x: f64| if x > 0.1 { quartering(x) } else { (x, 10.0) });
        let report = snes
            .solve_until(&mut slowing, &mut [1.0], noise(0.1))
            .unwrap();
        assert_eq!(
            (report.newton_iterations, report.reason.as_str()),
            (3, "CONVERGED_FNORM_ABS")
        );
        assert_not_converged(
            comm,
            snes.solve_until(&mut slowing, &mut [1.0], noise(1e-6)),
            "MAX_IT",
            "iteration limit",
        );
    });
}
