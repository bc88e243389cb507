use std::f64::consts::PI;

use halofem::comm::Comm;
use halofem::petsc::{Ksp, LinearReport, Mat, Snes, Vector};
use halofem::plan::{Plan, PlanKind};

use super::problems::{Bars, assert_not_converged, distance, with_both_plans, with_options, wrap};
use crate::launch::on_mpi;

/// Solves for a rough answer that is known, and checks it.
#[track_caller]
pub fn recover(bars: &Bars, ksp: &mut Ksp) -> LinearReport {
    let expected = bars.sample(|[x, y, z], c| (40.0 * x * x + 9.0 * y + z + c as f64).sin());
    let [mut b, mut x] = [(); 2].map(|()| Vector::from_plan(&bars.plan).unwrap());
    ksp.matrix().multiply(&expected, &mut b).unwrap();
    let report = ksp.solve(&b, &mut x).unwrap();
    let error = distance(bars.plan.comm(), &x, &expected);
    assert!(error < 1e-6, "off by {error} after {report:?}");
    report
}

#[test]
fn new_values_reach_every_solver() {
    with_both_plans(|comm, kind| {
        let net = Bars::net(comm, kind, 20);
        let (bump, eigenvalue) = (net.bump(), 4.0 - 4.0 * (PI / 20.0).cos());
        for options in ["", "-pc_type=lu", "-pc_type=gamg", "-pc_type=bjacobi"] {
            let mut ksp = with_options(options, || Ksp::new(net.stiffness())).unwrap();
            for stiffness in [1.0, 2e11] {
                net.assemble_springs(ksp.matrix_mut(), stiffness);
                let b: Vec<_> = bump.iter().map(|u| stiffness * eigenvalue * u).collect();
                let mut x = vec![0.0; b.len()];
                let report = ksp.solve(&b, &mut x).unwrap();
                assert!(distance(comm, &x, &bump) < 1e-8, "{options}: {report:?}");
            }
        }
    });
}

#[test]
fn a_large_system_gets_multigrid() {
    with_both_plans(|comm, kind| {
        let net = Bars::net(comm, kind, 144);
        let mut ksp = Ksp::new(net.stiffness()).unwrap();
        assert!(!ksp.is_direct());
        assert!((5..40).contains(&recover(&net, &mut ksp).krylov_iterations));

        // Conjugate gradients cannot solve with a convection term, so the method must change.
        ksp.matrix_mut().set_symmetric(false).unwrap();
        let convection = |_, ends: [usize; 2], _| [[1.0, -1.0], [-1.1, 1.1]][ends[0]][ends[1]];
        net.assemble(ksp.matrix_mut(), convection).unwrap();
        assert!((5..60).contains(&recover(&net, &mut ksp).krylov_iterations));
    });
}

#[test]
fn rigid_body_modes_speed_up_multigrid() {
    with_both_plans(|comm, kind| {
        let clamp = |node: [usize; 3], _| node[0] == 0;
        let with_rollers =
            |node: [usize; 3], component| node[0] == 0 || (node[0] == 30 && component == 2);
        let trusses = [
            Bars::truss(comm, kind, [30, 3, 3], clamp),
            Bars::truss(comm, kind, [30, 3, 3], with_rollers),
        ];
        for (truss, block_size) in trusses.iter().zip([3, 1]) {
            let iterations = |modes: &[Vec<f64>]| {
                let mut matrix = truss.stiffness();
                assert_eq!(matrix.block_size(), block_size);
                matrix.set_near_null_space(modes).unwrap();
                let mut ksp =
                    with_options("-pc_type=gamg -ksp_rtol=1e-12", || Ksp::new(matrix)).unwrap();
                recover(truss, &mut ksp).krylov_iterations
            };
            let (without, with) = (iterations(&[]), iterations(&truss.rigid_body_modes(1e9)));
            assert!(
                3 * with < 2 * without,
                "{with} iterations with the modes, {without} without"
            );
        }
    });
}

/// Symmetric, with a diagonal too small to pivot on.
fn indefinite(net: &Bars, symmetric: bool) -> Mat {
    let mut matrix = Mat::from_plan(&net.plan).unwrap();
    matrix.set_symmetric(symmetric).unwrap();
    let entry = |_, [a, b]: [usize; 2], _| if a == b { 1e-4 } else { 1.0 };
    net.assemble(&mut matrix, entry).unwrap();
    matrix
}

