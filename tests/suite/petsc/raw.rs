//! Objects that pass between halofem and another binding.

use std::ffi::{c_int, c_void};
use std::ptr::null;

use halofem::Error;
use halofem::petsc::raw::{Int, copy_matrix, with_slice, with_slice_mut};
use halofem::petsc::{Ksp, Mat, NonlinearSystem, Snes};
use halofem::plan::Plan;

use super::binding::*;
use super::line::Line;
use super::problems::with_both_plans;

type Problem = (Line, Mat);

unsafe extern "C" fn residual(_: Object, x: Object, f: Object, context: *mut c_void) -> c_int {
    // SAFETY: PETSc passes two distinct vectors, and the problem as the context.
    let outcome = unsafe {
        let (line, _) = &mut *context.cast::<Problem>();
        with_slice(x.cast(), |x| {
            with_slice_mut(f.cast(), |f| line.residual(x, f))
        })
    };
    c_int::from(outcome.is_err())
}

unsafe extern "C" fn jacobian(
    _: Object,
    x: Object,
    _: Object,
    target: Object,
    context: *mut c_void,
) -> c_int {
    // SAFETY: PETSc passes a vector, a matrix, and the problem as the context.
    let outcome = unsafe {
        let (line, matrix) = &mut *context.cast::<Problem>();
        with_slice(x.cast(), |x| line.jacobian(x, matrix))
            .and_then(|()| copy_matrix(matrix, target.cast()))
    };
    c_int::from(outcome.is_err())
}

/// A square matrix with room for three entries in a row.
fn own_matrix(plan: &dyn Plan, rows: usize) -> Object {
    let (comm, rows) = (plan.comm().as_raw().unwrap(), rows as Int);
    // SAFETY: the communicator is alive.
    get(|new| unsafe {
        MatCreateAIJ(
            comm,
            rows,
            rows,
            DETERMINE,
            DETERMINE,
            3,
            null(),
            2,
            null(),
            new,
        )
    })
}

/// Solves with a SNES and a vector of the caller's, and with either side's matrix.
pub fn solve_with_own_objects(line: Line, has_own_matrix: bool) {
    let (plan, matrix) = (line.plan.clone(), line.matrix());
    let (comm, rows) = (plan.comm().as_raw().unwrap(), plan.owned_len());
    let target = match has_own_matrix {
        true => own_matrix(&plan, rows),
        false => matrix.as_raw().unwrap().cast(),
    };
    let mut problem: Problem = (line, matrix);
    let context = (&raw mut problem).cast();
    // SAFETY: every object is alive until its one destruction, and the problem outlives them.
    unsafe {
        let [x, f] = [(); 2].map(|()| get(|new| VecCreateMPI(comm, rows as Int, DETERMINE, new)));
        let snes = get(|new| SNESCreate(comm, new));
        ok(SNESSetFunction(snes, f, residual, context));
        ok(SNESSetJacobian(snes, target, target, jacobian, context));
        ok(SNESSolve(snes, NULL, x));
        assert!((3..8).contains(&get(|count| SNESGetIterationNumber(snes, count))));
        problem
            .0
            .assert_solved(&with_slice(x.cast(), |x| Ok(x.to_vec())).unwrap());
        for mut object in [snes, x, f]
            .into_iter()
            .chain(has_own_matrix.then_some(target))
        {
            ok(PetscObjectDestroy(&mut object));
        }
    }
}

#[test]
fn the_callers_own_snes_runs_on_a_plan() {
    with_both_plans(|comm, kind| {
        for has_own_matrix in [true, false] {
            solve_with_own_objects(Line::nonlinear(comm, kind, 20, &[1]), has_own_matrix);
        }
    });
}

