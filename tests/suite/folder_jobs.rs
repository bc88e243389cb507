//! Jobs under `mpirun` that share a folder with their test, and take orders from it.

use std::ffi::OsString;
use std::path::Path;

use halofem::comm::Comm;

use crate::launch::{Outcome, mpirun, on_mpi};

const FOLDER: &str = "HALOFEM_TEST_FOLDER";
const ORDERS: &str = "HALOFEM_TEST_ORDERS";

/// In a process that [`launch`] started, runs `job` with the folder and the orders, and exits.
pub fn when_launched(job: impl Fn(&Comm, &Path, &str)) {
    if let (Some(folder), Ok(orders)) = (std::env::var_os(FOLDER), std::env::var(ORDERS)) {
        on_mpi(&[], |comm| job(comm, folder.as_ref(), &orders));
    }
}

/// The same for a job that may return an error.
#[cfg(target_os = "linux")]
pub fn when_launched_to_fail(job: impl Fn(&Comm, &Path, &str) -> halofem::Result<()>) {
    if let (Some(folder), Ok(orders)) = (std::env::var_os(FOLDER), std::env::var(ORDERS)) {
        crate::launch::mpi_jobs(&[], |comm| job(comm, folder.as_ref(), &orders));
    }
}

/// Runs the calling test under `mpirun`.
pub fn launch(size: usize, folder: &Path, orders: &str) -> Outcome {
    launch_with(&[], size, folder, orders)
}

/// With environment variables such as `"NAME=value"`.
pub fn launch_with(variables: &[&str], size: usize, folder: &Path, orders: &str) -> Outcome {
    let thread = std::thread::current();
    let arguments: [OsString; 7] = [
        format!("{FOLDER}={}", folder.display()).into(),
        format!("{ORDERS}={orders}").into(),
        std::env::current_exe().unwrap().into(),
        thread.name().unwrap().into(),
        "--exact".into(),
        "--include-ignored".into(),
        "--nocapture".into(),
    ];
    mpirun(
        size,
        "env",
        variables.iter().map(OsString::from).chain(arguments),
    )
}

pub fn run(size: usize, folder: &Path, orders: &str) {
    let outcome = launch(size, folder, orders);
    assert!(
        outcome.success,
        "{orders} on {size} ranks:\n{}\n{}",
        outcome.stdout, outcome.stderr
    );
}

/// Runs `job` on each number of ranks, in a new folder each time.
pub fn in_folders(sizes: &[usize], job: impl Fn(&Comm, &Path)) {
    when_launched(|comm, folder, _| job(comm, folder));
    for &size in sizes {
        run(size, tempfile::tempdir().unwrap().path(), "all");
    }
}

/// Changes files on rank 0, while no other rank looks.
pub fn on_root(comm: &Comm, job: impl FnOnce()) {
    comm.barrier().unwrap();
    if comm.rank() == 0 {
        job();
    }
    comm.barrier().unwrap();
}

pub fn temporary_files(folder: &Path) -> Vec<std::fs::DirEntry> {
    let entries = folder.read_dir().unwrap().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(".halofem-"))
        .collect()
}

/// Runs `job` while no file may grow beyond so many bytes. A write that would, calls `handler`.
#[cfg(target_os = "linux")]
pub fn with_room_for<T>(bytes: u64, handler: libc::sighandler_t, job: impl FnOnce() -> T) -> T {
    let mut usual = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointers are valid, and the handlers do nothing or wait.
    unsafe {
        libc::signal(libc::SIGXFSZ, handler);
        assert_eq!(libc::getrlimit(libc::RLIMIT_FSIZE, &mut usual), 0);
        let limit = libc::rlimit {
            rlim_cur: bytes,
            ..usual
        };
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
        let value = job();
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &usual), 0);
        value
    }
}
