//! Some cells with all that they need, which can be sent to other ranks.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::CellType;
use super::catalogue::Catalogue;
use super::cell_type::MAX_NODES;
use super::data::check_count;
use super::elements::Elements;
use super::lists::Lists;
use crate::Result;
use crate::comm::Comm;

/// It may hold nodes that none of its cells uses.
#[derive(Default)]
pub(super) struct Patch {
    pub node_ids: Vec<u64>,
    pub coordinates: Vec<[f64; 3]>,
    pub point_rows: Vec<f64>,
    pub cells: Elements,
    pub cell_rows: Vec<f64>,
    /// Pairs of a cell and a group that it is in.
    pub cell_groups: Vec<[u32; 2]>,
}

/// A facet, edge or point of a group. Its nodes are ids, so it can be on any rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Member {
    pub group: u32,
    cell_type: u16,
    /// Whether it is wanted only if it lies on exactly one cell.
    needs_boundary: u16,
    pub id: u64,
    nodes: [u64; CellType::Quad9.node_count()],
}

impl Member {
    /// Without an id, it takes the lowest of its nodes'.
    pub fn new(
        group: usize,
        cell_type: CellType,
        id: Option<u64>,
        nodes: impl IntoIterator<Item = u64>,
    ) -> Self {
        let mut member = Self {
            group: group as u32,
            cell_type: cell_type as u16,
            ..Self::zeroed()
        };
        member
            .nodes
            .iter_mut()
            .zip(nodes)
            .for_each(|(slot, node)| *slot = node);
        member.id = id.unwrap_or(member.lowest_node());
        member
    }

    pub fn only_on_the_boundary(self, needs_boundary: bool) -> Self {
        let needs_boundary = needs_boundary.into();
        Self {
            needs_boundary,
            ..self
        }
    }

    pub fn needs_boundary(&self) -> bool {
        self.needs_boundary == 1
    }

    pub fn cell_type(&self) -> CellType {
        CellType::ALL[usize::from(self.cell_type)]
    }

    pub fn nodes(&self) -> &[u64] {
        &self.nodes[..self.cell_type().node_count()]
    }

    /// Puts its nodes in its group, unless it may yet turn out not to be wanted.
    pub fn mark_nodes(&self, marks: &mut Vec<[u64; 2]>) {
        let nodes = self.nodes().iter().filter(|_| !self.needs_boundary());
        marks.extend(nodes.map(|&id| [id, self.group.into()]));
    }

    pub fn lowest_node(&self) -> u64 {
        self.nodes().iter().copied().fold(u64::MAX, u64::min)
    }

    /// The same for all copies of it in its group.
    pub fn key(&self) -> impl Ord + use<> {
        let mut nodes = self.nodes;
        nodes.sort_unstable();
        (self.group, self.cell_type, nodes)
    }
}

/// Turns cells of a patch into messages.
pub(super) struct Packer<'a> {
    patch: &'a Patch,
    widths: [usize; 2],
    groups_of: Lists<u32>,
    /// Each node's position in the message that is being made.
    position_of: Vec<u32>,
}

const UNSEEN: u32 = u32::MAX;

impl<'a> Packer<'a> {
    pub fn new(patch: &'a Patch, catalogue: &Catalogue) -> Self {
        Self {
            patch,
            widths: [&catalogue.point_arrays, &catalogue.cell_arrays].map(|arrays| arrays.width()),
            groups_of: patch.groups_of_cells(),
            position_of: vec![UNSEEN; patch.node_ids.len()],
        }
    }

    /// The number of nodes, their records and then those of the cells, in words of 32 bits.
    pub fn pack(&mut self, cells: &[u32]) -> Vec<u32> {
        let (patch, [point_width, cell_width]) = (self.patch, self.widths);
        let cells = || cells.iter().map(|&cell| cell as usize);
        let mut nodes = Vec::new();
        for &node in cells().flat_map(|cell| patch.cells.nodes(cell)) {
            if self.position_of[node as usize] == UNSEEN {
                self.position_of[node as usize] = nodes.len() as u32;
                nodes.push(node as usize);
            }
        }
        let mut words = vec![nodes.len() as u32];
        for &node in &nodes {
            put(&mut words, &[patch.node_ids[node]]);
            put(&mut words, &patch.coordinates[node]);
            put(
                &mut words,
                &patch.point_rows[node * point_width..][..point_width],
            );
        }
        for cell in cells() {
            let groups = self.groups_of.get(cell);
            words.extend([patch.cells.types()[cell] as u32, groups.len() as u32]);
            put(&mut words, &[patch.cells.ids()[cell]]);
            words.extend(
                patch
                    .cells
                    .nodes(cell)
                    .iter()
                    .map(|&node| self.position_of[node as usize]),
            );
            words.extend_from_slice(groups);
            put(
                &mut words,
                &patch.cell_rows[cell * cell_width..][..cell_width],
            );
        }
        nodes
            .into_iter()
            .for_each(|node| self.position_of[node] = UNSEEN);
        words
    }
}

