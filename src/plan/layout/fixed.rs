//! Taking fixed unknowns out of the global system.

use std::sync::Arc;

use super::names::Names;
use super::prescribed::{Recipe, Twin};
use super::{FieldLayout, Layout};
use crate::Result;
use crate::plan::check;
use crate::plan::numbering::{ABSENT, Numbering};

impl Layout {
    /// The same local vector, with these local unknowns fixed and the rest numbered again.
    ///
    /// An unknown that any rank fixes is fixed on all, and so are those tied to it. It keeps its
    /// place in the local vector, reads as 0 in a forward scatter, and adds to no row or column.
    /// Collective.
    pub fn with_fixed(&self, unknowns: &[u32]) -> Result<Self> {
        let (comm, old) = (&self.comm, &*self.numbering);
        comm.agree(check::indices(
            comm,
            "local unknown",
            unknowns,
            self.local_len(),
        ))?;
        let mut is_fixed = vec![false; old.row_count()];
        let rows = unknowns.iter().map(|&unknown| old.row_of[unknown as usize]);
        for row in rows.filter(|&row| row != ABSENT) {
            is_fixed[row as usize] = true;
        }
        let owned_len = old.owned_len();
        let notices = old.notify_owners(comm, |ghost| is_fixed[owned_len + ghost])?;
        for row in notices.into_iter().flat_map(|(_, rows)| rows) {
            is_fixed[row as usize] = true;
        }
        let twin = self
            .twin
            .clone()
            .unwrap_or_else(|| Twin::new(Recipe::Given(self.clone())));
        Ok(Self {
            twin: Some(twin),
            ..self.renumber(&is_fixed[..owned_len], &[])?
        })
    }

    /// The same rows, with the fixed unknowns dropped from the local vector, for kernels that work
    /// on free unknowns alone. Each field becomes a list of nodes of one component.
    pub fn free_only(&self) -> Self {
        let row_of = &self.numbering.row_of;
        let is_free = |&local: &usize| row_of[local] != ABSENT;
        let free = || (0..row_of.len()).filter(is_free);
        let mut end = 0;
        let fields = self.fields.iter().map(|field| {
            let nodes = field.range().filter(is_free).count();
            end += nodes;
            FieldLayout {
                first: end - nodes,
                components: 1,
                nodes,
                ..*field
            }
        });
        let position = |local| self.names.position(local).map_or(ABSENT, |at| at as u32);
        Self {
            comm: self.comm.clone(),
            twin: None,
            lineage: Arc::clone(&self.lineage),
            fields: fields.collect(),
            names: Arc::new(Names {
                parts: self.names.parts.clone(),
                positions: Some(free().map(position).collect()),
            }),
            numbering: Arc::new(Numbering {
                row_of: free().map(|local| row_of[local]).collect(),
                ..(*self.numbering).clone()
            }),
            is_primary: free().map(|local| self.is_primary[local]).collect(),
        }
    }
}
