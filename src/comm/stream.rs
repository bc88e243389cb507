//! A queue of jobs that run one at a time, in order.
//!
//! No lock is held while the caller's code runs or its values are dropped, so jobs and callbacks
//! are free to use their own stream.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle, ThreadId};

use super::threads::Activity;
use super::{Comm, Event};
use crate::error::CommError;
use crate::{Error, Result};

/// Runs jobs one at a time, in the order of submission.
///
/// A job that fails or panics does not stop later ones, which other ranks may be counting on.
/// Dropping the stream waits for all its jobs. For jobs that communicate, use [`Comm::stream`].
///
/// ```
/// use halofem::comm::Stream;
///
/// let stream = Stream::new()?;
/// let mut values = vec![3, 1, 2];
/// let sorting = stream.submit(move || {
///     values.sort();
///     Ok(values)
/// });
/// assert_eq!(sorting.wait()?, [1, 2, 3]);
/// # Ok::<(), halofem::Error>(())
/// ```
pub struct Stream {
    queue: Arc<Queue>,
    /// Without one, whoever submits to an idle stream runs its jobs.
    worker: Option<JoinHandle<()>>,
    /// The rank that the worker communicates for.
    comm: Option<Comm>,
    /// The CUDA stream that takes its jobs' work.
    #[cfg(feature = "cuda")]
    device: Option<Arc<crate::cuda::Queue>>,
}

impl Comm {
    /// A stream for jobs that communicate.
    ///
    /// It has a worker thread if this communicator [is thread safe](Self::is_thread_safe).
    /// Otherwise each job runs inside [`Stream::submit`], with the same order and error reports.
    ///
    /// Give the jobs a [duplicate](Self::duplicate) if this thread communicates meanwhile, or the
    /// ranks would not agree on the order of their calls.
    pub fn stream(&self) -> Result<Stream> {
        if self.is_thread_safe() {
            return Stream::with_worker(Some(self.clone()));
        }
        Ok(Stream {
            queue: Queue::new(self.rank()),
            worker: None,
            comm: None,
            #[cfg(feature = "cuda")]
            device: None,
        })
    }
}

impl Stream {
    /// A stream with a worker thread. It fails only if the system refuses another thread.
    pub fn new() -> Result<Self> {
        Self::with_worker(None)
    }

    fn with_worker(comm: Option<Comm>) -> Result<Self> {
        let queue = Queue::new(comm.as_ref().map_or(0, Comm::rank));
        let served = Arc::clone(&queue);
        let worker = thread::Builder::new()
            .name("halofem stream".into())
            .spawn(move || served.serve())?;
        Ok(Self {
            queue,
            worker: Some(worker),
            comm,
            #[cfg(feature = "cuda")]
            device: None,
        })
    }

    /// Backs this stream with a new CUDA stream, which takes all that later jobs ask of this GPU.
    ///
    /// Such a job has ended, and the [`Event`] after it is ready, once a CUDA event shows that its work
    /// on the device is done. The work of different streams may overlap.
    #[cfg(feature = "cuda")]
    pub fn on_device(mut self, device: &crate::cuda::Device) -> Result<Self> {
        self.device = Some(device.queue().sibling()?);
        Ok(self)
    }

    /// Queues a job. It owns its buffers, and can hand them back as its value.
    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Job<T> {
        let (sender, outcome) = mpsc::sync_channel(1);
        let rank = self.queue.rank;
        #[cfg(feature = "cuda")]
        let job = {
            let device = self.device.clone();
            move || match device {
                Some(device) => device.run_job(|| Error::catch(rank, job)),
                None => job(),
            }
        };
        let ended = self.push(Box::new(move || {
            let outcome = Error::catch(rank, job);
            let status = outcome.as_ref().map(drop).map_err(Error::clone);
            // This fails if the `Job` is gone, and then nobody wants the value.
            let _ = sender.send(outcome);
            status
        }));
        Job { ended, outcome }
    }

    /// An event that is ready once all jobs submitted so far have ended.
    pub fn record(&self) -> Event {
        match self.queue.lock().tasks.back() {
            Some(last) => last.ended.clone(),
            None => Event::ready(Arc::clone(&self.queue)),
        }
    }

    /// Holds later jobs until `event` is ready. Only a stream without a worker blocks here.
    pub fn wait_for(&self, event: &Event) {
        let event = event.clone();
        self.push(Box::new(move || event.wait()));
    }

    /// Blocks until all earlier jobs have ended, with their callbacks and the jobs that they
    /// submitted. Returns the first failure since the last call.
    ///
    /// A job or callback of this stream would wait for itself, and gets an error.
    pub fn synchronise(&self) -> Result<()> {
        self.queue.refuse_own_job()?;
        let state = self.queue.lock();
        let submitted = state.submitted;
        let unfinished = |state: &State| state.tasks.iter().any(|task| task.origin <= submitted);
        let failure = self.queue.wait_while(state, unfinished).failure.take();
        failure.map_or(Ok(()), Err)
    }

