//! The rows that one rank deals with, and how its unknowns map to them.
//!
//! Rows have *compact* numbers here: the owned ones first, then the ghosts by ascending global
//! index, which also groups them by owner. Consecutive rows form *blocks*, one for the free
//! components of each node, and all ranks agree on where blocks begin.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::check;
use crate::Result;
use crate::comm::{Comm, Op, Segment};

/// In place of a row or a block, for an unknown that has none.
pub(super) const ABSENT: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub(super) struct Numbering {
    pub global_size: u64,
    pub owned: Range<u64>,
    /// The compact row of each local unknown.
    pub row_of: Vec<u32>,
    pub blocks: Blocks,
    /// The width of all blocks on all ranks, or 1 if they differ.
    pub block_size: usize,
    /// The global index of each ghost row.
    pub ghosts: Vec<u64>,
    /// The part of `ghosts` that each neighbour owns.
    pub owners: Vec<Segment>,
}

#[derive(Clone, Debug)]
pub(super) struct Blocks {
    /// The first compact row of each block, then the number of rows.
    pub starts: Vec<u32>,
    pub owned: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GhostBlock {
    pub start: u64,
    pub width: u32,
    pub owner: usize,
}

/// All that a rank needs to know to make a row one of its ghosts.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Place {
    index: u64,
    /// The row's position in its block.
    offset: u32,
    /// That block's width, or 0 for an unknown that is fixed.
    width: u32,
    pub owner: u64,
}

impl Place {
    pub const FIXED: Self = Self {
        index: 0,
        offset: 0,
        width: 0,
        owner: 0,
    };

    /// Of a row that `blocks` holds.
    pub fn new(blocks: &Blocks, row: u32, index: u64, owner: usize) -> Self {
        let block = blocks.find(row);
        Self {
            index,
            offset: row - blocks.starts[block],
            width: blocks.width(block),
            owner: owner as u64,
        }
    }

    pub fn index(&self) -> Option<u64> {
        (self.width > 0).then_some(self.index)
    }

    /// Its block, if that is a ghost on this rank.
    pub fn ghost_block(&self, rank: usize) -> Option<GhostBlock> {
        let block = GhostBlock {
            start: self.index()? - u64::from(self.offset),
            width: self.width,
            owner: self.owner as usize,
        };
        (block.owner != rank).then_some(block)
    }
}

impl Numbering {
    /// `globals` gives each local unknown's global index, which is owned or in a ghost block.
    /// Collective.
    pub fn new(
        comm: &Comm,
        first_owned: u64,
        owned_widths: &[u32],
        mut ghost_blocks: Vec<GhostBlock>,
        globals: impl Iterator<Item = Option<u64>>,
    ) -> Result<Self> {
        ghost_blocks.sort_unstable();
        ghost_blocks.dedup();
        let widths = || {
            owned_widths
                .iter()
                .copied()
                .chain(ghost_blocks.iter().map(|block| block.width))
        };
        comm.agree(check::fits_local("rows", widths().map(u64::from).sum()))?;
        let blocks = Blocks::new(widths(), owned_widths.len());
        let owned_len = blocks.starts[blocks.owned];
        let owned = first_owned..first_owned + u64::from(owned_len);

        let (mut ghosts, mut owners) = (Vec::new(), Vec::new());
        for blocks in ghost_blocks.chunk_by(|a, b| a.owner == b.owner) {
            let first = ghosts.len();
            ghosts.extend(
                blocks
                    .iter()
                    .flat_map(|block| block.start..block.start + u64::from(block.width)),
            );
            owners.push(Segment {
                rank: blocks[0].owner,
                range: first..ghosts.len(),
            });
        }
        let row_of = globals.map(|global| match global {
            None => ABSENT,
            Some(global) if owned.contains(&global) => (global - first_owned) as u32,
            Some(global) => owned_len + ghosts.partition_point(|&ghost| ghost < global) as u32,
        });
        let row_of = row_of.collect();

        let narrowest = comm.all_reduce_value(widths().min().unwrap_or(u32::MAX), Op::Min)?;
        let widest = comm.all_reduce_value(widths().max().unwrap_or(0), Op::Max)?;
        Ok(Self {
            global_size: comm.all_reduce_value(u64::from(owned_len), Op::Sum)?,
            owned,
            row_of,
            blocks,
            block_size: if narrowest == widest {
                widest as usize
            } else {
                1
            },
            ghosts,
            owners,
        })
    }

    pub fn owned_len(&self) -> usize {
        (self.owned.end - self.owned.start) as usize
    }

