//! Another binding to the same PETSc, as a caller would have.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use halofem::petsc::raw::Int;
use mpi::ffi::MPI_Comm;

pub type Object = *mut c_void;
type Residual = unsafe extern "C" fn(Object, Object, Object, *mut c_void) -> c_int;
type Jacobian = unsafe extern "C" fn(Object, Object, Object, Object, *mut c_void) -> c_int;
type Handler = unsafe extern "C" fn(
    MPI_Comm,
    c_int,
    *const c_char,
    *const c_char,
    c_int,
    c_int,
    *const c_char,
    *mut c_void,
) -> c_int;

unsafe extern "C" {
    pub fn PetscInitializeNoArguments() -> c_int;
    pub fn PetscFinalize() -> c_int;
    pub fn PetscOptionsSetValue(
        options: Object,
        name: *const c_char,
        value: *const c_char,
    ) -> c_int;
    pub fn PetscPushErrorHandler(handler: Handler, context: *mut c_void) -> c_int;
    pub fn PetscPopErrorHandler() -> c_int;
    pub fn PetscObjectDestroy(object: *mut Object) -> c_int;
    pub fn VecCreateMPI(comm: MPI_Comm, owned: Int, global: Int, new: *mut Object) -> c_int;
    pub fn VecSet(vector: Object, value: f64) -> c_int;
    pub fn VecSum(vector: Object, sum: *mut f64) -> c_int;
    pub fn MatCreateAIJ(
        comm: MPI_Comm,
        rows: Int,
        columns: Int,
        global_rows: Int,
        global_columns: Int,
        diagonal: Int,
        diagonals: *const Int,
        off_diagonal: Int,
        off_diagonals: *const Int,
        new: *mut Object,
    ) -> c_int;
    pub fn MatGetTrace(matrix: Object, trace: *mut f64) -> c_int;
    pub fn PCSetType(pc: Object, name: *const c_char) -> c_int;
    pub fn KSPSetType(ksp: Object, name: *const c_char) -> c_int;
    pub fn KSPGetPC(ksp: Object, pc: *mut Object) -> c_int;
    pub fn KSPGetIterationNumber(ksp: Object, count: *mut Int) -> c_int;
    pub fn SNESCreate(comm: MPI_Comm, new: *mut Object) -> c_int;
    pub fn SNESSetFunction(
        snes: Object,
        f: Object,
        function: Residual,
        context: *mut c_void,
    ) -> c_int;
    pub fn SNESSetJacobian(
        snes: Object,
        a: Object,
        p: Object,
        function: Jacobian,
        context: *mut c_void,
    ) -> c_int;
    pub fn SNESSetLagJacobian(snes: Object, lag: Int) -> c_int;
    pub fn SNESGetIterationNumber(snes: Object, count: *mut Int) -> c_int;
    pub fn SNESComputeFunction(snes: Object, x: Object, f: Object) -> c_int;
    pub fn SNESSolve(snes: Object, b: Object, x: Object) -> c_int;
}

/// Leaves a global size for PETSc to work out.
pub const DETERMINE: Int = -1;

#[track_caller]
pub fn ok(code: c_int) {
    assert_eq!(code, 0);
}

/// What a function writes through its last argument.
#[track_caller]
pub fn get<T: Default>(function: impl FnOnce(*mut T) -> c_int) -> T {
    let mut value = T::default();
    ok(function(&mut value));
    value
}

pub const NULL: Object = null_mut();
