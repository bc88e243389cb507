//! A run that is killed again and again.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use approx::assert_relative_eq;
use halofem::comm::Comm;
use halofem::mesh::Partition;
use halofem::solve::Step;
use twox_hash::XxHash64;

use super::checkpoints_support::*;
use crate::folder_jobs::*;
use crate::launch::quick_or_full;
use crate::plan::PLANS;

const CHECKPOINT: &str = "checkpoint";
const CURVE: &str = "curve";
const READY: &str = "ready";

extern "C" fn wait_for_ever(_signal: libc::c_int) {
    loop {
        std::thread::sleep(Duration::from_secs(1));
    }
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
enum Fate {
    Finish,
    /// Some time after a number of steps, while the run goes on.
    KilledAfter {
        steps: usize,
        microseconds: u64,
    },
    /// When so many bytes of that step's checkpoint are written.
    KilledWriting {
        steps: usize,
        bytes: u64,
    },
}

/// The same program for the first run and every restart.
fn live(comm: &Comm, folder: &Path, fate: Fate) {
    let mut cylinder = Cylinder::new(
        comm,
        quick_or_full(3, 4),
        Partition::default(),
        PLANS[comm.size() % 2],
    );
    let (checkpoint, mut taken) = (folder.join(CHECKPOINT), 0);
    let processes = comm.all_gather_vec(&[std::process::id()]).unwrap();
    let get_ready = || {
        on_root(comm, || {
            std::fs::write(folder.join(READY), serde_json::to_vec(&processes).unwrap()).unwrap()
        })
    };
    let paths = [cylinder.loading(), cylinder.unloading_and_reloading()];
    let mut on_step = |step: &Step<'_>| {
        let line = format!("{} {}\n", step.time(), pressure(step, cylinder.u));
        if comm.rank() == 0 {
            let curve = std::fs::File::options()
                .create(true)
                .append(true)
                .open(folder.join(CURVE));
            curve?.write_all(line.as_bytes())?;
        }
        taken += 1;
        match fate {
            Fate::KilledAfter { steps, .. } if steps == taken => get_ready(),
            Fate::KilledWriting { steps, bytes } if steps == taken => {
                get_ready();
                let handler = wait_for_ever as *const () as libc::sighandler_t;
                return with_room_for(bytes, handler, || step.save(&checkpoint));
            }
            _ => {}
        }
        step.save(&checkpoint)
    };
    cylinder.solver.resume(&checkpoint).unwrap();
    for path in &paths {
        cylinder.solver.follow(path, &mut on_step).unwrap();
    }
    if let Fate::KilledAfter { steps, .. } | Fate::KilledWriting { steps, .. } = fate
        && taken >= steps
    {
        // The ids must stay ours until the signal comes.
        wait_for_ever(0);
    }
}

/// Returns whether it killed the job, which may have too few steps left for its fate.
fn kill_in_time(folder: &Path, fate: Fate, has_ended: &AtomicBool) -> bool {
    let is_due = || match fate {
        Fate::KilledWriting { bytes, .. } => (temporary_files(folder).iter())
            .any(|file| file.metadata().is_ok_and(|file| file.len() == bytes)),
        _ => true,
    };
    while !has_ended.load(Ordering::SeqCst) {
        let ready = std::fs::read(folder.join(READY)).unwrap_or_default();
        if let Ok(processes) = serde_json::from_slice::<Vec<i32>>(&ready)
            && is_due()
        {
            if let Fate::KilledAfter { microseconds, .. } = fate {
                std::thread::sleep(Duration::from_micros(microseconds));
            }
            for process in processes {
                // SAFETY: it takes no pointers.
                unsafe { libc::kill(process, libc::SIGKILL) };
            }
            std::fs::remove_file(folder.join(READY)).unwrap();
            return true;
        }
        std::thread::sleep(Duration::from_micros(500));
    }
    false
}

/// Returns whether the job was killed.
fn launch_with(fate: Fate, size: usize, folder: &Path) -> bool {
    let has_ended = AtomicBool::new(false);
    let (outcome, was_killed) = std::thread::scope(|scope| {
        let killer = scope.spawn(|| kill_in_time(folder, fate, &has_ended));
        let orders = serde_json::to_string(&fate).unwrap();
        let outcome = std::panic::catch_unwind(|| launch(size, folder, &orders));
        has_ended.store(true, Ordering::SeqCst);
        (outcome.unwrap(), killer.join().unwrap())
    });
    assert!(
        outcome.success != was_killed,
        "{fate:?} on {size} ranks: {outcome:?}"
    );
    was_killed
}

/// Each time, with the pressure from every run that came to it.
fn curve(folder: &Path) -> BTreeMap<String, Vec<f64>> {
    let mut curve = BTreeMap::<_, Vec<_>>::new();
    for line in std::fs::read_to_string(folder.join(CURVE)).unwrap().lines() {
        let (time, pressure) = line.split_once(' ').unwrap();
        curve
            .entry(time.into())
            .or_default()
            .push(pressure.parse().unwrap());
    }
    curve
}

#[test]
fn a_run_killed_at_random_moments_resumes_on_other_ranks_to_the_same_curve() {
    when_launched(|comm, folder, orders| live(comm, folder, serde_json::from_str(orders).unwrap()));
    let reference = tempfile::tempdir().unwrap();
    launch_with(Fate::Finish, 1, reference.path());
    let expected = curve(reference.path());
    let length = reference.path().join(CHECKPOINT).metadata().unwrap().len();
    assert!(expected.len() >= 43);

    let (seeds, kills, sizes) = quick_or_full((1, 3, &[3, 2, 1][..]), (5, 8, &[3, 2, 5, 1, 4]));
    for seed in 0..seeds {
        let folder = tempfile::tempdir().unwrap();
        let (folder, mut sizes) = (folder.path(), sizes.iter().copied().cycle());
        let mut killed = 0;
        for turn in 0..kills {
            let below =
                |end: u64| XxHash64::oneshot(seed, format!("{turn} {end}").as_bytes()) % end;
            let steps = 1 + below(36 / kills) as usize;
            let fate = match (turn + seed) % 2 {
                0 => Fate::KilledWriting {
                    steps,
                    bytes: below(length),
                },
                _ => Fate::KilledAfter {
                    steps,
                    microseconds: below(10_000),
                },
            };
            let was_killed = launch_with(fate, sizes.next().unwrap(), folder);
            killed += usize::from(was_killed);
            let left = temporary_files(folder).len();
            let was_writing = was_killed && matches!(fate, Fate::KilledWriting { .. });
            assert!(
                left <= 1 && (left == 1 || !was_writing),
                "{left} files after {fate:?}"
            );
        }
        launch_with(Fate::Finish, sizes.next().unwrap(), folder);
        assert!(killed >= 2 && temporary_files(folder).is_empty());

        let found = curve(folder);
        assert!(found.keys().eq(expected.keys()), "{found:?}");
        for (time, pressures) in &found {
            for &pressure in pressures {
                assert_relative_eq!(pressure, expected[time][0], max_relative = 1e-9);
            }
        }
        let repeated = found
            .values()
            .map(|pressures| pressures.len() - 1)
            .sum::<usize>();
        assert!(
            repeated <= killed,
            "a kill cost more than one step: {found:?}"
        );
    }
}
