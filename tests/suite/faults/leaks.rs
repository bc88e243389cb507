//! A long run with a new plan and a new matrix in most steps.

use std::ffi::c_int;

use halofem::Result;
use halofem::comm::Comm;
use halofem::mechanics::{Contact, Solid};
use halofem::petsc::Mat;
use halofem::solve::{LoadPath, Solver};

use crate::contact::surfaces::{SIDES, block_on_a_row};
use crate::folder_jobs::{launch_with, when_launched};
use crate::launch::quick_or_full;

unsafe extern "C" {
    fn PetscMallocGetCurrentUsage(bytes: *mut f64) -> c_int;
}

const STEPS_IN_A_TRIP: usize = 10;

#[derive(Debug)]
struct Usage {
    heap: usize,
    petsc: usize,
    /// MPI reuses the numbers of freed communicators, so those of new ones show how many are alive.
    communicators: usize,
}

fn usage(comm: &Comm) -> Usage {
    let fresh: Vec<_> = (0..32).map(|_| comm.duplicate().unwrap()).collect();
    let mut petsc = 0.0;
    // SAFETY: the communicators are alive, and PETSc writes one number.
    unsafe {
        let number = |comm: &Comm| mpi::ffi::RSMPI_Comm_c2f(comm.as_raw().unwrap());
        // MPICH keeps the handle's kind in the upper bits.
        let communicators = fresh
            .iter()
            .map(|comm| number(comm) as usize & 0xffff)
            .max();
        assert_eq!(PetscMallocGetCurrentUsage(&mut petsc), 0);
        let heap = libc::mallinfo2();
        Usage {
            heap: heap.uordblks + heap.hblkhd,
            petsc: petsc as usize,
            communicators: communicators.unwrap(),
        }
    }
}

fn slide_to_and_fro(comm: &Comm, steps: usize) -> Result<()> {
    let (mut model, u, [press, shift]) = block_on_a_row::<2>(comm)?;
    Solid::new(u).add_contact(&mut model, SIDES, Contact::default())?;
    let mut solver = Solver::new(&model)?;
    solver.ramp(press, 0.0..=0.03, 1, |_| Ok(()))?;

    let trip = LoadPath::new()
        .leg([(shift, 8.0)], STEPS_IN_A_TRIP / 2)
        .leg([(shift, 0.0)], STEPS_IN_A_TRIP / 2);
    let mut travel = |steps: usize| -> Result<usize> {
        let updates = |_| Ok(solver.follow(&trip, |_| Ok(()))?.plan_updates);
        (0..steps / STEPS_IN_A_TRIP).map(updates).sum()
    };
    travel(3 * STEPS_IN_A_TRIP)?;
    let before = usage(comm);
    assert!(travel(steps)? >= steps);
    let after = usage(comm);
    // MPI's pools of messages grow in steps, when the ranks happen to drift apart.
    assert!(after.heap < before.heap + 100_000, "{before:?} {after:?}");
    assert!(after.petsc <= before.petsc, "{before:?} {after:?}");
    assert!(
        after.communicators <= before.communicators + 4,
        "{before:?} {after:?}"
    );

    // The gauges do see a leak.
    for _ in 0..40 {
        std::mem::forget(Mat::without_entries(&comm.duplicate()?, 1)?);
    }
    let leaky = usage(comm);
    assert!(leaky.heap > after.heap + 100_000, "{after:?} {leaky:?}");
    assert!(leaky.petsc > after.petsc && leaky.communicators > after.communicators + 4);
    Ok(())
}

#[test]
fn steps_with_plan_updates_leak_no_memory_petsc_objects_or_communicators() {
    when_launched(|comm, _, steps| slide_to_and_fro(comm, steps.parse().unwrap()).unwrap());
    // Otherwise PETSc does not count what it allocates.
    let (counting, folder) = (
        ["PETSC_OPTIONS=-malloc_debug"],
        tempfile::tempdir().unwrap(),
    );
    let outcome = launch_with(&counting, 2, folder.path(), quick_or_full("100", "1000"));
    assert!(outcome.success, "{}\n{}", outcome.stdout, outcome.stderr);
}
