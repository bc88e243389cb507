//! Layouts from a numbering that the caller has made.

use std::ops::Range;
use std::sync::Arc;

use super::names::{NamedNodes, Names};
use super::{FieldLayout, Layout};
use crate::Result;
use crate::comm::{BlockRule, Comm, Op};
use crate::error::PlanError;
use crate::plan::check;
use crate::plan::numbering::{ABSENT, GhostBlock, Numbering};

impl Layout {
    /// One field of single unknowns, with the global index of each. Collective.
    ///
    /// This rank owns `owned_len` rows, which follow those of the lower ranks. It need not hold
    /// them all. Several unknowns may have one index, and one with a negative index is absent: it
    /// reads as 0, and adds to no row or column.
    pub fn from_map(comm: &Comm, local_to_global: &[i64], owned_len: usize) -> Result<Self> {
        Self::from_node_map(comm, 1, local_to_global, owned_len)
    }

    /// Like [`from_map`](Self::from_map), where indices and `owned_len` count nodes of several
    /// components. Collective.
    pub fn from_node_map(
        comm: &Comm,
        components: usize,
        local_to_global: &[i64],
        owned_len: usize,
    ) -> Result<Self> {
        check::same_everywhere(comm, "the number of components", components)?;
        if components == 0 {
            return Err(PlanError::EmptyField.into());
        }
        comm.agree(check::fits_local(
            "rows",
            components.saturating_mul(owned_len) as u64,
        ))?;
        let field = comm.agree(FieldLayout::after(&[], components, local_to_global.len()))?;
        let first = comm.offset(owned_len as u64)?;
        let owned = first..first + owned_len as u64;
        let node_count = comm.all_reduce_value(owned_len as u64, Op::Sum)?;

        let nodes = || local_to_global.iter().map(|&node| u64::try_from(node).ok());
        let mut ids: Vec<_> = nodes().flatten().collect();
        ids.sort();
        ids.dedup();
        let in_range = |&last| check::index(comm, "global index", last, node_count);
        comm.agree(ids.last().map_or(Ok(()), in_range))?;

        let ghosts: Vec<_> = ids
            .iter()
            .copied()
            .filter(|id| !owned.contains(id))
            .collect();
        let (width, rows_each) = (components as u32, components as u64);
        let owners = find_owners(comm, &owned, node_count, &ghosts)?;
        let ghosts = ghosts.iter().zip(owners).map(|(node, owner)| GhostBlock {
            start: node * rows_each,
            width,
            owner,
        });
        let globals =
            nodes().flat_map(|node| (0..rows_each).map(move |c| Some(node? * rows_each + c)));
        let widths = vec![width; owned_len];
        let numbering =
            Numbering::new(comm, first * rows_each, &widths, ghosts.collect(), globals)?;
        Ok(Self {
            comm: comm.clone(),
            twin: None,
            lineage: Arc::default(),
            fields: [field].into(),
            is_primary: choose_primaries(comm, &numbering)?,
            names: Arc::new(names(&numbering, ids, components)),
            numbering: numbering.into(),
        })
    }
}

/// The owners of some of `count` indices. Each rank tells its range to those that would own it
/// under the block rule, so that no rank needs all ranges. Collective.
fn find_owners(comm: &Comm, owned: &Range<u64>, count: u64, indices: &[u64]) -> Result<Vec<usize>> {
    let rule = BlockRule::over(comm, count);
    let clerk = |index| rule.owner(index).unwrap_or_default();
    let clerks = (!owned.is_empty()).then(|| clerk(owned.start)..=clerk(owned.end - 1));
    let notices = clerks.into_iter().flatten();
    let notices = notices.map(|clerk| (clerk, [owned.end, comm.rank() as u64]));
    let ends: Vec<_> = comm.deliver(notices)?.collect();
    comm.ask(
        indices.iter().map(|&index| (clerk(index), index)),
        |index| ends[ends.partition_point(|&[end, _]| end <= index)][1] as usize,
    )
}

/// The first unknown of each row, on its owner or else on the lowest rank that holds it. Collective.
fn choose_primaries(comm: &Comm, numbering: &Numbering) -> Result<Arc<[bool]>> {
    let owned_len = numbering.owned_len();
    let mut is_vacant = vec![true; owned_len];
    for &row in numbering
        .row_of
        .iter()
        .filter(|&&row| (row as usize) < owned_len)
    {
        is_vacant[row as usize] = false;
    }
    let offers = numbering.ask_owners(comm, |row| {
        u8::from(std::mem::take(&mut is_vacant[row as usize]))
    })?;
    let mut is_open = vec![true; owned_len];
    is_open.extend(offers.into_iter().map(|offer| offer == 1));
    let take = |&row: &u32| is_open.get_mut(row as usize).is_some_and(std::mem::take);
    Ok(numbering.row_of.iter().map(take).collect())
}

/// `ids` are the nodes that this rank holds, in ascending order.
fn names(numbering: &Numbering, ids: Vec<u64>, components: usize) -> Names {
    let (rows_each, first) = (components as u64, numbering.owned.start);
    let mut position_of_row = vec![ABSENT; numbering.row_count()];
    let mut ghost_rows = numbering.owned_len()..;
    let globals = ids
        .iter()
        .flat_map(|id| id * rows_each..(id + 1) * rows_each);
    for (global, position) in globals.zip(0..) {
        let row = numbering
            .owned
            .contains(&global)
            .then(|| (global - first) as usize);
        let row = row.or_else(|| ghost_rows.next());
        row.inspect(|&row| position_of_row[row] = position);
    }
    let position = |&row: &u32| position_of_row.get(row as usize).copied().unwrap_or(ABSENT);
    Names {
        positions: Some(numbering.row_of.iter().map(position).collect()),
        parts: vec![NamedNodes {
            field: 0,
            components,
            ids: ids.into(),
        }],
    }
}
