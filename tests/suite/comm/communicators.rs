//! Making, choosing and releasing communicators.

use halofem::comm::{self, Comm, Op};

use super::support::{SIZES, ring};
use crate::launch::on_both;

#[test]
fn communicators_are_separate_groups() {
    on_both(SIZES, |world| {
        assert_eq!(world.is_distributed(), world.size() > 1);
        a_split_orders_by_key_and_then_by_rank(world);
        traffic_never_mixes(world);
        releasing_leaves_the_others_usable(world);
        the_default_can_be_replaced(world);
        checking_follows_the_back_end_and_the_build(world);
    });
}

fn members(comm: &Comm, world: &Comm) -> Vec<usize> {
    comm.all_gather_vec(&[world.rank()]).unwrap()
}

fn a_split_orders_by_key_and_then_by_rank(world: &Comm) {
    let colour = |rank: usize| [0, u32::MAX][rank % 2];
    let key = |rank: usize| [i32::MAX, 0, i32::MIN][rank % 3];
    let rank = world.rank();
    let part = world.split(colour(rank), key(rank)).unwrap();
    let mut expected: Vec<_> = (rank % 2..world.size()).step_by(2).collect();
    expected.sort_by_key(|&rank| key(rank));
    assert_eq!(members(&part, world), expected);
    assert_eq!((expected[part.rank()], part.size()), (rank, expected.len()));

    let (previous, next) = ring(&part);
    let mut buffer = [0_i64];
    let sent = [rank as i64];
    let call = part.send_receive(&sent[..], next, &mut buffer[..], previous);
    assert_eq!(call.run().unwrap().source, previous);
    assert_eq!(buffer, [expected[previous] as i64]);
}

fn traffic_never_mixes(world: &Comm) {
    let comms = [
        world.clone(),
        world.duplicate().unwrap(),
        world.split(0, 0).unwrap(),
        world.with_checking(true).unwrap(),
        world.with_count_limit(5).unwrap(),
        world.alone().unwrap(),
    ];
    let send = |(index, comm): (usize, &Comm)| comm.send(vec![index as i64], ring(comm).1).start();
    let _sends: Vec<_> = comms.iter().enumerate().map(send).collect();
    for (index, comm) in comms.iter().enumerate().rev() {
        let mut buffer = [-1_i64];
        comm.receive(&mut buffer[..]).run().unwrap();
        assert_eq!(buffer, [index as i64]);
    }
}

fn releasing_leaves_the_others_usable(world: &Comm) {
    for _ in 0..2 {
        let alone = world.alone().unwrap();
        assert!(!alone.is_distributed());
        assert_eq!(members(&alone, world), [world.rank()]);
        alone.release();
        comm::world().unwrap().release();
        let parent = world.duplicate().unwrap();
        let child = parent.duplicate().unwrap();
        parent.release();
        assert_eq!(child.all_reduce_value(1, Op::Sum), Ok(world.size()));
    }
}

fn the_default_can_be_replaced(world: &Comm) {
    let everyone: Vec<_> = (0..world.size()).collect();
    let of = |comm: halofem::Result<Comm>| members(&comm.unwrap(), world);
    assert_eq!(of(comm::default()), everyone);
    assert_eq!(of(comm::resolve(None)), everyone);

    let half = world.split(world.rank() as u32 % 2, 0).unwrap();
    let same_parity: Vec<_> = (world.rank() % 2..world.size()).step_by(2).collect();
    for replacement in [Some(half), None] {
        comm::set_default(replacement);
        assert_eq!(of(comm::default()), same_parity);
        assert_eq!(of(comm::resolve(None)), same_parity);
        assert_eq!(of(comm::resolve(Some(world))), everyone);
        assert_eq!(of(comm::world()), everyone);
    }
}

fn checking_follows_the_back_end_and_the_build(world: &Comm) {
    let on_threads = world.traffic().is_some();
    assert_eq!(world.is_checking(), on_threads || cfg!(debug_assertions));
    for checking in [false, true] {
        let comm = world.with_checking(checking).unwrap();
        let heirs = [comm.duplicate(), comm.split(0, 0), comm.with_count_limit(5)];
        for heir in heirs {
            assert_eq!(heir.unwrap().is_checking(), on_threads || checking);
        }
    }
}
