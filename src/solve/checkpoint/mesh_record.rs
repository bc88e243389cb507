//! The record that tells whether a checkpoint belongs to a mesh.

use std::hash::Hasher;

use twox_hash::XxHash64;

use super::kind;
use super::reader::Record;
use super::writer::{Bytes, Rows, Writer};
use crate::Result;
use crate::comm::Op;
use crate::error::Refusal;
use crate::mesh::Mesh;

/// Of the largest coordinate. Generated meshes differ in their last bits between machines.
const TOLERANCE: f64 = 1e-12;

/// Collective.
pub(super) fn write(writer: &mut Writer<'_>, mesh: &Mesh) -> Result<()> {
    let head = Bytes::default()
        .integer(mesh.global_cell_count())
        .integer(digest(mesh)?);
    let (ids, values) = owned_nodes(mesh);
    writer.record_with_rows(
        kind::MESH,
        head,
        Rows {
            width: 3,
            ids,
            values,
        },
    )
}

/// Collective.
pub(super) fn check(record: &mut Record<'_, '_>, mesh: &Mesh) -> Result<()> {
    match difference(record, mesh)? {
        Some(difference) => Err(record.refuse(Refusal::OtherMesh(difference))),
        None => Ok(()),
    }
}

fn difference(record: &mut Record<'_, '_>, mesh: &Mesh) -> Result<Option<String>> {
    let (cells, saved_digest) = (record.integer()?, record.integer()?);
    let [3, nodes] = record.shape()? else {
        return Err(record.malformed("does not have three coordinates for each node"));
    };
    let (own_nodes, own_cells) = (mesh.global_node_count(), mesh.global_cell_count());
    if (nodes, cells) != (own_nodes, own_cells) {
        return Ok(Some(format!(
            "it has {nodes} nodes and {cells} cells, but this mesh has {own_nodes} and {own_cells}"
        )));
    }

    let (ids, coordinates) = owned_nodes(mesh);
    let mut saved = vec![0.0; coordinates.len()];
    if let Some(id) = record.rows(3, ids, &mut saved)? {
        return Ok(Some(format!("it has no node {id}")));
    }
    if saved_digest != digest(mesh)? {
        return Ok(Some("its cells have other ids or other nodes".into()));
    }

    let largest = coordinates
        .iter()
        .fold(0.0, |largest, x| x.abs().max(largest));
    let tolerance = TOLERANCE * mesh.comm().all_reduce_value(largest, Op::Max)?;
    let is_near = |index: usize| (saved[index] - coordinates[index]).abs() <= tolerance;
    let moved = (0..saved.len()).filter(|&index| !is_near(index));
    let moved = record.lowest(moved.map(|index| ids[index / 3]).min())?;
    Ok(moved.map(|id| format!("node {id} is in another place")))
}

fn owned_nodes(mesh: &Mesh) -> (&[u64], &[f64]) {
    let owned = mesh.owned_node_count();
    (
        &mesh.node_ids()[..owned],
        mesh.coordinates()[..owned].as_flattened(),
    )
}

/// A sum over the cells, so that their order and their ranks do not matter. Collective.
fn digest(mesh: &Mesh) -> Result<u64> {
    let cells = mesh
        .blocks()
        .iter()
        .flat_map(|block| block.ids().iter().zip(block.cells()));
    let hashes = cells.map(|(&id, nodes)| {
        let mut hasher = XxHash64::with_seed(0);
        let node_ids = nodes.iter().map(|&node| mesh.node_ids()[node as usize]);
        for word in [id, mesh.dim() as u64].into_iter().chain(node_ids) {
            hasher.write(&word.to_le_bytes());
        }
        hasher.finish()
    });
    // MPI does not promise that its own sums wrap.
    let sums = mesh
        .comm()
        .all_gather_vec(&[hashes.fold(0, u64::wrapping_add)])?;
    Ok(sums.into_iter().fold(0, u64::wrapping_add))
}
