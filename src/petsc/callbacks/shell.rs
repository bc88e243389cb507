//! The caller's operator and preconditioner, as PETSc's MATSHELL and PCSHELL.
//!
//! After a failure both give NaN, on which every Krylov method stops.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::rc::Rc;

use super::{Loan, Slot, enter};
use crate::Result;
use crate::petsc::errors::check;
use crate::petsc::ffi::{self, PetscErrorCode};
use crate::petsc::handle::{Handle, keep_alive};
use crate::petsc::mat::create_shell;
use crate::petsc::raw::{read, write};
use crate::petsc::shell::ShellCode;
use crate::petsc::vector::Rows;

/// A matrix whose product is that of the [`Loan`] of a `C` in `slot`. Collective.
pub fn operator<C: ShellCode + ?Sized>(
    rows: &Rows,
    slot: &Rc<Slot>,
) -> Result<Handle<ffi::_p_Mat>> {
    let handle = create_shell(rows, slot.context())?;
    let product: unsafe extern "C" fn(ffi::Mat, ffi::Vec, ffi::Vec) -> PetscErrorCode =
        multiply::<C>;
    // SAFETY: the matrix keeps its context alive. PETSc takes operations under a type that differs
    // among versions, and calls this one with the signature above.
    unsafe {
        keep_alive(handle.raw(), slot.clone())?;
        #[expect(clippy::missing_transmute_annotations)]
        let untyped = std::mem::transmute(product);
        check(ffi::MatShellSetOperation(
            handle.raw(),
            ffi::MATOP_MULT,
            untyped,
        ))?;
    }
    Ok(handle)
}

/// Makes `pc` call the [`Loan`] of a `C` in `slot`.
///
/// # Safety
/// `pc` must be a live shell preconditioner.
pub unsafe fn connect<C: ShellCode + ?Sized>(pc: ffi::PC, slot: &Rc<Slot>) -> Result<()> {
    // SAFETY: the caller vouches for the preconditioner, which keeps its context alive.
    unsafe {
        keep_alive(pc, slot.clone())?;
        check(ffi::PCShellSetContext(pc, slot.context()))?;
        check(ffi::PCShellSetSetUp(pc, Some(set_up::<C>)))?;
        check(ffi::PCShellSetApply(pc, Some(apply::<C>)))
    }
}

impl<C: ShellCode + ?Sized> Loan<'_, C> {
    /// Collective.
    fn fill(&mut self, output: &mut [f64], job: impl FnOnce(&mut C, &mut [f64]) -> Result<()>) {
        output.fill(0.0);
        self.run(|code, _| job(code, output));
        if self.error.is_some() {
            output.fill(f64::NAN);
        }
    }

    /// Collective.
    fn set_up(&mut self) {
        self.run(|code, setup| code.set_up(&setup.matrix));
        self.is_set_up = true;
    }

    /// Collective.
    fn precondition(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        // PETSc skips the set-up for an unchanged matrix, but this solve may bring another state.
        if !self.is_set_up {
            self.set_up();
        }
        let Some(snes) = self.active_set_solver else {
            self.fill(z, |code, z| code.precondition(r, z));
            return Ok(());
        };
        // SAFETY: the solver is in its linear solve, since it applies its preconditioner.
        let free = unsafe { inactive_rows(snes, &self.setup.rows) }?;
        let [mut whole_r, mut whole_z] =
            [(); 2].map(|()| vec![0.0; self.setup.rows.owned as usize]);
        free.iter().zip(r).for_each(|(&row, &r)| whole_r[row] = r);
        self.fill(&mut whole_z, |code, z| code.precondition(&whole_r, z));
        free.iter().zip(z).for_each(|(&row, z)| *z = whole_z[row]);
        Ok(())
    }
}

/// The owned rows that are in the current linear system.
///
/// # Safety
/// `snes` must be an active-set solver in its linear solve.
unsafe fn inactive_rows(snes: ffi::SNES, rows: &Rows) -> Result<Vec<usize>> {
    let (mut set, mut count, mut indices) = (null_mut(), 0, null());
    // SAFETY: the solver owns the set, which lends `count` indices until they are restored.
    unsafe {
        check(ffi::SNESVIGetInactiveSet(snes, &mut set))?;
        check(ffi::ISGetLocalSize(set, &mut count))?;
        check(ffi::ISGetIndices(set, &mut indices))?;
        let owned = (0..count as usize).map(|i| (*indices.add(i) - rows.first) as usize);
        let owned = owned.collect();
        check(ffi::ISRestoreIndices(set, &mut indices))?;
        Ok(owned)
    }
}

/// # Safety
/// `get` must write a live [`Slot`] for the [`Loan`] of a `C`, unless it fails.
unsafe fn enter_through<C: ?Sized>(
    get: impl FnOnce(*mut c_void) -> PetscErrorCode,
    job: impl FnOnce(&mut Loan<C>) -> Result<()>,
) -> PetscErrorCode {
    let mut context: *mut c_void = null_mut();
    match get((&raw mut context).cast()) {
        // SAFETY: the caller vouches for the context.
        0 => unsafe { enter(context, job) },
        code => code,
    }
}

unsafe extern "C" fn multiply<C: ShellCode + ?Sized>(
    matrix: ffi::Mat,
    x: ffi::Vec,
    y: ffi::Vec,
) -> PetscErrorCode {
    // SAFETY: PETSc passes the matrix from `operator`, and two distinct vectors.
    unsafe {
        enter_through::<C>(
            |context| ffi::MatShellGetContext(matrix, context),
            |loan| {
                read(x, |x| {
                    write(y, |y| loan.fill(y, |code, y| code.multiply(x, y)))
                })?
            },
        )
    }
}

unsafe extern "C" fn set_up<C: ShellCode + ?Sized>(pc: ffi::PC) -> PetscErrorCode {
    // SAFETY: PETSc passes the preconditioner from `connect`.
    unsafe {
        enter_through::<C>(
            |context| ffi::PCShellGetContext(pc, context),
            |loan| {
                loan.set_up();
                Ok(())
            },
        )
    }
}

unsafe extern "C" fn apply<C: ShellCode + ?Sized>(
    pc: ffi::PC,
    r: ffi::Vec,
    z: ffi::Vec,
) -> PetscErrorCode {
    // SAFETY: PETSc passes the preconditioner from `connect`, and two distinct vectors.
    unsafe {
        enter_through::<C>(
            |context| ffi::PCShellGetContext(pc, context),
            |loan| read(r, |r| write(z, |z| loan.precondition(r, z)))??,
        )
    }
}