    fn push(&self, work: Work) -> Event {
        let ended = Event::pending(Arc::clone(&self.queue));
        let mut state = self.queue.lock();
        let was_idle = state.tasks.is_empty();
        if was_idle {
            state.activity = self.comm.as_ref().map(Comm::activity);
        }
        state.submitted += 1;
        let origin = state.own_task().map_or(state.submitted, |task| task.origin);
        state.tasks.push_back(Task {
            work: Some(work),
            ended: ended.clone(),
            origin,
        });
        if was_idle {
            match self.worker {
                Some(_) => self.queue.changed.notify_all(),
                None => drop(self.queue.drain(state)),
            }
        }
        ended
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.queue.lock().closed = true;
        self.queue.changed.notify_all();
        // A worker cannot join itself. It still runs the remaining jobs before it ends.
        let elsewhere = |worker: &JoinHandle<()>| worker.thread().id() != thread::current().id();
        if let Some(worker) = self.worker.take().filter(elsewhere) {
            let _ = worker.join();
        }
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let unfinished = self.queue.lock().tasks.len();
        f.debug_struct("Stream")
            .field("has_worker", &self.worker.is_some())
            .field("unfinished", &unfinished)
            .finish()
    }
}

/// The value that a job on a [`Stream`] will have. Dropping it does not cancel the job.
#[derive(Debug)]
pub struct Job<T> {
    ended: Event,
    outcome: mpsc::Receiver<Result<T>>,
}

impl<T> Job<T> {
    /// The event that is ready once this job has ended.
    pub fn event(&self) -> &Event {
        &self.ended
    }

    /// Blocks until the job has ended, and gives its value or its failure.
    ///
    /// [`Stream::synchronise`] reports that failure as well.
    pub fn wait(self) -> Result<T> {
        self.ended.wait()?;
        self.outcome.try_recv().map_err(Error::other)?
    }
}

type Work = Box<dyn FnOnce() -> Result<()> + Send>;

struct Task {
    /// Taken when the task starts.
    work: Option<Work>,
    ended: Event,
    /// The number of the submission from outside the stream that led to this task.
    origin: u64,
}

/// What a stream shares with its worker and its events.
pub(super) struct Queue {
    rank: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// A task stays at the front until it and its callbacks have ended.
    tasks: VecDeque<Task>,
    submitted: u64,
    /// The thread that is working through the tasks.
    runner: Option<ThreadId>,
    /// Held while there are tasks, so that a peer that waits for one is not taken for deadlocked.
    activity: Option<Activity>,
    failure: Option<Error>,
    closed: bool,
}

impl State {
    /// The task that the calling thread is in the middle of.
    fn own_task(&self) -> Option<&Task> {
        (self.tasks.front()).filter(|_| self.runner == Some(thread::current().id()))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(failure) = &self.failure {
            log::warn!("a stream was dropped without being synchronised after: {failure}");
        }
    }
}

type Locked<'a> = MutexGuard<'a, State>;

impl Queue {
    fn new(rank: usize) -> Arc<Self> {
        Arc::new(Self {
            rank,
            state: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    /// Runs the caller's code, and keeps a failure for the next `synchronise`.
    pub(super) fn attempt(&self, work: impl FnOnce() -> Result<()>) {
        if let Err(failure) = Error::catch(self.rank, work) {
            self.lock().failure.get_or_insert(failure);
        }
    }

    pub(super) fn refuse_own_job(&self) -> Result<()> {
        match self.lock().own_task() {
            Some(_) => Err(CommError::WaitsForOwnStream.into()),
            None => Ok(()),
        }
    }

    fn serve(&self) {
        let mut state = self.lock();
        while !(state.closed && state.tasks.is_empty()) {
            state = self.wait_while(state, |state| state.tasks.is_empty() && !state.closed);
            state = self.drain(state);
        }
    }

    fn drain<'a>(&'a self, mut state: Locked<'a>) -> Locked<'a> {
        state.runner = Some(thread::current().id());
        while let Some(task) = state.tasks.front_mut() {
            let (work, ended) = (task.work.take(), task.ended.clone());
            drop(state);
            if let Some(work) = work {
                self.attempt(work);
            }
            ended.complete();
            state = self.lock();
            state.tasks.pop_front();
            self.changed.notify_all();
        }
        state.runner = None;
        state.activity = None;
        state
    }

    fn lock(&self) -> Locked<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while<'a>(&self, state: Locked<'a>, condition: impl Fn(&State) -> bool) -> Locked<'a> {
        (self.changed.wait_while(state, |state| condition(state)))
            .unwrap_or_else(PoisonError::into_inner)
    }
}
