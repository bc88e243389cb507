use halofem::Error;
use halofem::comm::{Op, Threads};
use halofem::error::CommError;

#[test]
fn a_mismatched_collective_names_both_ranks() {
    let results = Threads::new(3).run(|comm| match comm.rank() {
        2 => comm.barrier(),
        _ => comm.all_reduce_value(1.0, Op::Sum).map(drop),
    });
    for result in results {
        assert!(matches!(
            result,
            Err(Error::Comm(CommError::Mismatch { ranks: [0, 2], .. }))
        ));
    }
}

#[test]
fn a_rank_that_leaves_early_is_a_deadlock_and_not_a_hang() {
    let results = Threads::new(2).run(|comm| {
        if comm.rank() == 0 {
            Ok(())
        } else {
            comm.barrier()
        }
    });
    let message = results[1].clone().unwrap_err().to_string();
    assert_eq!(
        message,
        "deadlock: rank 1 waits for the others to join its barrier"
    );
}

#[test]
#[should_panic(expected = "the real cause")]
fn the_first_panic_is_the_one_reported() {
    Threads::new(3).run(|comm| {
        assert!(comm.rank() != 2, "the real cause");
        comm.barrier().unwrap();
    });
}

#[test]
fn traffic_is_counted() {
    Threads::new(2).jitter(1).run(|comm| {
        comm.all_reduce(&[0.0; 5], &mut [0.0; 5]).run().unwrap();
        let traffic = comm.traffic().unwrap();
        assert_eq!((traffic.messages, traffic.bytes), (1, 40));
    });
}
