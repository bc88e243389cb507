//! Hand-made maps, odd ranks, large ids and natural order.

use halofem::comm::Threads;
use halofem::plan::{AllreducePlan, AnyPlan, ExchangePlan, Layout, NaturalOrder, Pattern, Plan};
use sprs::CsMat;

use super::PLANS;
use crate::launch::on_both;

#[test]
fn a_hand_made_map_may_have_absent_repeated_and_unheld_entries() {
    on_both(&[3], |comm| {
        // Rank 0 owns rows 0 to 2 and holds none of them. Nobody holds row 2.
        let rank = comm.rank();
        let map = [&[3, -1][..], &[1, 3, 0, 1], &[-7, 0, 4]][rank];
        let layout = Layout::from_map(comm, map, [3, 0, 2][rank]).unwrap();
        assert_eq!(layout.owned_range(), [0..3, 3..3, 3..5][rank]);
        for (local, &index) in (0..).zip(map) {
            let node = layout.natural_id(local).map(|name| name.node);
            assert_eq!(node, u64::try_from(index).ok());
        }
        let everything =
            (0..map.len() as u32).flat_map(|i| (0..map.len() as u32).map(move |j| [i, j]));
        let pattern = Pattern::default().with_couplings(everything);
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &layout, Some(&pattern)).unwrap();
            let mut owned: Vec<_> = plan.owned_range().map(|row| 10.0 + row as f64).collect();
            let mut local = vec![f64::NAN; map.len()];
            plan.scatter_forward(&owned, &mut local).unwrap();
            assert_eq!(
                local,
                [
                    &[13.0, 0.0][..],
                    &[11.0, 13.0, 10.0, 11.0],
                    &[0.0, 10.0, 14.0]
                ][rank]
            );

            let local = [
                &[1.0, 2.0][..],
                &[10.0, 20.0, 30.0, 40.0],
                &[100.0, 200.0, 300.0],
            ][rank];
            plan.reverse_add(local, &mut owned).unwrap();
            assert_eq!(
                comm.all_gather_vec(&owned).unwrap(),
                [230.0, 50.0, 0.0, 21.0, 300.0]
            );
            plan.take_owned(local, &mut owned).unwrap();
            assert_eq!(
                comm.all_gather_vec(&owned).unwrap(),
                [30.0, 10.0, 0.0, 1.0, 300.0]
            );

            let mut values = vec![f64::NAN; plan.sparsity().unwrap().value_count()];
            plan.reverse_add_matrix(&vec![1.0; map.len().pow(2)], &mut values)
                .unwrap();
            let rows = plan.owned_matrix(&values).unwrap().to_dense();
            let expected = [
                [2, 2, 0, 1, 1],
                [2, 4, 0, 2, 0],
                [0; 5],
                [1, 2, 0, 2, 0],
                [1, 0, 0, 0, 1],
            ];
            let expected: Vec<_> = expected
                .as_flattened()
                .iter()
                .map(|&count| f64::from(count))
                .collect();
            assert_eq!(
                comm.all_gather_vec(rows.as_slice().unwrap()).unwrap(),
                expected
            );
        }
    });
}

#[test]
fn a_hand_made_map_of_nodes_keeps_its_block_size_and_takes_ghosts() {
    on_both(&[1, 4], |comm| {
        // Each rank owns more than the last, so that the owners differ from the block rule's.
        let (rank, size) = (comm.rank() as i64, comm.size() as i64);
        let map: Vec<_> = (rank * rank..(rank + 1).pow(2)).rev().chain([0]).collect();
        let layout = Layout::from_node_map(comm, 3, &map, 2 * rank as usize + 1).unwrap();
        let last = size * size - 1;
        let (layout, far) = layout
            .with_ghosts(layout.fields()[0], &[last as u64])
            .unwrap();
        assert_eq!(
            layout.natural_id(far.index(0, 2)).unwrap().node,
            last as u64
        );
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &layout, None).unwrap();
            assert_eq!(plan.block_size(), 3);
            let owned: Vec<_> = plan.owned_range().map(|row| row as f64).collect();
            let mut local = vec![0.0; plan.local_len()];
            plan.scatter_forward(&owned, &mut local).unwrap();
            let expected = map
                .iter()
                .chain([&last])
                .flat_map(|node| [0, 1, 2].map(|c| (3 * node + c) as f64));
            assert_eq!(local, expected.collect::<Vec<_>>());
        }
    });
}

#[test]
fn a_rank_that_holds_nothing_takes_part() {
    on_both(&[3], |comm| {
        let ids = [&[][..], &[5, 6], &[]][comm.rank()];
        let pattern = Pattern::from_sprs(CsMat::<f64>::eye(ids.len()).view());
        let plan =
            ExchangePlan::new(&Layout::from_ids(comm, ids).unwrap(), Some(&pattern)).unwrap();
        assert_eq!(
            plan.owned_csr().unwrap().proper_indptr(),
            &[0, 1, 2][..=ids.len()]
        );
        let (ones, mut sums) = (vec![1.0; ids.len()], vec![0.0; ids.len()]);
        plan.reverse_add_matrix(&ones, &mut sums).unwrap();
        assert_eq!(sums, ones);
    });
}

