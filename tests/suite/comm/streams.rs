//! Streams and events, with a worker and without.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use halofem::Error;
use halofem::comm::{Comm, Op, Stream};
use halofem::error::CommError;

use crate::launch::on_both;

/// What ran, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<i32>>>);

impl Log {
    fn callback(&self, entry: i32) -> impl FnOnce() + Send + use<> {
        let log = self.clone();
        move || log.0.lock().unwrap().push(entry)
    }

    fn job(&self, entry: i32) -> impl FnOnce() -> halofem::Result<()> + Send + use<> {
        let push = self.callback(entry);
        move || {
            push();
            Ok(())
        }
    }

    fn entries(&self) -> Vec<i32> {
        self.0.lock().unwrap().clone()
    }
}

/// Holds up a stream with a worker until the result is dropped.
fn stall(stream: &Stream) -> mpsc::Sender<()> {
    let (gate, opened) = mpsc::channel();
    stream.submit(move || Ok(opened.recv()));
    gate
}

fn panicked(rank: usize, message: &str) -> Error {
    let message = message.into();
    Error::Panicked { rank, message }
}

#[test]
fn an_event_holds_another_stream() {
    for _ in 0..100 {
        let (a, b) = (Stream::new().unwrap(), Stream::new().unwrap());
        let (log, gate) = (Log::default(), stall(&a));
        a.submit(log.job(1));
        let event = a.record();
        b.wait_for(&event);
        let held = b.submit(log.job(2));
        thread::yield_now();
        assert!(!event.is_ready() && !held.event().is_ready());
        drop(gate);
        held.wait().unwrap();
        assert!(event.is_ready());
        assert_eq!(log.entries(), [1, 2]);
    }
}

#[test]
fn an_event_waits_for_no_later_job_and_outlives_its_stream() {
    let stream = Stream::new().unwrap();
    assert!(stream.record().is_ready());
    let (log, first_gate) = (Log::default(), stall(&stream));
    stream.submit(log.job(1));
    let event = stream.record();
    let second_gate = stall(&stream);
    drop(first_gate);
    event.clone().wait().unwrap();
    assert_eq!(log.entries(), [1]);
    drop((second_gate, stream));
    event.on_ready(log.callback(2));
    assert_eq!(log.entries(), [1, 2]);
}

#[test]
fn a_job_that_drops_its_own_stream_leaves_it_to_drain() {
    let stream = Stream::new().unwrap();
    let (hand_over, handed) = mpsc::channel::<Stream>();
    let dropping = stream.submit(move || handed.recv().map(drop).map_err(Error::other));
    let later = stream.submit(|| Ok(7));
    hand_over.send(stream).unwrap();
    assert_eq!((dropping.wait(), later.wait()), (Ok(()), Ok(7)));
}

#[test]
fn a_value_that_panics_when_dropped_does_not_end_the_worker() {
    struct Fragile;
    impl Drop for Fragile {
        fn drop(&mut self) {
            panic!("broken");
        }
    }
    let stream = Stream::new().unwrap();
    let gate = stall(&stream);
    stream.submit(|| Ok(Fragile));
    drop(gate);
    assert_eq!(stream.synchronise(), Err(panicked(0, "broken")));
    assert_eq!(stream.submit(|| Ok(7)).wait(), Ok(7));
}

fn check_order_and_draining(stream: Stream) {
    let log = Log::default();
    for entry in 0..200 {
        stream.submit(log.job(entry));
        if entry == 99 {
            stream.synchronise().unwrap();
            assert_eq!(log.entries().len(), 100);
        }
    }
    drop(stream);
    assert_eq!(log.entries(), Vec::from_iter(0..200));
}

fn check_failures(stream: &Stream, rank: usize) {
    let failing = stream.submit::<()>(|| Err(Error::other("first")));
    let panicking = stream.submit::<()>(|| panic!("second"));
    let later = stream.submit(|| Ok(vec![1, 2]));
    assert_eq!(stream.record().wait(), Ok(()));
    assert_eq!(stream.synchronise(), Err(Error::other("first")));
    assert_eq!(stream.synchronise(), Ok(()));
    assert_eq!(failing.wait(), Err(Error::other("first")));
    assert_eq!(panicking.wait(), Err(panicked(rank, "second")));
    assert_eq!(later.wait(), Ok(vec![1, 2]));
    stream.record().on_ready(|| panic!("late"));
    assert_eq!(stream.synchronise(), Err(panicked(rank, "late")));
}

