//! Many short lists in one allocation.

/// One list for each key from 0 up.
pub(super) struct Lists<T> {
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Sorts pairs of key and item by counting, and keeps the order within a key. `pairs` is called
    /// twice and must yield the same both times.
    pub fn collect<I>(key_count: usize, pairs: impl Fn() -> I) -> Self
    where
        I: Iterator<Item = (usize, T)>,
    {
        let mut starts = vec![0; key_count + 1];
        pairs().for_each(|(key, _)| starts[key + 1] += 1);
        for key in 0..key_count {
            starts[key + 1] += starts[key];
        }
        let mut next = starts.clone();
        let mut items = vec![T::default(); starts[key_count]];
        pairs().for_each(|(key, item)| {
            items[next[key]] = item;
            next[key] += 1;
        });
        Self { starts, items }
    }

    pub fn get(&self, key: usize) -> &[T] {
        &self.items[self.starts[key]..self.starts[key + 1]]
    }

    pub fn get_mut(&mut self, key: usize) -> &mut [T] {
        &mut self.items[self.starts[key]..self.starts[key + 1]]
    }
}