#[test]
fn an_owned_row_gets_columns_that_its_owner_does_not_hold() {
    on_both(&[2], |comm| {
        let (rank, ids) = (comm.rank(), [&[0][..], &[0, 1]][comm.rank()]);
        let pattern = Pattern::default().with_couplings([[0, rank as u32]]);
        let plan =
            ExchangePlan::new(&Layout::from_ids(comm, ids).unwrap(), Some(&pattern)).unwrap();
        assert_eq!(
            plan.owned_csr().unwrap().indices(),
            [&[0, 1][..], &[]][rank]
        );
    });
}

#[test]
fn a_shared_unknown_sums_its_owner_first_and_then_by_rank() {
    on_both(&[4], |comm| {
        let layout = Layout::builder(comm, &[]).shared(1).build().unwrap();
        let plan = ExchangePlan::new(&layout, None).unwrap();
        let mut owned = vec![0.0; plan.owned_len()];
        // The 1 is lost if it is added while the sum is large.
        for (terms, sum) in [
            ([1e17, 1.0, -1e17, 2.0], 2.0),
            ([1e17, -1e17, 1.0, 2.0], 3.0),
        ] {
            plan.reverse_add(&[terms[comm.rank()]], &mut owned).unwrap();
            assert_eq!(comm.all_gather_vec(&owned).unwrap(), [sum]);
        }
    });
}

#[test]
fn only_ranks_that_share_unknowns_exchange_messages() {
    let sent = Threads::new(6).run(|comm| {
        let ids = [comm.rank() as u64, comm.rank() as u64 + 1];
        let plan = ExchangePlan::new(&Layout::from_ids(comm, &ids).unwrap(), None).unwrap();
        let (mut owned, mut local) = (vec![0.0; plan.owned_len()], [0.0; 2]);
        let before = comm.traffic().unwrap().messages;
        plan.scatter_forward(&owned, &mut local).unwrap();
        plan.reverse_add(&local, &mut owned).unwrap();
        // Thread ranks always check, which takes one collective for each transfer.
        comm.traffic().unwrap().messages - before - 2
    });
    assert_eq!(sent, [1, 2, 2, 2, 2, 1]);
}

#[test]
fn an_allreduce_plan_of_more_than_32_bits_is_built_without_its_vectors() {
    on_both(&[3], |comm| {
        let plan = AllreducePlan::replicated(comm, (3 << 32) + 1, None).unwrap();
        let starts = [0, (1 << 32) + 1, (2 << 32) + 1, (3 << 32) + 1];
        assert_eq!(
            plan.owned_range(),
            starts[comm.rank()]..starts[comm.rank() + 1]
        );
        assert_eq!(plan.local_len(), (3 << 32) + 1);
    });
}

#[test]
fn natural_order_is_by_id_however_the_ids_are_spread() {
    on_both(&[1, 3, 7], |comm| {
        let mut all: Vec<_> = (0..600).chain((0..54).map(|bit| u64::MAX >> bit)).collect();
        all.sort();
        let (rank, size) = (comm.rank(), comm.size());
        let is_held = |at: &usize| at % size == rank || at.is_multiple_of(5);
        let held: Vec<_> = (0..all.len()).rev().filter(is_held).collect();
        let ids: Vec<_> = held.iter().map(|&at| all[at]).collect();
        let layout = Layout::builder(comm, &ids)
            .shared(1)
            .field(2)
            .build()
            .unwrap();
        let values = |at: usize| [at as f64, -(at as f64)];
        let local: Vec<_> = [9.0]
            .into_iter()
            .chain(held.iter().flat_map(|&at| values(at)))
            .collect();

        let (field, root) = (layout.fields()[1], size - 1);
        let on_root = NaturalOrder::on_rank(&layout, field, root).unwrap();
        assert_eq!(
            on_root.node_ids().len(),
            if rank == root { all.len() } else { 0 }
        );
        let spread = NaturalOrder::distributed(&layout, field).unwrap();
        assert!(spread.node_ids().len().abs_diff(all.len() / size) <= 1);
        for order in [on_root, spread] {
            assert_eq!(comm.all_gather_vec(order.node_ids()).unwrap(), all);
            let fetched = order.fetch(&local).unwrap();
            assert!(
                comm.all_gather_vec(&fetched)
                    .unwrap()
                    .into_iter()
                    .eq((0..all.len()).flat_map(values))
            );
            let mut restored = vec![9.0; local.len()];
            order.put(&fetched, &mut restored).unwrap();
            assert_eq!(restored, local);
        }
    });
}
