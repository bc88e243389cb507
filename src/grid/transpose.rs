//! Moving values from the pencils of one axis to those of the next.

use ndarray::{Array3, ArrayRef3};

use super::agreement::agree;
use super::block::Block;
use super::carrier::Carrier;
use super::scratch::Scratch;
use super::transfer::Side;
use super::{Axis, Grid, GridElement, Pencil};
use crate::Result;
use crate::error::GridError;

impl Grid {
    /// Gives each cell of the output's interior the input's value at the same global coordinates. Collective.
    ///
    /// The axes must be X and Y, Y and Z, or the same. The input's margins are ignored, and the
    /// output's are unspecified afterwards. A bad argument on any rank is the same error on all,
    /// before anything is written.
    pub fn transpose<T: GridElement>(
        &self,
        from: &Pencil,
        input: &ArrayRef3<T>,
        to: &Pencil,
        output: &mut ArrayRef3<T>,
    ) -> Result<()> {
        let arrays =
            (from.check_array("input", input)).and_then(|()| to.check_array("output", output));
        self.admit::<T>("transpose", [from, to], arrays)?;
        let (input, output) = (
            side(input.as_ptr().cast_mut(), from),
            side(output.as_mut_ptr(), to),
        );
        // SAFETY: the arrays are borrowed, so they are apart, and they fit this grid's pencils.
        unsafe {
            self.shared
                .transfer(self.shared.take_scratch(), [input, output], false)
        }
    }

    /// The same into a new array. Collective.
    pub fn transposed<T: GridElement>(
        &self,
        from: &Pencil,
        input: &ArrayRef3<T>,
        to: &Pencil,
    ) -> Result<Array3<T>> {
        let mut output = to.zeros();
        self.transpose(from, input, to, &mut output)
            .map(|()| output)
    }

    /// The same within one flat buffer, which must hold the larger pencil. [`Pencil::view`] shows it
    /// as an array of either. Collective.
    pub fn transpose_in_place<T: GridElement>(
        &self,
        from: &Pencil,
        to: &Pencil,
        buffer: &mut [T],
    ) -> Result<()> {
        self.admit::<T>(
            "transpose in place",
            [from, to],
            check_holds_both([from, to], buffer.len()),
        )?;
        // SAFETY: the buffer is borrowed, and holds either pencil of this grid.
        unsafe {
            self.transfer_in_place(self.shared.take_scratch(), [from, to], buffer.as_mut_ptr())
        }
    }

    /// Collective.
    ///
    /// # Safety
    /// The pencils have been admitted, and the buffer is in the carrier's memory and holds either.
    pub(super) unsafe fn transfer_in_place<T: GridElement>(
        &self,
        scratch: Scratch<impl Carrier>,
        [from, to]: [&Pencil; 2],
        first: *mut T,
    ) -> Result<()> {
        let is_local = self.shared.cut_between(from.axis, to.axis).is_none();
        if is_local && (from.order, from.margins) == (to.order, to.margins) {
            self.shared.return_scratch(scratch);
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.shared
                .transfer(scratch, [side(first, from), side(first, to)], true)
        }
    }

    /// Collective.
    pub(super) fn admit<T: GridElement>(
        &self,
        name: &str,
        [from, to]: [&Pencil; 2],
        arrays: Result<()>,
    ) -> Result<()> {
        let check = || {
            self.check_pencil("input pencil", from)?;
            self.check_pencil("output pencil", to)?;
            if let (Axis::X, Axis::Z) | (Axis::Z, Axis::X) = (from.axis, to.axis) {
                return Err(GridError::invalid(
                    "transpose",
                    "between X and Z pencils, go through Y",
                ));
            }
            arrays
        };
        agree(
            &self.catch_up()?.comm,
            &(name, from.axis, to.axis, T::TYPE),
            check(),
        )
    }
}

pub(super) fn check_holds_both([from, to]: [&Pencil; 2], len: usize) -> Result<()> {
    if from.size() < to.size() { to } else { from }.check_len(len)
}

pub(super) fn side<T: Copy>(first: *mut T, pencil: &Pencil) -> Side<T> {
    Side {
        axis: pencil.axis,
        order: pencil.order,
        interior: Block::interior(first, pencil),
    }
}
