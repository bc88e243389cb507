use std::f64::consts::PI;

use approx::assert_relative_eq;
use halofem::Error;
use halofem::comm::{Comm, Threads};
use halofem::error::PetscError;
use halofem::petsc::{Mat, Vector, raw, rigid_body_modes};
use halofem::plan::{AllreducePlan, ExchangePlan, Layout, Plan, PlanKind};

use super::problems::{Bars, distance, with_both_plans};
use crate::launch::on_mpi;

#[test]
fn products_and_norms_match_closed_forms() {
    with_both_plans(|comm, kind| {
        let net = Bars::net(comm, kind, 8);
        let (matrix, bump) = (net.stiffness(), net.bump());
        assert_eq!((matrix.global_size(), bump.global_size()), (49, 49));
        assert_eq!(matrix.global_nnz(), 49 + 4 * 42);
        assert_relative_eq!(
            matrix.frobenius_norm().unwrap(),
            f64::sqrt(16.0 * 49.0 + 4.0 * 42.0),
            epsilon = 1e-13
        );
        assert_relative_eq!(bump.norm().unwrap(), 4.0, epsilon = 1e-14);
        assert_relative_eq!(bump.max_norm().unwrap(), 1.0, epsilon = 1e-14);

        let eigenvalue = 4.0 - 4.0 * (PI / 8.0).cos();
        let mut product = bump.duplicate().unwrap();
        matrix.multiply(&bump, &mut product).unwrap();
        assert_relative_eq!(
            product.dot(&bump).unwrap(),
            16.0 * eigenvalue,
            epsilon = 1e-13
        );
        product.scale(2.0).unwrap();
        product.add_scaled(-2.0 * eigenvalue, &bump).unwrap();
        assert!(product.norm().unwrap() < 1e-13);

        // PETSc must not answer from its memory of a norm, when one rank alone has written.
        let mut ones = net.sample(|_, _| 1.0);
        assert_relative_eq!(ones.norm().unwrap(), 7.0, epsilon = 1e-13);
        if comm.rank() == comm.size() / 2 {
            ones[0] = 4.0;
        }
        assert_relative_eq!(ones.norm().unwrap(), 8.0, epsilon = 1e-13);
    });
}

#[test]
fn rigid_body_modes_cost_a_free_truss_no_force() {
    with_both_plans(|comm, kind| {
        for (cells, dimension, count) in [([4, 2, 0], 2, 3), ([4, 2, 2], 3, 6)] {
            let truss = Bars::truss(comm, kind, cells, |_, _| false);
            let mut matrix = truss.stiffness();
            assert_eq!(matrix.block_size(), dimension);
            let mut motion = truss.sample(|position, component| position[component]);
            let mut force = motion.duplicate().unwrap();
            matrix.multiply(&motion, &mut force).unwrap();
            assert!(force.norm().unwrap() > 0.1, "a stretch does cost force");

            let mut modes = truss.rigid_body_modes(1e12);
            assert_eq!(modes, truss.rigid_body_modes(0.0));
            for mode in &modes {
                motion.copy_from_slice(mode);
                matrix.multiply(&motion, &mut force).unwrap();
                assert!(force.norm().unwrap() < 1e-13);
            }
            assert_eq!(matrix.set_near_null_space(&modes), Ok(count));

            let blend = modes[0]
                .iter()
                .zip(&modes[2])
                .map(|(a, b)| 0.3 * a - 0.7 * b)
                .collect();
            modes.extend([blend, vec![0.0; motion.len()]]);
            assert_eq!(matrix.set_near_null_space(&modes), Ok(count));
            assert_eq!(matrix.set_near_null_space(&[]), Ok(0));
        }
    });
}

#[test]
fn rigid_body_modes_refuse_bad_rows() {
    let refused = |dimension, row| {
        let outcomes = Threads::new(2)
            .run(|comm| rigid_body_modes(comm, dimension, (comm.rank() == 1).then_some(row)));
        assert_eq!(outcomes[0], outcomes[1]);
        outcomes[0].clone().unwrap_err().to_string()
    };
    assert!(refused(2, ([0.0; 3], 2)).contains("no component 2"));
    assert!(refused(3, ([0.0, f64::NAN, 0.0], 0)).contains("not finite"));
    assert!(refused(4, ([0.0; 3], 0)).contains("dimension"));
}

