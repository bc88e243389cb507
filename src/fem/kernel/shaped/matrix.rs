//! Element matrices: the tangent between two test functions, one pair of channels at a time.
//!
//! A pair's entries are a product of two tables, with a row for each point and axis: the tangent
//! times the shape gradients, and the gradients. It is taken in tiles that fit 16 vector registers.

use pulp::Simd;

use super::Kernel;
use super::block::Block;
use crate::fem::kernel::Coupling;

/// The most rows and columns of a tile.
const TILE: [usize; 2] = [3, 4];

/// By point, then axis, then node.
type Table<V, const N: usize, const D: usize> = [[[V; N]; D]];

impl<S: Simd, const N: usize, const D: usize> Kernel<'_, S, N, D> {
    /// `tables` has room for two.
    #[inline(always)]
    pub(super) fn element_matrices(
        &self,
        pack: usize,
        couplings: &[Coupling],
        tables: &mut Table<S::f64s, N, D>,
        element: &mut [S::f64s],
    ) {
        let (points, size) = (
            self.round.weights.len(),
            self.round.task.cells.channels.len() * N,
        );
        let (gradients, fluxes) = tables[..2 * points].split_at_mut(points);
        self.weighted_gradients(pack, gradients);
        for coupling in couplings {
            let mut block = Block::new(element, size, 1, coupling);
            self.fluxes(pack, coupling, gradients, fluxes);
            let tables = [fluxes.as_flattened(), gradients.as_flattened()];
            self.multiply(tables, coupling.is_symmetric, &mut block);
            self.balance(coupling.is_symmetric, &mut block);
            if coupling.involves_values {
                self.add_value_terms(pack, coupling, gradients, &mut block);
            }
        }
    }

    /// The shape gradients times the root of the weight, so that one table serves both sides.
    #[inline(always)]
    fn weighted_gradients(&self, pack: usize, gradients: &mut Table<S::f64s, N, D>) {
        let (round, simd, points) = (&self.round, self.round.simd, gradients.len());
        for point in 0..points {
            let geometry = &round.geometry[pack * points + point];
            let (root, mut inverse) = (simd.sqrt_f64s(geometry.weight), geometry.inverse);
            for r in 0..D {
                for axis in 0..D {
                    inverse[r][axis] = simd.mul_f64s(inverse[r][axis], root);
                }
            }
            let shape = &self.basis.gradients[point];
            for a in usize::from(!round.task.cells.uses_values)..N {
                let mut reference = [round.zero(); D];
                for r in 0..D {
                    reference[r] = simd.splat_f64s(shape[a][r]);
                }
                let gradient = round.push_forward(&reference, &inverse);
                for axis in 0..D {
                    gradients[point][axis][a] = gradient[axis];
                }
            }
        }
    }

    /// The part that couples gradient with gradient, column by column.
    #[inline(always)]
    fn tangent(&self, slot: usize, coupling: &Coupling) -> [[S::f64s; D]; D] {
        let (origin, mut tangent) = (self.round.origin(slot), [[self.round.zero(); D]; D]);
        for l in 0..D {
            for j in 0..D {
                tangent[l][j] = self.round.read(origin, coupling.registers[1 + j][1 + l]);
            }
        }
        tangent
    }

    #[inline(always)]
    fn fluxes(
        &self,
        pack: usize,
        coupling: &Coupling,
        gradients: &Table<S::f64s, N, D>,
        fluxes: &mut Table<S::f64s, N, D>,
    ) {
        for point in 0..gradients.len() {
            let tangent = self.tangent(pack * gradients.len() + point, coupling);
            for a in 1..N {
                let mut gradient = [self.round.zero(); D];
                for j in 0..D {
                    gradient[j] = gradients[point][j][a];
                }
                for l in 0..D {
                    fluxes[point][l][a] = self.round.dot(&gradient, &tangent[l]);
                }
            }
        }
    }

    /// Sets the entries of all nodes but the first. Tall tiles come first and wide ones last, which
    /// leaves the most of them wholly below the diagonal.
    #[inline(always)]
    fn multiply(
        &self,
        tables: [&[[S::f64s; N]]; 2],
        is_symmetric: bool,
        block: &mut Block<'_, S::f64s, N>,
    ) {
        let (down, across) = ((N - 1).div_ceil(TILE[0]), (N - 1).div_ceil(TILE[1]));
        let (height, width) = ((N - 1) / down, (N - 1) / across);
        let (tall_count, wide_count) = ((N - 1) % down, (N - 1) % across);
        let mut a = 1;
        for row in 0..down {
            let (is_tall, mut b) = (tall_count > 0 && row < tall_count, 1);
            for column in 0..across {
                let is_wide = wide_count > 0 && column + wide_count >= across;
                let end = b + width + usize::from(is_wide);
                match (is_tall, is_wide) {
                    _ if is_symmetric && end <= a => {}
                    (false, false) => self.tile(tables, [a, b], [height, width], block),
                    (false, true) => self.tile(tables, [a, b], [height, width + 1], block),
                    (true, false) => self.tile(tables, [a, b], [height + 1, width], block),
                    (true, true) => self.tile(tables, [a, b], [height + 1, width + 1], block),
                }
                b = end;
            }
            a += height + usize::from(is_tall);
        }
    }

    #[inline(always)]
    fn tile(
        &self,
        [fluxes, gradients]: [&[[S::f64s; N]]; 2],
        [a, b]: [usize; 2],
        [height, width]: [usize; 2],
        block: &mut Block<'_, S::f64s, N>,
    ) {
        let (simd, mut sums) = (self.round.simd, [[self.round.zero(); TILE[1]]; TILE[0]]);
        let gradients = &gradients[..fluxes.len()];
        for k in 0..fluxes.len() {
            let (fluxes, gradients) = (&fluxes[k][a..][..height], &gradients[k][b..][..width]);
            for j in 0..width {
                for i in 0..height {
                    sums[i][j] = simd.mul_add_e_f64s(fluxes[i], gradients[j], sums[i][j]);
                }
            }
        }
        for i in 0..height {
            for j in 0..width {
                block.set(a + i, b + j, sums[i][j]);
            }
        }
    }

    /// Shape gradients sum to zero, so the first node's row and column follow from the others.
    #[inline(always)]
    fn balance(&self, is_symmetric: bool, block: &mut Block<'_, S::f64s, N>) {
        let simd = self.round.simd;
        for a in 1..N {
            let mut rest = self.round.zero();
            for b in 1..N {
                rest = simd.sub_f64s(rest, block.get(a, b));
            }
            block.set(a, 0, rest);
        }
        for b in 0..if is_symmetric { 1 } else { N } {
            let mut rest = self.round.zero();
            for a in 1..N {
                rest = simd.sub_f64s(rest, block.get(a, b));
            }
            block.set(0, b, rest);
        }
    }

    #[inline(always)]
    fn add_value_terms(
        &self,
        pack: usize,
        coupling: &Coupling,
        gradients: &Table<S::f64s, N, D>,
        block: &mut Block<'_, S::f64s, N>,
    ) {
        let (round, simd, registers) = (&self.round, self.round.simd, &coupling.registers);
        for a in 0..N {
            let mut entries = [round.zero(); N];
            for point in 0..gradients.len() {
                let (slot, gradients) = (pack * gradients.len() + point, &gradients[point]);
                let (origin, shape) = (round.origin(slot), &self.basis.values[point]);
                let root = simd.sqrt_f64s(round.geometry[slot].weight);
                let value = simd.mul_f64s(root, simd.splat_f64s(shape[a]));
                let mut source = simd.mul_f64s(value, round.read(origin, registers[0][0]));
                for axis in 0..D {
                    let slope = round.read(origin, registers[1 + axis][0]);
                    source = simd.mul_add_e_f64s(gradients[axis][a], slope, source);
                    let flux = simd.mul_f64s(value, round.read(origin, registers[0][1 + axis]));
                    for b in 0..N {
                        entries[b] = simd.mul_add_e_f64s(flux, gradients[axis][b], entries[b]);
                    }
                }
                let source = simd.mul_f64s(source, root);
                for b in 0..N {
                    entries[b] = simd.mul_add_e_f64s(source, simd.splat_f64s(shape[b]), entries[b]);
                }
            }
            for b in if coupling.is_symmetric { a } else { 0 }..N {
                block.set(a, b, simd.add_f64s(block.get(a, b), entries[b]));
            }
        }
    }
}
