//! Periodic and tied unknowns whose partners are on other ranks.

use approx::assert_abs_diff_eq;
use halofem::comm::Comm;
use halofem::plan::{AllreducePlan, AnyPlan, ElementLoop, Elements, Layout, Pattern, Plan};
use nalgebra::DMatrix;

use super::{PLANS, corners, localise};
use crate::launch::{on_both, on_threads};

#[test]
fn a_doubly_periodic_square_has_the_eigenvalues_of_a_torus() {
    on_both(&[1, 2, 3, 7], |comm| {
        let cells = (0..16).filter(|cell| cell % comm.size() as u64 == comm.rank() as u64);
        let (ids, connectivity) = localise(cells.flat_map(|cell| corners(4, cell)));
        let layout = Layout::from_ids(comm, &ids).unwrap();
        let field = layout.fields()[0];
        let right = ids
            .iter()
            .filter(|&&id| id % 5 == 4)
            .map(|&id| [id, id - 4]);
        let top = ids.iter().filter(|&&id| id >= 20).map(|&id| [id, id - 20]);
        let layout = layout
            .with_periodic(field, &right.chain(top).collect::<Vec<_>>())
            .unwrap();
        assert_eq!(layout.global_size(), 16);

        let sets = [Elements::new(field, 4, connectivity)];
        let plan = AllreducePlan::new(&layout, Some(&Pattern::from_elements(&sets))).unwrap();
        let (cells, x) = (
            ElementLoop::new(&plan, &sets).unwrap(),
            vec![0.0; plan.owned_len()],
        );
        // The matrices of a square depend only on how many corners apart two nodes are.
        let assemble = |by_distance: [f64; 4]| {
            let mut values = vec![0.0; plan.sparsity().unwrap().value_count()];
            let kernel = |_, _: &[f64], k: &mut [f64]| {
                (0..16).for_each(|at| k[at] = by_distance[(at / 4).abs_diff(at % 4)])
            };
            cells.jacobian(&x, &mut values, kernel).unwrap();
            let whole = plan.whole_matrix(&values).unwrap().to_dense();
            DMatrix::from_row_slice(16, 16, whole.as_slice().unwrap())
        };
        let stiffness = assemble([4.0, -1.0, -2.0, -1.0].map(|k| k / 6.0));
        let mass = assemble([4.0, 2.0, 1.0, 2.0].map(|m| m / 36.0 / 16.0));
        let inverse = mass.cholesky().unwrap().l().try_inverse().unwrap();
        let mut eigenvalues = (&inverse * stiffness * inverse.transpose()).symmetric_eigenvalues();
        eigenvalues.as_mut_slice().sort_by(f64::total_cmp);
        assert_abs_diff_eq!(
            eigenvalues.as_slice()[..6],
            [0.0, 48.0, 48.0, 48.0, 48.0, 96.0][..],
            epsilon = 1e-10
        );
    });
}

#[test]
fn eight_corners_on_eight_ranks_become_one_node() {
    on_both(&[8], |comm| {
        let corner = comm.rank() as u64;
        let layout = Layout::builder(comm, &[70 - corner])
            .field(3)
            .build()
            .unwrap();
        let axes = [1, 2, 4].into_iter().filter(|axis| corner & axis != 0);
        let pairs: Vec<_> = axes.map(|axis| [70 - corner, 70 - corner + axis]).collect();
        let layout = layout.with_periodic(layout.fields()[0], &pairs).unwrap();
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &layout, None).unwrap();
            assert_eq!((plan.global_size(), plan.block_size()), (3, 3));
            let (local, mut owned) = ([1.0, corner as f64, 0.0], vec![0.0; plan.owned_len()]);
            plan.reverse_add(&local, &mut owned).unwrap();
            assert_eq!(comm.all_gather_vec(&owned).unwrap(), [8.0, 28.0, 0.0]);
            // The lowest id is on the last rank.
            plan.take_owned(&local, &mut owned).unwrap();
            assert_eq!(comm.all_gather_vec(&owned).unwrap(), [1.0, 7.0, 0.0]);
        }
    });
}

/// Ties `count` nodes in one shuffled chain, in which neighbours are on different ranks.
fn chain(comm: &Comm, count: u64, fixes_one: bool) -> Layout {
    let ids: Vec<_> = (comm.rank() as u64..count).step_by(comm.size()).collect();
    let layout = Layout::from_ids(comm, &ids).unwrap();
    let fixed = vec![0; usize::from(fixes_one && comm.rank() == 3)];
    let layout = layout.with_fixed(&fixed).unwrap();
    let links = ids.iter().filter(|&&link| link > 0);
    let pairs: Vec<_> = links
        .map(|link| [link * 389 % count, (link - 1) * 389 % count])
        .collect();
    layout.with_periodic(layout.fields()[0], &pairs).unwrap()
}

#[test]
fn a_long_chain_is_resolved_in_few_rounds() {
    on_threads(&[4], |comm| {
        assert_eq!(chain(comm, 10_000, false).global_size(), 1);
        // Passing a label along the chain would take thousands.
        assert!(comm.traffic().unwrap().messages < 1000);
        assert_eq!(chain(comm, 10_000, true).global_size(), 0);
    });
}
