//! Small cases on two ranks whose answers are worked out by hand.

use halofem::comm::Comm;
use halofem::plan::{AllreducePlan, AnyPlan, ExchangePlan, Layout, Pattern, Plan};
use sprs::CsMat;

use super::PLANS;
use crate::launch::on_both;

/// Rank 0 lists nodes [0, 1] and rank 1 lists [1, 0]. Each owns the first that it lists.
pub fn two_nodes(comm: &Comm) -> Layout {
    let ids = [[0, 1], [1, 0]][comm.rank()];
    Layout::builder(comm, &ids)
        .owned(&[true, false])
        .field(1)
        .build()
        .unwrap()
}

pub fn full_pattern() -> Pattern {
    Pattern::from_sprs(CsMat::new((2, 2), vec![0, 2, 4], vec![0, 1, 0, 1], vec![(); 4]).view())
}

fn add(values: &[f64], local: &mut [f64]) -> halofem::Result<()> {
    local
        .iter_mut()
        .zip(values)
        .for_each(|(sum, value)| *sum += value);
    Ok(())
}

#[test]
fn p1_vectors_go_forward_and_back() {
    on_both(&[2], |comm| {
        let (rank, layout) = (comm.rank(), two_nodes(comm));
        let exchange = ExchangePlan::new(&layout, None).unwrap();
        let map: Vec<_> = exchange.layout().local_to_global().flatten().collect();
        assert_eq!(map, [[0, 1], [1, 0]][rank]);
        assert_eq!(
            layout.ghosts().collect::<Vec<_>>(),
            [[(1, 1)], [(0, 0)]][rank]
        );
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &layout, None).unwrap();
            assert_eq!(
                (plan.global_size(), plan.owned_range()),
                (2, [0..1, 1..2][rank].clone())
            );
            let mut u = [0.0; 2];
            plan.make_scatter_fwd_set()(&[[10.0], [20.0]][rank], &mut u).unwrap();
            assert_eq!(u, [[10.0, 20.0], [20.0, 10.0]][rank]);

            let mut residual =
                plan.make_scatter_rev_add(|u: &[f64; 2], r| add(&u.map(|u| 2.0 * u), r));
            let mut owned = [f64::NAN];
            for _ in 0..2 {
                residual(&u, &mut owned).unwrap();
                assert_eq!(owned, [[40.0], [80.0]][rank]);
            }
        }
    });
}

#[test]
fn p2_matrix_rows_reach_their_owners_sorted() {
    on_both(&[2], |comm| {
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &two_nodes(comm), Some(&full_pattern())).unwrap();
            assert_eq!(plan.owned_nnz(), Ok(2));
            let owned =
                |values: [f64; 2]| CsMat::new((1, 2), vec![0, 2], vec![0, 1], values.to_vec());
            assert_eq!(plan.owned_csr(), Ok(owned([0.0; 2])));

            let entries = [[10.0, 20.0, 30.0, 40.0], [100.0, 200.0, 300.0, 400.0]][comm.rank()];
            let mut values = vec![f64::NAN; plan.sparsity().unwrap().value_count()];
            plan.make_scatter_rev_add_matrix(add)(&entries, &mut values).unwrap();
            assert_eq!(
                plan.owned_matrix(&values),
                Ok(owned([[410.0, 320.0], [230.0, 140.0]][comm.rank()]))
            );
        }
    });
}

fn map_of(layout: &Layout) -> Vec<u64> {
    layout.local_to_global().map(Option::unwrap).collect()
}

#[test]
fn p3_nodal_shared_and_rank_local_fields_are_numbered_in_local_order() {
    on_both(&[2], |comm| {
        let (rank, ids) = (comm.rank(), [[0, 1], [1, 0]][comm.rank()]);
        let builder = Layout::builder(comm, &ids).owned(&[true, false]);
        let layout = builder.field(2).shared(1).rank_local(1).build().unwrap();
        assert_eq!(
            (layout.global_size(), layout.owned_range()),
            (7, [0..4, 4..7][rank].clone())
        );
        assert_eq!(
            map_of(&layout),
            [[0, 1, 4, 5, 2, 3], [4, 5, 0, 1, 2, 6]][rank]
        );
        let flags = [0, 1, 2, 3, 4, 5].map(|local| u8::from(layout.is_owned(local)));
        assert_eq!(flags, [[1, 1, 0, 0, 1, 1], [1, 1, 0, 0, 0, 1]][rank]);

        let (plan, mut local) = (ExchangePlan::new(&layout, None).unwrap(), [0.0; 6]);
        let mut owned: Vec<_> = plan.owned_range().map(|row| row as f64).collect();
        plan.scatter_forward(&owned, &mut local).unwrap();
        assert_eq!(local.map(|row| row as u64)[..], map_of(&layout));
        plan.reverse_add(&[1.0; 6], &mut owned).unwrap();
        assert_eq!(owned, [&[2.0, 2.0, 2.0, 1.0][..], &[2.0, 2.0, 1.0]][rank]);
    });
}

