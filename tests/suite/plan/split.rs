//! Exchanges in place, with work between their two halves.

use approx::assert_relative_eq;
use halofem::comm::Op;
use halofem::error::PlanError;
use halofem::plan::{AnyPlan, Elements, ExchangePlan, Ghosted, Layout, Plan};

use super::worked::two_nodes;
use super::{PLANS, cause, corners, localise};
use crate::launch::on_both;

#[test]
fn writing_part_of_a_vector_leaves_no_stale_ghost() {
    on_both(&[1, 2, 3, 7], |comm| {
        let cells = (0..16).filter(|cell| cell * comm.size() as u64 / 16 == comm.rank() as u64);
        let (ids, connectivity) = localise(cells.flat_map(|cell| corners(4, cell)));
        let layout = Layout::from_ids(comm, &ids).unwrap();
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &layout, None).unwrap();
            let on_edge: Vec<_> = ids.iter().map(|id| f64::from(id % 5 == 0)).collect();
            let mut marks = vec![0.0; plan.owned_len()];
            plan.take_owned(&on_edge, &mut marks).unwrap();

            let mut u = Ghosted::new(&plan).unwrap();
            u.update_ghosts().unwrap();
            u.owned_mut().fill(2.0);
            let edge = u
                .owned_mut()
                .iter_mut()
                .zip(marks)
                .filter(|(_, mark)| *mark == 1.0);
            edge.for_each(|(u, _)| *u = 2.0);
            let u = u.update_ghosts().unwrap();
            let own: f64 = connectivity
                .iter()
                .map(|&node| u[node].powi(2) / 64.0)
                .sum();
            assert_relative_eq!(comm.all_reduce_value(own, Op::Sum).unwrap(), 4.0);
        }
    });
}

#[test]
fn interior_elements_are_computed_while_both_exchanges_travel() {
    on_both(&[1, 3], |comm| {
        // A chain of unit springs from node 0, which is fixed at -3, with u = node^2 elsewhere.
        let first = 8 * comm.rank() as u64;
        let ids: Vec<_> = (first..=first + 8).collect();
        let fixed = vec![0; usize::from(first == 0)];
        let layout = Layout::from_ids(comm, &ids)
            .unwrap()
            .with_fixed(&fixed)
            .unwrap();
        let bars = Elements::new(
            layout.fields()[0],
            2,
            (0..8).flat_map(|bar| [bar, bar + 1]).collect::<Vec<_>>(),
        );
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &layout, None).unwrap();
            let [mut u, mut force] = [(); 2].map(|()| Ghosted::new(&plan).unwrap());
            u.prescribe(&[(0, -3.0)][..fixed.len()]).unwrap();
            let [interior, boundary] = u.interior_and_boundary(&bars).unwrap();
            assert_eq!(boundary, vec![0; usize::from(first > 0)]);
            let (early, late) = interior.split_at(3);
            let rows = plan.owned_range().zip(u.owned_mut());
            rows.for_each(|(row, u)| *u = (row + 1).pow(2) as f64);

            let (updating, mut sum) = (u.start_ghost_update().unwrap(), force.start_sum());
            assert_eq!(updating.get(0), (first == 0).then_some(-3.0));
            let mut add = |bar: u32, stretch: f64| {
                sum.add(bar, -stretch);
                sum.add(bar + 1, stretch);
            };
            early.iter().for_each(|&bar| {
                add(
                    bar,
                    updating.get(bar + 1).unwrap() - updating.get(bar).unwrap(),
                )
            });
            let u = updating.finish().unwrap();
            boundary
                .iter()
                .for_each(|&bar| add(bar, u[bar + 1] - u[bar]));
            let mut sending = sum.send().unwrap();
            for &bar in late {
                sending.add(bar, u[bar] - u[bar + 1]).unwrap();
                sending.add(bar + 1, u[bar + 1] - u[bar]).unwrap();
            }
            assert_eq!(sending.add(0, 5.0).is_err(), first > 0);
            assert!(matches!(
                cause(sending.add(9, 5.0)),
                PlanError::OutOfRange { index: 9, .. }
            ));

            let mut expected = vec![-2.0; 8 * comm.size()];
            (expected[0], expected[8 * comm.size() - 1]) = (1.0, 16.0 * comm.size() as f64 - 1.0);
            assert_eq!(
                comm.all_gather_vec(sending.finish().unwrap()).unwrap(),
                expected
            );
        }
    });
}

#[test]
fn a_sum_can_add_to_what_is_there() {
    on_both(&[2], |comm| {
        let mut v = Ghosted::new(&ExchangePlan::new(&two_nodes(comm), None).unwrap()).unwrap();
        v.owned_mut()[0] = 100.0;
        v.update_ghosts().unwrap();
        let mut sum = v.start_add();
        sum.add(1, 1.0 + comm.rank() as f64);
        assert_eq!(sum.finish().unwrap(), [102.0 - comm.rank() as f64]);
    });
}

#[test]
fn an_exchange_that_one_rank_abandons_leaves_nobody_waiting() {
    on_both(&[2], |world| {
        for (kind, is_checking) in PLANS
            .into_iter()
            .flat_map(|kind| [(kind, true), (kind, false)])
        {
            let comm = &world.with_checking(is_checking).unwrap();
            let mut v = Ghosted::new(&AnyPlan::new(kind, &two_nodes(comm), None).unwrap()).unwrap();
            v.owned_mut()[0] = 1.0 + comm.rank() as f64;
            if comm.rank() == 0 {
                assert_eq!(v.update_ghosts().unwrap()[1], 2.0);
                assert_eq!(v.update_ghosts().unwrap()[1], 2.0);
                assert_eq!(v.start_sum().finish().unwrap(), [0.0]);
            } else {
                drop(v.start_ghost_update().unwrap());
                std::mem::forget(v.start_ghost_update().unwrap());
                drop(v.start_sum().send().unwrap());
            }
            v.owned_mut()[0] = 5.0;
            assert_eq!(v.update_ghosts().unwrap()[1], 5.0);
        }
    });
}

#[test]
fn the_callers_messages_are_never_taken_for_ghosts() {
    on_both(&[2], |comm| {
        let plan = ExchangePlan::new(&two_nodes(comm), None).unwrap();
        let (other, mut local, mut own) = (1 - comm.rank(), [0.0; 2], [0.0]);
        let sent = plan.comm().send(vec![7.0], other).start().unwrap();
        plan.scatter_forward(&[1.0], &mut local).unwrap();
        plan.comm().receive(&mut own[..]).run().unwrap();
        sent.wait().unwrap();
        assert_eq!((local, own), ([1.0; 2], [7.0]));
    });
}