#[test]
fn bad_arguments_on_one_rank_fail_on_all() {
    on_mpi(&[2], |comm| {
        let net = Bars::net(comm, PlanKind::Exchange, 4);
        let (mut matrix, bump) = (net.stiffness(), net.bump());
        let is_length = |error| matches!(error, Error::Petsc(PetscError::Length { rank: 1, .. }));

        let ids: Vec<u64> = (0..bump.len() + comm.rank())
            .map(|i| (100 * comm.rank() + i) as u64)
            .collect();
        let no_pattern = ExchangePlan::new(&Layout::from_ids(comm, &ids).unwrap(), None).unwrap();
        let mut longer = Vector::from_plan(&no_pattern).unwrap();
        assert!(is_length(matrix.multiply(&bump, &mut longer).unwrap_err()));
        assert!(is_length(bump.dot(&longer).unwrap_err()));
        assert!(is_length(
            matrix.set_near_null_space(&[longer.to_vec()]).unwrap_err()
        ));
        assert!(matches!(Mat::from_plan(&no_pattern), Err(Error::Plan(_))));

        let uneven = matrix.set_near_null_space(&vec![bump.to_vec(); 1 + comm.rank()]);
        assert!(
            uneven
                .unwrap_err()
                .to_string()
                .contains("one rank gave 1 and another 2")
        );
        let alone = Bars::net(
            &comm.split(comm.rank() as u32, 0).unwrap(),
            PlanKind::Exchange,
            4,
        );
        assert!(
            bump.dot(&alone.bump())
                .unwrap_err()
                .to_string()
                .contains("other ranks")
        );

        // A failed assembly on one rank leaves nobody waiting, and the matrix usable.
        let failed = matrix.assemble(|_| {
            if comm.rank() == 1 {
                panic!("no stiffness")
            } else {
                Ok(())
            }
        });
        assert_eq!(failed.is_err(), comm.rank() == 1);
        let [mut once, mut twice] = [(); 2].map(|()| bump.duplicate().unwrap());
        matrix.multiply(&bump, &mut once).unwrap();
        net.assemble_springs(&mut matrix, 2.0);
        matrix.multiply(&bump, &mut twice).unwrap();
        once.scale(2.0).unwrap();
        assert_eq!(distance(comm, &once, &twice), 0.0);
    });
}

/// The most address space that this process has had, in kilobytes, where the system tells.
fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find(|line| line.starts_with("VmPeak:"))?;
    line.split_whitespace().nth(1)?.parse().ok()
}

#[test]
fn more_rows_than_petsc_can_count_are_refused_before_any_allocation() {
    on_mpi(&[1, 2, 3], |comm| {
        let (count, before) = ((1 << 32) + 5, peak_memory());
        let huge = AllreducePlan::replicated(comm, count, None).unwrap();
        let without_entries = Mat::without_entries(comm, huge.owned_len());
        if raw::Int::BITS == 64 {
            return assert_eq!(without_entries.unwrap().global_size(), count);
        }
        let (what, limit) = ("unknowns".into(), i32::MAX as u64);
        let expected = Error::from(PetscError::TooLarge { what, count, limit });
        assert_eq!(Vector::from_plan(&huge).unwrap_err(), expected);
        assert_eq!(Mat::from_plan(&huge).unwrap_err(), expected);
        assert_eq!(without_entries.unwrap_err(), expected);
        assert!(expected.to_string().contains("--with-64-bit-indices"));
        assert!(peak_memory() <= before.map(|before| before + 200_000));
    });
}

#[test]
fn thread_ranks_are_told_that_petsc_needs_mpi() {
    let chain = Bars::chain(&Comm::serial(), PlanKind::Exchange, 4);
    assert_eq!(
        Mat::from_plan(&chain.plan).unwrap_err(),
        PetscError::NeedsMpi.into()
    );
    assert_eq!(
        Vector::from_plan(&chain.plan).unwrap_err(),
        PetscError::NeedsMpi.into()
    );
}
