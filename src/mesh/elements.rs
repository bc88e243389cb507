//! A list of elements of one dimension and of any types.

use rustc_hash::FxHashMap;

use super::CellType;

#[derive(Clone, Debug, Default)]
pub(super) struct Elements {
    types: Vec<CellType>,
    ids: Vec<u64>,
    starts: Vec<usize>,
    nodes: Vec<u32>,
}

impl Elements {
    pub fn len(&self) -> usize {
        self.types.len()
    }

    pub fn reserve(&mut self, cell_type: CellType, count: usize) {
        self.types.reserve(count);
        self.ids.reserve(count);
        self.starts.reserve(count);
        self.nodes.reserve(count * cell_type.node_count());
    }

    #[inline]
    pub fn push(&mut self, cell_type: CellType, id: u64, nodes: &[u32]) {
        debug_assert_eq!(nodes.len(), cell_type.node_count());
        self.types.push(cell_type);
        self.ids.push(id);
        self.starts.push(self.nodes.len());
        self.nodes.extend_from_slice(nodes);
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

    #[inline]
    pub fn nodes(&self, element: usize) -> &[u32] {
        &self.nodes[self.starts[element]..][..self.types[element].node_count()]
    }

    #[inline]
    pub fn corners(&self, element: usize) -> &[u32] {
        &self.nodes[self.starts[element]..][..self.types[element].corner_count()]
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
            let nodes = &mut self.nodes[self.starts[element]..];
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
        let mut starts = pick(&self.starts, elements);
        let mut nodes = Vec::with_capacity(types.iter().map(|t| t.node_count()).sum());
        for (start, cell_type) in starts.iter_mut().zip(&types) {
            let old_start = std::mem::replace(start, nodes.len());
            nodes.extend_from_slice(&self.nodes[old_start..][..cell_type.node_count()]);
        }
        Self {
            types,
            ids: pick(&self.ids, elements),
            starts,
            nodes,
        }
    }

    /// For each element, the first that has the same nodes in any order.
    pub fn first_copies(&self) -> Vec<u32> {
        let range = |element: usize| {
            self.starts[element]..self.starts[element] + self.types[element].node_count()
        };
        let mut sorted = self.nodes.clone();
        (0..self.len()).for_each(|element| sorted[range(element)].sort_unstable());
        let mut first = FxHashMap::with_capacity_and_hasher(self.len(), Default::default());
        (0..self.len())
            .map(|element| {
                *first
                    .entry(&sorted[range(element)])
                    .or_insert(element as u32)
            })
            .collect()
    }
}
