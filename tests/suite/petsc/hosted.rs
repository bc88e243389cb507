//! A PETSc that the caller starts and ends.

use std::ffi::{c_char, c_int, c_void};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use halofem::comm::Comm;
use halofem::error::PetscError;
use halofem::petsc::{Ksp, Snes, Vector, set_option};
use halofem::plan::PlanKind;
use halofem::{Error, Runtime};
use mpi::topology::SimpleCommunicator;

use super::binding::*;
use super::line::Line;
use super::problems::with_options;
use super::raw::solve_with_own_objects;
use crate::launch::mpirun;

/// Runs `program` as the whole of a job on one, two and three ranks.
fn as_a_job(program: impl FnOnce()) {
    const FINISHED: &str = "PETSc ended in good order";
    if std::env::var_os("HALOFEM_TEST_RANKS").is_some() {
        program();
        return println!("{FINISHED}");
    }
    let test = std::thread::current().name().unwrap().to_owned();
    for size in 1..=3 {
        let job = mpirun(
            size,
            std::env::current_exe().unwrap(),
            [&test, "--exact", "--nocapture"],
        );
        assert!(
            job.success && job.stdout.matches(FINISHED).count() == size,
            "{job:?}"
        );
        // A dump has a line like "[ 0] 16 bytes PetscFunction() at file" for each allocation left.
        assert!(
            !job.stdout.contains(" bytes ") && !job.stderr.contains("ERROR"),
            "{job:?}"
        );
    }
}

fn start_petsc() {
    // SAFETY: options may be set before the start, and no other thread uses PETSc.
    unsafe {
        for name in [c"-malloc_debug", c"-malloc_dump"] {
            ok(PetscOptionsSetValue(NULL, name.as_ptr(), std::ptr::null()));
        }
        ok(PetscInitializeNoArguments());
    }
}

/// Returns whether the solver was a direct one.
fn solve(comm: &Comm, kind: PlanKind) -> bool {
    let mut line = Line::nonlinear(comm, kind, 20, &[1]);
    let (mut snes, mut x) = (Snes::new(line.matrix()).unwrap(), line.zeros());
    snes.solve(&mut line, &mut x).unwrap();
    line.assert_solved(&x);
    snes.is_direct()
}

static CALLERS_ERRORS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count_error(
    _: mpi::ffi::MPI_Comm,
    _: c_int,
    _: *const c_char,
    _: *const c_char,
    code: c_int,
    _: c_int,
    _: *const c_char,
    _: *mut c_void,
) -> c_int {
    CALLERS_ERRORS.fetch_add(1, Relaxed);
    code
}

#[test]
fn the_callers_petsc_needs_no_runtime() {
    as_a_job(|| {
        let not_running = Some(Error::from(PetscError::NotRunning));
        let universe = mpi::initialize().unwrap();
        let comm = Comm::adopt(&universe.world()).unwrap();
        let line = Line::new(&comm, PlanKind::Exchange, 12, &[1]);
        assert_eq!(Vector::from_plan(&line.plan).err(), not_running);
        start_petsc();
        let elsewhere = std::thread::spawn(|| set_option("-pc_type", "lu").err());
        assert_eq!(elsewhere.join().unwrap(), not_running);
        for kind in [PlanKind::Exchange, PlanKind::Allreduce] {
            assert!(solve(&comm, kind));
            solve_with_own_objects(Line::nonlinear(&comm, kind, 20, &[1]), true);
        }
        // SAFETY: PETSc is running.
        ok(unsafe { PetscFinalize() });
        assert_eq!(Vector::from_plan(&line.plan).err(), not_running);
    });
}

#[test]
fn the_callers_error_handler_stays_in_force() {
    as_a_job(|| {
        // SAFETY: no other thread uses PETSc.
        ok(unsafe { PetscInitializeNoArguments() });
        let comm = Comm::adopt(&SimpleCommunicator::world()).unwrap();
        let line = Line::new(&comm, PlanKind::Exchange, 12, &[1]);

        // Our errors come back to us, and the caller's go to its handler.
        // SAFETY: the handler needs no context.
        ok(unsafe { PetscPushErrorHandler(count_error, NULL) });
        let error = with_options("-ksp_type=nonsense", || Ksp::new(line.matrix())).unwrap_err();
        assert!(error.to_string().contains("nonsense") && CALLERS_ERRORS.load(Relaxed) == 0);
        let mut ksp = Ksp::new(line.matrix()).unwrap();
        assert_ne!(
            // SAFETY: the solver is alive.
            unsafe { KSPSetType(ksp.as_raw().unwrap().cast(), c"nonsense".as_ptr()) },
            0
        );
        assert!(CALLERS_ERRORS.load(Relaxed) > 0);
        drop(ksp);

        // SAFETY: PETSc is running, and the pushed handler is on top.
        unsafe {
            ok(PetscPopErrorHandler());
            ok(PetscFinalize());
        }
    });
}

#[test]
fn a_runtime_leaves_the_callers_petsc_running() {
    as_a_job(|| {
        // Here PETSc starts and ends MPI too.
        start_petsc();
        for preset in ["lu", "jacobi"] {
            // The second preset finds the option set by the first.
            let status = Runtime::new()
                .petsc_option("-pc_type", preset)
                .run(|world| {
                    assert!(solve(world, PlanKind::Exchange));
                    Ok(())
                });
            assert_eq!(status, ExitCode::SUCCESS);
        }
        let comm = Comm::adopt(&SimpleCommunicator::world()).unwrap();
        assert!(solve(&comm, PlanKind::Allreduce));
        drop(comm);
        // SAFETY: PETSc is running.
        ok(unsafe { PetscFinalize() });
    });
}

#[test]
fn objects_that_outlive_the_callers_petsc_refuse_to_work() {
    as_a_job(|| {
        // SAFETY: no other thread uses PETSc.
        ok(unsafe { PetscInitializeNoArguments() });
        let comm = Comm::adopt(&SimpleCommunicator::world()).unwrap();
        let line = Line::new(&comm, PlanKind::Exchange, 12, &[1]);
        let (mut ksp, b, mut x) = (
            Ksp::new(line.matrix()).unwrap(),
            line.forces(),
            line.zeros(),
        );
        ksp.solve(&b, &mut x).unwrap();
        line.assert_solved(&x);
        // SAFETY: PETSc is running.
        ok(unsafe { PetscFinalize() });
        assert_eq!(
            ksp.solve(&b, &mut x).err(),
            Some(PetscError::NotRunning.into())
        );
        assert_eq!(ksp.as_raw().err(), Some(PetscError::NotRunning.into()));
    });
}