fn check_use_from_within(stream: Stream, rank: usize) {
    let (stream, log) = (Arc::new(stream), Log::default());
    let (own, own_log) = (stream.clone(), log.clone());
    let waits = stream.submit(move || {
        let (event, log) = (own.record(), own_log);
        event.on_ready(log.callback(2));
        event.on_ready(|| panic!("callback"));
        let nested = own.submit(log.job(4));
        let waits = [own.synchronise(), event.wait(), nested.wait()];
        log.callback(1)();
        event.clone().on_ready(move || {
            event.wait().unwrap();
            own.synchronise().unwrap_err();
            event.on_ready(log.callback(3));
            own.submit(log.job(5));
        });
        Ok(waits)
    });
    assert_eq!(stream.synchronise(), Err(panicked(rank, "callback")));
    assert_eq!(log.entries(), [1, 2, 3, 4, 5]);
    for outcome in waits.wait().unwrap() {
        assert_eq!(outcome, Err(CommError::WaitsForOwnStream.into()));
    }
}

fn check_communication(comm: &Comm) {
    let (stream, private) = (comm.stream().unwrap(), comm.duplicate().unwrap());
    let runner = stream.submit(|| Ok(thread::current().id())).wait().unwrap();
    assert_eq!(runner != thread::current().id(), comm.is_thread_safe());

    let (rank, size) = (comm.rank(), comm.size());
    for round in 0..20 {
        let private = private.clone();
        let job = stream.submit(move || {
            let (values, mut maxima) = (vec![rank, round], vec![0; 2]);
            private.all_reduce(&values, &mut maxima).op(Op::Max).run()?;
            Ok(maxima)
        });
        assert_eq!(comm.all_reduce_value(1, Op::Sum), Ok(size));
        assert_eq!(job.wait(), Ok(vec![size - 1, round]));
    }

    // While rank 0's worker is between barriers, all other threads are blocked: no deadlock.
    let barriers = move || (0..20).try_for_each(|_| private.barrier());
    match rank {
        0 => drop(stream.submit(barriers)),
        _ => barriers().unwrap(),
    }
    comm.barrier().unwrap();
    stream.synchronise().unwrap();
}

fn check_streams_of(comm: &Comm) {
    check_order_and_draining(comm.stream().unwrap());
    check_failures(&comm.stream().unwrap(), comm.rank());
    check_use_from_within(comm.stream().unwrap(), comm.rank());
    check_communication(comm);

    let (a, b) = (Stream::new().unwrap(), comm.stream().unwrap());
    let log = Log::default();
    a.submit(log.job(1));
    b.wait_for(&a.record());
    b.submit(log.job(2)).wait().unwrap();
    assert_eq!(log.entries(), [1, 2]);
}

#[test]
fn streams_behave_alike_on_both_back_ends() {
    on_both(&[1, 2, 3, 4, 7], check_streams_of);
}

#[test]
fn an_idle_stream_does_not_hide_a_deadlock() {
    let outcomes = halofem::comm::Threads::new(2).run(|comm| {
        let (stream, private) = (comm.stream()?, comm.duplicate()?);
        stream.submit(|| Ok(()));
        stream.synchronise()?;
        [comm, &private][comm.rank()].barrier()
    });
    for outcome in outcomes {
        let error = outcome.unwrap_err();
        assert!(matches!(error, Error::Comm(CommError::Deadlock { .. })));
    }
}

#[cfg(feature = "mpi")]
#[test]
fn streams_have_workers_on_mpi_from_any_thread() {
    const RANK: &str = "HALOFEM_TEST_RANKS";
    if std::env::var_os(RANK).is_some() {
        let runtime = halofem::Runtime::new().mpi_from_any_thread();
        let world = runtime.init().unwrap();
        assert!(world.is_thread_safe());
        return check_streams_of(&world);
    }
    let test = thread::current().name().unwrap().to_owned();
    let job = crate::launch::mpirun(3, std::env::current_exe().unwrap(), [&test, "--exact"]);
    assert!(job.success && job.stdout.contains("1 passed"), "{job:?}");
}
