//! What a request does when it is waited for, tested, dropped or forgotten.

use std::panic::{self, AssertUnwindSafe};

use halofem::Error;
use halofem::comm::{self, Comm, Op, Request, SendMode};
use ndarray::{ArrayD, Axis, Slice};

use super::strided::BLANK;
use super::support::{on_every_setup, ring};

#[test]
fn requests_keep_their_promises() {
    on_every_setup(|comm| {
        for check in [
            an_owned_strided_output_is_unpacked,
            requests_finish_in_any_order,
            starting_a_collective_waits_for_nobody,
            a_collective_advances_while_its_rank_waits_for_a_message,
            a_barrier_waits_for_the_last_rank,
            a_dropped_receive_is_cancelled,
            dropped_sends_and_collectives_still_happen,
            forgotten_sends_and_collectives_still_happen,
            a_scope_waits_however_it_ends,
            a_request_outlives_its_communicator,
        ] {
            check(comm);
            comm.barrier().unwrap();
        }
    });
}

/// A sum of `rank + 1` times `scale` in each of 7 cells.
macro_rules! start_sum {
    ($comm:expr, $scale:expr) => {
        $comm
            .all_reduce(vec![($comm.rank() as i64 + 1) * $scale; 7], vec![BLANK; 7])
            .start()
            .unwrap()
    };
}

fn sum(comm: &Comm, scale: i64) -> Vec<i64> {
    vec![(1..=comm.size() as i64).sum::<i64>() * scale; 7]
}

fn an_owned_strided_output_is_unpacked(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    for tested in [false, true] {
        let piece = ArrayD::from_shape_fn(vec![1, 3], |at| (3 * rank + at[1]) as i64);
        let mut output = ArrayD::from_elem(vec![6, size], BLANK).reversed_axes();
        output.slice_axis_inplace(Axis(1), Slice::from(..).step_by(-2));
        let mut request = comm.all_gather(piece.clone(), output).start().unwrap();
        if tested {
            while !request.test().unwrap() {
                std::thread::yield_now();
            }
            assert_eq!(request.test(), Ok(true));
        }
        let (sent, output) = request.wait().unwrap();
        assert_eq!(sent, piece);
        assert!(output.iter().copied().eq(0..3 * size as i64));
    }
}

fn requests_finish_in_any_order(comm: &Comm) {
    let other = comm.duplicate().unwrap();
    let mut requests: Vec<_> = (1..=6)
        .map(|scale| (scale, start_sum!([comm, &other][scale as usize % 2], scale)))
        .collect();
    assert_eq!(comm.all_reduce_value(1, Op::Sum), Ok(comm.size()));
    requests.rotate_left((comm.rank() + 5) % 6);
    for (scale, request) in requests {
        assert_eq!(request.wait().unwrap().1, sum(comm, scale));
    }

    let all = Request::wait_all([1, 2, 3].map(|scale| start_sum!(comm, scale))).unwrap();
    let sums = all.into_iter().map(|(_, received)| received);
    assert!(sums.eq([1, 2, 3].map(|scale| sum(comm, scale))));
}

fn starting_a_collective_waits_for_nobody(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    // Each rank starts only after the one before it has.
    if rank > 0 {
        comm.receive(&mut [BLANK][..]).run().unwrap();
    }
    let reduction = start_sum!(comm, 1);
    let gather = comm.all_gather(vec![rank as i64; 6], vec![BLANK; 6 * size]);
    let gather = gather.counts(vec![6; size]).start().unwrap();
    let barrier = comm.start_barrier().unwrap();
    if rank + 1 < size {
        comm.send(&[0_i64][..], rank + 1).run().unwrap();
    }
    barrier.wait().unwrap();
    let gathered = gather.wait().unwrap().1;
    assert!(gathered.into_iter().eq((0..6 * size as i64).map(|i| i / 6)));
    assert_eq!(reduction.wait().unwrap().1, sum(comm, 1));
}

