//! A list of elements of one dimension and of any types.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::CellType;
use crate::huge_pages;

#[derive(Clone, Debug, Default)]
pub(super) struct Elements {
    types: Vec<CellType>,
    ids: Vec<u64>,
    /// The number of nodes of each element, as long as all have the same.
    width: usize,
    /// Empty until widths differ.
    starts: Vec<usize>,
    nodes: Vec<u32>,
}

impl Elements {
    pub fn len(&self) -> usize {
        self.types.len()
    }

    pub fn reserve(&mut self, cell_type: CellType, count: usize) {
        huge_pages::reserve(&mut self.types, count);
        huge_pages::reserve(&mut self.ids, count);
        huge_pages::reserve(&mut self.nodes, count * cell_type.node_count());
    }

    #[inline]
    pub fn push(&mut self, cell_type: CellType, id: u64, nodes: &[u32]) {
        debug_assert_eq!(nodes.len(), cell_type.node_count());
        self.note_starts(nodes.len(), 1);
        self.types.push(cell_type);
        self.ids.push(id);
        self.nodes.extend_from_slice(nodes);
    }

    /// Appends up to `count` elements, and returns how many. `next` fills in the nodes of one and
    /// gives its id, or gives `None` to stop.
    #[inline]
    pub fn extend_while(
        &mut self,
        cell_type: CellType,
        count: usize,
        mut next: impl FnMut(&mut [u32]) -> Option<u64>,
    ) -> usize {
        let (width, first_node) = (cell_type.node_count(), self.nodes.len());
        self.nodes.resize(first_node + count * width, 0);
        for nodes in self.nodes[first_node..].chunks_exact_mut(width) {
            let Some(id) = next(nodes) else { break };
            self.ids.push(id);
        }
        let added = self.ids.len() - self.len();
        self.nodes.truncate(first_node + added * width);
        if added > 0 {
            self.note_starts(width, added);
            self.types.resize(self.ids.len(), cell_type);
        }
        added
    }

    /// Places `count` more elements, which `types` does not list yet.
    #[inline]
    fn note_starts(&mut self, width: usize, count: usize) {
        let Some(last) = self.len().checked_sub(1) else {
            self.width = width;
            return;
        };
        if self.starts.is_empty() {
            if width == self.width {
                return;
            }
            self.starts = (0..=last).map(|element| element * self.width).collect();
        }
        let end = self.range(last).end;
        self.starts.extend((0..count).map(|k| end + k * width));
    }

    /// Where an element's nodes stand in the connectivity.
    #[inline]
    fn range(&self, element: usize) -> Range<usize> {
        if self.starts.is_empty() {
            return element * self.width..(element + 1) * self.width;
        }
        self.starts[element]..self.starts[element] + self.types[element].node_count()
    }

    pub fn types(&self) -> &[CellType] {
        &self.types
    }

    pub fn ids(&self) -> &[u64] {
        &self.ids
    }

    /// The nodes of all elements, one after another.
    pub fn connectivity(&self) -> &[u32] {
        &self.nodes
    }

    /// The nodes of this element and of all after it.
    pub fn connectivity_from(&self, element: usize) -> &[u32] {
        &self.nodes[self.range(element).start..]
    }

    #[inline]
    pub fn nodes(&self, element: usize) -> &[u32] {
        &self.nodes[self.range(element)]
    }

    #[inline]
    pub fn corners(&self, element: usize) -> &[u32] {
        &self.nodes(element)[..self.types[element].corner_count()]
    }

    /// The mean of the corners.
    pub fn centre(&self, element: usize, coordinates: &[[f64; 3]]) -> [f64; 3] {
        let corners = self.corners(element);
        let points = corners.iter().map(|&node| coordinates[node as usize]);
        let sum = points.fold([0.0; 3], |sum, x| [0, 1, 2].map(|k| sum[k] + x[k]));
        sum.map(|x| x / corners.len() as f64)
    }

    /// Changes the orientation of these elements.
    pub fn mirror(&mut self, elements: &[usize]) {
        let pairs = CellType::ALL.map(CellType::mirror_pairs);
        for &element in elements {
            let range = self.range(element);
            let nodes = &mut self.nodes[range];
            for &(a, b) in &pairs[self.types[element] as usize] {
                nodes.swap(a, b);
            }
        }
    }

    /// A copy of these elements, in this order.
    pub fn select(&self, elements: &[u32]) -> Self {
        // One array at a time, so that the scattered reads overlap.
        fn pick<T: Copy>(all: &[T], elements: &[u32]) -> Vec<T> {
            elements
                .iter()
                .map(|&element| all[element as usize])
                .collect()
        }
        let types = pick(&self.types, elements);
        let mut nodes = Vec::with_capacity(types.iter().map(|t| t.node_count()).sum());
        let mut starts = Vec::new();
        if self.starts.is_empty() {
            for &element in elements {
                nodes.extend_from_slice(self.nodes(element as usize));
            }
        } else {
            starts = pick(&self.starts, elements);
        }
        for (start, cell_type) in starts.iter_mut().zip(&types) {
            let old_start = std::mem::replace(start, nodes.len());
            nodes.extend_from_slice(&self.nodes[old_start..][..cell_type.node_count()]);
        }
        Self {
            types,
            ids: pick(&self.ids, elements),
            width: self.width,
            starts,
            nodes,
        }
    }

    /// For each element, the first that has the same nodes in any order.
    pub fn first_copies(&self) -> Vec<u32> {
        let mut sorted = self.nodes.clone();
        (0..self.len()).for_each(|element| sorted[self.range(element)].sort_unstable());
        let mut first = FxHashMap::with_capacity_and_hasher(self.len(), Default::default());
        (0..self.len())
            .map(|element| {
                *first
                    .entry(&sorted[self.range(element)])
                    .or_insert(element as u32)
            })
            .collect()
    }
}
