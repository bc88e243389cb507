//! Which of a rank's unknowns are coupled.

use sprs::{CsMatViewI, SpIndex};

use super::{Elements, check};
use crate::Result;
use crate::comm::Comm;

/// The couplings between a rank's unknowns, in local indices.
///
/// It is checked when a plan is built from it, so that all ranks learn of a fault.
#[derive(Clone, Debug, Default)]
pub struct Pattern {
    pub(super) elements: Vec<Elements>,
    /// Single entries as (row, column), in the order in which their values will be given.
    pub(super) entries: Vec<(u32, u32)>,
    shape: Option<(usize, usize)>,
}

impl Pattern {
    /// The stored entries of a square `sprs` matrix, explicit zeros included.
    ///
    /// [`Plan::reverse_add_matrix`](super::Plan::reverse_add_matrix) takes values in the order of
    /// that matrix's `data()`, whether it is stored by rows or by columns.
    pub fn from_sprs<N, I: SpIndex, P: SpIndex>(matrix: CsMatViewI<'_, N, I, P>) -> Self {
        let entries = matrix
            .iter()
            .map(|(_, (row, column))| (row.index() as u32, column.index() as u32));
        Self {
            entries: entries.collect(),
            shape: Some(matrix.shape()),
            ..Self::default()
        }
    }

    /// All couplings within each element. Add their matrices with an
    /// [`ElementMap`](super::ElementMap).
    pub fn from_elements(sets: &[Elements]) -> Self {
        Self {
            elements: sets.to_vec(),
            ..Self::default()
        }
    }

    pub(super) fn check(&self, comm: &Comm, local_len: usize) -> Result<()> {
        if let Some((rows, columns)) = self.shape {
            check::length(comm, "first dimension of the pattern", local_len, rows)?;
            check::length(comm, "second dimension of the pattern", local_len, columns)?;
        }
        check::fits_local("pattern entries", self.entries.len() as u64)?;
        self.elements
            .iter()
            .try_for_each(|set| set.check(comm, local_len))
    }
}
