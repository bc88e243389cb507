//! The world and the default communicator.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use super::Comm;
use crate::Result;
use crate::error::CommError;

#[derive(Default)]
struct Known {
    world: Option<Comm>,
    default: Option<Comm>,
}

static OF_PROCESS: Mutex<Known> = Mutex::new(Known {
    world: None,
    default: None,
});

thread_local! {
    /// A thread rank has its own.
    static OF_RANK: RefCell<Option<Known>> = const { RefCell::new(None) };
}

fn with<R>(action: impl FnOnce(&mut Known) -> R) -> R {
    OF_RANK.with_borrow_mut(|known| match known {
        Some(known) => action(known),
        None => action(&mut OF_PROCESS.lock().unwrap_or_else(PoisonError::into_inner)),
    })
}

/// All ranks of the job: those of [`halofem::run`](crate::run), or on a thread rank those of its
/// [`Threads`](super::Threads).
pub fn world() -> Result<Comm> {
    with(|known| known.world.clone()).ok_or_else(|| CommError::NotStarted.into())
}

/// The default communicator, which starts as the [`world`].
pub fn default() -> Result<Comm> {
    with(|known| known.default.clone()).map_or_else(world, Ok)
}

/// Replaces the default communicator of this process, or of this thread rank. `None` changes nothing.
pub fn set_default(comm: Option<Comm>) {
    if let Some(comm) = comm {
        drop(with(|known| known.default.replace(comm)));
    }
}

/// The given communicator, or else the [`default`].
pub fn resolve(comm: Option<&Comm>) -> Result<Comm> {
    comm.cloned().map_or_else(default, Ok)
}

/// Makes a communicator the world until it is dropped.
pub(crate) struct Registration;

impl Registration {
    pub fn for_process(world: &Comm) -> Self {
        with(|known| known.world = Some(world.clone()));
        Self
    }

    pub(super) fn for_rank(world: &Comm) -> Self {
        OF_RANK.set(Some(Known::default()));
        Self::for_process(world)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        drop(with(std::mem::take));
    }
}
