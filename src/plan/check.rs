//! Checks of arguments, with errors that name the rank.

use std::hash::{BuildHasher, Hash};

use crate::Result;
use crate::comm::Comm;
use crate::error::PlanError;

pub(super) fn invalid(comm: &Comm, what: &str, why: impl Into<String>) -> crate::Error {
    PlanError::Invalid {
        what: what.into(),
        why: why.into(),
        rank: comm.rank(),
    }
    .into()
}

pub(super) fn length(comm: &Comm, what: &str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let (expected, found) = (expected as u64, found as u64);
    Err(PlanError::Length {
        what: what.into(),
        expected,
        found,
        rank: comm.rank(),
    }
    .into())
}

pub(super) fn indices(comm: &Comm, what: &str, indices: &[u32], len: usize) -> Result<()> {
    // This is quicker than finding the largest, and usually settles it.
    let bound = u32::try_from(len).unwrap_or(u32::MAX);
    if indices
        .iter()
        .fold(true, |all, &index| all & (index < bound))
    {
        return Ok(());
    }
    let largest = indices.iter().copied().max();
    largest.map_or(Ok(()), |largest| {
        index(comm, what, largest.into(), len as u64)
    })
}

pub(super) fn index(comm: &Comm, what: &str, index: u64, len: u64) -> Result<()> {
    if index < len {
        return Ok(());
    }
    Err(PlanError::OutOfRange {
        what: what.into(),
        index,
        len,
        rank: comm.rank(),
    }
    .into())
}

/// Local indices are 32-bit, and the largest value marks an absent one.
pub(super) fn fits_local(what: &str, count: u64) -> Result<()> {
    if count < u64::from(u32::MAX) {
        return Ok(());
    }
    Err(PlanError::TooLarge {
        what: format!("{what} on one rank"),
        count,
        bits: 32,
    }
    .into())
}

/// The same on every rank.
pub(super) fn hash(value: impl Hash) -> u64 {
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(value)
}

/// Collective.
pub(super) fn same_everywhere(comm: &Comm, what: &str, value: impl Hash) -> Result<()> {
    let own = hash(value);
    let mut first = [own];
    comm.broadcast(&mut first).run()?;
    let differs = PlanError::Disagreement {
        what: what.into(),
        rank: comm.rank(),
    };
    comm.agree(if first == [own] {
        Ok(())
    } else {
        Err(differs.into())
    })
}
