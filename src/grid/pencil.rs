//! One rank's part of a grid, and its place in memory.

use std::array::from_fn;
use std::ops::Range;

use ndarray::{
    Array3, ArrayRef3, ArrayView3, ArrayViewMut3, Ix3, ShapeBuilder, Slice, StrideShape,
};

use super::decomposition::Decomposition;
use super::{Axis, ElementType, GridElement};
use crate::error::GridError;
use crate::{Result, huge_pages};

/// The most elements of any type that fit the address space.
const MOST_ELEMENTS: usize = isize::MAX as usize / ElementType::ComplexF64.bytes();

/// What a buffer has beside its interior, in X, Y, Z order. Along each axis it holds a low halo,
/// the interior, a high halo and padding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Margins {
    /// The width of each of the two halos.
    pub halo: [usize; 3],
    /// The unused layers at the end.
    pub padding: [usize; 3],
}

impl Margins {
    /// Halos, and no padding.
    pub fn halo(halo: [usize; 3]) -> Self {
        Self {
            halo,
            padding: [0; 3],
        }
    }
}

/// The part of a [`Grid`](super::Grid) that this rank holds when one axis is whole.
///
/// Its arrays are indexed by `[x, y, z]`. Along each axis, index `i` has the global coordinate
/// `start + i - halo`, where `start` is that of its [range](Self::ranges).
///
/// ```
/// use halofem::grid::{Axis, Grid, GridConfig, Margins};
///
/// let config = GridConfig::new([4, 3, 2]).with_process_grid([1, 1]);
/// let grid = Grid::new(&halofem::comm::Comm::serial(), config)?;
/// let pencil = grid.pencil(Axis::X).with_margins(Margins::halo([0, 1, 0]))?;
/// let heights = pencil.sample(|[_, y, _]| y as f64);
/// assert_eq!((heights.dim(), heights[[0, 3, 0]]), ((4, 5, 2), 2.0));
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pencil {
    pub(super) axis: Axis,
    pub(super) order: [Axis; 3],
    pub(super) margins: Margins,
    pub(super) decomposition: Decomposition,
    pub(super) rank: usize,
    ranges: [Range<usize>; 3],
}

/// A pencil's dimensions in the order of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PencilLayout {
    /// The axis of each dimension.
    pub order: [Axis; 3],
    /// The first global coordinates of the interior.
    pub lo: [isize; 3],
    /// The last ones, which are `lo - 1` in an empty part.
    pub hi: [isize; 3],
    /// The extents, with halos and padding.
    pub shape: [usize; 3],
}

impl Pencil {
    /// Without margins.
    pub(super) fn new(
        decomposition: Decomposition,
        rank: usize,
        axis: Axis,
        order: [Axis; 3],
    ) -> Self {
        Self {
            axis,
            order,
            margins: Margins::default(),
            decomposition,
            rank,
            ranges: decomposition.ranges(axis, decomposition.place_of(rank)),
        }
    }

    /// The same part in a buffer with these margins. If that is too large on any rank, it is an error on all.
    pub fn with_margins(&self, margins: Margins) -> Result<Self> {
        let mut extents = Axis::ALL.into_iter().map(|direction| {
            let (halo, padding) = (
                margins.halo[direction as usize],
                margins.padding[direction as usize],
            );
            let longest = self.decomposition.lengths(self.axis, direction)[1];
            longest
                .checked_add(halo.checked_mul(2)?)?
                .checked_add(padding)
        });
        match extents.try_fold(1, |len: usize, extent| len.checked_mul(extent?)) {
            Some(..=MOST_ELEMENTS) => Ok(Self {
                margins,
                ..self.clone()
            }),
            _ => {
                let why = format!(
                    "{:?} pencils with {margins:?} would not fit any memory",
                    self.axis
                );
                Err(GridError::invalid("size", why))
            }
        }
    }

    /// The axis that it spans.
    pub fn axis(&self) -> Axis {
        self.axis
    }

    /// Its halos and padding.
    pub fn margins(&self) -> Margins {
        self.margins
    }

    /// The global coordinates of its interior, in X, Y, Z order.
    pub fn ranges(&self) -> [Range<usize>; 3] {
        self.ranges.clone()
    }

    /// The shape of its arrays, margins included, in X, Y, Z order.
    pub fn extents(&self) -> [usize; 3] {
        let Margins { halo, padding } = self.margins;
        from_fn(|axis| self.ranges[axis].len() + 2 * halo[axis] + padding[axis])
    }

    /// The number of elements in its arrays, margins included.
    pub fn size(&self) -> usize {
        self.extents().iter().product()
    }

    /// Its dimensions from the fastest to the slowest, as Fortran lists them.
    pub fn fastest_first(&self) -> PencilLayout {
        self.layout(self.order)
    }