#[test]
fn p4_fixed_unknowns_are_dropped_and_a_rank_owns_no_row() {
    on_both(&[2], |comm| {
        let rank = comm.rank();
        let layout = two_nodes(comm)
            .with_fixed(&[rank as u32])
            .unwrap()
            .free_only();
        assert_eq!(map_of(&layout), [0]);
        assert_eq!(layout.natural_id(0).unwrap().node, 1);
        let plan = ExchangePlan::new(&layout, None).unwrap();
        assert_eq!(
            (plan.global_size(), plan.owned_range()),
            (1, [0..0, 0..1][rank].clone())
        );
        let (mut owned, mut local) = (vec![7.0; rank], [0.0]);
        plan.scatter_forward(&owned, &mut local).unwrap();
        assert_eq!(local, [7.0]);
        plan.reverse_add(&[1.0 + rank as f64], &mut owned).unwrap();
        assert_eq!(owned, vec![3.0; rank]);
    });
}

#[test]
fn p5_a_field_covers_some_nodes_and_neighbours_are_one_way() {
    on_both(&[2], |comm| {
        let (rank, ids) = (comm.rank(), [[0, 1], [1, 2]][comm.rank()]);
        let (flags, subset) = ([true, rank == 1], [rank as u32]);
        let builder = Layout::builder(comm, &ids).owned(&flags);
        let layout = builder.field(1).field_on(1, &subset).build().unwrap();
        assert_eq!(
            (layout.global_size(), layout.owned_range()),
            (5, [0..2, 2..5][rank].clone())
        );
        assert_eq!(map_of(&layout), [[0, 2, 1], [2, 3, 4]][rank]);
        assert_eq!(layout.ghosts().count(), 1 - rank);

        let (plan, mut local) = (ExchangePlan::new(&layout, None).unwrap(), [0.0; 3]);
        let mut owned: Vec<_> = plan.owned_range().map(|row| 10.0 * row as f64).collect();
        plan.scatter_forward(&owned, &mut local).unwrap();
        assert_eq!(local, [[0.0, 20.0, 10.0], [20.0, 30.0, 40.0]][rank]);
        plan.reverse_add(&local, &mut owned).unwrap();
        assert_eq!(owned, [&[0.0, 10.0][..], &[40.0, 30.0, 40.0]][rank]);
    });
}

#[test]
fn a_node_fixed_on_one_rank_is_fixed_on_all() {
    on_both(&[2], |comm| {
        let rank = comm.rank();
        let layout = two_nodes(comm).with_fixed([&[][..], &[1]][rank]).unwrap();
        assert_eq!(
            layout.local_to_global().collect::<Vec<_>>(),
            [[None, Some(0)], [Some(0), None]][rank]
        );
        let plan = ExchangePlan::new(&layout, Some(&full_pattern())).unwrap();
        assert_eq!(plan.owned_range(), [0..0, 0..1][rank]);
        assert_eq!(
            plan.owned_csr().unwrap().proper_indptr(),
            [&[0][..], &[0, 1]][rank]
        );
        let mut local = [f64::NAN; 2];
        plan.scatter_forward([&[][..], &[7.0]][rank], &mut local)
            .unwrap();
        assert_eq!(local, [[0.0, 7.0], [7.0, 0.0]][rank]);
    });
}

