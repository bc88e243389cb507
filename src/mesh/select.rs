//! Groups chosen by position.

use super::catalogue::GroupHeader;
use super::facets::Facet;
use super::patch::{Member, Patch};
use super::{CellType, Mesh};
use crate::error::MeshError;
use crate::{Error, Result};

/// What [`Mesh::with_group`] chooses from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entities {
    /// Cells, by the mean of their corners.
    Cells,
    /// The facets that have only one cell, if all their corners pass.
    BoundaryFacets,
    /// All facets whose corners pass. One between two cells points out of that with the lower id.
    Facets,
    /// The edges of faces or solids whose two ends pass.
    Edges,
    /// Nodes.
    Nodes,
}

impl Mesh {
    /// The same mesh, with the same local numbers, and one more group. Collective.
    ///
    /// `is_in` is a test of position, which must give the same answer on all ranks. It is an error
    /// if nothing passes.
    pub fn with_group(
        &self,
        name: &str,
        entities: Entities,
        is_in: impl Fn([f64; 3]) -> bool,
    ) -> Result<Self> {
        let comm = self.comm();
        comm.confirm(&format!("choosing {entities:?} for group {name:?}"), Ok(()))?;
        let dim = match entities {
            Entities::Cells => self.dim(),
            Entities::BoundaryFacets | Entities::Facets => self.dim() - 1,
            Entities::Edges if self.dim() > 1 => 1,
            Entities::Edges => {
                return Err(
                    MeshError::invalid("the edges of a mesh of lines are its cells").into(),
                );
            }
            Entities::Nodes => 0,
        };
        if self
            .groups()
            .iter()
            .any(|group| (group.name(), group.dim()) == (name, dim))
        {
            return Err(MeshError::invalid(format!(
                "there is a group {name:?} of dimension {dim} already"
            ))
            .into());
        }
        let (mut draft, group) = (self.to_draft(), self.groups().len());
        draft
            .catalogue
            .groups
            .push(GroupHeader::new(name, dim, entities == Entities::Nodes));
        comm.agree(Error::catch(comm.rank(), || {
            let patch = &mut draft.patch;
            if entities == Entities::Cells {
                let chosen = patch
                    .centres()
                    .into_iter()
                    .zip(0..)
                    .filter(|&(centre, _)| is_in(centre));
                patch
                    .cell_groups
                    .extend(chosen.map(|(_, cell)| [cell, group as u32]));
                return Ok(());
            }
            let passes: Vec<_> = patch.coordinates.iter().map(|&x| is_in(x)).collect();
            if entities == Entities::Nodes {
                let chosen = patch
                    .node_ids
                    .iter()
                    .zip(passes)
                    .filter(|(_, passes)| *passes);
                draft.members.extend(
                    chosen.map(|(&id, _)| Member::new(group, CellType::Point1, None, [id])),
                );
            } else {
                let needs_boundary = entities == Entities::BoundaryFacets;
                let chosen = parts_of_cells(patch, dim, &passes, group).into_iter();
                draft
                    .members
                    .extend(chosen.map(|member| member.only_on_the_boundary(needs_boundary)));
            }
            Ok(())
        }))?;
        let mesh = draft.assemble(comm)?;
        mesh.groups()[group].check_complete().map(|()| mesh.clone())
    }
}

/// The facets or edges whose corners pass, once for each of their cells and with its id.
fn parts_of_cells(patch: &Patch, dim: usize, passes: &[bool], group: usize) -> Vec<Member> {
    let (mut members, mut parts_of) = (Vec::new(), CellType::ALL.map(|_| None));
    for (cell, &cell_type) in patch.cells.types().iter().enumerate() {
        let nodes = patch.cells.nodes(cell);
        for (part_type, places) in
            parts_of[cell_type as usize].get_or_insert_with(|| cell_type.parts(dim))
        {
            let corners = || {
                places[..part_type.corner_count()]
                    .iter()
                    .map(|&place| nodes[place])
            };
            if corners().all(|node| passes[node as usize])
                && Facet::new(&Vec::from_iter(corners())).is_some()
            {
                let ids = places
                    .iter()
                    .map(|&place| patch.node_ids[nodes[place] as usize]);
                members.push(Member::new(
                    group,
                    *part_type,
                    Some(patch.cells.ids()[cell]),
                    ids,
                ));
            }
        }
    }
    members
}
