//! Values grouped by a small key, such as the entries of each row.

use super::numbering::ABSENT;
use crate::huge_pages;

#[derive(Debug)]
pub(super) struct Buckets<T = u32> {
    starts: Vec<usize>,
    values: Vec<T>,
}

impl Buckets {
    /// A counting sort, which keeps the order within a key. Absent keys are left out.
    pub fn new(keys: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let pairs = pairs.filter(|&(key, _)| key != ABSENT);
        let mut starts = vec![0; keys + 2];
        pairs
            .clone()
            .for_each(|(key, _)| starts[key as usize + 2] += 1);
        (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        let mut values = huge_pages::zeros(starts[keys + 1]);
        // Taking a place and storing there in one loop makes each load wait for the store before it.
        let (mut pairs, mut staged) = (pairs, [(0, 0); 256]);
        loop {
            let mut count = 0;
            for (staged, (key, value)) in staged.iter_mut().zip(pairs.by_ref()) {
                let next = &mut starts[key as usize + 1];
                *staged = (std::mem::replace(next, *next + 1), value);
                count += 1;
            }
            for &(place, value) in &staged[..count] {
                values[place] = value;
            }
            if count < staged.len() {
                break;
            }
        }
        Self { starts, values }
    }

    pub fn map<T>(self, convert: impl Fn(u32) -> T) -> Buckets<T> {
        let mut values = huge_pages::with_capacity(self.values.len());
        values.extend(self.values.into_iter().map(convert));
        Buckets {
            starts: self.starts,
            values,
        }
    }
}

impl<T> Buckets<T> {
    #[inline]
    pub fn get(&self, key: usize) -> &[T] {
        &self.values[self.starts[key]..self.starts[key + 1]]
    }
}
