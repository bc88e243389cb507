//! The facets that two groups of cells share.

use super::places::{corners, is_same_part, part_of};
use crate::Result;
use crate::comm::Clerks;
use crate::error::MeshError;
use crate::mesh::Mesh;
use crate::mesh::catalogue::{GroupHeader, lowest};
use crate::mesh::facets::Facet;
use crate::mesh::patch::Member;

impl Mesh {
    /// The same mesh, with the same local numbers, and a group of the facets that two groups of
    /// cells share. Their normals point from `first` into `second`. Collective.
    ///
    /// It is an error if the two have a cell in common, or share no facet.
    pub fn with_group_between(&self, name: &str, first: &str, second: &str) -> Result<Self> {
        let (comm, dim) = (self.comm(), self.dim() - 1);
        let call = format!("choosing group {name:?} between {first:?} and {second:?}");
        comm.confirm(&call, Ok(()))?;
        let cells = |name| self.complete_group(name, self.dim(), "cells");
        let bodies = [cells(first)?, cells(second)?];
        self.check_name_is_free(name, dim)?;
        let fault = |what: &str| {
            Err(MeshError::invalid(format!("groups {first:?} and {second:?} {what}")).into())
        };

        let mut draft = self.to_draft();
        let (patch, groups_of) = (&draft.patch, draft.patch.groups_of_cells());
        let is_in = |cell, body: usize| groups_of.get(cell).contains(&(bodies[body] as u32));
        let common = (0..patch.cells.len()).filter(|&cell| is_in(cell, 0) && is_in(cell, 1));
        let common = common.map(|cell| patch.cells.ids()[cell]).min();
        if let Some(cell) = lowest(comm, &[common])?[0] {
            return fault(&format!("overlap: both hold cell {cell}"));
        }

        let mut body_counts = vec![0_u8; self.node_ids().len()];
        for &node in bodies.iter().flat_map(|&body| self.groups()[body].nodes()) {
            body_counts[node as usize] += 1;
        }
        let (clerks, mut faces) = (Clerks::new(comm, patch.node_ids.len())?, Vec::new());
        let key = |face: &Member| Facet::new(corners(face)).map(|facet| facet.key);
        for cell in 0..patch.cells.len() {
            let Some(body) = (0..2).find(|&body| is_in(cell, body)) else {
                continue;
            };
            let is_in_both = |&at: &usize| body_counts[patch.cells.nodes(cell)[at] as usize] == 2;
            for (number, places) in patch.cells.types()[cell].facets().iter().enumerate() {
                if places.iter().all(is_in_both) {
                    let mut face = part_of(patch, cell, dim, number);
                    face.group = body as u32;
                    faces.extend(key(&face).map(|key| (clerks.of(key[0]), face)));
                }
            }
        }
        let mut faces: Vec<_> = comm.deliver(faces)?.collect();
        faces.sort_by_cached_key(key);

        let group = self.groups().len();
        for alike in faces.chunk_by(|a, b| key(a) == key(b)) {
            let of_body = |body| alike.iter().filter(move |face| face.group == body);
            for face in of_body(0) {
                for other in of_body(1).filter(|other| is_same_part(face, other)) {
                    let mut facet = *face;
                    (facet.group, facet.id) = (group as u32, face.id.min(other.id));
                    draft.members.push(facet);
                }
            }
        }
        let header = GroupHeader::new(name, dim, false);
        draft.catalogue.groups.push(header);
        let mesh = draft.assemble(comm)?;
        match mesh.groups()[group].global_member_count() {
            0 => fault("share no facet"),
            _ => Ok(mesh),
        }
    }
}
