//! How a job under `mpirun` ends when something goes wrong.

use halofem::Error;
use halofem::comm::{SendMode, scope};
use halofem::error::CommError;

use crate::launch::{mpi_jobs, on_mpi};

#[test]
fn an_error_on_all_ranks_is_printed_once() {
    for job in mpi_jobs(&[1, 3], |_| Err(Error::other("out of luck"))) {
        assert!(!job.success);
        assert_eq!(job.stderr.matches("out of luck").count(), 1, "{job:?}");
    }
}

#[test]
fn an_error_on_one_rank_ends_those_that_wait_for_it() {
    let jobs = mpi_jobs(&[2], |world| match world.rank() {
        1 => Err(Error::other("out of luck")),
        _ => world.barrier(),
    });
    assert!(
        !jobs[0].success && jobs[0].stderr.contains("error on rank 1: out of luck"),
        "{jobs:?}"
    );
}

#[test]
fn a_panic_on_one_rank_ends_those_that_wait_for_it() {
    let jobs = mpi_jobs(&[2], |world| {
        assert!(world.rank() != 1, "out of luck");
        world.barrier()
    });
    assert!(
        !jobs[0].success && jobs[0].stderr.contains("out of luck"),
        "{jobs:?}"
    );
}

#[test]
fn misuse_of_mpi_is_an_error() {
    on_mpi(&[1], |world| {
        assert_eq!(
            halofem::init().unwrap_err(),
            CommError::AlreadyStarted.into()
        );
        let from_another_thread =
            std::thread::scope(|scope| scope.spawn(|| world.barrier()).join());
        assert_eq!(
            from_another_thread.unwrap(),
            Err(CommError::WrongThread.into())
        );
    });
}

#[test]
fn a_scope_that_fails_with_a_send_in_flight_ends_the_job() {
    let jobs = mpi_jobs(&[2], |world| {
        if world.rank() == 0 {
            return world.barrier();
        }
        scope(|scope| {
            let _ = world
                .send([0_u8], 0)
                .mode(SendMode::Synchronous)
                .start_in(scope)?;
            Err(Error::other("out of luck"))
        })
    });
    assert!(
        !jobs[0].success && jobs[0].stderr.contains("in flight: out of luck"),
        "{jobs:?}"
    );
}
