//! Linear simplices with one point and a law of gradients alone.
//!
//! The shape gradients are then the rows of the inverse Jacobian, and a cell is so little work that
//! it has to stay in the processor's registers.

use std::ops::Range;

use pulp::Simd;

use super::Kernel;
use super::block::Block;
use crate::fem::kernel::{Cells, Coupling, Geometry, Round};

#[inline(always)]
pub(super) fn suits(cells: &Cells) -> bool {
    // There is a shape value for each point and node.
    cells.rule.values.len() == cells.dim + 1 && !cells.uses_values && cells.has_own_kernel()
}

impl<S: Simd, const N: usize, const D: usize> Kernel<'_, S, N, D> {
    /// One channel's entries, which are `step` apart from node to node.
    #[inline(always)]
    pub(super) fn simplex_vectors(
        &self,
        packs: usize,
        registers: [usize; D],
        element: &mut [S::f64s],
        step: usize,
    ) {
        for pack in 0..packs {
            let (along, mut first) = (self.pull_back(pack, registers), self.round.zero());
            for r in 0..D {
                element[(1 + r) * step + pack] = along[r];
                first = self.round.simd.sub_f64s(first, along[r]);
            }
            element[pack] = first;
        }
    }

    /// Sets the first of `count` interleaved packs of matrices.
    #[inline(always)]
    pub(super) fn simplex_matrices(
        &self,
        packs: Range<usize>,
        count: usize,
        couplings: &[Coupling],
        element: &mut [S::f64s],
    ) {
        let size = self.round.task.cells.channels.len() * N;
        let geometry = &self.round.geometry[packs.clone()];
        for coupling in couplings {
            let mut block = Block::new(element, size, count, coupling);
            // With one point, a register has a slot for each pack.
            let mut tangents: [[&[S::f64s]; D]; D] = [[&[]; D]; D];
            for l in 0..D {
                for j in 0..D {
                    let first = coupling.registers[1 + j][1 + l] * Round::<S, D>::SLOTS;
                    tangents[l][j] = &self.round.frames[first + packs.start..][..geometry.len()];
                }
            }
            for pack in 0..geometry.len() {
                block.turn_to(pack);
                if coupling.is_symmetric {
                    self.simplex_block::<true>(&geometry[pack], &tangents, pack, &mut block);
                } else {
                    self.simplex_block::<false>(&geometry[pack], &tangents, pack, &mut block);
                }
            }
        }
    }

    #[inline(always)]
    fn simplex_block<const IS_SYMMETRIC: bool>(
        &self,
        Geometry { inverse, weight }: &Geometry<S::f64s, D>,
        tangents: &[[&[S::f64s]; D]; D],
        pack: usize,
        block: &mut Block<'_, S::f64s, N>,
    ) {
        let (round, simd) = (&self.round, self.round.simd);
        let (mut fluxes, mut entries) = ([[round.zero(); D]; D], [[round.zero(); N]; N]);
        for l in 0..D {
            let mut column = [round.zero(); D];
            for j in 0..D {
                column[j] = simd.mul_f64s(tangents[l][j][pack], *weight);
            }
            for r in 0..D {
                fluxes[r][l] = round.dot(&inverse[r], &column);
            }
        }
        for r in 0..D {
            for s in 0..D {
                entries[1 + r][1 + s] = if IS_SYMMETRIC && s < r {
                    entries[1 + s][1 + r]
                } else {
                    round.dot(&fluxes[r], &inverse[s])
                };
                entries[1 + r][0] = simd.sub_f64s(entries[1 + r][0], entries[1 + r][1 + s]);
            }
            for b in 0..N {
                entries[0][b] = simd.sub_f64s(entries[0][b], entries[1 + r][b]);
            }
        }
        for a in 0..N {
            for b in 0..N {
                if !IS_SYMMETRIC || b <= a {
                    block.set(a, b, entries[a][b]);
                }
            }
        }
    }
}
