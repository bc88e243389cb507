//! Calls in flight, and the scopes that let them borrow.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::marker::PhantomData;
use std::rc::Rc;

use super::call::Preparation;
use super::flight::Flight;
use super::{Comm, Operation};
use crate::Result;

/// A call in flight, which holds its buffers until it is done.
///
/// Outside a [`scope`], dropping it waits for the call, except that a receive is cancelled.
/// Forgetting it leaks the buffers.
///
/// ```
/// use halofem::comm::Threads;
///
/// Threads::new(2).run(|comm| {
///     let request = comm.all_reduce(vec![1.0, 2.0], vec![0.0; 2]).start().unwrap();
///     // Other work goes here.
///     let (_, sum) = request.wait().unwrap();
///     assert_eq!(sum, [2.0, 4.0]);
/// });
/// ```
#[must_use = "wait for it to get its buffers back"]
pub struct Request<O>(Rc<Slot<O>>);

/// On the heap, so that the buffers stay where they are when the request moves.
struct Slot<O> {
    /// Before the buffers, so that it ends before they are freed.
    progress: Progress,
    operation: UnsafeCell<Option<O>>,
}

#[derive(Default)]
struct Progress {
    flight: RefCell<Option<Flight>>,
    /// Whether the caller has been given the outcome.
    is_reported: Cell<bool>,
}

impl Progress {
    fn with<R>(&self, action: impl FnOnce(&mut Flight) -> R) -> R {
        action(
            self.flight
                .borrow_mut()
                .as_mut()
                .expect("a request exists only once its call has started"),
        )
    }
}

impl<O: Operation> Request<O> {
    /// # Safety
    /// What the operation borrows must outlive its flight, even if the request is forgotten.
    pub(super) unsafe fn start(comm: &Comm, operation: O) -> Result<Self> {
        let slot = Rc::new(Slot {
            progress: Progress::default(),
            operation: UnsafeCell::new(Some(operation)),
        });
        let mut preparation = Preparation::new(comm);
        // Open MPI's non-blocking collectives take no device memory, even where it is GPU-aware.
        preparation.staging.needs_host = O::IS_COLLECTIVE;
        // SAFETY: nothing else refers to the slot yet.
        let operation = unsafe { &mut *slot.operation.get() }
            .as_mut()
            .expect("just put there");
        let prepared = operation.prepare(&mut preparation);
        // SAFETY: the slot keeps the operation, untouched, until the flight has ended.
        slot.progress.flight.replace(Some(unsafe {
            preparation.start(prepared, O::IS_COLLECTIVE)
        }?));
        Ok(Self(slot))
    }

    /// Whether the call is done, without waiting. If so, [`wait`](Self::wait) returns at once.
    pub fn test(&mut self) -> Result<bool> {
        self.0
            .progress
            .with(Flight::test)
            .inspect_err(|_| self.0.progress.is_reported.set(true))
    }

    /// Waits until the call is done, and gives its buffers back.
    pub fn wait(self) -> Result<O::Output> {
        self.0.progress.is_reported.set(true);
        let status = self.0.progress.with(Flight::wait)?;
        // SAFETY: the flight has ended, and only the one request reaches the operation.
        let operation = unsafe { &mut *self.0.operation.get() }.take();
        Ok(operation.expect("taken only here").into_output(status))
    }

    /// Waits for all requests, also after one has failed, and gives their outputs in order.
    pub fn wait_all(requests: impl IntoIterator<Item = Self>) -> Result<Vec<O::Output>> {
        // All are started before the first wait, even if the iterator is lazy.
        let requests: Vec<_> = requests.into_iter().collect();
        let outcomes: Vec<_> = requests.into_iter().map(Self::wait).collect();
        outcomes.into_iter().collect()
    }
}

impl<O> std::fmt::Debug for Request<O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

trait InFlight {
    fn progress(&self) -> &Progress;
}

impl<O> InFlight for Slot<O> {
    fn progress(&self) -> &Progress {
        &self.progress
    }
}

/// Lets calls in flight borrow their buffers. See [`scope`].
pub struct Scope<'env> {
    slots: RefCell<Vec<Rc<dyn InFlight + 'env>>>,
    /// The borrows must not be taken for shorter ones, that end inside the scope.
    _invariant: PhantomData<&'env mut &'env ()>,
}

/// Runs `body`, then waits for every call that was [started in](super::Call::start_in) the scope.
///
/// It returns the first error that nobody has seen yet. If `body` fails or panics, receives are
/// cancelled and the other calls are waited for; on MPI, for some seconds, and then the job is aborted.
///
/// ```
/// use halofem::comm::{Threads, scope};
///
/// Threads::new(2).run(|comm| {
///     let (other, own, mut received) = (1 - comm.rank(), [comm.rank()], [9]);
///     scope(|scope| {
///         let _ = comm.receive(&mut received).from(other).start_in(scope)?;
///         let _ = comm.send(&own, other).start_in(scope)?;
///         Ok(())
///     })
///     .unwrap();
///     assert_eq!(received, [other]);
/// });
/// ```
///
/// A buffer cannot be touched while the scope lasts, even if its request is forgotten:
///
/// ```compile_fail,E0506
/// # let comm = halofem::comm::Comm::serial();
/// let mut buffer = [0.0];
/// halofem::comm::scope(|scope| {
///     std::mem::forget(comm.broadcast(&mut buffer).start_in(scope)?);
///     buffer = [1.0];
///     Ok(())
/// });
/// ```
///
/// Nor can it die before the scope does:
///
/// ```compile_fail,E0597
/// # let comm = halofem::comm::Comm::serial();
/// halofem::comm::scope(|scope| {
///     let mut buffer = [0.0];
///     std::mem::forget(comm.broadcast(&mut buffer).start_in(scope)?);
///     Ok(())
/// });
/// ```
pub fn scope<'env, R>(body: impl FnOnce(&Scope<'env>) -> Result<R>) -> Result<R> {
    let scope = Scope {
        slots: RefCell::default(),
        _invariant: PhantomData,
    };
    let mut result = Ok(body(&scope).inspect_err(|error| scope.abandon(error))?);
    for slot in scope.slots.borrow().iter() {
        let progress = slot.progress();
        if let (Err(error), false, Ok(_)) = (
            progress.with(Flight::wait),
            progress.is_reported.get(),
            &result,
        ) {
            result = Err(error);
        }
    }
    result
}

impl<'env> Scope<'env> {
    fn abandon(&self, cause: &dyn std::fmt::Display) {
        let slots = self.slots.borrow();
        slots
            .iter()
            .for_each(|slot| slot.progress().with(Flight::cancel));
        slots
            .iter()
            .for_each(|slot| slot.progress().with(|flight| flight.wait_or_abort(cause)));
    }

    pub(super) fn adopt<O: 'env>(&self, request: &Request<O>) {
        let mut slots = self.slots.borrow_mut();
        // A long loop inside one scope must not pile up finished calls.
        if slots.len() == slots.capacity() {
            slots.retain(|slot| !slot.progress().with(|flight| flight.has_landed()));
        }
        slots.push(Rc::clone(&request.0) as _);
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        // On the other ways out, everything has been waited for.
        self.abandon(&"it panicked");
    }
}

impl std::fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
