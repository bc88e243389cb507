use std::num::NonZeroUsize;

use halofem::Error;
use halofem::comm::{BlockRule, Op};
use halofem::error::CommError;

use super::support::SIZES;
use crate::launch::on_both;

#[test]
fn collectives_give_the_closed_forms() {
    on_both(SIZES, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        assert_eq!(
            comm.all_reduce_value(rank + 1, Op::Sum),
            Ok(size * (size + 1) / 2)
        );
        assert_eq!(
            comm.all_reduce_value(-(rank as f64), Op::Min),
            Ok(1.0 - size as f64)
        );
        assert_eq!(
            comm.all_reduce_value(rank as i32, Op::Max),
            Ok(size as i32 - 1)
        );
        assert_eq!(comm.offset(rank + 1), Ok(rank * (rank + 1) / 2));
        assert_eq!(comm.all_reduce([0_u8; 0], [0; 0]).run(), Ok(()));

        let mut data = [rank as u64; 2];
        comm.broadcast(&mut data).root(size - 1).run().unwrap();
        assert_eq!(data, [size as u64 - 1; 2]);

        let whole: Vec<_> = (0..size).flat_map(|r| vec![r as u8; r]).collect();
        assert_eq!(comm.all_gather_vec(&vec![rank as u8; rank]), Ok(whole));
    });
}

#[test]
fn sparse_exchanges_in_a_row_do_not_mix() {
    on_both(&[1, 4], |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        for round in 0..20 {
            let message = |from: usize, to: usize| {
                (from + 2 * to + round)
                    .is_multiple_of(3)
                    .then(|| vec![[from, round]; to])
            };
            let outgoing = (0..size).filter_map(|to| Some((to, message(rank, to)?)));
            let expected = (0..size).filter_map(|from| Some((from, message(from, rank)?)));
            assert_eq!(comm.sparse_exchange(outgoing), Ok(expected.collect()));
        }
        let stray = [(size, vec![0_u8])];
        assert_eq!(
            comm.sparse_exchange(stray),
            Err(CommError::NoSuchRank { rank: size, size }.into())
        );
    });
}

#[test]
fn all_ranks_get_the_lowest_failing_ranks_error() {
    on_both(&[3], |comm| {
        let rank = comm.rank();
        assert_eq!(comm.agree(Ok(rank)), Ok(rank));
        let result = if rank == 0 {
            Ok(())
        } else {
            Err(Error::other(rank))
        };
        assert_eq!(comm.agree(result), Err(Error::other(1)));
    });
}

#[test]
fn the_block_rule_puts_long_parts_first() {
    for (items, ranges) in [
        (7, vec![0..3, 3..5, 5..7]),
        (2, vec![0..1, 1..2, 2..2, 2..2]),
    ] {
        let rule = BlockRule::new(items, NonZeroUsize::new(ranges.len()).unwrap());
        for (part, range) in ranges.into_iter().enumerate() {
            assert_eq!(rule.range(part), range);
            range.for_each(|item| assert_eq!(rule.owner(item), Some(part)));
        }
        assert_eq!(rule.owner(items), None);
    }
}
