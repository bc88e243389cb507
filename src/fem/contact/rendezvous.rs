//! Finding the ranks whose boxes meet, with no list of all ranks.
//!
//! Space is cut into cells as large as the largest box, so a box lies in at most eight. Each cell has
//! a clerk, who compares the boxes in it.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::comm::{Comm, InPlace, Op};

/// The lowest and the highest corner.
pub(super) type Bounds = [[f64; 3]; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Claim {
    pub bounds: Bounds,
    pub rank: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Notice {
    cell: [i64; 3],
    claim: Claim,
}

/// Neither empty nor infinite.
pub(super) fn is_real([low, high]: &Bounds) -> bool {
    (0..3).all(|axis| low[axis] <= high[axis] && (high[axis] - low[axis]).is_finite())
}

/// The `wanted` boxes of all ranks that meet this rank's `offered` one. Collective.
pub(super) fn claims_on(comm: &Comm, offered: Bounds, wanted: Bounds) -> Result<Vec<Claim>> {
    let mut sizes = [f64::MIN_POSITIVE; 3];
    for [low, high] in [offered, wanted].into_iter().filter(is_real) {
        sizes = [0, 1, 2].map(|axis| sizes[axis].max(high[axis] - low[axis]));
    }
    comm.all_reduce(InPlace, &mut sizes).op(Op::Max).run()?;
    let cell_of = |x: [f64; 3]| [0, 1, 2].map(|axis| (x[axis] / sizes[axis]).floor() as i64);
    let notify = |bounds: Bounds| {
        let rank = comm.rank() as u64;
        let corners = is_real(&bounds).then(|| bounds.map(cell_of));
        let notices = corners.into_iter().flat_map(cells).map(move |cell| {
            let clerk = crate::fem::scramble(cell.map(|at| at as u64)) % comm.size() as u64;
            let claim = Claim { bounds, rank };
            (clerk as usize, Notice { cell, claim })
        });
        comm.deliver(notices)
    };
    let mut claims = FxHashMap::<_, Vec<_>>::default();
    for Notice { cell, claim } in notify(wanted)? {
        claims.entry(cell).or_default().push(claim);
    }
    let replies = notify(offered)?.flat_map(|Notice { cell, claim: offer }| {
        // Two boxes may share several cells, but their overlap starts in only one.
        let is_met_here = move |claim: &&Claim| {
            let ([a, b], [c, d]) = (claim.bounds, offer.bounds);
            let low = [0, 1, 2].map(|axis| a[axis].max(c[axis]));
            (0..3).all(|axis| low[axis] <= b[axis].min(d[axis])) && cell_of(low) == cell
        };
        let met = claims.get(&cell).into_iter().flatten().filter(is_met_here);
        met.map(move |&claim| (offer.rank as usize, claim))
    });
    Ok(comm.deliver(replies)?.collect())
}

fn cells([low, high]: [[i64; 3]; 2]) -> impl Iterator<Item = [i64; 3]> {
    let along = move |axis: usize| low[axis]..=high[axis];
    along(0).flat_map(move |x| along(1).flat_map(move |y| along(2).map(move |z| [x, y, z])))
}
