//! The start and end of a parallel program: MPI, PETSc and the threads of each rank.

use std::marker::PhantomData;
use std::process::ExitCode;

use crate::Result;
use crate::comm::{Comm, Registration};
#[cfg(feature = "mpi")]
use crate::comm::{Session, Watchdog};

/// Starts MPI and PETSc with the default [`Runtime`], runs `job` on all ranks, and ends them.
///
/// See [`Runtime::run`] for what happens when the job fails. Collective.
///
/// ```
/// fn main() -> std::process::ExitCode {
///     halofem::run(|world| {
///         println!("rank {} of {}", world.rank(), world.size());
///         Ok(())
///     })
/// }
/// ```
#[must_use = "return it from main, or a failed job exits with success"]
pub fn run(job: impl FnOnce(&Comm) -> Result<()>) -> ExitCode {
    Runtime::new().run(job)
}

/// Starts MPI and PETSc with the default [`Runtime`]. They end when the [`World`] is dropped.
///
/// A rank that returns early on its own then waits for the others, who may wait for it for ever. So
/// pass errors through [`Comm::agree`], or use [`run`], which ends such a job. Collective.
pub fn init() -> Result<World> {
    Runtime::new().init()
}

/// How to start. A process starts once.
///
/// An MPI or a PETSc that the caller has started is used as it is, and left for the caller to end.
/// Such a PETSc is not given the command line.
///
/// ```
/// fn main() -> std::process::ExitCode {
///     halofem::Runtime::new().threads(2).run(|world| world.barrier())
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Runtime {
    threads: Option<usize>,
    mpi_from_any_thread: bool,
    #[cfg(feature = "petsc")]
    petsc_options: Vec<(String, String)>,
}

impl Runtime {
    /// The defaults: ranks that share cores divide them evenly among their `rayon` threads, unless
    /// `RAYON_NUM_THREADS` is set, and arguments after `--` on the command line go to PETSc.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of `rayon` threads of each rank, unless the global pool already exists.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// Asks for `MPI_THREAD_MULTIPLE`, so that any thread, such as a stream's, may communicate.
    /// [`Comm::is_thread_safe`] tells whether MPI gave it. It makes some MPIs slower.
    #[must_use]
    pub fn mpi_from_any_thread(mut self) -> Self {
        self.mpi_from_any_thread = true;
        self
    }

    /// Sets a PETSc option, such as `("-pc_type", "gamg")`, unless the command line sets it too.
    /// A switch takes the empty value.
    #[cfg(feature = "petsc")]
    #[must_use]
    pub fn petsc_option(mut self, name: &str, value: &str) -> Self {
        self.petsc_options.push((name.into(), value.into()));
        self
    }

    /// Starts MPI and PETSc, which end when the [`World`] is dropped. Without the `mpi` feature,
    /// the world is this thread alone. Collective.
    pub fn init(self) -> Result<World> {
        let mut world = self.start_ranks()?;
        self.start_petsc(&mut world).map(|()| world)
    }

    #[cfg(feature = "mpi")]
    fn start_ranks(&self) -> Result<World> {
        let session = Session::start(self.mpi_from_any_thread)?;
        let comm = session.world()?;
        self.start_threads(Some(cores_per_rank(&session.machine()?)?));
        Ok(World {
            #[cfg(feature = "petsc")]
            petsc: None,
            _registration: Registration::for_process(&comm),
            _on_one_thread: PhantomData,
            watchdog: Watchdog::new(&comm)?,
            comm,
            _session: session,
        })
    }

    #[cfg(not(feature = "mpi"))]
    fn start_ranks(&self) -> Result<World> {
        self.start_threads(None);
        let comm = Comm::serial();
        Ok(World {
            _registration: Registration::for_process(&comm),
            _on_one_thread: PhantomData,
            comm,
        })
    }

    /// Collective.
    #[cfg_attr(not(feature = "petsc"), expect(unused_variables))]
    fn start_petsc(&self, world: &mut World) -> Result<()> {
        #[cfg(feature = "petsc")]
        {
            world.petsc = Some(crate::petsc::Session::start(
                &world.comm,
                &world.watchdog,
                &self.petsc_options,
            )?);
        }
        Ok(())
    }

    /// Starts, runs `job` on all ranks, and ends. Collective.
    ///
    /// An error is printed once, to standard error, and every rank gets a failure status. If some
    /// ranks fail or panic while others still wait for them, the job is aborted within seconds.
    #[must_use = "return it from main, or a failed job exits with success"]
    pub fn run(self, job: impl FnOnce(&Comm) -> Result<()>) -> ExitCode {
        let mut world = match self.start_ranks() {
            Ok(world) => world,
            Err(error) => {
                eprintln!("error: {error}");
                return ExitCode::FAILURE;
            }
        };
        let outcome = self.start_petsc(&mut world).and_then(|()| job(&world));
        #[cfg(feature = "mpi")]
        let outcome = world.watchdog.agree(outcome, Watchdog::PATIENCE);
        let Err(error) = outcome else {
            return ExitCode::SUCCESS;
        };
        if world.rank() == 0 {
            eprintln!("error: {error}");
        }
        // A launcher kills the job when the first rank exits, which must not be before the message.
        let _ = world.barrier();
        ExitCode::FAILURE
    }

    fn start_threads(&self, fair_share: Option<usize>) {
        let default = fair_share.filter(|_| std::env::var_os("RAYON_NUM_THREADS").is_none());
        if let Some(threads) = self.threads.or(default) {
            // This fails only if the caller has set up the pool already, and that choice stands.
            let _ = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build_global();
        }
    }
}

/// This rank's cores, divided by the number of ranks that may run on the same ones. Collective.
#[cfg(feature = "mpi")]
fn cores_per_rank(machine: &Comm) -> Result<usize> {
    use std::hash::BuildHasher;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let affinity = status
        .lines()
        .find(|line| line.starts_with("Cpus_allowed:"));
    let sharers = machine
        .split(rustc_hash::FxBuildHasher.hash_one(affinity) as u32, 0)?
        .size();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok((cores / sharers).max(1))
}

/// All ranks of the job, as a [`Comm`]. Dropping it ends PETSc and MPI, and is collective.
#[must_use = "dropping it ends PETSc and MPI"]
pub struct World {
    /// First, so that it ends while the communicators of its objects can still be released.
    #[cfg(feature = "petsc")]
    petsc: Option<crate::petsc::Session>,
    _registration: Registration,
    /// With any features, so that turning one on takes nothing away.
    _on_one_thread: PhantomData<*const ()>,
    comm: Comm,
    #[cfg(feature = "mpi")]
    watchdog: Watchdog,
    /// Last, so that it ends after the communicators are released.
    #[cfg(feature = "mpi")]
    _session: Session,
}

impl std::ops::Deref for World {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}

impl std::fmt::Debug for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.comm.fmt(f)
    }
}

#[cfg(feature = "mpi")]
impl Drop for World {
    fn drop(&mut self) {
        // Ending MPI would wait for ranks that are waiting for this one.
        if std::thread::panicking() && self.size() > 1 {
            Session::abort();
        }
    }
}