    pub fn row_count(&self) -> usize {
        self.owned_len() + self.ghosts.len()
    }

    /// The global index of a compact row.
    pub fn global(&self, row: u32) -> u64 {
        match (row as usize).checked_sub(self.owned_len()) {
            Some(ghost) => self.ghosts[ghost],
            None => self.owned.start + u64::from(row),
        }
    }

    /// Where a compact row, which may be absent, lies in the whole system. `rank` is this rank.
    pub fn place(&self, row: u32, rank: usize) -> Place {
        if row == ABSENT {
            return Place::FIXED;
        }
        let ghost = (row as usize).checked_sub(self.owned_len());
        let owner = ghost.map_or(rank, |ghost| self.owner_of_ghost(ghost));
        Place::new(&self.blocks, row, self.global(row), owner)
    }

    pub fn owned_widths(&self) -> Vec<u32> {
        let blocks = 0..self.blocks.owned;
        blocks.map(|block| self.blocks.width(block)).collect()
    }

    /// The global index of each local unknown.
    pub fn globals(&self) -> impl Iterator<Item = Option<u64>> {
        self.row_of
            .iter()
            .map(|&row| (row != ABSENT).then(|| self.global(row)))
    }

    /// The rank that owns a ghost, given its position among the ghosts.
    fn owner_of_ghost(&self, ghost: usize) -> usize {
        self.owners[self
            .owners
            .partition_point(|owner| owner.range.end <= ghost)]
        .rank
    }

    /// Tells owners which of their rows are ghosts here, of those that `wanted` picks by position.
    /// Returns the owned rows that each other rank picked. Collective.
    pub fn notify_owners(
        &self,
        comm: &Comm,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Vec<(usize, Vec<u32>)>> {
        let outgoing = self.owners.iter().map(|Segment { rank, range }| {
            (
                *rank,
                range
                    .clone()
                    .filter(|&ghost| wanted(ghost))
                    .map(|ghost| self.ghosts[ghost])
                    .collect(),
            )
        });
        let incoming: Vec<(usize, Vec<u64>)> = comm.sparse_exchange(outgoing)?;
        let rows = |globals: Vec<u64>| {
            globals
                .iter()
                .map(|global| (global - self.owned.start) as u32)
                .collect()
        };
        Ok(incoming
            .into_iter()
            .map(|(rank, globals)| (rank, rows(globals)))
            .collect())
    }

    /// For each ghost, what its owner answers for that row. Lower ranks ask first. Collective.
    pub fn ask_owners<T: Pod>(
        &self,
        comm: &Comm,
        mut answer: impl FnMut(u32) -> T,
    ) -> Result<Vec<T>> {
        let questions = self
            .ghosts_with_owners()
            .map(|(ghost, owner)| (owner, ghost));
        comm.ask(questions, |global| {
            answer((global - self.owned.start) as u32)
        })
    }

    pub fn ghosts_with_owners(&self) -> impl Iterator<Item = (u64, usize)> {
        self.owners.iter().flat_map(|owner| {
            let ghosts = self.ghosts[owner.range.clone()].iter();
            ghosts.map(|&ghost| (ghost, owner.rank))
        })
    }
}

impl Blocks {
    pub fn new(widths: impl Iterator<Item = u32>, owned: usize) -> Self {
        let mut starts = Vec::with_capacity(widths.size_hint().0 + 1);
        starts.push(0);
        starts.extend(widths.scan(0, |end, width| {
            *end += width;
            Some(*end)
        }));
        Self { starts, owned }
    }

    /// One block for each row.
    pub fn scalar(numbering: &Numbering) -> Self {
        Self {
            starts: (0..=numbering.row_count() as u32).collect(),
            owned: numbering.owned_len(),
        }
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn rows(&self, block: usize) -> Range<u32> {
        self.starts[block]..self.starts[block + 1]
    }

    pub fn width(&self, block: usize) -> u32 {
        self.starts[block + 1] - self.starts[block]
    }

    /// The block that holds a compact row.
    pub fn find(&self, row: u32) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }

    /// The block of each local unknown.
    pub fn of_unknowns(&self, numbering: &Numbering) -> Vec<u32> {
        let mut of_row = Vec::with_capacity(numbering.row_count());
        (0..self.len()).for_each(|block| of_row.extend(self.rows(block).map(|_| block as u32)));
        numbering
            .row_of
            .iter()
            .map(|&row| of_row.get(row as usize).copied().unwrap_or(ABSENT))
            .collect()
    }
}
