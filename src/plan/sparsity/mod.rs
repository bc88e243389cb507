//! Where each matrix value is stored.

mod build;
mod graph;
mod reuse;

use std::ops::Range;
use std::sync::Arc;

use sprs::CsMat;

use super::Elements;
use super::numbering::{Blocks, Numbering};
use super::placement::Placement;
use crate::error::PlanError;
use crate::{Result, huge_pages};

/// The layout of a rank's matrix values.
///
/// The values are one array: the [diagonal block](Self::diagonal), the
/// [off-diagonal block](Self::off_diagonal), then the rows that this rank adds to but does not own.
/// The first two are the arrays of a PETSc AIJ matrix, so nothing is copied on the way there.
#[derive(Debug)]
pub struct Sparsity {
    id: u64,
    pub(super) numbering: Arc<Numbering>,
    pub(super) blocks: Blocks,
    /// If all owned blocks have the same.
    pub(super) owned_width: Option<u32>,
    /// The blocks that are columns here but are owned elsewhere, by ascending global index. Column
    /// `blocks.owned + i` is the `i`th of them.
    far: Vec<FarBlock>,
    /// The column of each ghost block.
    ghost_columns: Vec<u32>,
    /// The sorted columns of each block row, as CSR.
    column_starts: Vec<usize>,
    columns: Vec<u32>,
    pub(super) rows: Vec<RowPlace>,
    /// The ends of the three parts of the value array.
    ends: [usize; 3],
    /// Where the values of the pattern's single entries go, and how many there are.
    pub(super) entries: Placement,
    pub(super) entry_count: usize,
    /// The pattern's elements, by which an update tells what has changed.
    sets: Vec<Elements>,
    /// For each owned block, whether its row comes from those elements alone and has no far column.
    is_local: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct FarBlock {
    start: u64,
    width: u32,
}

/// Where a block row's values are, on each of two sides: the owned columns and the far ones.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RowPlace {
    pub start: [usize; 2],
    /// The length of each of its scalar rows.
    pub stride: [u32; 2],
}

/// The owned rows, restricted to the owned columns or to all others.
#[derive(Clone, Copy, Debug)]
pub struct RowBlock<'a> {
    sparsity: &'a Sparsity,
    side: usize,
}

impl Sparsity {
    /// A number that no other plan's sparsity has. Keep it with an array of values to tell when that
    /// is out of date: an update can move the entries and leave their count as it was.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The length of the value array.
    pub fn value_count(&self) -> usize {
        self.ends[2]
    }

    /// The number of entries in the owned rows.
    pub fn owned_nnz(&self) -> usize {
        self.ends[1]
    }

