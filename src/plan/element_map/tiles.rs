//! The places of element matrices among the values, for those who sum them elsewhere.

use super::ElementMap;
use crate::Result;
use crate::plan::numbering::ABSENT;

/// Where a piece of an element's matrix goes: all that couples two nodes, if the free unknowns of each
/// are all of its unknowns and a block, and otherwise one entry of that.
pub(crate) struct Tile {
    pub element: usize,
    /// The row's and the column's, among the element's nodes.
    pub nodes: [usize; 2],
    pub first_components: [usize; 2],
    pub shape: [usize; 2],
    /// The position of its first value, and the step from row to row.
    pub place: [usize; 2],
}

/// One of an element's nodes.
struct Node {
    first_entry: usize,
    first_unknown: usize,
    components: usize,
    is_whole: bool,
}

impl ElementMap {
    /// Visits the elements of a set in order. Entries of fixed unknowns are left out.
    pub(crate) fn for_each_tile(&self, set: usize, mut visit: impl FnMut(Tile)) -> Result<()> {
        let (sparsity, set) = (self.plan.sparsity()?, &self.sets[set]);
        let (blocks, row_of) = (&sparsity.blocks, &sparsity.numbering.row_of);
        let (size, mut nodes) = (set.elements.unknowns_each(), Vec::new());
        for element in 0..set.elements.len() {
            nodes.clear();
            let mut first_entry = 0;
            for (first_unknown, components) in set.elements.nodes(element as u32) {
                let (block, rows) = (
                    self.block_of[first_unknown],
                    &row_of[first_unknown..][..components],
                );
                let is_whole =
                    block != ABSENT && blocks.rows(block as usize).eq(rows.iter().copied());
                nodes.push(Node {
                    first_entry,
                    first_unknown,
                    components,
                    is_whole,
                });
                first_entry += components;
            }
            let irregular = set.irregular.binary_search(&(element as u32)).ok();
            let mut place = |[a, b]: [usize; 2], [i, j]: [usize; 2], shape| {
                let unknowns = [nodes[a].first_unknown + i, nodes[b].first_unknown + j];
                if unknowns
                    .iter()
                    .any(|&unknown| self.block_of[unknown] == ABSENT)
                {
                    return;
                }
                let [(block, row), (column_block, column)] = unknowns.map(|unknown| {
                    let block = self.block_of[unknown] as usize;
                    (block, row_of[unknown] - blocks.starts[block])
                });
                let offset = match irregular {
                    Some(at) => {
                        set.by_unknown[(at * size + nodes[a].first_entry + i) * size
                            + nodes[b].first_entry
                            + j]
                    }
                    None => set.by_node[(element * nodes.len() + a) * nodes.len() + b].into(),
                };
                let side = usize::from(column_block >= blocks.owned);
                visit(Tile {
                    element,
                    nodes: [a, b],
                    first_components: [i, j],
                    shape,
                    place: [
                        sparsity.position(block, row, side, offset + column),
                        sparsity.rows[block].stride[side] as usize,
                    ],
                });
            };
            for (a, row) in nodes.iter().enumerate() {
                for (b, column) in nodes.iter().enumerate() {
                    let [height, width] = [row.components, column.components];
                    if row.is_whole && column.is_whole {
                        place([a, b], [0, 0], [height, width]);
                    } else {
                        (0..height * width).for_each(|entry| {
                            place([a, b], [entry / width, entry % width], [1, 1])
                        });
                    }
                }
            }
        }
        Ok(())
    }
}
