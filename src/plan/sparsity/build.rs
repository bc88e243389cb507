//! Merging the ranks' patterns: ghost rows go to their owners, who keep the union.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::{Pod, Zeroable};

use super::graph::LocalGraph;
use super::{FarBlock, RowPlace, Sparsity};
use crate::comm::{Comm, Lists, Segment};
use crate::plan::Pattern;
use crate::plan::incidence::Buckets;
use crate::plan::numbering::{ABSENT, Blocks, Numbering};
use crate::plan::placement::Placement;
use crate::{Result, huge_pages};

/// One block of a ghost row, in global indices. A row's blocks travel together, in storage order.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Coupling {
    row: u64,
    column: u64,
    width: u32,
    /// The side on which the sender stores it.
    side: u32,
}

/// Where the values of each neighbour's ghost rows belong here: runs of (position, length), in the
/// order in which the neighbour stores them.
type Incoming = Lists<[usize; 2]>;

impl Sparsity {
    /// An `earlier` sparsity saves time, and has no effect on the result. Collective.
    pub(in crate::plan) fn new(
        comm: &Comm,
        numbering: &Arc<Numbering>,
        pattern: &Pattern,
        earlier: Option<&Self>,
    ) -> Result<(Self, Incoming)> {
        comm.agree(pattern.check(comm, numbering.row_of.len()))?;
        // A matrix need not fill whole blocks, and the owned pattern is exactly the ranks' union.
        let blocks = if comm.any(pattern.is_matrix())? {
            Blocks::scalar(numbering)
        } else {
            numbering.blocks.clone()
        };
        let block_of = blocks.of_unknowns(numbering);
        let is_kept = earlier.map(|old| old.rows_to_keep((numbering, &blocks), &block_of, pattern));
        let mut graph = LocalGraph::new(pattern, &block_of, blocks.len(), is_kept.as_deref());
        let received = comm.sparse_exchange(ghost_rows(numbering, &blocks, &mut graph))?;

        let mut sparsity = Self::with_columns(numbering, blocks, &received);
        sparsity.sets.clone_from(&pattern.elements);
        sparsity.merge_rows(graph, &received, earlier.zip(is_kept.as_deref()));
        sparsity.place_rows();
        let mut offset_of = vec![0; sparsity.column_count()];
        sparsity.place_entries(&pattern.entries, &block_of, &mut offset_of);
        let incoming = (received.iter())
            .map(|(rank, couplings)| (*rank, sparsity.runs_of(couplings, &mut offset_of)))
            .collect();
        Ok((sparsity, incoming))
    }

    /// The part of the ghost rows' values that goes to each owner.
    pub(in crate::plan) fn outgoing(&self) -> Vec<Segment> {
        let start = |ghost: usize| {
            let block = self
                .blocks
                .find((self.numbering.owned_len() + ghost) as u32);
            self.rows
                .get(block)
                .map_or(self.value_count(), |row| row.start[0])
                - self.owned_nnz()
        };
        (self.numbering.owners.iter())
            .map(|Segment { rank, range }| Segment {
                rank: *rank,
                range: start(range.start)..start(range.end),
            })
            .filter(|segment| !segment.range.is_empty())
            .collect()
    }

