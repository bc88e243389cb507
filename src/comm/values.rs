//! Blocking collectives that return their result.

use ndarray::{Array, ArrayBase, Data, Dimension};

use super::{Comm, Element, Op, normalise_axis};
use crate::Result;

impl Comm {
    /// Combines one value from each rank, on every rank. Collective.
    pub fn all_reduce_value<T: Element>(&self, value: T, op: Op) -> Result<T> {
        let mut result = [value];
        self.all_reduce(&[value], &mut result).op(op).run()?;
        Ok(result[0])
    }

    /// The sum of the lower ranks' values, which is zero on rank 0. Collective.
    pub fn offset<T: Element>(&self, value: T) -> Result<T> {
        let mut result = [T::default()];
        self.exclusive_scan(&[value], &mut result).run()?;
        Ok(result[0])
    }

    /// A new array with all ranks' arrays combined element by element. Collective.
    pub fn all_reduced<S: Data<Elem: Element>, D: Dimension>(
        &self,
        array: &ArrayBase<S, D>,
        op: Op,
    ) -> Result<Array<S::Elem, D>> {
        let mut result = Array::default(array.raw_dim());
        self.all_reduce(array, &mut result).op(op).run()?;
        Ok(result)
    }

    /// A new array with the ranks' arrays joined in rank order along an axis, on which their
    /// lengths may differ. Collective.
    pub fn all_gathered<S: Data<Elem: Element>, D: Dimension>(
        &self,
        array: &ArrayBase<S, D>,
        axis: isize,
    ) -> Result<Array<S::Elem, D>> {
        // A bad axis is reported by the second call, which tells the other ranks too.
        let (mut shape, index) = (array.raw_dim(), normalise_axis(axis, array.ndim()).ok());
        let counts = self.lengths(index.map_or(0, |index| shape[index]))?;
        index
            .into_iter()
            .for_each(|index| shape[index] = counts.iter().sum());
        let mut result = Array::default(shape);
        self.all_gather(array, &mut result)
            .axis(axis)
            .counts(counts)
            .run()?;
        Ok(result)
    }

    /// The ranks' slices, of any lengths, joined in rank order. Collective.
    pub fn all_gather_vec<T: Element>(&self, piece: &[T]) -> Result<Vec<T>> {
        let counts = self.lengths(piece.len())?;
        let mut whole = vec![T::default(); counts.iter().sum()];
        self.all_gather(piece, &mut whole).counts(counts).run()?;
        Ok(whole)
    }

    fn lengths(&self, own: usize) -> Result<Vec<usize>> {
        let mut lengths = vec![0; self.size()];
        self.all_gather(&[own], &mut lengths).run()?;
        Ok(lengths)
    }
}
