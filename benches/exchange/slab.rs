//! A near cube of trilinear cells, cut into one slab for each rank.

use halofem::Result;
use halofem::comm::Comm;
use halofem::plan::{Elements, Layout};
use serde::Serialize;

/// Where the nodes on a cut lie among a rank's nodes.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// The cut is across the slowest axis of the numbering.
    Contiguous,
    /// The cut is across the fastest axis.
    Strided,
    /// Each rank lists its nodes in random order.
    Shuffled,
}

/// The natural ids of the nodes.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ids {
    /// From 0, along the axes.
    Grid,
    /// Spread at random over all 64 bits.
    Scrambled,
}

pub struct Slab {
    node_ids: Vec<u64>,
    connectivity: Vec<u32>,
}

impl Slab {
    /// This rank's part of about `nodes` nodes.
    pub fn new(comm: &Comm, nodes: usize, order: Order, ids: Ids) -> Self {
        let side = (nodes as f64).cbrt().round() as usize;
        let whole = [side, side, (nodes + side * side / 2) / (side * side)];
        let axis = if order == Order::Strided { 0 } else { 2 };
        let cut = |rank| (whole[axis] - 1) * rank / comm.size();
        let (mut corner, mut shape) = ([0; 3], whole);
        corner[axis] = cut(comm.rank());
        shape[axis] = cut(comm.rank() + 1) - corner[axis] + 1;

        let mut places: Vec<u32> = (0..shape.iter().product::<usize>() as u32).collect();
        if order == Order::Shuffled {
            places.sort_by_cached_key(|&place| scramble(place.into()));
        }
        let mut node_ids = vec![0; places.len()];
        for (point, &place) in points(shape).zip(&places) {
            let id = (index(corner, whole) + index(point, whole)) as u64;
            node_ids[place as usize] = match ids {
                Ids::Grid => id,
                Ids::Scrambled => scramble(id),
            };
        }
        let vertices: Vec<_> = points([2; 3]).map(|point| index(point, shape)).collect();
        let mut connectivity = Vec::new();
        for cell in points(shape.map(|nodes| nodes - 1)) {
            let first = index(cell, shape);
            connectivity.extend(vertices.iter().map(|vertex| places[first + vertex]));
        }
        Self {
            node_ids,
            connectivity,
        }
    }

    pub fn layout(&self, comm: &Comm, components: usize) -> Result<Layout> {
        Layout::builder(comm, &self.node_ids)
            .field(components)
            .build()
    }

    pub fn cells(&self, layout: &Layout) -> [Elements; 1] {
        [Elements::new(layout.fields()[0], 8, &*self.connectivity)]
    }
}

/// Whole numbers, whose sums are exact in any order, that differ between places and ranks.
pub fn sample_values(comm: &Comm, len: usize) -> Vec<f64> {
    let first = (comm.rank() as u64) << 40;
    let value = |place| (scramble(first + place) >> 40) as f64;
    (0..len as u64).map(value).collect()
}

fn points([nx, ny, nz]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..nz).flat_map(move |z| (0..ny).flat_map(move |y| (0..nx).map(move |x| [x, y, z])))
}

fn index([x, y, z]: [usize; 3], [nx, ny, _]: [usize; 3]) -> usize {
    x + nx * (y + ny * z)
}

/// One to one, since each step can be undone.
fn scramble(number: u64) -> u64 {
    (0..3).fold(number, |mixed, _| {
        (mixed ^ mixed >> 31).wrapping_mul(0xD6E8_FEB8_6659_FD93)
    })
}
