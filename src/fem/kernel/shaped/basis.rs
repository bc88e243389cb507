//! Between nodes and quadrature points, in reference coordinates.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use super::multilinear::Multilinear;
use crate::fem::kernel::SIMPLEX_EDGES;
use crate::fem::quadrature::Rule;

/// A channel's value and reference gradient at a point, or the factors of a test function's.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Jet<V, const D: usize> {
    pub value: V,
    pub gradient: [V; D],
}

// SAFETY: the struct is a sequence of `V` and nothing else, so it has no padding.
unsafe impl<V: Pod, const D: usize> Zeroable for Jet<V, D> {}
// SAFETY: as above.
unsafe impl<V: Pod, const D: usize> Pod for Jet<V, D> {}

/// The shape functions at a rule's points.
pub(super) struct Basis<'a, S: Simd, const N: usize, const D: usize> {
    simd: S,
    pub values: &'a [[f64; N]],
    pub gradients: &'a [[[f64; D]; N]],
    shrunk_corners: Option<f64>,
}

impl<'a, S: Simd, const N: usize, const D: usize> Basis<'a, S, N, D> {
    /// Then the reference gradients are constants that the compiler should know.
    const IS_LINEAR_SIMPLEX: bool = N == D + 1;
    const IS_QUADRATIC_SIMPLEX: bool = N == (D + 1) * (D + 2) / 2;

    #[inline(always)]
    pub fn new(simd: S, rule: &'a Rule) -> Self {
        Self {
            simd,
            values: rule.values.as_chunks().0,
            gradients: rule.gradients.as_chunks().0.as_chunks().0,
            shrunk_corners: rule.shrunk_corners,
        }
    }

    #[inline(always)]
    fn multilinear(&self) -> Option<Multilinear<S, N, D>> {
        match self.shrunk_corners {
            Some(factor) if N == 1 << D => Some(Multilinear::new(self.simd, factor)),
            _ => None,
        }
    }

    /// Whether node `a`'s shape function depends on reference coordinate `r` at all. On a simplex,
    /// coordinate `r` is corner `r + 1`'s barycentric one, and corner 0's involves them all.
    #[inline(always)]
    fn varies(a: usize, r: usize) -> bool {
        if !Self::IS_LINEAR_SIMPLEX && !Self::IS_QUADRATIC_SIMPLEX {
            return true;
        }
        let [first, second] = if a <= D {
            [a, a]
        } else {
            SIMPLEX_EDGES[a - D - 1]
        };
        first == 0 || first == r + 1 || second == r + 1
    }

    /// Sets the gradients of the first `K` channels, for each pack of `nodal`.
    #[inline(always)]
    pub fn gradients<const K: usize>(
        &self,
        nodal: &[[[S::f64s; N]; D]],
        jets: &mut [[Jet<S::f64s, D>; D]],
    ) {
        let (simd, points) = (self.simd, self.gradients.len());
        if Self::IS_LINEAR_SIMPLEX && points == 1 {
            let jets = &mut jets[..nodal.len()];
            for pack in 0..nodal.len() {
                for k in 0..K {
                    for r in 0..D {
                        jets[pack][k].gradient[r] = nodal[pack][k][1 + r];
                    }
                }
            }
            return;
        }
        for pack in 0..nodal.len() {
            let (nodal, jets) = (&nodal[pack], &mut jets[pack * points..][..points]);
            if let Some(multilinear) = self.multilinear() {
                for k in 0..K {
                    multilinear.gradients(&nodal[k], jets, k);
                }
                continue;
            }
            for point in 0..points {
                let (shape, mut sums) = (&self.gradients[point], [[simd.splat_f64s(0.0); D]; K]);
                for a in 1..N {
                    for r in 0..D {
                        if Self::varies(a, r) {
                            let slope = simd.splat_f64s(shape[a][r]);
                            for k in 0..K {
                                sums[k][r] = simd.mul_add_e_f64s(nodal[k][a], slope, sums[k][r]);
                            }
                        }
                    }
                }
                for k in 0..K {
                    jets[point][k].gradient = sums[k];
                }
            }
        }
    }

    /// The same for their values.
    #[inline(always)]
    pub fn values<const K: usize>(
        &self,
        nodal: &[[[S::f64s; N]; D]],
        jets: &mut [[Jet<S::f64s, D>; D]],
    ) {
        let (simd, points) = (self.simd, self.values.len());
        for pack in 0..nodal.len() {
            for point in 0..points {
                for k in 0..K {
                    let (nodal, shape) = (&nodal[pack][k], &self.values[point]);
                    let mut value = nodal[0];
                    for a in 1..N {
                        value = simd.mul_add_e_f64s(nodal[a], simd.splat_f64s(shape[a]), value);
                    }
                    jets[pack * points + point][k].value = value;
                }
            }
        }
    }

    /// The nodal forces of the first channel's factors at a pack's points.
    #[inline(always)]
    pub fn forces(&self, jets: &[[Jet<S::f64s, D>; D]], with_values: bool) -> [S::f64s; N] {
        let simd = self.simd;
        let mut forces = [simd.splat_f64s(0.0); N];
        if let Some(multilinear) = self.multilinear() {
            forces = multilinear.forces(jets);
        } else {
            for (jet, shape) in jets.iter().zip(self.gradients) {
                for r in 0..D {
                    for a in 1..N {
                        if Self::varies(a, r) {
                            let slope = simd.splat_f64s(shape[a][r]);
                            forces[a] = simd.mul_add_e_f64s(jet[0].gradient[r], slope, forces[a]);
                        }
                    }
                }
            }
            for a in 1..N {
                forces[0] = simd.sub_f64s(forces[0], forces[a]);
            }
        }
        if with_values {
            for (jet, shape) in jets.iter().zip(self.values) {
                for a in 0..N {
                    forces[a] =
                        simd.mul_add_e_f64s(jet[0].value, simd.splat_f64s(shape[a]), forces[a]);
                }
            }
        }
        forces
    }
}
