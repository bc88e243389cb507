//! Tests of `plan`.

mod colouring;
mod cook;
mod faults;
mod layouts;
mod oracle;
mod prescribed;
mod random;
#[cfg(feature = "petsc")]
mod solves;
mod split;
mod ties;
mod updates;
mod worked;

use halofem::Error;
use halofem::error::PlanError;
use halofem::plan::PlanKind;

pub const PLANS: [PlanKind; 2] = [PlanKind::Exchange, PlanKind::Allreduce];

fn cause<T>(result: halofem::Result<T>) -> PlanError {
    match result.map(drop) {
        Err(Error::Plan(cause)) => cause,
        other => panic!("not an error of a plan: {other:?}"),
    }
}

/// Numbers ids in the order in which they first appear. Returns them, and each one's number.
fn localise(ids: impl IntoIterator<Item = u64>) -> (Vec<u64>, Vec<u32>) {
    let (mut distinct, mut number_of) = (Vec::new(), std::collections::BTreeMap::new());
    let number = |id| {
        *number_of.entry(id).or_insert_with(|| {
            distinct.push(id);
            distinct.len() as u32 - 1
        })
    };
    let numbers = ids.into_iter().map(number).collect();
    (distinct, numbers)
}

/// The corners of a cell of an `n` by `n` grid, anticlockwise. Nodes are numbered row by row.
fn corners(n: u64, cell: u64) -> [u64; 4] {
    let first = cell / n * (n + 1) + cell % n;
    [first, first + 1, first + n + 2, first + n + 1]
}
