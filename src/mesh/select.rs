//! Groups chosen by position.

use nalgebra::{Vector2, Vector3};
use smallvec::SmallVec;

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
    /// All facets whose corners pass. One between two cells points towards +x or, if it is
    /// parallel to x, towards +y and then +z. So a plane has one normal, but a closed surface has not.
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
        self.check_name_is_free(name, dim)?;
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
                let member = |(cell_type, id, mut nodes): (_, _, Vec<u32>)| {
                    point_forwards(patch, cell_type, &mut nodes);
                    let ids = nodes.iter().map(|&node| patch.node_ids[node as usize]);
                    Member::new(group, cell_type, Some(id), ids)
                        .only_on_the_boundary(needs_boundary)
                };
                draft
                    .members
                    .extend(parts_of_cells(patch, dim, &passes, needs_boundary).map(member));
            }
            Ok(())
        }))?;
        let mesh = draft.assemble(comm)?;
        mesh.groups()[group].check_complete().map(|()| mesh.clone())
    }

    pub(super) fn check_name_is_free(&self, name: &str, dim: usize) -> Result<()> {
        let mut groups = self.groups().iter();
        if groups.any(|group| (group.name(), group.dim()) == (name, dim)) {
            let reason = format!("there is a group {name:?} of dimension {dim} already");
            return Err(MeshError::invalid(reason).into());
        }
        Ok(())
    }
}

/// The facets or edges whose corners pass, each with the lowest id of its cells here.
fn parts_of_cells(
    patch: &Patch,
    dim: usize,
    passes: &[bool],
    needs_boundary: bool,
) -> impl Iterator<Item = (CellType, u64, Vec<u32>)> {
    let (cells, mut found) = (&patch.cells, Vec::new());
    let part = move |cell: u32, part: u8| {
        let (part_type, places) = &cells.types()[cell as usize].parts(dim)[usize::from(part)];
        (
            *part_type,
            places
                .iter()
                .map(move |&place| cells.nodes(cell as usize)[place]),
        )
    };
    for (cell_type, cell) in cells.types().iter().zip(0..) {
        for number in 0..cell_type.parts(dim).len() as u8 {
            let (part_type, nodes) = part(cell, number);
            let mut nodes: SmallVec<[_; 9]> = nodes.collect();
            let corners = &nodes[..part_type.corner_count()];
            if Facet::new(corners).is_some() && corners.iter().all(|&node| passes[node as usize]) {
                // Next to a crack's front, its two faces may differ in any one node alone.
                nodes.sort_unstable();
                nodes.dedup();
                let mut key = [u32::MAX; 9];
                key[..nodes.len()].copy_from_slice(&nodes);
                found.push((key, cell, number));
            }
        }
    }
    found.sort_unstable_by_key(|&(key, cell, _)| (key, cells.ids()[cell as usize]));
    let copies = found.chunk_by(|a, b| a.0 == b.0);
    let wanted: Vec<_> = copies
        .filter(|copies| !needs_boundary || copies.len() == 1)
        .map(|copies| copies[0])
        .collect();
    wanted.into_iter().map(move |(_, cell, number)| {
        let (part_type, nodes) = part(cell, number);
        (part_type, cells.ids()[cell as usize], nodes.collect())
    })
}

/// Winds a facet by its place alone, so that those of one plane agree whatever their cells' ids.
fn point_forwards(patch: &Patch, cell_type: CellType, nodes: &mut [u32]) {
    let x = |corner: usize| Vector3::from(patch.coordinates[nodes[corner] as usize]);
    let normal = match cell_type.corner_count() {
        1 => return,
        2 if (x(1) - x(0)).xy() == Vector2::zeros() => x(1) - x(0),
        2 => (x(1) - x(0)).cross(&Vector3::z()),
        corners => (x(2) - x(0)).cross(&(x(corners - 1) - x(1))),
    };
    let leading = normal
        .iter()
        .find(|component| component.abs() > 1e-6 * normal.norm());
    if leading.is_some_and(|&component| component < 0.0) {
        cell_type
            .mirror_pairs()
            .into_iter()
            .for_each(|(a, b)| nodes.swap(a, b));
    }
}