#[test]
fn vectors_and_matrices_go_out_and_bad_handles_are_refused() {
    with_both_plans(|comm, kind| {
        let line = Line::new(comm, kind, 10, &[1]);
        let (vector, matrix) = (line.sample(|x| x), line.matrix());
        // SAFETY: the objects are alive, and no slice of them is held.
        unsafe {
            let raw = vector.as_raw().unwrap();
            assert!((get(|sum| VecSum(raw.cast(), sum)) - 4.5).abs() < 1e-14);
            assert_eq!(
                get(|trace| MatGetTrace(matrix.as_raw().unwrap().cast(), trace)),
                18.0
            );
            let panics = || with_slice_mut::<()>(raw, |_| std::panic::resume_unwind(Box::new(())));
            assert!(std::panic::catch_unwind(panics).is_err());
            ok(VecSet(raw.cast(), 2.0));
            assert!(vector.iter().all(|&entry| entry == 2.0));

            assert!(
                with_slice(NULL.cast(), |_| Ok(()))
                    .unwrap_err()
                    .to_string()
                    .contains("null")
            );
            assert!(
                copy_matrix(&matrix, NULL.cast())
                    .unwrap_err()
                    .to_string()
                    .contains("null")
            );
            let mut longer = own_matrix(&line.plan, vector.len() + usize::from(comm.rank() == 0));
            let error = copy_matrix(&matrix, longer.cast()).unwrap_err().to_string();
            assert!(
                error.contains("target matrix has") && error.contains("rank 0"),
                "{error}"
            );
            ok(PetscObjectDestroy(&mut longer));
        }
    });
}

#[test]
fn settings_made_through_a_handle_outlast_a_failure() {
    with_both_plans(|comm, kind| {
        let mut line = Line::new(comm, kind, 20, &[1]);
        let (mut ksp, mut x) = (Ksp::new(line.matrix()).unwrap(), line.zeros());
        ksp.customise(|ksp| {
            // SAFETY: the solver is alive, and owns its preconditioner.
            unsafe {
                ok(KSPSetType(ksp.cast(), c"cg".as_ptr()));
                ok(PCSetType(
                    get(|pc| KSPGetPC(ksp.cast(), pc)),
                    c"none".as_ptr(),
                ));
            }
            Ok(())
        })
        .unwrap();
        *ksp.matrix_mut() = Mat::from_plan(&line.plan).unwrap();
        ksp.solve(&line.forces(), &mut x).unwrap_err();
        line.assemble(ksp.matrix_mut()).unwrap();
        // One iteration for each of the ten symmetric modes.
        assert_eq!(
            ksp.solve(&line.forces(), &mut x).unwrap().krylov_iterations,
            10
        );
        assert_eq!(
            // SAFETY: the solver is alive.
            get(|count| unsafe { KSPGetIterationNumber(ksp.as_raw().unwrap().cast(), count) }),
            10
        );
        line.assert_solved(&x);
        let rank = comm.rank();
        let refused = ksp.customise(move |_| {
            if rank == 0 {
                Err(Error::other("no"))
            } else {
                Ok(())
            }
        });
        assert_eq!(refused, Err(Error::other("no")));

        let (mut snes, mut x) = (Snes::new(line.matrix()).unwrap(), line.zeros());
        snes.customise(|snes| {
            // SAFETY: the solver is alive.
            ok(unsafe { SNESSetLagJacobian(snes.cast(), -1) });
            Ok(())
        })
        .unwrap();
        snes.solve_with(&mut x, |_, _| Err(Error::other("no")), |_, _| Ok(()))
            .unwrap_err();
        snes.solve_with(
            &mut x,
            |x, f| line.residual(x, f),
            |_, _| Err(Error::other("lagged for good")),
        )
        .unwrap();
        line.assert_solved(&x);
        let (raw, f) = (snes.as_raw().unwrap().cast(), line.zeros());
        // SAFETY: the solver and the vectors are alive.
        unsafe {
            assert_eq!(get(|count| SNESGetIterationNumber(raw, count)), 1);
            // Outside a solve there is no residual to call.
            assert_ne!(
                SNESComputeFunction(raw, x.as_raw().unwrap().cast(), f.as_raw().unwrap().cast()),
                0
            );
        }
    });
}
