//! The ids of the nodes or elements of one instance, and how those of all become unique.

use crate::mesh::id_index::IdIndex;

pub(super) struct Numbering {
    /// The position in the model of the first node or element.
    start: u32,
    index: IdIndex,
    sorted: Vec<u64>,
    /// What turns an id of the file into one of the mesh.
    pub offset: u64,
}

impl Numbering {
    /// Fails with the place in `ids` of the first that is a repeat.
    pub fn new(start: usize, mut ids: Vec<u64>) -> Result<Self, usize> {
        let index = IdIndex::new(&ids)?;
        ids.sort_unstable();
        Ok(Self {
            start: start as u32,
            index,
            sorted: ids,
            offset: 0,
        })
    }

    pub fn len(&self) -> usize {
        self.sorted.len()
    }

    pub fn position(&self, id: u64) -> Option<u32> {
        Some(self.start + self.index.position(id)?)
    }

    /// Appends the positions of the ids in a range that exist. Returns how many it had to try, which
    /// is no more than the range or the instance has.
    pub fn select(&self, first: u64, last: u64, step: u64, positions: &mut Vec<u32>) -> usize {
        let from_first = &self.sorted[self.sorted.partition_point(|&id| id < first)..];
        let within = &from_first[..from_first.partition_point(|&id| id <= last)];
        let steps = (last - first) / step;
        if steps < within.len() as u64 {
            positions.extend((0..=steps).filter_map(|k| self.position(first + k * step)));
            return steps as usize + 1;
        }
        let on_step = within
            .iter()
            .filter(|&id| (id - first).is_multiple_of(step));
        positions.extend(on_step.filter_map(|&id| self.position(id)));
        within.len()
    }
}

/// If any two instances share an id, gives them offsets of 0, 1, 2, ... times a power of ten.
pub(super) fn make_unique(mut numberings: Vec<&mut Numbering>) {
    numberings.retain(|numbering| numbering.len() > 0);
    if numberings.len() < 2 {
        return;
    }
    let ids: Vec<_> = (numberings.iter())
        .flat_map(|numbering| numbering.sorted.iter().copied())
        .collect();
    if IdIndex::new(&ids).is_err() {
        let stride = power_of_ten_above(ids.into_iter());
        for (numbering, k) in numberings.into_iter().zip(0..) {
            numbering.offset = k * stride;
        }
    }
}

pub(super) fn power_of_ten_above(ids: impl Iterator<Item = u64>) -> u64 {
    10_u64.pow(ids.fold(1, u64::max).ilog10() + 1)
}
