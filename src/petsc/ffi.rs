//! The bindings that the build script generates, and conversions to and from their types.

use std::ffi::{CStr, c_char};

use crate::Result;
use crate::error::PetscError;

pub use generated::*;

#[allow(
    dead_code,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    clippy::all
)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/petsc.rs"));
}

/// `PetscBool` is an enum in older versions, and C's `bool` in newer ones.
pub const TRUE: PetscBool = true as PetscBool;
pub const FALSE: PetscBool = false as PetscBool;

/// Leaves a tolerance or a limit as it is.
pub const KEEP_INT: PetscInt = PETSC_DEFAULT as PetscInt;
pub const KEEP_REAL: f64 = PETSC_DEFAULT as f64;

const _: () = assert!(
    size_of::<MPI_Comm>() == size_of::<mpi::ffi::MPI_Comm>(),
    "PETSc and the mpi crate were built for different MPIs: set MPICC to PETSc's mpicc and run `cargo clean`"
);

pub fn communicator(raw: mpi::ffi::MPI_Comm) -> MPI_Comm {
    // SAFETY: both are MPI's own handle, bare and in a transparent wrapper, and the sizes agree.
    unsafe { std::mem::transmute_copy(&raw) }
}

pub fn boolean(value: bool) -> PetscBool {
    if value { TRUE } else { FALSE }
}

/// Converts a count of `what`, which must fit this PETSc's integers.
pub fn integer(what: &str, count: u64) -> Result<PetscInt> {
    PetscInt::try_from(count).map_err(|_| {
        let (what, limit) = (what.into(), PetscInt::MAX as u64);
        PetscError::TooLarge { what, count, limit }.into()
    })
}

/// Copies one of PETSc's strings.
///
/// # Safety
/// `pointer` must be null or point to a C string.
pub unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for any pointer but null.
    let string = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })?;
    Some(string.to_string_lossy().into_owned())
}
