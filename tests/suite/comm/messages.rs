//! Point to point.

use halofem::Error;
use halofem::comm::{self, Comm, Request, SendMode};
use halofem::error::CommError;

use super::strided::BLANK;
use super::support::{Completion, complete, on_every_setup, ring};

#[test]
fn messages_keep_their_promises() {
    on_every_setup(|comm| {
        for check in [
            every_mode_carries_lengths_around_the_limit,
            a_synchronous_send_waits_for_its_receive,
            a_large_buffered_send_needs_no_receiver,
            any_source_and_any_tag_are_reported,
            messages_of_one_sender_keep_their_order,
            a_tag_picks_a_later_message,
            a_short_message_fills_the_front,
            a_long_message_is_an_error,
            a_probe_leaves_the_message,
            a_ring_shifts_in_one_call,
            messages_and_collectives_do_not_mix,
        ] {
            check(comm);
            // Keeps one check's messages from another's wildcards.
            comm.barrier().unwrap();
        }
    });
}

fn message(from: usize, length: usize) -> Vec<i64> {
    (0..length).map(|i| (10 * i + from) as i64).collect()
}

fn every_mode_carries_lengths_around_the_limit(comm: &Comm) {
    let (previous, next) = ring(comm);
    for mode in [
        SendMode::Standard,
        SendMode::Buffered,
        SendMode::Synchronous,
        SendMode::Ready,
    ] {
        for length in [0, 4, 5, 6, 10, 11, 31] {
            for how in Completion::ALL {
                let receive = comm.receive(vec![BLANK; length]).start().unwrap();
                comm.barrier().unwrap();
                let data = message(comm.rank(), length);
                complete!(how, comm.send(&data[..], next).mode(mode)).unwrap();
                let (received, status) = receive.wait().unwrap();
                assert_eq!(received, message(previous, length), "{mode:?}, {how:?}");
                assert_eq!(
                    (status.source, status.tag, status.count),
                    (previous, 0, length)
                );
            }
        }
    }
}

fn a_synchronous_send_waits_for_its_receive(comm: &Comm) {
    let (previous, next) = ring(comm);
    let call = comm.send(message(comm.rank(), 6), next);
    let mut send = call.mode(SendMode::Synchronous).start().unwrap();
    for _ in 0..3 {
        assert_eq!(send.test(), Ok(false));
        comm.barrier().unwrap();
    }
    let mut received = [BLANK; 6];
    comm.receive(&mut received[..]).run().unwrap();
    assert_eq!(received[..], message(previous, 6));
    assert_eq!(send.wait(), Ok(message(comm.rank(), 6)));
}

fn a_large_buffered_send_needs_no_receiver(comm: &Comm) {
    // Far past the size that MPI sends without waiting.
    const LENGTH: usize = 1 << 16;
    let (previous, next) = ring(comm);
    let mut data = message(comm.rank(), LENGTH);
    for how in Completion::ALL {
        complete!(how, comm.send(&data[..], next).mode(SendMode::Buffered)).unwrap();
    }
    data.fill(BLANK);
    comm.barrier().unwrap();
    for _ in Completion::ALL {
        comm.receive(&mut data[..]).run().unwrap();
        assert!(data == message(previous, LENGTH));
        data.fill(BLANK);
    }
}

fn any_source_and_any_tag_are_reported(comm: &Comm) {
    let rank = comm.rank();
    let send = comm.send(message(rank, 3 * rank), 0).tag(20 + rank as i32);
    let _send = send.start().unwrap();
    if rank == 0 {
        let mut sources = Vec::new();
        for _ in 0..comm.size() {
            let mut buffer = [BLANK; 30];
            let status = comm.receive(&mut buffer[..]).run().unwrap();
            assert_eq!(status.tag, 20 + status.source as i32);
            assert_eq!(
                buffer[..status.count],
                message(status.source, 3 * status.source)
            );
            sources.push(status.source);
        }
        sources.sort_unstable();
        assert!(sources.into_iter().eq(0..comm.size()));
    }
}

fn messages_of_one_sender_keep_their_order(comm: &Comm) {
    // Long messages travel by another protocol than short ones.
    const LENGTHS: [usize; 7] = [20_000, 1, 11, 0, 5, 9000, 2];
    let (previous, next) = ring(comm);
    let send = |length| comm.send(message(comm.rank(), length), next).start();
    let sends = LENGTHS.map(|length| send(length).unwrap());
    let receives = LENGTHS.map(|_| comm.receive(vec![BLANK; 20_000]).start().unwrap());
    // The order of posting decides, not the order of waiting.
    for (receive, length) in receives.into_iter().zip(LENGTHS).rev() {
        let (buffer, status) = receive.wait().unwrap();
        assert!(buffer[..status.count] == message(previous, length));
    }
    Request::wait_all(sends).unwrap();
}

