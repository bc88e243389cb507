//! Whole solves, with real PETSc under `mpirun`.

mod coupled;
mod embedded;
mod exact;
mod failures;
mod holding;
mod stepping;

use crate::launch::quick_or_full;

fn rank_counts() -> &'static [usize] {
    quick_or_full(&[1, 3], &[1, 2, 3, 5, 7])
}
