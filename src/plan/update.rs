//! A new plan for the same owned rows.

use super::shared::{Shared, Source};
use super::{Layout, Pattern, PlanKind, allreduce, check, exchange};
use crate::Result;
use crate::error::PlanError;

impl Shared {
    /// Without a layout, the local vector stays as it is. The new plan shares this one's
    /// communicator, of which MPI has only a few thousand. Collective.
    pub(super) fn update(
        &self,
        layout: Option<&Layout>,
        pattern: Option<&Pattern>,
    ) -> Result<Self> {
        let comm = &self.comm;
        let (kind, own_layout) = match &self.source {
            Source::Layout(kind, layout) => (*kind, Some(layout)),
            Source::Replicated(..) => (PlanKind::Allreduce, None),
        };
        let seat = |comm: &crate::comm::Comm| (comm.rank(), comm.size());
        comm.agree(match layout {
            Some(layout) if seat(layout.comm()) != seat(comm) => {
                Err(check::invalid(comm, "layout", "it belongs to other ranks"))
            }
            _ => Ok(()),
        })?;
        let earlier = self.matrix.as_ref().map(|(sparsity, _)| sparsity);
        let new = match (layout.or(own_layout), kind) {
            (Some(layout), PlanKind::Exchange) => {
                exchange::build(comm.clone(), layout, pattern, earlier)
            }
            (Some(layout), _) => {
                allreduce::build::from_layout(comm.clone(), layout, pattern, earlier)
            }
            (None, _) => allreduce::build::replicated(
                comm.clone(),
                self.callers_comm(),
                self.global_size,
                pattern,
            ),
        }?;
        let new = comm.agree(if new.owned == self.owned {
            Ok(new)
        } else {
            Err(PlanError::RowsChanged {
                old: self.owned.clone(),
                new: new.owned,
                rank: comm.rank(),
            }
            .into())
        })?;
        if let Some(layout) = layout
            && comm.any(!own_layout.is_some_and(|own| own.shares_rows_with(layout)))?
            && layout.digest()? != own_layout.map_or(Ok(0), Layout::digest)?
        {
            return Err(PlanError::Renumbered.into());
        }
        Ok(new)
    }
}