    fn with_columns(
        numbering: &Arc<Numbering>,
        blocks: Blocks,
        received: &[(usize, Vec<Coupling>)],
    ) -> Self {
        let ghosts = (blocks.owned..blocks.len()).map(|block| FarBlock {
            start: numbering.global(blocks.starts[block]),
            width: blocks.width(block),
        });
        let foreign = (received.iter().flat_map(|(_, couplings)| couplings))
            .filter(|coupling| !numbering.owned.contains(&coupling.column))
            .map(|coupling| FarBlock {
                start: coupling.column,
                width: coupling.width,
            });
        let mut far: Vec<_> = ghosts.clone().chain(foreign).collect();
        far.sort_unstable();
        far.dedup();
        far.shrink_to_fit();
        let ghost_columns = ghosts
            .map(|ghost| (blocks.owned + far.partition_point(|&other| other < ghost)) as u32)
            .collect();
        let mut widths = (0..blocks.owned).map(|block| blocks.width(block));
        let first_width = widths.next();
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            numbering: Arc::clone(numbering),
            owned_width: first_width.filter(|&first| widths.all(|width| width == first)),
            blocks,
            far,
            ghost_columns,
            column_starts: vec![0],
            columns: Vec::new(),
            rows: Vec::new(),
            ends: [0; 3],
            entries: Placement::default(),
            entry_count: 0,
            sets: Vec::new(),
            is_local: Vec::new(),
        }
    }

    /// The column of the block that starts at a global index. For an owned one, also its row.
    fn find_column(&self, global: u64) -> u32 {
        let owned = &self.numbering.owned;
        if owned.contains(&global) {
            self.blocks.find((global - owned.start) as u32) as u32
        } else {
            (self.blocks.owned + self.far.partition_point(|far| far.start < global)) as u32
        }
    }

    fn merge_rows(
        &mut self,
        mut graph: LocalGraph,
        received: &[(usize, Vec<Coupling>)],
        earlier: Option<(&Self, &[bool])>,
    ) {
        let couplings = received.iter().flat_map(|(_, couplings)| couplings);
        let pairs: Vec<_> = couplings
            .map(|coupling| {
                (
                    self.find_column(coupling.row),
                    self.find_column(coupling.column),
                )
            })
            .collect();
        let foreign = Buckets::new(self.blocks.len(), pairs.iter().copied());
        self.columns
            .reserve(earlier.map_or(0, |(old, _)| old.columns.len()));
        self.column_starts.reserve_exact(self.blocks.len());
        self.rows.reserve_exact(self.blocks.len());
        self.is_local.reserve_exact(self.blocks.owned);
        let mut row = Vec::new();
        for block in 0..self.blocks.len() {
            let kept = earlier.and_then(|(old, is_kept)| is_kept[block].then_some(old));
            if let Some(old) = kept {
                old.row_columns(block).clone_into(&mut row);
            } else {
                graph.row(block, &mut row);
                let ghosts = row
                    .iter_mut()
                    .rev()
                    .take_while(|column| self.side(**column) == 1);
                ghosts.for_each(|column| *column = self.column_of(*column));
            }
            let is_alone = foreign.get(block).is_empty();
            if !is_alone {
                row.extend_from_slice(foreign.get(block));
                row.sort_unstable();
                row.dedup();
            }
            let stride = match kept {
                Some(old) if is_alone => old.rows[block].stride,
                _ => self.stride_of(&row),
            };
            huge_pages::reserve(&mut self.columns, row.len());
            self.columns.extend_from_slice(&row);
            self.column_starts.push(self.columns.len());
            self.rows.push(RowPlace {
                start: [0; 2],
                stride,
            });
            if block < self.blocks.owned {
                self.is_local
                    .push(is_alone && stride[1] == 0 && !graph.has_entries(block));
            }
        }
        self.columns.shrink_to_fit();
    }

    fn stride_of(&self, columns: &[u32]) -> [u32; 2] {
        let (near, far) = self.by_side(columns);
        let width_of = |columns: &[u32]| {
            columns
                .iter()
                .map(|&column| self.column_width(column))
                .sum()
        };
        let near =
            (self.owned_width).map_or_else(|| width_of(near), |width| width * near.len() as u32);
        [near, width_of(far)]
    }

    fn place_rows(&mut self) {
        let (owned, ghosts) = (0..self.blocks.owned, self.blocks.owned..self.blocks.len());
        let mut end = 0;
        for (part, (blocks, sides)) in [(owned.clone(), 0..1), (owned, 1..2), (ghosts, 0..2)]
            .into_iter()
            .enumerate()
        {
            for block in blocks {
                for side in sides.clone() {
                    self.rows[block].start[side] = end;
                    end = self.row_values(block, side).end;
                }
            }
            self.ends[part] = end;
        }
    }

    /// Goes row by row, so that a column's offset is looked up and never searched.
    fn place_entries(&mut self, entries: &[(u32, u32)], block_of: &[u32], offset_of: &mut [u32]) {
        const NOWHERE: usize = usize::MAX;
        let rows = entries.iter().map(|&(row, _)| block_of[row as usize]);
        let by_row = Buckets::new(self.blocks.len(), rows.zip(0..));
        let within = |unknown: u32, block: usize| {
            self.numbering.row_of[unknown as usize] - self.blocks.starts[block]
        };
        let mut positions = vec![NOWHERE; entries.len()];
        for block in (0..self.blocks.len()).filter(|&block| !by_row.get(block).is_empty()) {
            self.offsets(block)
                .for_each(|(column, offset)| offset_of[column as usize] = offset);
            for &entry in by_row.get(block) {
                let (row, unknown) = entries[entry as usize];
                let other = block_of[unknown as usize];
                if other != ABSENT {
                    let column = self.column_of(other);
                    let offset = offset_of[column as usize] + within(unknown, other as usize);
                    positions[entry as usize] =
                        self.position(block, within(row, block), self.side(column), offset);
                }
            }
        }
        let positions = positions
            .into_iter()
            .map(|at| (at != NOWHERE).then_some(at));
        let owned = self.owned_nnz();
        self.entries = Placement::new(positions, owned, self.value_count() - owned);
        self.entry_count = entries.len();
    }

    fn runs_of(&self, couplings: &[Coupling], offset_of: &mut [u32]) -> Vec<[usize; 2]> {
        let (mut runs, mut columns) = (Vec::<[usize; 2]>::new(), Vec::new());
        for couplings in couplings.chunk_by(|a, b| (a.row, a.side) == (b.row, b.side)) {
            let block = self.find_column(couplings[0].row) as usize;
            self.offsets(block)
                .for_each(|(column, offset)| offset_of[column as usize] = offset);
            columns.clear();
            columns.extend(
                couplings
                    .iter()
                    .map(|coupling| self.find_column(coupling.column)),
            );
            for row in 0..self.blocks.width(block) {
                for (coupling, &column) in couplings.iter().zip(&columns) {
                    let offset = offset_of[column as usize];
                    let position = self.position(block, row, self.side(column), offset);
                    match runs.last_mut() {
                        Some([first, len]) if *first + *len == position => {
                            *len += coupling.width as usize
                        }
                        _ => runs.push([position, coupling.width as usize]),
                    }
                }
            }
        }
        runs
    }
}

fn ghost_rows(
    numbering: &Numbering,
    blocks: &Blocks,
    graph: &mut LocalGraph,
) -> Vec<(usize, Vec<Coupling>)> {
    let global = |block: usize| numbering.global(blocks.starts[block]);
    let block_of_ghost = |ghost: usize| blocks.find((numbering.owned_len() + ghost) as u32);
    let (mut outgoing, mut columns) = (Vec::new(), Vec::new());
    for Segment { rank, range } in &numbering.owners {
        let mut couplings = Vec::new();
        for block in block_of_ghost(range.start)..block_of_ghost(range.end) {
            graph.row(block, &mut columns);
            couplings.extend(columns.iter().map(|&column| column as usize).map(|column| {
                Coupling {
                    row: global(block),
                    column: global(column),
                    width: blocks.width(column),
                    side: u32::from(column >= blocks.owned),
                }
            }));
        }
        if !couplings.is_empty() {
            outgoing.push((*rank, couplings));
        }
    }
    outgoing
}
