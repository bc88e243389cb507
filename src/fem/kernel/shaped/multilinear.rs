//! Sum factorisation for `quad4` and `hex8` with two points in each direction.
//!
//! The slope along an axis is constant on each edge in that direction, and multilinear across them.
//! So it is one difference for each edge, blended along one further axis at a time.

use pulp::Simd;

use super::basis::Jet;

/// Corners count in binary with the last axis lowest, as the points do. These are their nodes.
const QUAD_NODES: [usize; 4] = [0, 3, 1, 2];
const HEX_NODES: [usize; 8] = [0, 4, 3, 7, 1, 5, 2, 6];

pub(super) struct Multilinear<S: Simd, const N: usize, const D: usize> {
    simd: S,
    /// The far end's share in a value at a point.
    share: S::f64s,
}

impl<S: Simd, const N: usize, const D: usize> Multilinear<S, N, D> {
    /// For points at the corners times `factor`.
    #[inline(always)]
    pub fn new(simd: S, factor: f64) -> Self {
        let share = simd.splat_f64s((1.0 - factor) / 2.0);
        Self { simd, share }
    }

    /// The corners, or points, at the low and the high end of one of the edges along axis `r`.
    #[inline(always)]
    fn ends(r: usize, edge: usize) -> [usize; 2] {
        let bit = 1 << (D - 1 - r);
        let low = edge / bit * 2 * bit + edge % bit;
        [low, low + bit]
    }

    #[inline(always)]
    fn node(corner: usize) -> usize {
        if D == 2 {
            QUAD_NODES[corner]
        } else {
            HEX_NODES[corner]
        }
    }

    /// Takes differences along parallel edges to slopes at the points. It is its own transpose.
    #[inline(always)]
    fn blend(&self, mut edges: [S::f64s; 4]) -> [S::f64s; 4] {
        let simd = self.simd;
        for axis in 0..D - 1 {
            for pair in 0..N / 4 {
                let [low, high] = if axis == 0 {
                    [2 * pair, 2 * pair + 1]
                } else {
                    [pair, pair + 2]
                };
                let rise = simd.sub_f64s(edges[high], edges[low]);
                edges[low] = simd.mul_add_e_f64s(self.share, rise, edges[low]);
                edges[high] = simd.negate_mul_add_e_f64s(self.share, rise, edges[high]);
            }
        }
        for edge in 0..N / 2 {
            edges[edge] = simd.mul_f64s(edges[edge], simd.splat_f64s(0.5));
        }
        edges
    }

    /// Sets channel `k`'s gradients from the differences to the first node.
    #[inline(always)]
    pub fn gradients(&self, nodal: &[S::f64s; N], jets: &mut [[Jet<S::f64s, D>; D]], k: usize) {
        let (simd, jets, mut nodal) = (self.simd, &mut jets[..N], *nodal);
        nodal[0] = simd.splat_f64s(0.0);
        for r in 0..D {
            let mut edges = [nodal[0]; 4];
            for edge in 0..N / 2 {
                let [low, high] = Self::ends(r, edge);
                edges[edge] = simd.sub_f64s(nodal[Self::node(high)], nodal[Self::node(low)]);
            }
            let slopes = self.blend(edges);
            for edge in 0..N / 2 {
                let [low, high] = Self::ends(r, edge);
                jets[low][k].gradient[r] = slopes[edge];
                jets[high][k].gradient[r] = slopes[edge];
            }
        }
    }

    /// The transpose of that, for the first channel.
    #[inline(always)]
    pub fn forces(&self, jets: &[[Jet<S::f64s, D>; D]]) -> [S::f64s; N] {
        let (simd, jets) = (self.simd, &jets[..N]);
        let mut forces = [simd.splat_f64s(0.0); N];
        for r in 0..D {
            let mut edges = [simd.splat_f64s(0.0); 4];
            for edge in 0..N / 2 {
                let [low, high] = Self::ends(r, edge);
                edges[edge] = simd.add_f64s(jets[low][0].gradient[r], jets[high][0].gradient[r]);
            }
            let pulls = self.blend(edges);
            for edge in 0..N / 2 {
                let [low, high] = Self::ends(r, edge);
                let [low, high] = [Self::node(low), Self::node(high)];
                forces[low] = simd.sub_f64s(forces[low], pulls[edge]);
                forces[high] = simd.add_f64s(forces[high], pulls[edge]);
            }
        }
        forces
    }
}