fn a_collective_advances_while_its_rank_waits_for_a_message(comm: &Comm) {
    let other = comm.duplicate().unwrap();
    for line in [comm, &other] {
        let request = start_sum!(comm, 1);
        if comm.rank() == 0 {
            for _ in 1..comm.size() {
                line.receive(&mut [BLANK][..]).run().unwrap();
            }
        }
        assert_eq!(request.wait().unwrap().1, sum(comm, 1));
        if comm.rank() != 0 {
            line.send(&[0_i64][..], 0).run().unwrap();
        }
    }
}

fn a_barrier_waits_for_the_last_rank(comm: &Comm) {
    let last = comm.size() - 1;
    if comm.rank() == last {
        for _ in 0..last {
            comm.receive(&mut [BLANK][..]).run().unwrap();
        }
    }
    let mut barrier = comm.start_barrier().unwrap();
    if comm.rank() != last {
        assert_eq!(barrier.test(), Ok(false));
        comm.send(&[0_i64][..], last).run().unwrap();
    }
    barrier.wait().unwrap();
}

fn a_dropped_receive_is_cancelled(comm: &Comm) {
    let (previous, next) = ring(comm);
    drop(comm.receive(vec![BLANK; 7]).start().unwrap());
    comm.barrier().unwrap();
    let _send = comm
        .send(vec![comm.rank() as i64; 7], next)
        .start()
        .unwrap();
    let mut buffer = [BLANK; 7];
    comm.receive(&mut buffer[..]).run().unwrap();
    assert_eq!(buffer, [previous as i64; 7]);
}

/// Rank 0 gives up a send and a sum, and the other ranks still get both.
macro_rules! abandon {
    ($comm:expr, $give_up:path) => {{
        const LENGTH: usize = 20_000;
        let (comm, last) = ($comm, $comm.size() - 1);
        let receive = (comm.rank() == last).then(|| comm.receive(vec![BLANK; LENGTH]).start());
        let request = start_sum!(comm, 1);
        if comm.rank() == 0 {
            let send = comm.send(vec![3_i64; LENGTH], last);
            $give_up(send.mode(SendMode::Synchronous).start().unwrap());
            $give_up(request);
            // Would take over the buffers' memory, had it been freed too early.
            std::hint::black_box((vec![BLANK; LENGTH], vec![BLANK; 7]));
        } else {
            assert_eq!(request.wait().unwrap().1, sum(comm, 1));
        }
        if let Some(receive) = receive {
            assert!(receive.unwrap().wait().unwrap().0 == [3; LENGTH]);
        }
    }};
}

fn dropped_sends_and_collectives_still_happen(comm: &Comm) {
    abandon!(comm, drop);
}

fn forgotten_sends_and_collectives_still_happen(comm: &Comm) {
    abandon!(comm, std::mem::forget);
}

fn a_scope_waits_however_it_ends(comm: &Comm) {
    let input = ArrayD::from_elem(vec![7], comm.rank() as i64 + 1);
    for ending in ["return", "error", "panic"] {
        let mut storage = ArrayD::from_elem(vec![7, 2], BLANK);
        let output = storage.index_axis_mut(Axis(1), 1);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            comm::scope(|scope| {
                std::mem::forget(comm.all_reduce(input.view(), output).start_in(scope)?);
                match ending {
                    "return" => Ok(5),
                    "error" => Err(Error::other("out of luck")),
                    _ => panic::resume_unwind(Box::new(())),
                }
            })
        }));
        let expected = match ending {
            "return" => Some(Ok(5)),
            "error" => Some(Err(Error::other("out of luck"))),
            _ => None,
        };
        assert_eq!(outcome.ok(), expected);
        let column = |index| storage.index_axis(Axis(1), index).into_iter().copied();
        assert!(
            column(0).eq([BLANK; 7]) && column(1).eq(sum(comm, 1)),
            "{ending}"
        );
    }
}

fn a_request_outlives_its_communicator(comm: &Comm) {
    let other = comm.duplicate().unwrap();
    let request = start_sum!(other, 1);
    drop(other);
    assert_eq!(request.wait().unwrap().1, sum(comm, 1));
}