fn put<T: Pod>(words: &mut Vec<u32>, values: &[T]) {
    // An empty slice need not be aligned.
    if !values.is_empty() {
        words.extend_from_slice(bytemuck::cast_slice(values));
    }
}

struct Words<'a>(&'a [u32]);

impl<'a> Words<'a> {
    fn take(&mut self, count: usize) -> &'a [u32] {
        let taken;
        (taken, self.0) = self.0.split_at(count);
        taken
    }

    fn read<T: Pod>(&mut self) -> T {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(self.take(size_of::<T>() / 4)))
    }
}

impl Patch {
    pub fn groups_of_cells(&self) -> Lists<u32> {
        let pairs = || {
            self.cell_groups
                .iter()
                .map(|&[cell, group]| (cell as usize, group))
        };
        Lists::collect(self.cells.len(), pairs)
    }

    pub fn centres(&self) -> Vec<[f64; 3]> {
        let cells = 0..self.cells.len();
        cells
            .map(|cell| self.cells.centre(cell, &self.coordinates))
            .collect()
    }

    /// Appends the cells of a [message](Packer::pack). `node_of` has the position of each id here.
    pub fn unpack(
        &mut self,
        words: &[u32],
        catalogue: &Catalogue,
        node_of: &mut FxHashMap<u64, u32>,
    ) {
        let (point_width, cell_width) = (
            catalogue.point_arrays.width(),
            catalogue.cell_arrays.width(),
        );
        let mut words = Words(words);
        let count: u32 = words.read();
        let read_node = |_| {
            let (id, position) = (words.read(), words.read());
            let mut row = Words(words.take(2 * point_width));
            *node_of.entry(id).or_insert_with(|| {
                self.node_ids.push(id);
                self.coordinates.push(position);
                self.point_rows
                    .extend((0..point_width).map(|_| row.read::<f64>()));
                (self.node_ids.len() - 1) as u32
            })
        };
        let nodes: Vec<_> = (0..count).map(read_node).collect();
        while !words.0.is_empty() {
            let ([cell_type, group_count], id): ([u32; 2], _) = (words.read(), words.read());
            let (cell_type, cell) = (CellType::ALL[cell_type as usize], self.cells.len() as u32);
            let mut own = [0; MAX_NODES];
            for (own, &node) in own.iter_mut().zip(words.take(cell_type.node_count())) {
                *own = nodes[node as usize];
            }
            self.cells
                .push(cell_type, id, &own[..cell_type.node_count()]);
            let groups = words.take(group_count as usize);
            self.cell_groups
                .extend(groups.iter().map(|&group| [cell, group]));
            self.cell_rows
                .extend((0..cell_width).map(|_| words.read::<f64>()));
        }
    }

    /// Sends each cell to its rank. They arrive by ascending sender, and in order. Collective.
    pub fn migrate(self, comm: &Comm, catalogue: &Catalogue, ranks: &[u32]) -> Result<Self> {
        if !comm.any(ranks.iter().any(|&rank| rank as usize != comm.rank()))? {
            return Ok(self);
        }
        let mut packer = Packer::new(&self, catalogue);
        let lists = crate::comm::group_by_rank(ranks.iter().map(|&rank| rank as usize).zip(0..));
        let outgoing: Vec<_> = lists
            .into_iter()
            .map(|(rank, cells)| (rank, packer.pack(&cells)))
            .collect();
        drop(self);
        let (mut arrived, mut node_of) = (Self::default(), FxHashMap::default());
        for (_, words) in comm.sparse_exchange(outgoing)? {
            arrived.unpack(&words, catalogue, &mut node_of);
        }
        arrived.check_size(comm).map(|()| arrived)
    }

    /// Collective.
    pub fn check_size(&self, comm: &Comm) -> Result<()> {
        let fits =
            check_count(self.node_ids.len(), "nodes").and(check_count(self.cells.len(), "cells"));
        comm.agree(fits.map_err(Into::into))
    }

    /// For each node that is wanted, those of the first `count` cells that have it.
    pub fn cells_at(&self, count: usize, is_wanted: &[bool]) -> Lists<u32> {
        let mut touches = Vec::new();
        for cell in 0..count {
            let wanted = self
                .cells
                .nodes(cell)
                .iter()
                .filter(|&&node| is_wanted[node as usize]);
            wanted.for_each(|&node| touches.push((node, cell as u32)));
        }
        Lists::collect(is_wanted.len(), || {
            touches.iter().map(|&(node, cell)| (node as usize, cell))
        })
    }
}