#[test]
fn the_direct_solver_pivots_and_finds_room_for_it() {
    on_mpi(&[1, 2, 3], |comm| {
        let net = Bars::net(comm, PlanKind::Exchange, 100);
        for symmetric in [true, false] {
            let mut ksp = Ksp::new(indefinite(&net, symmetric)).unwrap();
            assert!(ksp.is_direct());
            assert_eq!(recover(&net, &mut ksp).krylov_iterations, 1);
        }
        if comm.size() == 1 {
            // The first margin is too small, and one that the user sets does not grow.
            with_options("-mat_mumps_icntl_14=50", || {
                let mut ksp = Ksp::new(indefinite(&net, true)).unwrap();
                assert_fails(comm, &net, &mut ksp, "PC_FAILED", "out of memory");
            });

            let mut snes = Snes::new(indefinite(&net, true)).unwrap();
            let [mut x, mut trial, mut product] = [(); 3].map(|()| net.bump());
            let homogeneous = |matrix: &mut Mat, x: &[f64], f: &mut [f64]| {
                trial.copy_from_slice(x);
                matrix
                    .multiply(&trial, &mut product)
                    .map(|()| f.copy_from_slice(&product))
            };
            let mut copy = indefinite(&net, true);
            snes.solve(&mut wrap(&mut copy, homogeneous, |_, _, _| Ok(())), &mut x)
                .unwrap();
            assert!(x.max_norm().unwrap() < 1e-6);
        }
    });
}

#[test]
fn ranks_may_own_no_rows_and_systems_may_be_empty() {
    with_both_plans(|comm, kind| {
        for options in ["", "-pc_type=lu", "-pc_type=gamg", "-pc_type=jacobi"] {
            for cells in [1, 2] {
                let chain = Bars::chain(comm, kind, cells);
                let mut matrix = chain.stiffness();
                assert_eq!(matrix.frobenius_norm(), Ok(2.0 * (cells - 1) as f64));
                assert_eq!(
                    matrix.set_near_null_space(&chain.rigid_body_modes(0.0)),
                    Ok(cells - 1)
                );
                let mut ksp = with_options(options, || Ksp::new(matrix)).unwrap();
                let mut x = chain.sample(|_, _| 7.0);
                ksp.solve(&chain.sample(|_, _| 1.0), &mut x).unwrap();
                assert!(
                    distance(comm, &x, &chain.sample(|_, _| 0.5)) < 1e-14,
                    "{options}"
                );
            }
        }
    });
}

fn assert_fails(comm: &Comm, net: &Bars, ksp: &mut Ksp, reason: &str, words: &str) {
    let mut x = net.bump();
    assert_not_converged(
        comm,
        ksp.solve(&net.sample(|[x, ..], _| x), &mut x),
        reason,
        words,
    );
    assert_eq!(*x, *net.bump());
}

#[test]
fn a_failed_solve_says_why_and_leaves_the_solver_usable() {
    with_both_plans(|comm, kind| {
        let net = Bars::net(comm, kind, 10);
        let mut ksp = Ksp::new(Mat::from_plan(&net.plan).unwrap()).unwrap();
        assert_fails(comm, &net, &mut ksp, "PC_FAILED", "singular");
        net.assemble_springs(ksp.matrix_mut(), 1.0);
        recover(&net, &mut ksp);

        let (good, mut bad) = (net.bump(), net.bump().to_vec());
        if comm.rank() == comm.size() / 2 {
            bad[0] = f64::NAN;
        }
        let error = ksp.solve(&bad, &mut net.bump()).unwrap_err().to_string();
        assert!(
            error.contains("right-hand side has an entry that is not finite"),
            "{error}"
        );
        bad.extend((comm.rank() == 0).then_some(0.0));
        let error = ksp.solve(&good, &mut bad).unwrap_err().to_string();
        assert!(
            error.contains("solution has") && error.contains("on rank 0"),
            "{error}"
        );
        net.assemble_springs(ksp.matrix_mut(), f64::NAN);
        let error = ksp.solve(&good, &mut net.bump()).unwrap_err().to_string();
        assert!(
            error.contains("matrix has an entry that is not finite"),
            "{error}"
        );

        let mut ksp = with_options("-pc_type=jacobi -ksp_max_it=2", || {
            Ksp::new(net.stiffness())
        })
        .unwrap();
        assert_fails(comm, &net, &mut ksp, "DIVERGED_ITS", "iteration limit");
        let mut matrix = net.stiffness();
        net.assemble(&mut matrix, |_, [a, b], _| if a == b { 0.1 } else { -1.0 })
            .unwrap();
        let mut ksp = with_options("-pc_type=none", || Ksp::new(matrix)).unwrap();
        assert_fails(
            comm,
            &net,
            &mut ksp,
            "INDEFINITE_MAT",
            "not positive definite",
        );
    });
}
