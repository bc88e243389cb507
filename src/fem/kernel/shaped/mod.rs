//! The kernel for cells of `N` nodes that fill `D` dimensions.
//!
//! It goes through a round in stages. Each is a short loop over all slots, so that the processor
//! can overlap one slot's divisions and loads with the next one's arithmetic.

mod basis;
mod block;
mod gather;
mod load;
mod matrix;
mod multilinear;
mod simplex;
mod vector;

use pulp::Simd;

use super::{Cells, Job, Round, Task, Worker, packs_per_round, view};
use basis::{Basis, Jet};

/// The most that matrices may take of the first-level cache while they wait for the sink.
const DELIVERY_BYTES: usize = 12 << 10;

pub(super) struct Shaped<'a, 'b, 'c, const N: usize, const D: usize> {
    pub worker: &'a mut Worker,
    pub task: &'a Task<'a>,
    pub cells: &'a [u32],
    pub job: Job<'b, 'c>,
}

struct Kernel<'a, S: Simd, const N: usize, const D: usize> {
    round: Round<'a, S, D>,
    basis: Basis<'a, S, N, D>,
    /// By pack, for up to `D` channels: the value at the first node, and the differences from it.
    nodal: &'a mut [[[S::f64s; N]; D]],
    /// By slot, for the same channels.
    jets: &'a mut [[Jet<S::f64s, D>; D]],
}

/// How many packs' matrices go to the sink together. It divides the packs of a round.
pub(super) fn packs_per_delivery(cells: &Cells, lanes: usize) -> usize {
    if !simplex::suits(cells) {
        return 1;
    }
    let bytes = cells.size().pow(2) * lanes * size_of::<f64>();
    let mut packs = packs_per_round(lanes, 1);
    while packs > 1 && packs * bytes > DELIVERY_BYTES {
        packs /= 2;
    }
    packs
}

impl<const N: usize, const D: usize> pulp::WithSimd for Shaped<'_, '_, '_, N, D> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self {
            worker,
            task,
            cells,
            mut job,
        } = self;
        let (rule, lanes) = (&task.cells.rule, S::F64_LANES);
        let mut kernel = Kernel::<S, N, D> {
            round: Round::new(simd, task, &mut worker.frames, &mut worker.geometry),
            basis: Basis::new(simd, rule),
            nodal: view(&mut worker.nodal),
            jets: view(&mut worker.jets),
        };
        let element = view::<S::f64s>(&mut worker.element);
        let (size, mut first) = (task.cells.channels.len() * N, 0);
        for cells in cells.chunks(lanes * packs_per_round(lanes, rule.weights.len())) {
            kernel.evaluate(cells, worker.nodes.as_chunks_mut().0);
            let packs = cells.len().div_ceil(lanes);
            match &mut job {
                Job::Points(take) => {
                    for pack in cells.chunks(lanes).enumerate() {
                        (kernel.round.outputs()).report(task, pack, &mut worker.table, *take);
                    }
                }
                Job::Vector(sink) => {
                    kernel.element_vectors(packs, &mut element[..size * packs]);
                    sink.add(first, bytemuck::cast_slice(&element[..size * packs]));
                }
                Job::Matrix(sink) => {
                    let count = packs_per_delivery(task.cells, lanes);
                    let (element, mut pack) = (&mut element[..size * size * count], 0);
                    while pack < packs {
                        if N == D + 1 && simplex::suits(task.cells) {
                            let packs = pack..packs.min(pack + count);
                            kernel.simplex_matrices(packs, count, &worker.couplings, element);
                        } else {
                            let tables = view(&mut worker.gradients);
                            kernel.element_matrices(pack, &worker.couplings, tables, element);
                        }
                        sink.add(first + pack * lanes, bytemuck::cast_slice(element));
                        pack += count;
                    }
                }
            }
            first += cells.len();
        }
    }
}
