//! Pairing the facets of an interface's two sides, and holding copies of the second side's nodes.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::Model;
use super::matching::{self, Side, Spot};
use super::piece::Piece;
use super::region::Place;
use crate::Result;
use crate::error::ModelError;
use crate::mesh::{CellType, Mesh};
use crate::plan::{FieldLayout, Layout};

const MOST_NODES: usize = CellType::Quad9.node_count();

/// All interfaces of a model on this rank, which has the facets of their first sides.
#[derive(Debug)]
pub(super) struct Interfaces {
    /// For each interface and block, the copy that faces each node of each facet.
    facing: Vec<(Place, Vec<Arc<[u32]>>)>,
    /// Where each field's copies are in the local vector. A global unknown is its own.
    pub copies: Vec<FieldLayout>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Facet {
    node_count: u64,
    ids: [u64; MOST_NODES],
    positions: [[f64; 3]; MOST_NODES],
}

impl Interfaces {
    /// Also returns the layout with the copies at its end. Collective.
    pub fn new<const D: usize>(model: &Model<D>, mut layout: Layout) -> Result<(Self, Layout)> {
        let names = &model.names;
        let of_laws = model.laws.iter().map(|law| &law.formula().region);
        let of_outputs = model.outputs.iter().map(|output| &output.formula.region);
        let regions = of_laws
            .chain(of_outputs)
            .chain(names.histories.iter().map(|info| &info.region));
        let mut sides: Vec<_> = regions
            .filter_map(|region| match &region.place {
                Place::Between(sides) => Some(sides),
                _ => None,
            })
            .collect();
        sides.sort();
        sides.dedup();

        let (mut ids, mut copy_of, mut facing) = (Vec::new(), FxHashMap::default(), Vec::new());
        for sides in sides {
            let mut copy = |id: u64| {
                *copy_of.entry(id).or_insert_with(|| {
                    ids.push(id);
                    ids.len() as u32 - 1
                })
            };
            let blocks = facing_ids(&names.mesh, sides)?.into_iter();
            let blocks = blocks.map(|ids| ids.into_iter().map(&mut copy).collect());
            facing.push((Place::Between(sides.clone()), blocks.collect()));
        }
        let mut copies = layout.fields().to_vec();
        for (copies, info) in copies.iter_mut().zip(&names.fields) {
            if !facing.is_empty() && !info.is_global() {
                (layout, *copies) = layout.with_ghosts(*copies, &ids)?;
            }
        }
        Ok((Self { facing, copies }, layout))
    }

    pub fn is_empty(&self) -> bool {
        self.facing.is_empty()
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
    let (comm, [first, second]) = (
        mesh.comm(),
        [facets(mesh, &names[0])?, facets(mesh, &names[1])?],
    );
    let side = |at: usize, facets: &[Facet]| Side {
        name: &names[at],
        spots: (facets.iter().zip((comm.rank() as u64) << 32..))
            .map(|(facet, tag)| facet.spot(tag))
            .collect(),
    };
    let tags = matching::coincident(mesh, &side(0, &first), &side(1, &second))?;
    let questions = tags
        .iter()
        .map(|&[_, tag]| ((tag >> 32) as usize, tag as u32));
    let partners = comm.ask(questions, |index| second[index as usize])?;

    let (mut ids, mut fault) = (Vec::new(), None);
    for (facet, partner) in first.iter().zip(&partners) {
        let nearest = facet.nodes().map(|(_, position)| partner.nearest(position));
        let start = ids.len();
        ids.extend(nearest);
        let is_whole = partner.nodes().all(|(id, _)| ids[start..].contains(&id));
        if !(is_whole && facet.node_count == partner.node_count) {
            fault = Some(fault.unwrap_or(u64::MAX).min(facet.spot(0).id));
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

/// This rank's, block after block.
fn facets(mesh: &Mesh, group: &str) -> Result<Vec<Facet>> {
    let all = mesh
        .group(group)?
        .blocks()
        .iter()
        .flat_map(|block| block.cells());
    let facets = all.map(|nodes| {
        let mut facet = Facet::zeroed();
        facet.node_count = nodes.len() as u64;
        for (at, &node) in nodes.iter().enumerate() {
            facet.ids[at] = mesh.node_ids()[node as usize];
            facet.positions[at] = mesh.coordinates()[node as usize];
        }
        facet
    });
    Ok(facets.collect())
}

impl Facet {
    fn nodes(&self) -> impl Iterator<Item = (u64, [f64; 3])> {
        self.ids
            .into_iter()
            .zip(self.positions)
            .take(self.node_count as usize)
    }

    fn spot(&self, tag: u64) -> Spot {
        let mean =
            |axis: usize| self.nodes().map(|(_, x)| x[axis]).sum::<f64>() / self.node_count as f64;
        Spot {
            position: [0, 1, 2].map(mean),
            id: self.nodes().map(|(id, _)| id).fold(u64::MAX, u64::min),
            tag,
        }
    }

    fn nearest(&self, target: [f64; 3]) -> u64 {
        let distances = self
            .nodes()
            .map(|(id, position)| (matching::distance(position, target), id));
        distances
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0, |(_, id)| id)
    }
}
