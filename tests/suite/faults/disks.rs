//! A write that fails leaves every earlier result as it was.

use std::collections::BTreeMap;
use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use halofem::Result;
use halofem::comm::Comm;
use halofem::mesh::{Partition, Series};
use halofem::plan::PlanKind;
use halofem::solve::Step;

use crate::folder_jobs::{in_folders, on_root, with_room_for};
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
            for path in paths.filter(|path| path.is_dir()) {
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

#[test]
fn a_full_disk_or_a_locked_folder_loses_no_earlier_result() {
    in_folders(quick_or_full(&[3], &[1, 2, 3]), |comm, folder| {
        let mut whole = Series::create(comm, folder.join("whole.pvd")).unwrap();
        let mut pieces = Series::create(comm, folder.join("pieces.pvd"))
            .unwrap()
            .in_pieces();
        let mut write = |step: &Step<'_>, kind: usize| -> Result<()> {
            match kind {
                0 => step.write_vtu(folder.join("last.vtu")),
                1 => step.write_vtu(folder.join("last.pvtu")),
                2 => step.add_to(&mut whole),
                3 => step.add_to(&mut pieces),
                _ => step.save(folder.join("checkpoint")),
            }
        };
        let snapshot = || {
            let mut found = BTreeMap::new();
            on_root(comm, || found = tree(folder));
            found
        };
        let mut cylinder = Cylinder::new(comm, 4, Partition::default(), PlanKind::Exchange);
        let report = cylinder.solver.ramp(cylinder.push, 0.0..=0.1, 2, |step| {
            for kind in 0..5 {
                let before = snapshot();
                if step.number() == 2 {
                    let full = with_room_for(600, libc::SIG_IGN, || write(step, kind));
                    let locked = with_locked(comm, folder, || write(step, kind));
                    for (outcome, words) in [(full, "too large"), (locked, "denied")] {
                        let error = outcome.expect_err(words);
                        assert!(error.to_string().contains(words), "{kind}: {error}");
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
        assert_eq!([whole, pieces].map(|series| series.times().len()), [2, 2]);
    });
}
