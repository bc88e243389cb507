//! Pairing the nodes or facets of two groups by position, wherever they are held.
//!
//! Space is cut into bins, each of which has a clerk. One group's are listed with every bin that
//! they are close to, and the other's ask the clerk of their own.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::comm::{Clerks, InPlace, Op};
use crate::error::ModelError;
use crate::mesh::Mesh;

/// How far apart partners may be, as a share of the mesh's size. Files often hold eight digits.
const TOLERANCE: f64 = 1e-6;

/// A bin's width, in tolerances.
const BIN: f64 = 97.3;

/// Answers that are no tag.
const NOBODY: u64 = u64::MAX;
const SEVERAL: u64 = u64::MAX - 1;

/// This rank's share of a group.
pub(super) struct Side<'a> {
    pub name: &'a str,
    pub spots: Vec<Spot>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Spot {
    pub position: [f64; 3],
    /// The node that messages name.
    pub id: u64,
    /// What stands for it in a pair.
    pub tag: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Listing {
    bin: [i64; 3],
    spot: Spot,
}

/// Pairs each of one side's spots with the other's in the same place. Collective.
pub(super) fn coincident(mesh: &Mesh, from: &Side<'_>, to: &Side<'_>) -> Result<Vec<[u64; 2]>> {
    partners(mesh, from, to, [0.0; 3])
}

/// Pairs all spots of two sides, of which one is the other shifted. Collective.
pub(super) fn periodic(mesh: &Mesh, first: &Side<'_>, second: &Side<'_>) -> Result<Vec<[u64; 2]>> {
    let (start, end) = (lowest_corner(mesh, first)?, lowest_corner(mesh, second)?);
    let shift = [0, 1, 2].map(|axis| end[axis] - start[axis]);
    let forth = partners(mesh, first, second, shift)?;
    Ok([
        forth,
        partners(mesh, second, first, shift.map(|x| 0.0 - x))?,
    ]
    .concat())
}

/// Collective.
fn lowest_corner(mesh: &Mesh, side: &Side<'_>) -> Result<[f64; 3]> {
    let mut corner = [0, 1, 2].map(|axis| {
        let along = side.spots.iter().map(|spot| spot.position[axis]);
        along.fold(f64::MAX, f64::min)
    });
    mesh.comm()
        .all_reduce(InPlace, &mut corner)
        .op(Op::Min)
        .run()?;
    Ok(corner)
}

/// Collective.
fn partners(mesh: &Mesh, from: &Side<'_>, to: &Side<'_>, shift: [f64; 3]) -> Result<Vec<[u64; 2]>> {
    let (comm, [low, high]) = (mesh.comm(), mesh.bounding_box()?);
    let tolerance = TOLERANCE * distance(low, high);
    // Half a bin away from the mesh's lowest sides, where nodes are likely.
    let bin = |position: [f64; 3], margins: [f64; 3]| {
        [0, 1, 2].map(|axis| {
            (((position[axis] - low[axis]) / tolerance + margins[axis]) / BIN).round() as i64
        })
    };
    let clerks = Clerks::new(comm, 0)?;
    let addressed = |listing: Listing| {
        let mixed = (listing.bin.iter()).fold(0_u64, |mixed, &index| {
            mixed.wrapping_mul(1_000_003).wrapping_add(index as u64)
        });
        (clerks.of(mixed), listing)
    };

    let listings = to.spots.iter().flat_map(|&spot| {
        let corner =
            |corner: usize| [0, 1, 2].map(|axis| if corner >> axis & 1 == 1 { 1.0 } else { -1.0 });
        let mut bins: Vec<_> = (0..8).map(|at| bin(spot.position, corner(at))).collect();
        bins.sort_unstable();
        bins.dedup();
        bins.into_iter().map(move |bin| Listing { bin, spot })
    });
    let mut bins: FxHashMap<_, Vec<Listing>> = FxHashMap::default();
    for listing in comm.deliver(listings.map(addressed))? {
        bins.entry(listing.bin).or_default().push(listing);
    }

    let questions: Vec<_> = (from.spots.iter())
        .map(|&spot| {
            let position = [0, 1, 2].map(|axis| spot.position[axis] + shift[axis]);
            let (bin, spot) = (bin(position, [0.0; 3]), Spot { position, ..spot });
            Listing { bin, spot }
        })
        .collect();
    let answers = comm.ask(questions.iter().copied().map(addressed), |question| {
        let near = bins.get(&question.bin).into_iter().flatten();
        let mut near: Vec<_> = near
            .map(|Listing { spot, .. }| (distance(spot.position, question.spot.position), spot.tag))
            .filter(|&(distance, _)| distance <= tolerance)
            .collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        match near[..] {
            [] => NOBODY,
            [(best, _), (next, _), ..] if next <= 2.0 * best + 1e-6 * tolerance => SEVERAL,
            [(_, tag), ..] => tag,
        }
    })?;
    let pairs = || {
        questions
            .iter()
            .map(|question| question.spot)
            .zip(answers.iter().copied())
    };
    let lonely = pairs()
        .filter(|&(_, answer)| answer >= SEVERAL)
        .min_by_key(|(spot, _)| spot.id);
    let fault = lonely.map(|(spot, answer)| {
        let error = ModelError::NoPartner {
            groups: [from.name, to.name].map(Into::into),
            node: spot.id,
            position: spot.position,
            are_several: answer == SEVERAL,
        };
        (spot.id, error.into())
    });
    super::agree_by_id(comm, fault)?;
    Ok(pairs().map(|(spot, answer)| [spot.tag, answer]).collect())
}

pub(super) fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    (0..3)
        .map(|axis| (a[axis] - b[axis]).powi(2))
        .sum::<f64>()
        .sqrt()
}