#[test]
fn p6_whole_vectors_are_summed_and_gathered() {
    on_both(&[2], |comm| {
        let (rank, plan) = (
            comm.rank(),
            AllreducePlan::replicated(comm, 6, None).unwrap(),
        );
        let contribution = [
            [0.0, 1.0, 2.0, 3.0, 0.0, 0.0],
            [0.0, 0.0, 0.25, 0.25, 4.0, 5.0],
        ][rank];
        let mut owned = [0.0; 3];
        plan.make_allreduce_owned(add)(&contribution, &mut owned).unwrap();
        assert_eq!(owned, [[0.0, 1.0, 2.25], [3.25, 4.0, 5.0]][rank]);

        let mut whole = [0.0; 6];
        plan.make_allgather()(&[[1.0; 3], [40.0; 3]][rank], &mut whole).unwrap();
        assert_eq!(whole, [1.0, 1.0, 1.0, 40.0, 40.0, 40.0]);

        plan.all_reduce(&contribution, &mut whole).unwrap();
        assert_eq!(whole, [0.0, 1.0, 2.25, 3.25, 4.0, 5.0]);
    });
}

#[test]
fn p7_whole_matrices_are_summed_on_block_rows() {
    on_both(&[2], |comm| {
        let pattern = Pattern::from_sprs(CsMat::<f64>::eye(5).view());
        let (rank, plan) = (
            comm.rank(),
            AllreducePlan::replicated(comm, 5, Some(&pattern)).unwrap(),
        );
        assert_eq!(plan.owned_range(), [0..3, 3..5][rank]);
        let mut values = vec![0.0; plan.sparsity().unwrap().value_count()];
        plan.reverse_add_matrix(
            &[[1.0, 1.0, 1.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0, 1.0]][rank],
            &mut values,
        )
        .unwrap();
        let expected = [
            CsMat::new((3, 5), vec![0, 1, 2, 3], vec![0, 1, 2], vec![1.0; 3]),
            CsMat::new((2, 5), vec![0, 1, 2], vec![3, 4], vec![2.0, 1.0]),
        ];
        assert_eq!(plan.owned_matrix(&values).unwrap(), expected[rank]);
        let diagonal = vec![1.0, 1.0, 1.0, 2.0, 1.0];
        let whole = CsMat::new((5, 5), (0..=5).collect(), (0..5).collect(), diagonal);
        assert_eq!(plan.whole_matrix(&values), Ok(whole));
    });
}

#[test]
fn unsorted_global_columns_come_back_sorted_or_as_given() {
    on_both(&[2], |comm| {
        let (rank, pattern) = (
            comm.rank(),
            Pattern::from_csr(&[0, 2, 2, 5], &[2, 0, 2, 1, 2]),
        );
        let plan = AllreducePlan::replicated(comm, 3, None)
            .unwrap()
            .with_pattern(&pattern)
            .unwrap();
        let mut values = vec![f64::NAN; plan.sparsity().unwrap().value_count()];
        plan.reverse_add_matrix(&[1.0, 2.0, 3.0, 4.0, 5.0], &mut values)
            .unwrap();
        let sorted = [
            CsMat::new((2, 3), vec![0, 2, 2], vec![0, 2], vec![4.0, 2.0]),
            CsMat::new((1, 3), vec![0, 2], vec![1, 2], vec![8.0, 16.0]),
        ];
        assert_eq!(plan.owned_matrix(&values).unwrap(), sorted[rank]);
        let given = plan.owned_rows_as_given(&values).unwrap();
        assert_eq!(given.pointers, [&[0, 2, 2][..], &[0, 3]][rank]);
        assert_eq!(given.columns, [&[2, 0][..], &[2, 1, 2]][rank]);
        assert_eq!(given.values, [&[2.0, 4.0][..], &[16.0, 8.0, 0.0]][rank]);
    });
}

#[test]
fn the_allreduce_plan_deals_out_whole_nodes() {
    on_both(&[2], |comm| {
        let layout = Layout::builder(comm, &[4, 5, 6]).field(3).build().unwrap();
        let plan = AllreducePlan::new(&layout, None).unwrap();
        assert_eq!(
            (plan.owned_range(), plan.block_size()),
            ([0..6, 6..9][comm.rank()].clone(), 3)
        );
        let block_size = |fixed| {
            AllreducePlan::new(&layout.with_fixed(fixed).unwrap(), None)
                .unwrap()
                .block_size()
        };
        assert_eq!(
            [&[3, 4, 5][..], &[3], &[0, 4, 8]].map(block_size),
            [3, 1, 1]
        );
    });
}
