//! Making one rank's bad argument everybody's error, for the price of one small all-reduce.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Result;
use crate::comm::{Comm, Op};

/// What a rank says of its call. The least of all ranks' equals its own only if all is well.
pub(super) type Ballot = [u64; 2];

pub(super) fn ballot(call: &impl Hash, fault: &Result<()>) -> Ballot {
    let mut hasher = DefaultHasher::new();
    call.hash(&mut hasher);
    let hash = hasher.finish();
    if fault.is_ok() { [hash, !hash] } else { [0; 2] }
}

/// Finds the error, if the `least` of the ballots shows that there is one. Collective.
pub(super) fn conclude(
    comm: &Comm,
    least: Ballot,
    call: &impl Debug,
    fault: Result<()>,
) -> Result<()> {
    if least[0] == !least[1] {
        return Ok(());
    }
    comm.agree(fault)?;
    comm.confirm(&format!("{call:?}"), Ok(()))
}

/// The lowest rank's fault, or a mismatch if the ranks differ on the call. Collective.
pub(super) fn agree(comm: &Comm, call: &(impl Hash + Debug), fault: Result<()>) -> Result<()> {
    let mut least = [0; 2];
    comm.all_reduce(&ballot(call, &fault), &mut least)
        .op(Op::Min)
        .run()?;
    conclude(comm, least, call, fault)
}
