//! A point in a stream, which other work can wait for.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::stream::Queue;
use crate::Result;

type Callback = Box<dyn FnOnce() + Send>;

/// A point in a [`Stream`](super::Stream). It becomes ready, for good, once all earlier jobs have
/// ended, whether or not they failed. Clones share one state.
///
/// ```
/// use halofem::comm::Stream;
///
/// let (sender, receiver) = std::sync::mpsc::channel();
/// let (first, second) = (Stream::new()?, Stream::new()?);
/// let early = sender.clone();
/// first.submit(move || Ok(early.send(1)));
/// second.wait_for(&first.record());
/// second.submit(move || Ok(sender.send(2)));
/// assert_eq!(receiver.iter().collect::<Vec<_>>(), [1, 2]);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone)]
pub struct Event(Arc<Shared>);

struct Shared {
    queue: Arc<Queue>,
    state: Mutex<State>,
    became_ready: Condvar,
}

enum State {
    Pending(Vec<Callback>),
    Ready,
}

impl Event {
    pub(super) fn pending(queue: Arc<Queue>) -> Self {
        Self::new(queue, State::Pending(Vec::new()))
    }

    pub(super) fn ready(queue: Arc<Queue>) -> Self {
        Self::new(queue, State::Ready)
    }

    fn new(queue: Arc<Queue>, state: State) -> Self {
        Self(Arc::new(Shared {
            queue,
            state: Mutex::new(state),
            became_ready: Condvar::new(),
        }))
    }

    /// Whether the earlier jobs have ended. It never blocks.
    pub fn is_ready(&self) -> bool {
        matches!(*self.lock(), State::Ready)
    }

    /// Blocks until the event is ready. Its callbacks may still be running then.
    ///
    /// A job that comes before the event in its stream would wait for ever, and gets an error.
    pub fn wait(&self) -> Result<()> {
        if self.is_ready() {
            return Ok(());
        }
        self.0.queue.refuse_own_job()?;
        let pending = |state: &mut State| matches!(state, State::Pending(_));
        drop(self.0.became_ready.wait_while(self.lock(), pending));
        Ok(())
    }

    /// Runs `callback` once: on the stream when the event becomes ready, before any later job, or
    /// here and now if it is ready already.
    ///
    /// Either way, a panic in it is reported by the stream's next `synchronise`.
    pub fn on_ready(&self, callback: impl FnOnce() + Send + 'static) {
        if let State::Pending(callbacks) = &mut *self.lock() {
            return callbacks.push(Box::new(callback));
        }
        self.call(callback);
    }

    pub(super) fn complete(&self) {
        let before = std::mem::replace(&mut *self.lock(), State::Ready);
        self.0.became_ready.notify_all();
        if let State::Pending(callbacks) = before {
            for callback in callbacks {
                self.call(callback);
            }
        }
    }

    fn call(&self, callback: impl FnOnce()) {
        self.0.queue.attempt(|| {
            callback();
            Ok(())
        });
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Event")
            .field("ready", &self.is_ready())
            .finish()
    }
}