    /// The owned rows and columns. Its columns count from the start of the owned range.
    pub fn diagonal(&self) -> RowBlock<'_> {
        RowBlock {
            sparsity: self,
            side: 0,
        }
    }

    /// The rest of the owned rows. Its columns are global.
    pub fn off_diagonal(&self) -> RowBlock<'_> {
        RowBlock {
            sparsity: self,
            side: 1,
        }
    }

    /// The owned rows with global columns, and `value` of each entry's position.
    pub(super) fn to_csr(&self, value: impl Fn(usize) -> f64) -> CsMat<f64> {
        let (nnz, first_owned) = (self.owned_nnz(), self.numbering.owned.start);
        let (mut pointers, mut indices, mut data) =
            (vec![0], Vec::with_capacity(nnz), Vec::with_capacity(nnz));
        for (block, place) in self.rows[..self.blocks.owned].iter().enumerate() {
            let [near, far] =
                [0, 1].map(|side| self.scalar_columns(block, side).collect::<Vec<_>>());
            let below = far.partition_point(|&column| column < first_owned);
            for row in 0..self.blocks.width(block) as usize {
                let start = |side: usize| place.start[side] + row * place.stride[side] as usize;
                let far = far.iter().copied().zip(start(1)..);
                let near = near
                    .iter()
                    .map(|column| column + first_owned)
                    .zip(start(0)..);
                for (column, position) in far.clone().take(below).chain(near).chain(far.skip(below))
                {
                    indices.push(column as usize);
                    data.push(value(position));
                }
                pointers.push(indices.len());
            }
        }
        CsMat::new(
            (
                self.numbering.owned_len(),
                self.numbering.global_size as usize,
            ),
            pointers,
            indices,
            data,
        )
    }

    /// The position of a value. The column is given by its block's `offset` in the row.
    #[inline]
    pub(super) fn position(&self, block: usize, row: u32, side: usize, offset: u32) -> usize {
        let RowPlace { start, stride } = &self.rows[block];
        start[side] + row as usize * stride[side] as usize + offset as usize
    }

    /// The positions of a block row's values on one side.
    #[inline]
    pub(super) fn row_values(&self, block: usize, side: usize) -> Range<usize> {
        let RowPlace { start, stride } = &self.rows[block];
        start[side]..start[side] + stride[side] as usize * self.blocks.width(block) as usize
    }

    /// The stretches of values that consecutive block rows fill.
    #[inline]
    pub(super) fn values_of(
        &self,
        Range { start, end }: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> {
        let border = self.blocks.owned.clamp(start, end);
        let stretch = |first: usize, end: usize, [from, to]: [usize; 2]| {
            (first < end).then(|| self.rows[first].start[from]..self.row_values(end - 1, to).end)
        };
        let stretches = [
            stretch(start, border, [0, 0]),
            stretch(start, border, [1, 1]),
            stretch(border, end, [0, 1]),
        ];
        stretches
            .into_iter()
            .flatten()
            .filter(|values| !values.is_empty())
    }

    pub(super) fn column_count(&self) -> usize {
        self.blocks.owned + self.far.len()
    }

    /// The column of a block that this rank holds.
    #[inline]
    pub(super) fn column_of(&self, block: u32) -> u32 {
        (block as usize)
            .checked_sub(self.blocks.owned)
            .map_or(block, |ghost| self.ghost_columns[ghost])
    }

    /// Each column of a block row, with its offset within a scalar row of its side.
    pub(super) fn offsets(&self, block: usize) -> impl Iterator<Item = (u32, u32)> {
        let (near, far) = self.by_side(self.row_columns(block));
        let [near, far] = [near, far].map(|columns| {
            let mut end = 0;
            columns.iter().map(move |&column| {
                let offset = end;
                end += self.column_width(column);
                (column, offset)
            })
        });
        near.chain(far)
    }

    #[inline]
    fn side(&self, column: u32) -> usize {
        usize::from(column as usize >= self.blocks.owned)
    }

    /// Few of a row's sorted columns are far, if any.
    #[inline]
    fn by_side<'a>(&self, columns: &'a [u32]) -> (&'a [u32], &'a [u32]) {
        let far = columns
            .iter()
            .rev()
            .take_while(|&&column| self.side(column) == 1);
        columns.split_at(columns.len() - far.count())
    }

    #[inline]
    pub(super) fn row_columns(&self, block: usize) -> &[u32] {
        &self.columns[self.column_starts[block]..self.column_starts[block + 1]]
    }

    #[inline]
    fn column_width(&self, column: u32) -> u32 {
        match (column as usize).checked_sub(self.blocks.owned) {
            Some(far) => self.far[far].width,
            None => self.blocks.width(column as usize),
        }
    }

    /// A block row's scalar columns on one side, numbered as [`RowBlock`] says.
    fn scalar_columns(&self, block: usize, side: usize) -> impl Iterator<Item = u64> {
        let (near, far) = self.by_side(self.row_columns(block));
        [near, far][side].iter().flat_map(move |&column| {
            let start = self.first_of(column);
            start..start + u64::from(self.column_width(column))
        })
    }

    #[inline]
    fn first_of(&self, column: u32) -> u64 {
        match (column as usize).checked_sub(self.blocks.owned) {
            Some(far) => self.far[far].start,
            None => u64::from(self.blocks.starts[column as usize]),
        }
    }
}

impl RowBlock<'_> {
    /// This block's part of the value array.
    pub fn values(&self) -> Range<usize> {
        let ends = &self.sparsity.ends;
        [0, ends[0]][self.side]..ends[self.side]
    }

    /// Row pointers and sorted columns, in the integer type that a solver wants.
    pub fn csr<I: TryFrom<u64> + Copy + Default>(&self) -> Result<(Vec<I>, Vec<I>)> {
        let Self { sparsity, side } = *self;
        let convert = |count: u64| I::try_from(count).unwrap_or_default();
        for (what, count) in [
            ("unknowns", sparsity.numbering.global_size),
            ("matrix entries on one rank", self.values().len() as u64),
        ] {
            I::try_from(count).map_err(|_| PlanError::TooLarge {
                what: what.into(),
                count,
                bits: 8 * size_of::<I>(),
            })?;
        }
        let mut pointers = Vec::with_capacity(sparsity.numbering.owned_len() + 1);
        let mut columns = huge_pages::with_capacity(self.values().len());
        pointers.push(convert(0));
        for block in 0..sparsity.blocks.owned {
            let start = columns.len();
            match (
                side,
                sparsity.rows[block].stride[side] as usize,
                sparsity.owned_width,
            ) {
                (_, 0, _) => {}
                (0, len, Some(1)) => {
                    let row = sparsity.row_columns(block)[..len].iter();
                    columns.extend(row.map(|&column| convert(column.into())));
                }
                _ => (sparsity.scalar_columns(block, side))
                    .for_each(|column| columns.push(convert(column))),
            }
            let first_row = start..columns.len();
            pointers.push(convert(columns.len() as u64));
            for _ in 1..sparsity.blocks.width(block) {
                columns.extend_from_within(first_row.clone());
                pointers.push(convert(columns.len() as u64));
            }
        }
        Ok((pointers, columns))
    }
}
