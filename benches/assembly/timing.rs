//! How a call is timed.

use std::time::Instant;

use halofem::Result;
use halofem::comm::{Comm, Op};

/// The best time of the slowest rank.
pub fn seconds(comm: &Comm, repeats: usize, mut action: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..repeats).try_fold(f64::INFINITY, |best, _| {
        comm.barrier()?;
        let start = Instant::now();
        action()?;
        Ok(best.min(comm.all_reduce_value(start.elapsed().as_secs_f64(), Op::Max)?))
    })
}
