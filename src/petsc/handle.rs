//! Ownership of PETSc objects, and of the memory that they borrow from us.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use super::errors::check;
use super::ffi;
use super::session::is_running;
use super::team::Team;
use crate::Result;

/// One reference to a PETSc object.
pub struct Handle<T>(*mut T);

impl<T> Handle<T> {
    /// Takes the reference that `make` writes.
    ///
    /// # Safety
    /// If `make` returns 0, it must have written a reference to a PETSc object of type `T`.
    pub unsafe fn create(make: impl FnOnce(*mut *mut T) -> ffi::PetscErrorCode) -> Result<Self> {
        let mut raw = null_mut();
        check(make(&mut raw))?;
        Ok(Self(raw))
    }

    /// Valid for as long as this handle lives and PETSc runs.
    pub fn raw(&self) -> *mut T {
        self.0
    }

    /// Another reference to the same object. PETSc must be running.
    pub fn share(&self) -> Result<Self> {
        // SAFETY: this handle keeps the object alive.
        check(unsafe { ffi::PetscObjectReference(self.0.cast()) })?;
        Ok(Self(self.0))
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // Only solvers wait for other ranks, so a panic may do this too. If it is caught, an object
        // that was left behind would make freeing its communicator fail.
        if !self.0.is_null() && is_running() {
            // SAFETY: PETSc is running, and the reference is ours.
            let code = unsafe { ffi::PetscObjectDestroy((&raw mut self.0).cast()) };
            if let Err(error) = check(code) {
                log::warn!("an object was not destroyed: {error}");
            }
        }
    }
}

/// A solver's handle, whose drop never waits.
///
/// Destroying a factorisation waits for all ranks, so a rank that returns early with an error would
/// hang before it could report it. The solver is retired instead, and destroyed when its ranks next
/// make a matrix or a solver, or when PETSc ends.
pub struct SolverHandle<T> {
    handle: Handle<T>,
    team: Team,
}

type Retired = Vec<(Handle<c_void>, Team)>;

thread_local! {
    /// Never dropped, or a rank that calls `exit` would wait for the others.
    static RETIRED: RefCell<ManuallyDrop<Retired>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

impl<T> SolverHandle<T> {
    pub fn new(handle: Handle<T>, team: &Team) -> Self {
        Self {
            handle,
            team: team.clone(),
        }
    }

    pub fn raw(&self) -> *mut T {
        self.handle.raw()
    }
}

impl<T> Drop for SolverHandle<T> {
    fn drop(&mut self) {
        let handle = Handle(std::mem::take(&mut self.handle.0).cast());
        // During a panic too, which may be caught: the other ranks retire theirs.
        if is_running() {
            RETIRED.with_borrow_mut(|retired| retired.push((handle, self.team.clone())));
        }
    }
}

/// Destroys the retired solvers of the chosen teams, oldest first. Collective.
pub fn destroy_retired(is_chosen: impl Fn(&Team) -> bool) {
    RETIRED.with_borrow_mut(|retired| retired.retain(|(_, team)| !is_chosen(team)));
}

/// An array that both we and PETSc point into, so that no Rust reference to it may last.
pub struct SharedArray<T>(NonNull<[T]>);

impl<T> SharedArray<T> {
    pub fn new(entries: Vec<T>) -> Self {
        Self(NonNull::from(Box::leak(entries.into_boxed_slice())))
    }

    pub fn raw(&self) -> *mut [T] {
        self.0.as_ptr()
    }

    /// The address for PETSc, which wants null rather than a dangling pointer.
    pub fn start(&self) -> *mut T {
        if self.0.is_empty() {
            null_mut()
        } else {
            self.0.as_ptr().cast()
        }
    }
}

impl<T> Drop for SharedArray<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and whatever PETSc object used it is gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// Makes `memory` live until PETSc drops its last reference to `object`.
///
/// # Safety
/// `object` must be a live PETSc object.
pub unsafe fn keep_alive<T>(object: *mut T, memory: Rc<dyn Any>) -> Result<()> {
    let (container, key) = (contain(memory)?, c"halofem memory".as_ptr());
    // SAFETY: both are alive, and the object takes its own reference to the container.
    check(unsafe { ffi::PetscObjectCompose(object.cast(), key, container.raw().cast()) })
}

/// Drops `value` when PETSc begins to end, while its objects can still be destroyed.
pub fn drop_at_the_end(value: Rc<dyn Any>) -> Result<()> {
    let container = ManuallyDrop::new(contain(value)?);
    // SAFETY: the container is alive, and our reference to it passes to PETSc.
    check(unsafe { ffi::PetscObjectRegisterDestroy(container.raw().cast()) })
}

fn contain(value: Rc<dyn Any>) -> Result<Handle<ffi::_p_PetscContainer>> {
    // SAFETY: the container owns the box from here on, and frees it through `release`.
    unsafe {
        let alone = ffi::communicator(mpi::ffi::RSMPI_COMM_SELF);
        let owner = Box::into_raw(Box::new(value));
        let handle = Handle::create(|new| ffi::PetscContainerCreate(alone, new))?;
        let container = handle.raw();
        check(ffi::PetscContainerSetPointer(container, owner.cast()))?;
        #[cfg(petsc_has_ctx_destroy)]
        let code = ffi::PetscContainerSetCtxDestroy(container, Some(release_through));
        #[cfg(not(petsc_has_ctx_destroy))]
        let code = ffi::PetscContainerSetUserDestroy(container, Some(release));
        check(code).map(|()| handle)
    }
}

unsafe extern "C" fn release(owner: *mut c_void) -> ffi::PetscErrorCode {
    // SAFETY: PETSc passes the box from `contain`, once.
    drop(unsafe { Box::from_raw(owner.cast::<Rc<dyn Any>>()) });
    0
}

/// Newer versions pass the pointer's address, under a type that differs among them.
#[cfg(petsc_has_ctx_destroy)]
unsafe extern "C" fn release_through<T>(address: *mut T) -> ffi::PetscErrorCode {
    // SAFETY: PETSc passes the address of the container's pointer.
    unsafe { release(*address.cast::<*mut c_void>()) }
}
