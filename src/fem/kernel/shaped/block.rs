//! One coupling's entries among the element matrices.

use crate::fem::kernel::Coupling;

/// `N` by `N` entries, and the transposed ones that they stand for too, if there are any.
pub(super) struct Block<'a, V, const N: usize> {
    element: &'a mut [V],
    /// For the entries and their mirror images: the first, and the steps by row and by column.
    places: [[usize; 3]; 2],
    count: usize,
    pack: usize,
}

impl<'a, V: Copy, const N: usize> Block<'a, V, N> {
    /// Of the first of `count` interleaved packs of matrices with `size` rows.
    #[inline(always)]
    pub fn new(element: &'a mut [V], size: usize, count: usize, coupling: &Coupling) -> Self {
        let (row, column, width) = (&coupling.row, &coupling.column, size * count);
        assert!(count > 0 && size * width <= element.len());
        assert!(row.first_entry + (N - 1) * row.stride < size);
        assert!(column.first_entry + (N - 1) * column.stride < size);
        let place = |[down, across]: [usize; 2]| {
            let first = row.first_entry * down + column.first_entry * across;
            [first, row.stride * down, column.stride * across]
        };
        let has_image = coupling.is_mirrored || coupling.is_symmetric;
        let image = if has_image {
            [count, width]
        } else {
            [width, count]
        };
        Self {
            element,
            places: [place([width, count]), place(image)],
            count,
            pack: 0,
        }
    }

    #[inline(always)]
    pub fn turn_to(&mut self, pack: usize) {
        assert!(pack < self.count);
        self.pack = pack;
    }

    #[inline(always)]
    fn index(&self, side: usize, a: usize, b: usize) -> usize {
        assert!(a < N && b < N);
        let [first, down, across] = self.places[side];
        first + self.pack + a * down + b * across
    }

    #[inline(always)]
    pub fn get(&self, a: usize, b: usize) -> V {
        // SAFETY: `new` has checked the last row and column, and `turn_to` the pack.
        unsafe { *self.element.get_unchecked(self.index(0, a, b)) }
    }

    #[inline(always)]
    pub fn set(&mut self, a: usize, b: usize, value: V) {
        for side in 0..2 {
            let index = self.index(side, a, b);
            // SAFETY: as in `get`.
            unsafe { *self.element.get_unchecked_mut(index) = value };
        }
    }
}
