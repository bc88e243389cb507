//! PETSc's own objects, for a program that also calls PETSc itself or through another binding.
//!
//! A `*mut RawVec` is C's `Vec`, and so on: `cast` converts it to and from any binding's type. Both
//! sides must link the same PETSc.
//!
//! | To | Use |
//! |---|---|
//! | pass one of our objects to PETSc | `as_raw` of [`Vector`](super::Vector::as_raw), [`Mat`](super::Mat::as_raw), [`Ksp`](super::Ksp::as_raw) or [`Snes`](super::Snes::as_raw) |
//! | change a solver's settings | `customise` of [`Ksp`](super::Ksp::customise) or [`Snes`](super::Snes::customise) |
//! | apply a plan to your own vectors | [`with_slice`] and [`with_slice_mut`] |
//! | fill your own matrix | [`copy_matrix`] |

use std::marker::{PhantomData, PhantomPinned};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{null, null_mut};
use std::slice;

use super::errors::{check, recording_errors};
use super::ffi;
use super::mat::{Mat, finish_assembly};
use super::session::check_running;
use crate::Result;
use crate::error::PetscError;

/// This PETSc's `PetscInt`: `i32`, or `i64` with 64-bit indices.
pub type Int = ffi::PetscInt;

macro_rules! opaque {
    ($($name:ident $c_name:literal),*) => {$(
        #[doc = concat!("What PETSc's `", $c_name, "` points to.")]
        #[derive(Debug)]
        #[repr(C)]
        pub struct $name {
            _contents: [u8; 0],
            _stays_put: PhantomData<(*mut u8, PhantomPinned)>,
        }
    )*};
}

opaque!(RawVec "Vec", RawMat "Mat", RawKsp "KSP", RawSnes "SNES");

/// Lends this rank's entries of a vector to `job`, and returns what that returns.
///
/// # Safety
/// `vector` must be null, which is an error, or a live vector that nothing writes to meanwhile.
pub unsafe fn with_slice<T>(
    vector: *mut RawVec,
    job: impl FnOnce(&[f64]) -> Result<T>,
) -> Result<T> {
    check_running().and(check_handle("vector", vector))?;
    // SAFETY: the caller vouches for the vector.
    recording_errors(|| unsafe { read(vector.cast(), job) })?
}

/// Lends this rank's entries of a vector to `job` for writing. Collective, since PETSc must learn on
/// all ranks that the vector has changed, but it sends no message.
///
/// # Safety
/// `vector` must be null, which is an error, or a live vector that nothing else uses meanwhile.
pub unsafe fn with_slice_mut<T>(
    vector: *mut RawVec,
    job: impl FnOnce(&mut [f64]) -> Result<T>,
) -> Result<T> {
    check_running().and(check_handle("vector", vector))?;
    // SAFETY: the caller vouches for the vector.
    recording_errors(|| unsafe { write(vector.cast(), job) })?
}

/// Sets `target` to `matrix`, and assembles it. Collective.
///
/// The target may have any type, and must have the same owned rows and room for the plan's pattern,
/// which [`Plan::owned_csr`](crate::plan::Plan::owned_csr) gives. Handing PETSc the
/// [matrix itself](Mat::as_raw) saves this copy, and this call then does nothing.
///
/// # Safety
/// `target` must be null, which is an error, or a live matrix on the same ranks.
pub unsafe fn copy_matrix(matrix: &Mat, target: *mut RawMat) -> Result<()> {
    let (rows, target) = (matrix.rows(), target.cast());
    let (team, mut sizes) = (&rows.team, [0; 2]);
    if target == matrix.raw() {
        return check_running();
    }
    team.agree(
        matrix
            .check_has_entries()
            .and(check_handle("target matrix", target)),
    )?;
    // SAFETY: both matrices are alive, and the rows that are copied are owned in both.
    team.call(|| unsafe {
        let [height, width] = &mut sizes;
        check(ffi::MatGetLocalSize(target, height, width))?;
        let fits = |size| team.check_length("target matrix", size as usize, rows.owned as usize);
        team.agree(sizes.into_iter().try_for_each(fits))?;
        // `MatCopy` would refuse a target that is preallocated but not yet assembled.
        check(ffi::MatZeroEntries(target))?;
        let mut owned = rows.first..rows.first + rows.owned;
        team.agree(owned.try_for_each(|row| copy_row(matrix.raw(), row, target)))?;
        finish_assembly(target)
    })
}

/// # Safety
/// Both matrices must be alive, and this rank must own `row`.
unsafe fn copy_row(source: ffi::Mat, row: Int, target: ffi::Mat) -> Result<()> {
    let (mut count, mut columns, mut values) = (0, null(), null());
    // SAFETY: PETSc lends `count` columns and values until they are restored.
    unsafe {
        check(ffi::MatGetRow(
            source,
            row,
            &mut count,
            &mut columns,
            &mut values,
        ))?;
        let copied = check(ffi::MatSetValues(
            target,
            1,
            &row,
            count,
            columns,
            values,
            ffi::INSERT_VALUES,
        ));
        copied.and(check(ffi::MatRestoreRow(
            source,
            row,
            &mut count,
            &mut columns,
            &mut values,
        )))
    }
}

fn check_handle<T>(what: &str, handle: *mut T) -> Result<()> {
    if handle.is_null() {
        return Err(PetscError::invalid(what, "its handle is null"));
    }
    Ok(())
}

/// # Safety
/// `vector` must be alive, and not written to meanwhile.
pub(super) unsafe fn read<T>(vector: ffi::Vec, job: impl FnOnce(&[f64]) -> T) -> Result<T> {
    let (mut length, mut start) = (0, null());
    // SAFETY: PETSc lends `length` entries until they are restored.
    unsafe {
        check(ffi::VecGetLocalSize(vector, &mut length))?;
        check(ffi::VecGetArrayRead(vector, &mut start))?;
        let entries = match length {
            0 => &[],
            _ => slice::from_raw_parts(start, length as usize),
        };
        finally(
            || job(entries),
            || ffi::VecRestoreArrayRead(vector, &mut start),
        )
    }
}

/// # Safety
/// `vector` must be alive, and not used otherwise meanwhile.
pub(super) unsafe fn write<T>(vector: ffi::Vec, job: impl FnOnce(&mut [f64]) -> T) -> Result<T> {
    let (mut length, mut start) = (0, null_mut());
    // SAFETY: PETSc lends `length` entries until they are restored.
    unsafe {
        check(ffi::VecGetLocalSize(vector, &mut length))?;
        check(ffi::VecGetArray(vector, &mut start))?;
        let entries = match length {
            0 => &mut [],
            _ => slice::from_raw_parts_mut(start, length as usize),
        };
        finally(|| job(entries), || ffi::VecRestoreArray(vector, &mut start))
    }
}

/// Calls `restore` after `job`, even if that panics.
fn finally<T>(job: impl FnOnce() -> T, restore: impl FnOnce() -> ffi::PetscErrorCode) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(job));
    let restored = check(restore());
    let value = outcome.unwrap_or_else(|panic| resume_unwind(panic));
    restored.map(|()| value)
}
