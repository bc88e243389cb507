//! Two surfaces that may touch: which of their facets are near each other, and copies of those nodes.
//!
//! Each node of the first surface is a point on the rank that owns it. That rank has every facet
//! around the node, and copies of their nodes and of those near them, so weights need no messages.

use nalgebra::Vector3;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::search::{self, MARGIN, Moving};
use super::stencils::Stencils;
use crate::Result;
use crate::comm::{Clerks, Op};
use crate::error::ModelError;
use crate::fem::agree_by_id;
use crate::fem::facet::Facet;
use crate::fem::piece::Piece;
use crate::mesh::Mesh;
use crate::plan::FieldLayout;

/// A facet's nodes among the copies.
pub(super) type Corners = SmallVec<[u32; 4]>;

#[derive(Debug)]
pub(in crate::fem) struct Pairing {
    pub points: Piece,
    mesh: Mesh,
    sides: [String; 2],
    pub field: usize,
    /// The field at this rank's nodes, and at the copies once the local vector has them.
    own: FieldLayout,
    pub copies: Option<FieldLayout>,
    /// Of each copy. Those of the first surface lead, and never change.
    pub ids: Vec<u64>,
    pub(super) positions: Vec<[f64; 3]>,
    /// For each of the leading copies, its point if it is one.
    pub(super) point_of: Vec<Option<u32>>,
    /// The first surface's facets around the points, each with those of the second that are near it.
    pub(super) first: Vec<(Facet, Corners)>,
    pub(super) near: Vec<Vec<Corners>>,
    /// The same when the stencils were made, which have room for them.
    room: Vec<Vec<Corners>>,
    pub(super) stencils: Stencils,
    /// Of each point, once anything has been integrated.
    pub(super) whole_areas: Vec<f64>,
    /// The displacements of both surfaces' nodes here at the last search, and how far they may change.
    searched_at: Vec<[f64; 3]>,
    margin: f64,
}

impl Pairing {
    /// At rest. Collective.
    pub fn new(
        points: Piece,
        mesh: &Mesh,
        sides: &[String; 2],
        (field, own): (usize, FieldLayout),
    ) -> Result<Self> {
        let own_ids = points
            .connectivity
            .iter()
            .map(|&node| mesh.node_ids()[node as usize]);
        let point_by_id: FxHashMap<_, _> = own_ids.zip(0..).collect();
        let (mut copy_of, mut ids, mut positions) = (FxHashMap::default(), Vec::new(), Vec::new());
        let first = facets_around(mesh, &sides[0], &point_by_id)?.into_iter();
        let first =
            first.map(|facet| (facet, copy(&facet, &mut copy_of, &mut ids, &mut positions)));
        let mut pairing = Self {
            first: first.collect(),
            point_of: ids.iter().map(|id| point_by_id.get(id).copied()).collect(),
            stencils: Stencils::default(),
            whole_areas: Vec::new(),
            mesh: mesh.clone(),
            sides: sides.clone(),
            copies: None,
            near: Vec::new(),
            room: Vec::new(),
            searched_at: Vec::new(),
            margin: 0.0,
            points,
            field,
            own,
            ids,
            positions,
        };
        pairing.check_start()?;
        pairing.search([&[], &[]])?;
        Ok(pairing)
    }

    /// This rank's nodes of both surfaces, of which alone any rank has copies.
    pub fn nodes(&self) -> Result<Vec<u32>> {
        let [first, second] = self.sides.each_ref().map(|side| self.mesh.group(side));
        let mut nodes = [first?.nodes(), second?.nodes()].concat();
        nodes.sort();
        nodes.dedup();
        Ok(nodes)
    }

    /// A copy's displacement in a local vector, which is zero in an empty one.
    pub(super) fn displacement(&self, copy: u32, local: &[f64]) -> [f64; 3] {
        self.copies
            .map_or([0.0; 3], |copies| padded(copies, copy, local))
    }

    /// Brings the pairs up to date for the displacements at the step's start and now, and says whether
    /// there are new ones on this rank. The local vector's copies are then out of date. Collective.
    pub fn search(&mut self, times: [&[f64]; 2]) -> Result<bool> {
        let comm = self.mesh.comm().clone();
        let ways = self.displacements(times[1])?.zip(&self.searched_at);
        let moved = ways.map(|(to, &from)| (Vector3::from(to) - Vector3::from(from)).norm());
        if 2.0 * comm.all_reduce_value(moved.fold(0.0, f64::max), Op::Max)? < self.margin {
            return Ok(false);
        }
        let [first, second] = search::without_drift(&comm, self.moving(times)?)?;
        let sizes = first.iter().map(|moving| moving.now().size());
        self.margin = MARGIN * comm.all_reduce_value(sizes.fold(f64::MAX, f64::min), Op::Min)?;
        let now = self.displacements(times[1])?.collect();
        self.searched_at = now;
        let (lists, others) = search::candidates(&comm, &first, &second)?;
        let known = |(list, room): (&Vec<u32>, &Vec<Corners>)| {
            let find = |&other: &u32| {
                let ids = others[other as usize].facet.ids();
                let is_same = |corners: &&Corners| {
                    corners.iter().map(|&copy| &self.ids[copy as usize]).eq(ids)
                };
                room.iter().find(is_same).cloned()
            };
            list.iter().map(find).collect::<Option<Vec<_>>>()
        };
        if self.copies.is_some()
            && let Some(near) = lists.iter().zip(&self.room).map(known).collect()
        {
            self.near = near;
            return Ok(false);
        }
        self.ids.truncate(self.point_of.len());
        self.positions.truncate(self.point_of.len());
        let mut copy_of = self.ids.iter().copied().zip(0..).collect();
        let mut corners = |other: u32| {
            copy(
                &others[other as usize].facet,
                &mut copy_of,
                &mut self.ids,
                &mut self.positions,
            )
        };
        self.near = (lists.into_iter())
            .map(|list| list.into_iter().map(&mut corners).collect())
            .collect();
        (self.stencils, self.room) = (Stencils::new(self), self.near.clone());
        Ok(true)
    }

