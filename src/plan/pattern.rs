//! Which of a rank's unknowns are coupled.

use sprs::{CsMatViewI, SpIndex};

use super::{Elements, check};
use crate::Result;
use crate::comm::Comm;
use crate::error::PlanError;

/// The couplings between a rank's unknowns, in local indices: elements, single entries or both.
///
/// Values for the single entries are given as one array, in the order in which the entries were
/// listed. Entries may come in any order, and repeated ones are summed.
///
/// A pattern is checked when a plan is built from it, so that all ranks learn of a fault.
///
/// ```
/// use halofem::plan::{Elements, ExchangePlan, Layout, Pattern, Plan};
///
/// let layout = Layout::from_ids(&halofem::comm::Comm::serial(), &[0, 1, 2])?;
/// let bars = Elements::new(layout.fields()[0], 2, [0, 1, 1, 2]);
/// let pattern = Pattern::from_elements(&[bars]).with_couplings([[0, 2]]);
/// assert_eq!(ExchangePlan::new(&layout, Some(&pattern))?.owned_nnz()?, 7 + 1);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Pattern {
    pub(super) elements: Vec<Elements>,
    /// As (row, column).
    pub(super) entries: Vec<(u32, u32)>,
    matrix: Option<Matrix>,
}

/// What there is to check of the matrix that a pattern came from.
#[derive(Clone, Debug)]
enum Matrix {
    Shaped([usize; 2]),
    Csr {
        rows: usize,
        last_column: Option<u64>,
    },
    Broken(String),
}

impl Pattern {
    /// The stored entries of a square `sprs` matrix, explicit zeros included, in the order of its
    /// `data()`, whether it is stored by rows or by columns.
    pub fn from_sprs<N, I: SpIndex, P: SpIndex>(matrix: CsMatViewI<'_, N, I, P>) -> Self {
        let entries = matrix
            .iter()
            .map(|(_, (row, column))| (row.index() as u32, column.index() as u32));
        Self {
            entries: entries.collect(),
            matrix: Some(Matrix::Shaped(matrix.shape().into())),
            ..Self::default()
        }
    }

    /// The entries of a CSR matrix, with indices of any integer type that count from 0.
    pub fn from_csr<P, I>(pointers: &[P], columns: &[I]) -> Self
    where
        P: Copy + TryInto<u64>,
        I: Copy + TryInto<u64>,
    {
        let (entries, matrix) =
            read_csr(pointers, columns).unwrap_or_else(|why| (Vec::new(), Matrix::Broken(why)));
        Self {
            entries,
            matrix: Some(matrix),
            ..Self::default()
        }
    }

    /// All couplings within each element. Add their matrices with an
    /// [`ElementLoop`](super::ElementLoop) or an [`ElementMap`](super::ElementMap).
    pub fn from_elements(sets: &[Elements]) -> Self {
        Self::default().with_elements(sets)
    }

    /// Also the couplings within these elements.
    #[must_use]
    pub fn with_elements(mut self, sets: &[Elements]) -> Self {
        self.elements.extend_from_slice(sets);
        self
    }

    /// Also these single entries, as `[row, column]`. A symmetric coupling needs both orders.
    ///
    /// Unless the pattern came from a matrix, the plan makes room for all components of the two
    /// nodes, which keeps the assembly of elements fast.
    #[must_use]
    pub fn with_couplings(mut self, entries: impl IntoIterator<Item = [u32; 2]>) -> Self {
        self.entries
            .extend(entries.into_iter().map(<(u32, u32)>::from));
        self
    }

    pub(super) fn is_matrix(&self) -> bool {
        self.matrix.is_some()
    }

    pub(super) fn check(&self, comm: &Comm, local_len: usize) -> Result<()> {
        let check_rows =
            |rows| check::length(comm, "first dimension of the pattern", local_len, rows);
        let check_index = |what, index| check::index(comm, what, index, local_len as u64);
        match self.matrix.clone() {
            None => {}
            Some(Matrix::Shaped([rows, columns])) => {
                check_rows(rows)?;
                check::length(comm, "second dimension of the pattern", local_len, columns)?;
            }
            Some(Matrix::Csr { rows, last_column }) => {
                check_rows(rows)?;
                last_column.map_or(Ok(()), |column| check_index("column", column))?;
            }
            Some(Matrix::Broken(why)) => {
                let rank = comm.rank();
                return Err(PlanError::BrokenCsr { why, rank }.into());
            }
        }
        check::fits_local("pattern entries", self.entries.len() as u64)?;
        let last = self
            .entries
            .iter()
            .map(|&(row, column)| row.max(column))
            .max();
        last.map_or(Ok(()), |last| check_index("local unknown", last.into()))?;
        self.elements
            .iter()
            .try_for_each(|set| set.check(comm, local_len))
    }
}

fn read_csr<P, I>(pointers: &[P], columns: &[I]) -> Result<(Vec<(u32, u32)>, Matrix), String>
where
    P: Copy + TryInto<u64>,
    I: Copy + TryInto<u64>,
{
    let pointer = |row: usize| {
        let value = pointers[row].try_into();
        value.map_err(|_| format!("row pointer {row} is negative"))
    };
    let rows = pointers
        .len()
        .checked_sub(1)
        .ok_or("it has no row pointers")?;
    let (first, last, count) = (pointer(0)?, pointer(rows)?, columns.len() as u64);
    if (first, last) != (0, count) {
        return Err(format!(
            "its row pointers run from {first} to {last}, not from 0 to the {count} columns"
        ));
    }
    let (mut entries, mut last_column) = (Vec::with_capacity(columns.len()), None);
    for row in 0..rows {
        let (start, end) = (pointer(row)?, pointer(row + 1)?);
        let columns = columns.get(start as usize..end as usize);
        let columns = columns
            .ok_or_else(|| format!("row {row} runs from {start} to {end} of {count} columns"))?;
        for &column in columns {
            let column: u64 = column
                .try_into()
                .map_err(|_| format!("row {row} has a negative column"))?;
            last_column = last_column.max(Some(column));
            entries.push((row as u32, column as u32));
        }
    }
    Ok((entries, Matrix::Csr { rows, last_column }))
}