    /// Its dimensions from the slowest to the fastest, as a row-major array lists them.
    pub fn slowest_first(&self) -> PencilLayout {
        self.layout([2, 1, 0].map(|place| self.order[place]))
    }

    fn layout(&self, order: [Axis; 3]) -> PencilLayout {
        let ranges = order.map(|axis| &self.ranges[axis as usize]);
        PencilLayout {
            order,
            lo: ranges.map(|range| range.start as isize),
            hi: ranges.map(|range| range.end as isize - 1),
            shape: order.map(|axis| self.extents()[axis as usize]),
        }
    }

    /// A new array for it.
    pub fn zeros<T: GridElement>(&self) -> Array3<T> {
        Array3::from_shape_vec(self.shape(), huge_pages::zeros(self.size()))
            .expect("the shape is dense")
    }

    /// A new array whose interior holds a function of the global coordinates. Its margins are zero.
    pub fn sample<T: GridElement>(&self, mut value: impl FnMut([usize; 3]) -> T) -> Array3<T> {
        let (mut array, order) = (self.zeros(), self.slowest_first().order);
        let interior = array.slice_each_axis_mut(|axis| self.inside(axis.axis.0));
        for (index, element) in interior
            .permuted_axes(order.map(|axis| axis as usize))
            .indexed_iter_mut()
        {
            let mut coordinates = self.ranges().map(|range| range.start);
            for (axis, index) in order.into_iter().zip(<[usize; 3]>::from(index)) {
                coordinates[axis as usize] += index;
            }
            *element = value(coordinates);
        }
        array
    }

    /// The front of a flat buffer as its array.
    pub fn view<'a, T>(&self, buffer: &'a [T]) -> Result<ArrayView3<'a, T>> {
        self.check_len(buffer.len())?;
        Ok(ArrayView3::from_shape(self.shape(), buffer).expect("the buffer is long enough"))
    }

    /// The same, to write to.
    pub fn view_mut<'a, T>(&self, buffer: &'a mut [T]) -> Result<ArrayViewMut3<'a, T>> {
        self.check_len(buffer.len())?;
        Ok(ArrayViewMut3::from_shape(self.shape(), buffer).expect("the buffer is long enough"))
    }

    /// One of its arrays without the margins.
    pub fn interior<'a, T>(&self, array: &'a ArrayRef3<T>) -> Result<ArrayView3<'a, T>> {
        self.check_extents("array", array)?;
        Ok(array.slice_each_axis(|axis| self.inside(axis.axis.0)))
    }

    /// The same, to write to.
    pub fn interior_mut<'a, T>(&self, array: &'a mut ArrayRef3<T>) -> Result<ArrayViewMut3<'a, T>> {
        self.check_extents("array", array)?;
        Ok(array.slice_each_axis_mut(|axis| self.inside(axis.axis.0)))
    }

    fn inside(&self, axis: usize) -> Slice {
        let halo = self.margins.halo[axis];
        (halo..halo + self.ranges[axis].len()).into()
    }

    fn shape(&self) -> StrideShape<Ix3> {
        match self.size() {
            0 => self.extents().into(),
            _ => self.extents().strides(self.strides()),
        }
    }

    pub(super) fn strides(&self) -> [usize; 3] {
        dense_strides(self.extents(), self.order)
    }

    pub(super) fn check_len(&self, found: usize) -> Result<()> {
        let (rank, needed) = (self.rank, self.size());
        if found < needed {
            return Err(GridError::BufferTooShort {
                rank,
                needed,
                found,
            }
            .into());
        }
        Ok(())
    }

    pub(super) fn check_extents<T>(&self, what: &str, array: &ArrayRef3<T>) -> Result<()> {
        let (rank, expected, found) = (self.rank, self.extents(), array.dim().into());
        if found != expected {
            return Err(GridError::Shape {
                what: what.into(),
                rank,
                expected,
                found,
            }
            .into());
        }
        Ok(())
    }

    /// The array must be dense, and in this pencil's order.
    pub(super) fn check_array<T>(&self, what: &str, array: &ArrayRef3<T>) -> Result<()> {
        self.check_extents(what, array)?;
        let (rank, expected, found) = (
            self.rank,
            self.strides(),
            from_fn(|axis| array.strides()[axis]),
        );
        let differs =
            |axis: usize| array.shape()[axis] > 1 && found[axis] != expected[axis] as isize;
        if !array.is_empty() && (0..3).any(differs) {
            return Err(GridError::Strides {
                what: what.into(),
                rank,
                expected,
                found,
            }
            .into());
        }
        Ok(())
    }
}

/// In X, Y, Z order, of an array whose axes run from fastest to slowest in `order`.
pub(super) fn dense_strides(extents: [usize; 3], order: [Axis; 3]) -> [usize; 3] {
    let (mut strides, mut stride) = ([0; 3], 1);
    for axis in order {
        strides[axis as usize] = stride;
        stride *= extents[axis as usize];
    }
    strides
}
