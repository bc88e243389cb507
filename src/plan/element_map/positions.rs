//! Where each pair of an element's nodes lies within its matrix row.

use std::ops::Range;

use super::offsets;
use super::schedule::Phase;
use crate::huge_pages;
use crate::plan::numbering::ABSENT;
use crate::plan::{Elements, Sparsity};

/// How an element's matrix is added. The plainer the element, the faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// One field, and every node whole and owned.
    Plain,
    /// Every node is all of one block, or fixed.
    Whole,
    /// Each node's free components are in one block, whose row is short.
    ByNode,
    /// Anything else. Each pair of unknowns has an offset of its own.
    ByUnknown,
}

/// The owned columns of a block row whose stride fits 16 bits, and above those its start.
#[derive(Clone, Copy, Debug)]
pub(super) struct ShortRow(u64);

impl ShortRow {
    /// Of each local unknown. Those without such a row get a meaningless one.
    pub fn all(sparsity: &Sparsity, block_of: &[u32]) -> Vec<Self> {
        let of_block = |&block: &u32| {
            let place = sparsity
                .rows
                .get(block as usize)
                .copied()
                .unwrap_or_default();
            Self((place.start[0] as u64) << 16 | u64::from(place.stride[0] as u16))
        };
        block_of.iter().map(of_block).collect()
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        (self.0 >> 16) as usize
    }

    #[inline(always)]
    pub fn stride(self) -> usize {
        usize::from(self.0 as u16)
    }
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
            None => huge_pages::zeros(set.len() * nodes.slots_each.pow(2)),
        };
        offsets::fill(&nodes, sparsity, &mut by_node, |position| {
            nodes.element(position)
        })?;
        let mut by_unknown = vec![0; unknowns.len() * unknowns.slots_each.pow(2)];
        offsets::fill(&unknowns, sparsity, &mut by_unknown, |position| position)?;
        let irregular = unknowns.elements.unwrap_or_default();
        let groups = classify(set, sparsity, block_of, &irregular);
        Ok((
            Self {
                elements: set.clone(),
                by_node,
                irregular,
                by_unknown,
            },
            groups,
        ))
    }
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
    let is_fixed = |unknowns: Range<usize>| block_of[unknowns].iter().all(|&block| block == ABSENT);
    let is_whole = |unknowns: Range<usize>| match block_of[unknowns.start] {
        ABSENT => false,
        block => (blocks.rows(block as usize)).eq(numbering.row_of[unknowns].iter().copied()),
    };
    let is_ghost = |&block: &u32| block != ABSENT && block as usize >= blocks.owned;
    let has_ghost = set.have_node(|unknowns| block_of[unknowns].iter().any(is_ghost));
    let has_fixed = set.have_node(is_fixed);
    let has_broken = set.have_node(|unknowns| !is_whole(unknowns.clone()) && !is_fixed(unknowns));
    let least = if set.parts.len() > 1 {
        Class::Whole
    } else {
        Class::Plain
    };
    let flags = has_ghost.iter().zip(has_fixed).zip(has_broken);
    let kinds = flags.map(|((&has_ghost, has_fixed), has_broken)| {
        let class = match (has_broken, has_fixed | has_ghost) {
            (true, _) => Class::ByNode,
            (false, true) => Class::Whole,
            (false, false) => least,
        };
        2 * class as u8 + u8::from(has_ghost)
    });
    let mut kinds: Vec<_> = kinds.collect();
    for &element in irregular {
        kinds[element as usize] =
            2 * Class::ByUnknown as u8 + u8::from(has_ghost[element as usize]);
    }
    let (mut lists, mut end) = (<[Vec<u32>; 8]>::default(), 0);
    for run in kinds.chunk_by(u8::eq) {
        end += run.len() as u32;
        lists[usize::from(run[0])].extend(end - run.len() as u32..end);
    }
    let classes = [Class::Plain, Class::Whole, Class::ByNode, Class::ByUnknown];
    let groups = lists.into_iter().enumerate().map(|(kind, elements)| Group {
        phase: [Phase::Rest, Phase::Ghosts][kind % 2],
        class: classes[kind / 2],
        elements,
    });
    groups.filter(|group| !group.elements.is_empty()).collect()
}