fn a_tag_picks_a_later_message(comm: &Comm) {
    let (previous, next) = ring(comm);
    let send = |tag| comm.send(vec![i64::from(tag); 7], next).tag(tag).start();
    let _sends = [0, 1, 32_767].map(|tag| send(tag).unwrap());
    for tag in [32_767, 0, 1] {
        let mut buffer = [BLANK; 7];
        let call = comm.receive(&mut buffer[..]).from(previous).tag(tag);
        assert_eq!(call.run().unwrap().tag, tag);
        assert_eq!(buffer, [i64::from(tag); 7]);
    }
}

fn a_short_message_fills_the_front(comm: &Comm) {
    let (previous, next) = ring(comm);
    for length in [0, 4, 5, 6, 10, 11] {
        let _send = comm
            .send(message(comm.rank(), length), next)
            .start()
            .unwrap();
        let mut buffer = [BLANK; 12];
        assert_eq!(comm.receive(&mut buffer[..]).run().unwrap().count, length);
        let mut expected = message(previous, length);
        expected.resize(12, BLANK);
        assert_eq!(buffer[..], expected);
    }
}

fn a_long_message_is_an_error(comm: &Comm) {
    let (previous, next) = ring(comm);
    let short = [(1, 0), (4, 3), (7, 5), (13, 10)];
    for (length, room) in short
        .into_iter()
        .chain([0, 1, 7, 9000, 19_999].map(|room| (20_000, room)))
    {
        for how in Completion::ALL {
            let send = comm.send(message(comm.rank(), length), next).start();
            let mut buffer = vec![BLANK; length];
            let result = complete!(how, comm.receive(&mut buffer[..room]));
            assert!(
                matches!(result, Err(Error::Comm(CommError::Truncated { from, .. })) if from == previous),
                "{length} into {room}, {how:?}: {result:?}"
            );
            assert!(buffer[room..].iter().all(|&cell| cell == BLANK));
            send.unwrap().wait().unwrap();
        }
    }
    comm.barrier().unwrap();
    assert!(comm.try_probe::<i64>(None, None).unwrap().is_none());
}

fn a_probe_leaves_the_message(comm: &Comm) {
    let (previous, next) = ring(comm);
    assert!(comm.try_probe::<i64>(None, None).unwrap().is_none());
    comm.barrier().unwrap();
    let send = comm.send(message(comm.rank(), 11), next).tag(3);
    let _send = send.start().unwrap();
    for (from, tag) in [(None, None), (Some(previous), None), (None, Some(3))] {
        let waited = comm.probe::<i64>(from, tag).unwrap();
        let polled = comm.try_probe::<i64>(from, tag).unwrap().unwrap();
        for status in [waited, polled] {
            assert_eq!((status.source, status.tag, status.count), (previous, 3, 11));
        }
    }
    assert!(comm.try_probe::<i64>(None, Some(4)).unwrap().is_none());
    let mut buffer = [BLANK; 11];
    comm.receive(&mut buffer[..]).run().unwrap();
    assert_eq!(buffer[..], message(previous, 11));
    assert!(comm.try_probe::<i64>(None, None).unwrap().is_none());
}

fn a_ring_shifts_in_one_call(comm: &Comm) {
    const LENGTH: usize = 20_000;
    let (previous, next) = ring(comm);
    let data = message(comm.rank(), LENGTH);
    for how in Completion::ALL {
        let mut buffer = vec![BLANK; LENGTH];
        let call = comm.send_receive(&data[..], next, &mut buffer[..], previous);
        complete!(how, call).unwrap();
        assert!(buffer == message(previous, LENGTH));
    }
    let call = comm.send_receive(data.clone(), next, vec![BLANK; LENGTH], previous);
    let (sent, received, status) = call.tag(8).start().unwrap().wait().unwrap();
    assert!(sent == data && received == message(previous, LENGTH));
    assert_eq!(
        (status.source, status.tag, status.count),
        (previous, 8, LENGTH)
    );
}

fn messages_and_collectives_do_not_mix(comm: &Comm) {
    let (previous, next) = ring(comm);
    let mut buffer = [BLANK; 8];
    comm::scope(|scope| {
        let mut receive = comm.receive(&mut buffer[..]).start_in(scope)?;
        let exchanged = comm.sparse_exchange([(next, message(comm.rank(), 8))])?;
        assert_eq!(exchanged, [(previous, message(previous, 8))]);
        comm.all_gather_vec(&message(0, 8))?;
        let (own, mut ranks) = (
            vec![comm.rank() as i64; comm.size()],
            vec![BLANK; comm.size()],
        );
        comm.all_to_all(&own, &mut ranks).run()?;
        assert_eq!(ranks, Vec::from_iter(0..comm.size() as i64));
        assert!(!receive.test()?);
        comm.barrier()?;
        comm.send(&[7_i64; 8][..], next).run()
    })
    .unwrap();
    assert_eq!(buffer, [7; 8]);
}