    /// At the nodes of the facets of [`Self::moving`].
    fn displacements(&self, local: &[f64]) -> Result<impl Iterator<Item = [f64; 3]>> {
        let first = (0..self.point_of.len() as u32).map(|copy| self.displacement(copy, local));
        let second = self.mesh.group(&self.sides[1])?.nodes().iter();
        Ok(first.chain(second.map(|&node| padded(self.own, node, local))))
    }

    /// The first surface's facets around the points, and this rank's own of the second.
    fn moving(&self, times: [&[f64]; 2]) -> Result<[Vec<Moving>; 2]> {
        let moving = |facet: Facet, nodes: &[u32], at: &dyn Fn(u32, &[f64]) -> [f64; 3]| Moving {
            facet,
            displacements: times.map(|local| {
                std::array::from_fn(|corner| {
                    nodes.get(corner).map_or([0.0; 3], |&node| at(node, local))
                })
            }),
        };
        let first = (self.first.iter()).map(|(facet, corners)| {
            moving(*facet, corners, &|copy, local| {
                self.displacement(copy, local)
            })
        });
        let second = Facet::all_of(&self.mesh, &self.sides[1])?.map(|(facet, nodes)| {
            moving(facet, nodes, &|node, local| padded(self.own, node, local))
        });
        Ok([first.collect(), second.collect()])
    }

    /// Collective.
    fn check_start(&self) -> Result<()> {
        let ([first, second], [low, high]) = (self.moving([&[], &[]])?, self.mesh.bounding_box()?);
        let reach = (Vector3::from(high) - Vector3::from(low)).norm() / 2.0;
        let fault =
            search::buried(self.mesh.comm(), &first, &second, reach)?.map(|(node, depth)| {
                let groups = self.sides.clone();
                (
                    node,
                    ModelError::Buried {
                        groups,
                        node,
                        depth,
                    }
                    .into(),
                )
            });
        agree_by_id(self.mesh.comm(), fault)
    }
}

fn padded(layout: FieldLayout, node: u32, local: &[f64]) -> [f64; 3] {
    let at = |axis| {
        local
            .get(layout.index(node, axis) as usize)
            .copied()
            .unwrap_or(0.0)
    };
    [0, 1, 2].map(|axis| {
        if axis < layout.components() {
            at(axis)
        } else {
            0.0
        }
    })
}

/// The facet's nodes among the copies, to which new ones are added.
fn copy(
    facet: &Facet,
    copy_of: &mut FxHashMap<u64, u32>,
    ids: &mut Vec<u64>,
    positions: &mut Vec<[f64; 3]>,
) -> Corners {
    let corners = facet.nodes().map(|(id, position)| {
        *copy_of.entry(id).or_insert_with(|| {
            ids.push(id);
            positions.push(position);
            ids.len() as u32 - 1
        })
    });
    corners.collect()
}

/// The facets on all ranks that have one of this rank's points, in the order of their ids. Collective.
fn facets_around(mesh: &Mesh, group: &str, points: &FxHashMap<u64, u32>) -> Result<Vec<Facet>> {
    let (comm, own) = (mesh.comm(), Vec::from_iter(Facet::all_of(mesh, group)?));
    let (clerks, rank) = (Clerks::new(comm, points.len())?, comm.rank() as u64);
    let claims = comm.deliver(points.keys().map(|&id| (clerks.of(id), [id, rank])))?;
    let owners: FxHashMap<_, _> = claims.map(|[id, rank]| (id, rank)).collect();
    let corners = || {
        own.iter()
            .flat_map(|(facet, _)| facet.ids().iter().map(move |&id| (facet, id)))
    };
    let ranks = comm.ask(corners().map(|(_, id)| (clerks.of(id), id)), |id| {
        owners[&id]
    })?;
    let mut copies: Vec<_> = corners()
        .zip(ranks)
        .map(|((facet, _), rank)| (rank as usize, facet))
        .collect();
    copies.dedup_by(|a, b| a.0 == b.0 && a.1.ids() == b.1.ids());
    let mut facets: Vec<Facet> = comm
        .deliver(copies.into_iter().map(|(rank, facet)| (rank, *facet)))?
        .collect();
    facets.sort_by(|a, b| a.ids().cmp(b.ids()));
    facets.dedup_by(|a, b| a.ids() == b.ids());
    Ok(facets)
}
