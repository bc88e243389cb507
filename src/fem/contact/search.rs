//! Finding the facets that are near each other: by boxes between ranks, and by a tree within one.

use bytemuck::{Pod, Zeroable};
use nalgebra::Vector3;
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::rendezvous::{self, Bounds, is_real};
use super::shape::Shape;
use crate::Result;
use crate::comm::{Comm, InPlace, Op};
use crate::fem::facet::Facet;

/// Pairs are found while they are still this share of the first facet's size apart sideways, so that
/// the surfaces may move that far before the next search.
pub(super) const MARGIN: f64 = 0.25;

/// A facet with its displacements at the start of the step and now.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Moving {
    pub facet: Facet,
    pub displacements: [[[f64; 3]; 4]; 2],
}

impl Moving {
    fn shape(&self, time: usize) -> Shape {
        let corners = self.facet.positions().iter().zip(self.displacements[time]);
        Shape(
            corners
                .map(|(&x, u)| Vector3::from(x) + Vector3::from(u))
                .collect(),
        )
    }

    pub fn now(&self) -> Shape {
        self.shape(1)
    }

    /// Around all the places that it has had in this step, so that facets that have passed each other meet.
    /// It also reaches its size in front and behind, which is as far as it can be pressed in.
    fn swept(&self) -> Bounds {
        let reaches = [self.shape(0), self.now()].into_iter().flat_map(|shape| {
            let reach = shape.size() * shape.normal();
            shape
                .0
                .into_iter()
                .flat_map(move |x| [x - reach, x + reach])
        });
        around(reaches)
    }

    /// Around the same places, and its size further in every direction.
    fn surroundings(&self) -> Bounds {
        let [low, high] = around([self.shape(0).0, self.now().0].into_iter().flatten());
        let size = self.now().size();
        [low.map(|x| x - size), high.map(|x| x + size)]
    }
}

/// Takes the first surface's common motion out of both surfaces' ways, or after a long one every box would
/// meet every other. Collective.
pub(super) fn without_drift(comm: &Comm, mut sides: [Vec<Moving>; 2]) -> Result<[Vec<Moving>; 2]> {
    let way = |moving: &Moving| moving.now().centre() - moving.shape(0).centre();
    let [low, high] = around(sides[0].iter().map(way));
    let mut extremes = [low.map(|x| -x), high];
    comm.all_reduce(InPlace, extremes.as_flattened_mut())
        .op(Op::Max)
        .run()?;
    let drift = (Vector3::from(extremes[1]) - Vector3::from(extremes[0])) / 2.0;
    for start in sides
        .iter_mut()
        .flatten()
        .flat_map(|moving| &mut moving.displacements[0])
    {
        *start = (Vector3::from(*start) + drift).into();
    }
    Ok(sides)
}

fn around(points: impl IntoIterator<Item = Vector3<f64>>) -> Bounds {
    let empty = [Vector3::repeat(f64::MAX), Vector3::repeat(f64::MIN)];
    let grow = |[low, high]: [Vector3<f64>; 2], x: Vector3<f64>| [low.inf(&x), high.sup(&x)];
    points.into_iter().fold(empty, grow).map(Into::into)
}

struct Tree(RTree<GeomWithData<Rectangle<[f64; 3]>, usize>>);

impl Tree {
    /// Leaves out boxes that are empty or not finite.
    fn new(boxes: impl Iterator<Item = Bounds>) -> Self {
        let real = boxes.enumerate().filter(|(_, bounds)| is_real(bounds));
        let leaves =
            real.map(|(at, [low, high])| GeomWithData::new(Rectangle::from_corners(low, high), at));
        Self(RTree::bulk_load(leaves.collect()))
    }

    fn meeting(&self, [low, high]: Bounds) -> impl Iterator<Item = usize> {
        let found = self
            .0
            .locate_in_envelope_intersecting(AABB::from_corners(low, high));
        found.map(|leaf| leaf.data)
    }
}

/// Of the boxes that are real.
fn union(boxes: impl Iterator<Item = Bounds>) -> Bounds {
    around(boxes.filter(is_real).flatten().map(Vector3::from))
}

