//! Pairing the facets of an interface's two sides, and holding copies of the second side's nodes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Model;
use super::facet::Facet;
use super::matching::{self, Side, Spot};
use super::piece::Piece;
use super::region::Place;
use crate::Result;
use crate::error::ModelError;
use crate::mesh::Mesh;
use crate::plan::{FieldLayout, Layout};

/// All interfaces of a model on this rank, which has the facets of their first sides.
#[derive(Debug)]
pub(super) struct Interfaces {
    /// For each interface and block, the copy that faces each node of each facet.
    facing: Vec<(Place, Vec<Arc<[u32]>>)>,
    /// Where each field's copies are in the local vector. A global unknown is its own.
    pub copies: Vec<FieldLayout>,
}

impl Interfaces {
    /// Also returns the layout with the copies at its end. Collective.
    pub fn new<const D: usize>(model: &Model<D>, mut layout: Layout) -> Result<(Self, Layout)> {
        let names = &model.names;
        let places = model.places();
        let (mut ids, mut copy_of, mut facing) = (Vec::new(), FxHashMap::default(), Vec::new());
        for place in places {
            let Place::Between(sides) = &place else {
                continue;
            };
            let mut copy = |id: u64| {
                *copy_of.entry(id).or_insert_with(|| {
                    ids.push(id);
                    ids.len() as u32 - 1
                })
            };
            let blocks = facing_ids(&names.mesh, sides)?.into_iter();
            let blocks = blocks.map(|ids| ids.into_iter().map(&mut copy).collect());
            let blocks = blocks.collect();
            facing.push((place, blocks));
        }
        let mut copies = layout.fields().to_vec();
        for (copies, info) in copies.iter_mut().zip(&names.fields) {
            if !facing.is_empty() && !info.is_global() {
                (layout, *copies) = layout.with_ghosts(*copies, &ids)?;
            }
        }
        Ok((Self { facing, copies }, layout))
    }

    /// The copies that face a piece's nodes, if it is of an interface.
    pub fn facing(&self, piece: &Piece) -> Result<Option<Arc<[u32]>>> {
        let Place::Between(_) = piece.place else {
            return Ok(None);
        };
        match self.facing.iter().find(|(place, _)| *place == piece.place) {
            Some((_, blocks)) => Ok(Some(Arc::clone(&blocks[piece.block]))),
            None => Err(ModelError::invalid(format!(
                "the model has no term on {}",
                piece.place
            ))),
        }
    }
}

/// For each block of the first side, the id of the node that faces each of its facets' nodes.
/// Collective.
fn facing_ids(mesh: &Mesh, names: &[String; 2]) -> Result<Vec<Vec<u64>>> {
    let facets =
        |group| Facet::all_of(mesh, group).map(|all| Vec::from_iter(all.map(|(facet, _)| facet)));
    let (comm, first, second) = (mesh.comm(), facets(&names[0])?, facets(&names[1])?);
    let side = |at: usize, facets: &[Facet]| Side {
        name: &names[at],
        spots: (facets.iter().zip((comm.rank() as u64) << 32..))
            .map(|(facet, tag)| spot(facet, tag))
            .collect(),
    };
    let tags = matching::coincident(mesh, &side(0, &first), &side(1, &second))?;
    let questions = tags
        .iter()
        .map(|&[_, tag]| ((tag >> 32) as usize, tag as u32));
    let partners = comm.ask(questions, |index| second[index as usize])?;

    let (mut ids, mut fault) = (Vec::new(), None);
    for (facet, partner) in first.iter().zip(&partners) {
        let start = ids.len();
        ids.extend(
            facet
                .positions()
                .iter()
                .map(|&position| nearest(partner, position)),
        );
        let is_whole = partner.nodes().all(|(id, _)| ids[start..].contains(&id));
        if !(is_whole && facet.ids().len() == partner.ids().len()) {
            fault = Some(fault.unwrap_or(u64::MAX).min(facet.lowest_id()));
        }
    }
    let mismatch = |node| {
        let [first, second] = names;
        let why = format!(
            "the facets of \"{first}\" and \"{second}\" at node {node} have different nodes"
        );
        (node, ModelError::invalid(why))
    };
    super::agree_by_id(comm, fault.map(mismatch))?;
    let mut ids = ids.into_iter();
    let blocks = mesh.group(&names[0])?.blocks().iter();
    Ok(blocks
        .map(|block| ids.by_ref().take(block.connectivity().len()).collect())
        .collect())
}

fn spot(facet: &Facet, tag: u64) -> Spot {
    let mean = |axis: usize| {
        facet.positions().iter().map(|x| x[axis]).sum::<f64>() / facet.ids().len() as f64
    };
    Spot {
        position: [0, 1, 2].map(mean),
        id: facet.lowest_id(),
        tag,
    }
}

fn nearest(facet: &Facet, target: [f64; 3]) -> u64 {
    let distances = facet
        .nodes()
        .map(|(id, position)| (matching::distance(position, target), id));
    distances
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0, |(_, id)| id)
}
