//! From a whole mesh to its parts, and from parts to other parts.

use std::path::Path;

use super::assemble::Draft;
use super::catalogue::{Catalogue, Columns, GroupHeader};
use super::patch::{Member, Patch};
use super::{CellBlock, DataArray, Mesh, MeshData, Partition};
use crate::comm::Comm;
use crate::error::MeshError;
use crate::{Error, Result};

impl Mesh {
    /// Reads a file on rank 0, as [`MeshData::read`] does, and distributes it with the default
    /// [`Partition`]. Collective.
    pub fn read(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = comm.broadcast_serialized(Some(&path.display().to_string()), 0)?;
        let mesh = Self::distribute(comm, || MeshData::read(path), Partition::default());
        mesh.map_err(|error| match error {
            Error::Mesh(fault @ MeshError::Tangled { .. }) => MeshError::InFile {
                path: name,
                line: None,
                offset: None,
                fault: Box::new(fault),
            }
            .into(),
            other => other,
        })
    }

    /// Calls `make` on rank 0 only, checks and orients the cells, drops the nodes that no cell
    /// uses, and gives each rank its part. A rank may get no cells. Collective.
    pub fn distribute(
        comm: &Comm,
        make: impl FnOnce() -> Result<MeshData>,
        partition: Partition<'_>,
    ) -> Result<Self> {
        let make = || {
            let mut data = make()?;
            data.check_and_orient().map_err(|defect| defect.error)?;
            DataArray::check_all(&data.point_data, data.coordinates.len())?;
            DataArray::check_all(&data.cell_data, data.cell_count())?;
            Ok(data.into_draft())
        };
        let mut draft = comm.agree(match comm.rank() {
            0 => Error::catch(0, make),
            _ => Ok(Draft::default()),
        })?;
        draft.catalogue = comm.broadcast_serialized(Some(&draft.catalogue), 0)?;
        partition.apply(comm, draft)?.assemble(comm)
    }

    /// The same mesh, cut anew. The partition's lists go through the blocks in their order.
    /// Collective.
    pub fn repartition(&self, partition: Partition<'_>) -> Result<Self> {
        partition
            .apply(self.comm(), self.to_draft())?
            .assemble(self.comm())
    }

    /// The same mesh with so many layers of [ghost cells](Self::ghost_blocks) on each rank. A layer
    /// is all cells that share a node with those before it. Own cells and their nodes keep their
    /// local numbers. Collective.
    pub fn with_ghost_layers(&self, layers: usize) -> Result<Self> {
        self.comm()
            .confirm(&format!("adding {layers} ghost layers"), Ok(()))?;
        let mut draft = self.to_draft();
        draft.catalogue.ghost_layers = layers;
        draft.assemble(self.comm())
    }

    /// This rank's own cells, through the blocks in their order, with the nodes' local numbers.
    pub(super) fn to_draft(&self) -> Draft {
        let (ids, node_count) = (self.node_ids(), self.0.on_seam.len());
        let mut patch = Patch {
            node_ids: ids[..node_count].to_vec(),
            coordinates: self.coordinates()[..node_count].to_vec(),
            point_rows: Columns::join(self.point_data(), node_count),
            cell_rows: Columns::join(
                self.cell_data(),
                self.blocks().iter().map(CellBlock::len).sum(),
            ),
            ..Patch::default()
        };
        for (index, block) in self.blocks().iter().enumerate() {
            let first = patch.cells.len() as u32;
            for (group, number) in self.groups().iter().zip(0..) {
                patch
                    .cell_groups
                    .extend(group.cells(index).iter().map(|cell| [first + cell, number]));
            }
            patch.cells.reserve(block.cell_type(), block.len());
            for (nodes, &id) in block.cells().zip(block.ids()) {
                patch.cells.push(block.cell_type(), id, nodes);
            }
        }
        let (mut members, mut marks) = (Vec::new(), Vec::new());
        for (number, group) in self.groups().iter().enumerate() {
            for block in group.blocks() {
                members.extend(block.cells().zip(block.ids()).map(|(nodes, &id)| {
                    let nodes = nodes.iter().map(|&node| ids[node as usize]);
                    Member::new(number, block.cell_type(), Some(id), nodes)
                }));
            }
            // The members that were dropped may have had nodes that are still there.
            if group.detached_member_count() > 0 {
                marks.extend(
                    group
                        .nodes()
                        .iter()
                        .map(|&node| [ids[node as usize], number as u64]),
                );
            }
        }
        Draft {
            catalogue: self.0.catalogue.clone(),
            patch,
            members,
            marks,
            is_untangled: true,
        }
    }
}

impl MeshData {
    /// The cells must have been checked.
    pub(super) fn into_draft(mut self) -> Draft {
        let dim = self.dim();
        let header = |group: &super::data::GroupData| {
            GroupHeader::new(&group.name, group.dim, group.is_node_set)
        };
        let catalogue = Catalogue {
            dim,
            space_dim: self.space_dim(&self.used_nodes()),
            groups: self.groups.iter().map(header).collect(),
            point_arrays: Columns::of(&self.point_data),
            cell_arrays: Columns::of(&self.cell_data),
            ..Catalogue::default()
        };
        let (mut members, mut cell_groups) = (Vec::new(), Vec::new());
        for (number, group) in self.groups.iter().enumerate() {
            if group.dim == dim {
                cell_groups.extend(group.members.iter().map(|&cell| [cell, number as u32]));
                continue;
            }
            let elements = &self.elements[group.dim];
            members.extend(
                group
                    .members
                    .iter()
                    .map(|&member| member as usize)
                    .map(|member| {
                        let nodes = elements
                            .nodes(member)
                            .iter()
                            .map(|&node| self.node_ids[node as usize]);
                        Member::new(
                            number,
                            elements.types()[member],
                            Some(elements.ids()[member]),
                            nodes,
                        )
                    }),
            );
        }
        let patch = Patch {
            point_rows: Columns::join(&self.point_data, self.node_ids.len()),
            cell_rows: Columns::join(&self.cell_data, self.cell_count()),
            cells: std::mem::take(&mut self.elements[dim]),
            node_ids: self.node_ids,
            coordinates: self.coordinates,
            cell_groups,
        };
        Draft {
            catalogue,
            patch,
            members,
            ..Draft::default()
        }
    }
}