/// The facets of all ranks that meet each of this rank's boxes, as indices into the list that is also
/// returned. That list is in an order that does not depend on the partition. Collective.
fn meeting(comm: &Comm, boxes: &[Bounds], own: &[Moving]) -> Result<(Vec<Vec<u32>>, Vec<Moving>)> {
    let swept: Vec<_> = own.iter().map(|moving| moving.swept()).collect();
    let [offered, wanted] = [&swept, boxes].map(|all| union(all.iter().copied()));
    let claims = &rendezvous::claims_on(comm, offered, wanted)?;
    let ranks = Tree::new(claims.iter().map(|claim| claim.bounds));
    let copies = own.iter().zip(swept).flat_map(|(moving, bounds)| {
        (ranks.meeting(bounds)).map(move |at| (claims[at].rank as usize, *moving))
    });
    let mut arrived: Vec<_> = comm.deliver(copies)?.collect();
    arrived.sort_by(|a, b| a.facet.ids().cmp(b.facet.ids()));
    let tree = Tree::new(arrived.iter().map(|moving| moving.swept()));
    let found = |&bounds: &Bounds| {
        let mut found: Vec<_> = tree.meeting(bounds).map(|at| at as u32).collect();
        found.sort_unstable();
        found
    };
    Ok((boxes.iter().map(found).collect(), arrived))
}

/// For each of the first surface's facets, those of the second that it may touch before either has
/// moved by the margin. Collective.
pub(super) fn candidates(
    comm: &Comm,
    first: &[Moving],
    second: &[Moving],
) -> Result<(Vec<Vec<u32>>, Vec<Moving>)> {
    let boxes: Vec<_> = first.iter().map(Moving::surroundings).collect();
    let (mut lists, others) = meeting(comm, &boxes, second)?;
    for (moving, list) in first.iter().zip(&mut lists) {
        let shape = moving.now();
        let ([own_low, own_high], size) = (around(shape.in_frame(&shape)), shape.size());
        // What lies behind the facet counts only up to the near side of a body, beyond which is that
        // body's far side.
        let is_exposed = [0, 1].map(|time| {
            let shape = moving.shape(time);
            let all = list.iter().map(|&other| others[other as usize].shape(time));
            let backs = all.filter(|other| shape.normal().dot(&other.normal()) > 0.0);
            let behind = backs
                .filter_map(|other| shape.distance_to(&other))
                .filter(|&height| height <= 0.0);
            let floor = behind.fold(f64::MIN, f64::max);
            move |other: &Moving| {
                let other = other.shape(time);
                around(shape.in_frame(&other))[1][2] > floor.max(-size.max(other.size()))
            }
        });
        list.retain(|&other| {
            let other = &others[other as usize];
            let [low, high] = around(shape.in_frame(&other.now()));
            let is_beside = |axis: usize| {
                low[axis] > own_high[axis] + MARGIN * size
                    || high[axis] < own_low[axis] - MARGIN * size
            };
            let is_opposite = shape.normal().dot(&other.now().normal()) < 0.0;
            let is_near = !is_beside(0) && !is_beside(1) && low[2] < size;
            is_opposite && is_near && is_exposed.iter().any(|test| test(other))
        });
    }
    Ok((lists, others))
}

/// The lowest node of a facet of the first surface that is further inside the second's body than its
/// own size, with that depth. It looks no deeper than `reach`. Collective.
pub(super) fn buried(
    comm: &Comm,
    first: &[Moving],
    second: &[Moving],
    reach: f64,
) -> Result<Option<(u64, f64)>> {
    let ray = |moving: &Moving| {
        let shape = moving.now();
        around([shape.centre(), shape.centre() - reach * shape.normal()])
    };
    let (lists, others) = meeting(comm, &Vec::from_iter(first.iter().map(ray)), second)?;
    let depths = first.iter().zip(lists).filter_map(|(moving, list)| {
        let shape = moving.now();
        let hits = list.into_iter().filter_map(|other| {
            let other = others[other as usize].now();
            Some((-shape.distance_to(&other)?, shape.faces(&other)))
        });
        // A point is inside a body if the first surface that a ray meets is a way out.
        let (depth, is_exit) = hits
            .filter(|hit| hit.0 > -1e-9 * reach)
            .min_by(|a, b| a.0.total_cmp(&b.0))?;
        (is_exit && depth > shape.size()).then_some((moving.facet.lowest_id(), depth))
    });
    Ok(depths.min_by_key(|&(node, _)| node))
}
