//! A write that fails leaves every earlier result as it was.

use std::collections::BTreeMap;
use std::fs::{Permissions, set_permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use halofem::comm::Comm;
use halofem::error::{CheckpointError, MeshError};
use halofem::mesh::{Partition, Series};
use halofem::plan::PlanKind;
use halofem::solve::Step;
use halofem::{Error, Result};

use crate::folder_jobs::{in_folders, launch_with, on_root, run, when_launched, with_room_for};
use crate::launch::quick_or_full;
use crate::solve::checkpoints_support::Cylinder;

/// Every file and folder below this one, with the files' contents.
fn tree(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            found.extend(tree(&path));
        }
        let contents = std::fs::read(&path).unwrap_or_default();
        found.insert(path, contents);
    }
    found
}

/// Runs `job` while nothing below the folder may be changed.
fn with_locked<T>(comm: &Comm, folder: &Path, job: impl FnOnce() -> T) -> T {
    let set_modes = |mode| {
        on_root(comm, || {
            let paths = tree(folder).into_keys().chain([folder.to_owned()]);
            for path in paths {
                // The files stay open to all, so that only the folders refuse.
                let mode = if path.is_dir() { mode } else { 0o666 };
                set_permissions(path, Permissions::from_mode(mode)).unwrap();
            }
        })
    };
    set_modes(0o555);
    // Root ignores modes, so it opens files as nobody. For others these calls do nothing.
    // SAFETY: they take no pointers.
    let user = unsafe { libc::setfsuid(65534) };
    let value = job();
    // SAFETY: as above.
    unsafe { libc::setfsuid(user as libc::uid_t) };
    set_modes(0o755);
    value
}

/// Every kind of file that a run writes.
struct Results<'a> {
    folder: &'a Path,
    series: [Series; 2],
}

impl<'a> Results<'a> {
    const KINDS: usize = 5;

    fn new(comm: &Comm, folder: &'a Path) -> Self {
        let create = |name| Series::create(comm, folder.join(name)).unwrap();
        let series = [create("whole.pvd"), create("pieces.pvd").in_pieces()];
        Self { folder, series }
    }

    fn write(&mut self, step: &Step<'_>, kind: usize) -> Result<()> {
        match kind {
            0 | 1 => step.add_to(&mut self.series[kind]),
            2 => step.write_vtu(self.folder.join("last.vtu")),
            3 => step.write_vtu(self.folder.join("last.pvtu")),
            _ => step.save(self.folder.join("checkpoint")),
        }
    }
}

fn kind_of(error: &Error) -> ErrorKind {
    match error {
        Error::Mesh(MeshError::Write { cause, .. })
        | Error::Checkpoint(CheckpointError::Write { cause, .. }) => cause.kind(),
        other => panic!("{other}"),
    }
}

#[test]
fn a_full_disk_or_a_locked_folder_loses_no_earlier_result() {
    in_folders(quick_or_full(&[3], &[1, 2, 3]), |comm, folder| {
        let mut results = Results::new(comm, folder);
        let mut write = |step: &Step<'_>, kind| results.write(step, kind);
        let snapshot = || {
            let mut found = BTreeMap::new();
            on_root(comm, || found = tree(folder));
            found
        };
        let mut cylinder = Cylinder::new(comm, 4, Partition::default(), PlanKind::Exchange);
        let report = cylinder.solver.ramp(cylinder.push, 0.0..=0.1, 2, |step| {
            for kind in 0..Results::KINDS {
                let before = snapshot();
                if step.number() == 2 {
                    let full = with_room_for(600, libc::SIG_IGN, || write(step, kind));
                    let locked = with_locked(comm, folder, || write(step, kind));
                    for (outcome, words, cause) in [
                        (full, "too large", ErrorKind::FileTooLarge),
                        (locked, "denied", ErrorKind::PermissionDenied),
                    ] {
                        let error = outcome.expect_err(words);
                        assert!(error.to_string().contains(words), "{kind}: {error}");
                        assert_eq!(kind_of(&error), cause);
                        assert_eq!(comm.agree::<()>(Err(error.clone())), Err(error));
                    }
                    let after = snapshot();
                    assert!(after == before, "{kind}: {:?}", after.keys());
                }
                write(step, kind)?;
                assert!(snapshot() != before || comm.rank() > 0, "{kind}");
            }
            Ok(())
        });
        assert_eq!(report.unwrap().steps, 2);
        assert_eq!(results.series.map(|series| series.times().len()), [2, 2]);
    });
}

extern "C" fn die(_signal: libc::c_int) {
    // SAFETY: it only ends this process.
    unsafe { libc::raise(libc::SIGKILL) };
}

#[test]
fn a_job_that_is_killed_while_it_writes_loses_no_earlier_result() {
    when_launched(|comm, folder, orders| {
        let mut results = Results::new(comm, folder);
        let mut cylinder = Cylinder::new(comm, 4, Partition::default(), PlanKind::Exchange);
        let handler = die as *const () as libc::sighandler_t;
        let write = |step: &Step<'_>| match orders.parse() {
            Ok(kind) => with_room_for(600, handler, || results.write(step, kind)),
            Err(_) => (0..Results::KINDS).try_for_each(|kind| results.write(step, kind)),
        };
        let report = cylinder.solver.ramp(cylinder.push, 0.0..=0.1, 1, write);
        report.unwrap();
    });
    let folder = tempfile::tempdir().unwrap();
    run(2, folder.path(), "all");
    // Otherwise MPICH's files of shared memory would be the first to meet the limit.
    let settings = ["MPIR_CVAR_POSIX_NUM_COLLS_THRESHOLD=1000000"];
    for kind in quick_or_full(1..3, 0..Results::KINDS) {
        let before = tree(folder.path());
        assert!(!launch_with(&settings, 2, folder.path(), &kind.to_string()).success);
        let mut after = tree(folder.path());
        for (path, contents) in before {
            assert!(after.remove(&path) == Some(contents), "{kind}: {path:?}");
        }
        // What is left shows that the kill came in the middle of a file.
        assert!(after.values().any(|contents| contents.len() == 600));
    }
}
