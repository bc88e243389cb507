//! Communicators that come from the caller's own use of the `mpi` crate.

use halofem::Error;
use halofem::comm::{Comm, Op};
use halofem::error::CommError;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use super::support::ring;
use crate::launch::{mpirun, on_mpi};

fn adopt_a_half(world: &SimpleCommunicator) -> Comm {
    let colour = Color::with_value(world.rank() % 2);
    let theirs = world.split_by_color(colour).unwrap();
    let ours = Comm::adopt(&theirs).unwrap();
    assert_eq!(
        (ours.rank() as i32, ours.size() as i32),
        (theirs.rank(), theirs.size())
    );

    // The caller's message is sent first, but is not ours to receive.
    let (previous, next) = ring(&ours);
    mpi::request::scope(|scope| {
        let sent = theirs
            .process_at_rank(next as i32)
            .immediate_send(scope, &1_i64);
        let _send = ours.send(vec![2_i64], next).start().unwrap();
        let mut buffer = [0_i64];
        ours.receive(&mut buffer[..]).run().unwrap();
        let (message, _) = theirs.process_at_rank(previous as i32).receive::<i64>();
        sent.wait();
        assert_eq!((buffer, message), ([2], 1));
    });

    drop(Comm::adopt(&theirs).unwrap());
    theirs.barrier();
    drop(theirs);
    let expected: Vec<_> = (world.rank() % 2..world.size()).step_by(2).collect();
    assert_eq!(ours.all_gather_vec(&[world.rank()]), Ok(expected));
    ours
}

#[test]
fn an_adopted_communicator_is_independent_of_the_original() {
    on_mpi(&[4], |_| {
        let ours = adopt_a_half(&SimpleCommunicator::world());
        let mut size = 0;
        // SAFETY: the handle is valid while `ours` lives.
        unsafe { mpi::ffi::MPI_Comm_size(ours.as_raw().unwrap(), &mut size) };
        assert_eq!(size, 2);
    });
}

#[test]
fn the_caller_may_start_and_end_mpi() {
    const FINISHED: &str = "MPI ended in good order";
    if std::env::var_os("HALOFEM_TEST_RANKS").is_none() {
        let test = std::thread::current().name().unwrap().to_owned();
        let arguments = [&test, "--exact", "--nocapture"];
        let job = mpirun(3, std::env::current_exe().unwrap(), arguments);
        assert!(job.success, "{job:?}");
        assert_eq!(job.stdout.matches(FINISHED).count(), 3, "{job:?}");
        return;
    }
    let universe = mpi::initialize().unwrap();
    let half = adopt_a_half(&universe.world());
    let world = Comm::adopt(&universe.world()).unwrap();
    // Halves need an operator of halofem's own, which `init` has had no chance to make.
    assert_eq!(
        world.all_reduce_value(half::f16::ONE, Op::Sum),
        Ok(half::f16::from_f32(3.0))
    );
    drop(world);
    universe.world().barrier();
    drop(universe);
    assert_eq!(half.barrier(), Err(Error::Comm(CommError::Ended)));
    drop(half);
    println!("{FINISHED}");
}
