//! Runs one test body on several ranks: as threads, or under `mpirun`.
//!
//! For MPI, the test binary launches itself with only the calling test selected. MPI starts once in
//! a process, so a test makes one such call, and everything before that call runs on every rank too.

use halofem::comm::{Comm, Threads};

/// `quick` normally, and `full` when `HALOFEM_FULL` is set.
pub fn quick_or_full<T>(quick: T, full: T) -> T {
    if std::env::var_os("HALOFEM_FULL").is_some() {
        full
    } else {
        quick
    }
}

pub fn on_threads(sizes: &[usize], body: impl Fn(&Comm) + Sync) {
    for &size in sizes {
        Threads::new(size).run(&body);
    }
}

/// On thread ranks and, with the `mpi` feature, under `mpirun`. Launches are slow, so the quick suite
/// makes only one, of the size nearest to 3.
pub fn on_both(sizes: &[usize], body: impl Fn(&Comm) + Sync) {
    #[cfg(feature = "mpi")]
    {
        let typical = sizes
            .iter()
            .rev()
            .min_by_key(|size| size.abs_diff(3))
            .unwrap();
        on_mpi(quick_or_full(&[*typical], sizes), &body);
    }
    on_threads(sizes, body);
}

#[cfg(feature = "mpi")]
pub use with_mpi::*;

#[cfg(feature = "mpi")]
mod with_mpi {
    use std::ffi::OsStr;
    use std::process::{Command, ExitCode};
    use std::sync::{Mutex, PoisonError};
    use std::time::{Duration, Instant};

    use halofem::comm::Comm;

    const RANKS: &str = "HALOFEM_TEST_RANKS";
    const FINISHED: &str = "the job ran to its end";
    const TIME_LIMIT: Duration = Duration::from_secs(240);

    /// How a job under `mpirun` ended.
    #[derive(Debug)]
    pub struct Outcome {
        pub success: bool,
        pub stdout: String,
        pub stderr: String,
    }

    pub fn on_mpi(sizes: &[usize], body: impl Fn(&Comm)) {
        let job = |comm: &Comm| {
            body(comm);
            Ok(())
        };
        for (size, outcome) in sizes.iter().zip(mpi_jobs(sizes, job)) {
            let finished = outcome.success && outcome.stdout.contains(FINISHED);
            assert!(
                finished,
                "on {size} MPI ranks:\n{}\n{}",
                outcome.stdout, outcome.stderr
            );
        }
    }

    /// Runs `job` through `halofem::run` on each number of ranks. It may fail, but not hang.
    pub fn mpi_jobs(
        sizes: &[usize],
        job: impl FnOnce(&Comm) -> halofem::Result<()>,
    ) -> Vec<Outcome> {
        if let Ok(size) = std::env::var(RANKS) {
            let status = halofem::run(|world| {
                assert_eq!(
                    world.size().to_string(),
                    size,
                    "mpirun belongs to another MPI"
                );
                job(world)
            });
            let success = status == ExitCode::SUCCESS;
            if success {
                println!("{FINISHED}");
            }
            std::process::exit(i32::from(!success));
        }
        let test = std::thread::current()
            .name()
            .expect("tests run on named threads")
            .to_owned();
        let arguments = [&test, "--exact", "--include-ignored", "--nocapture"];
        let program = std::env::current_exe().unwrap();
        sizes
            .iter()
            .map(|&size| mpirun(size, &program, arguments))
            .collect()
    }

    /// Runs a program under `mpirun`, and fails the test if it hangs.
    pub fn mpirun(
        size: usize,
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Outcome {
        // Ranks spin while they wait, so jobs side by side would starve each other.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let mut command = Command::new("timeout");
        command.args([
            "--kill-after=5",
            &TIME_LIMIT.as_secs().to_string(),
            "mpirun",
            "-n",
            &size.to_string(),
        ]);
        command
            .arg(program)
            .args(arguments)
            .env(RANKS, size.to_string());
        for (name, value) in [
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
            ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
            ("OMPI_MCA_hwloc_base_binding_policy", "none"),
            ("OMPI_MCA_mpi_yield_when_idle", "1"),
            ("OMPI_MCA_plm_rsh_agent", "false"),
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_btl", "self,vader"),
            ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
            ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
            ("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1"),
            ("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "16"),
            ("OMP_NUM_THREADS", "1"),
        ] {
            if std::env::var_os(name).is_none() {
                command.env(name, value);
            }
        }
        let start = Instant::now();
        let output = command
            .output()
            .expect("`timeout` and `mpirun` are installed");
        let outcome = Outcome {
            success: output.status.success(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        };
        // The status cannot tell, since a rank that was killed gives the same as `timeout`.
        assert!(
            start.elapsed() < TIME_LIMIT,
            "hung on {size} ranks: {outcome:?}"
        );
        outcome
    }
}
