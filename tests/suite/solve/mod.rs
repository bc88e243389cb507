//! Whole solves, with real PETSc under `mpirun`.

mod checkpoints;
mod checkpoints_format;
#[cfg(target_os = "linux")]
mod checkpoints_killed;
mod checkpoints_refused;
pub mod checkpoints_support;
mod cohesive;
mod coupled;
mod embedded;
mod exact;
mod failures;
mod holding;
mod ledger;
mod stepping;

use crate::launch::quick_or_full;

fn rank_counts() -> &'static [usize] {
    quick_or_full(&[1, 3], &[1, 2, 3, 5, 7])
}
