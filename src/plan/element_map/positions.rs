//! Where each pair of an element's nodes lies within its matrix row.

use super::schedule::Phase;
use crate::plan::elements::SlotTable;
use crate::plan::numbering::ABSENT;
use crate::plan::{Elements, Sparsity};

/// How an element's matrix is added. The plainer the element, the faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// One field, and every node whole and owned.
    Plain,
    /// Each node's free components are in one block, whose row is short.
    ByNode,
    /// Anything else. Each pair of unknowns has an offset of its own.
    ByUnknown,
}

/// Elements of one set that are treated alike.
pub(super) struct Group {
    pub phase: Phase,
    pub class: Class,
    pub elements: Vec<u32>,
}

#[derive(Debug)]
pub(super) struct SetPositions {
    pub elements: Elements,
    /// For each element and pair of nodes, the offset of the second's block in the first's rows.
    pub by_node: Vec<u16>,
    /// The elements of [`Class::ByUnknown`] in ascending order, and the same for their unknowns.
    pub irregular: Vec<u32>,
    pub by_unknown: Vec<u32>,
}

impl SetPositions {
    /// `earlier` has the positions of the same elements on the same owned rows, and says which rows
    /// are as they were then. Fails with an element that the pattern lacks.
    pub fn new(
        set: &Elements,
        sparsity: &Sparsity,
        block_of: &[u32],
        earlier: Option<(&Self, &[bool])>,
    ) -> Result<(Self, Vec<Group>), u32> {
        let is_short = |block: u32| {
            sparsity.rows[block as usize]
                .stride
                .iter()
                .all(|&stride| stride <= u32::from(u16::MAX))
        };
        let stale = earlier.map(|(old, is_kept)| {
            let mut stale = set.outside(is_kept, block_of);
            (old.irregular.iter()).for_each(|&element| stale[element as usize] = true);
            stale
        });
        let [nodes, unknowns] = set.slot_tables(stale.as_deref(), block_of, is_short);
        let mut by_node = match earlier {
            Some((old, _)) => old.by_node.clone(),
            None => vec![0; set.len() * nodes.slots_each.pow(2)],
        };
        fill_offsets(
            &nodes,
            sparsity,
            &mut by_node,
            |position| nodes.elements[position] as usize,
            |offset| offset as u16,
        )?;
        let mut by_unknown = vec![0; unknowns.elements.len() * unknowns.slots_each.pow(2)];
        fill_offsets(
            &unknowns,
            sparsity,
            &mut by_unknown,
            |position| position,
            |offset| offset,
        )?;
        let groups = classify(set, sparsity, block_of, &unknowns.elements);
        Ok((
            Self {
                elements: set.clone(),
                by_node,
                irregular: unknowns.elements,
                by_unknown,
            },
            groups,
        ))
    }
}

/// Goes row by row, so that a column's offset is looked up and never searched. Fails with an
/// element that the pattern lacks.
fn fill_offsets<T>(
    table: &SlotTable,
    sparsity: &Sparsity,
    offsets: &mut [T],
    storage_index: impl Fn(usize) -> usize,
    narrow: impl Fn(u32) -> T,
) -> Result<(), u32> {
    if table.elements.is_empty() {
        return Ok(());
    }
    let (n, around) = (table.slots_each, table.incidence(sparsity.blocks.len()));
    // For each column, the row that it was last seen in and its offset there.
    let mut seen = vec![(ABSENT, 0); sparsity.column_count()];
    for row in (0..sparsity.blocks.len() as u32).filter(|&row| !around.get(row as usize).is_empty())
    {
        sparsity
            .offsets(row as usize)
            .for_each(|(column, offset)| seen[column as usize] = (row, offset));
        let (mut previous, mut slot) = (ABSENT, 0);
        for &position in around.get(row as usize) {
            let blocks = table.blocks_of(position as usize);
            // An element is listed once for each of its slots in this row.
            let from = if std::mem::replace(&mut previous, position) == position {
                slot + 1
            } else {
                0
            };
            slot = (from..n)
                .rev()
                .fold(0, |found, at| if blocks[at] == row { at } else { found });
            let targets = &mut offsets[(storage_index(position as usize) * n + slot) * n..][..n];
            for (target, &block) in targets
                .iter_mut()
                .zip(blocks)
                .filter(|(_, block)| **block != ABSENT)
            {
                let (seen_in, offset) = seen[sparsity.column_of(block) as usize];
                if seen_in != row {
                    return Err(table.elements[position as usize]);
                }
                *target = narrow(offset);
            }
        }
    }
    Ok(())
}

fn classify(
    set: &Elements,
    sparsity: &Sparsity,
    block_of: &[u32],
    irregular: &[u32],
) -> Vec<Group> {
    let Sparsity {
        blocks, numbering, ..
    } = sparsity;
    let is_odd = set.have_node(|unknowns| {
        let (block, rows) = (
            block_of[unknowns.start] as usize,
            &numbering.row_of[unknowns],
        );
        set.parts.len() > 1 || block >= blocks.owned || !blocks.rows(block).eq(rows.iter().copied())
    });
    let is_ghost = |&block: &u32| block != ABSENT && block as usize >= blocks.owned;
    let has_ghost = set.have_node(|unknowns| block_of[unknowns].iter().any(is_ghost));
    let mut groups = [
        (Phase::Rest, Class::Plain),
        (Phase::Rest, Class::ByNode),
        (Phase::Ghosts, Class::ByNode),
        (Phase::Rest, Class::ByUnknown),
        (Phase::Ghosts, Class::ByUnknown),
    ]
    .map(|(phase, class)| Group {
        phase,
        class,
        elements: Vec::new(),
    });
    let mut irregular = irregular.iter().peekable();
    for ((is_odd, has_ghost), element) in is_odd.into_iter().zip(has_ghost).zip(0..) {
        let group = match irregular.next_if_eq(&&element) {
            Some(_) => 3 + usize::from(has_ghost),
            None => usize::from(is_odd) + usize::from(has_ghost),
        };
        groups[group].elements.push(element);
    }
    groups
        .into_iter()
        .filter(|group| !group.elements.is_empty())
        .collect()
}
