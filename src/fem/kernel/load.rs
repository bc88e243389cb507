//! From nodal values to the tape's inputs.
//!
//! Shape gradients sum to zero, so gradients are taken of differences from a cell's first node.
//! That saves a node's work, and keeps cells far from the origin accurate.

use pulp::Simd;

use super::{Geometry, Round};

pub(super) const MOST_LANES: usize = 8;

/// The nodes of each lane's cell.
type Nodes<'a, const N: usize> = [&'a [u32; N]; MOST_LANES];

impl<S: Simd, const N: usize, const D: usize> Round<'_, S, N, D> {
    /// Fills the frames with the program's outputs at all points of these cells.
    #[inline(always)]
    pub(super) fn evaluate(&mut self, cells: &[u32]) {
        let lanes = S::F64_LANES;
        for (pack, cells) in cells.chunks(lanes).enumerate() {
            self.load_pack(pack * self.weights.len(), cells);
        }
        self.finish_loading(cells);
        self.run_tape(cells.len().div_ceil(lanes));
    }

    /// Lanes past the last cell repeat it.
    #[inline(always)]
    fn load_pack(&mut self, first_slot: usize, cells: &[u32]) {
        let (set, mut nodes, mut is_affine) = (self.task.cells, [&[0; N]; MOST_LANES], true);
        for lane in 0..S::F64_LANES {
            let cell = cells[lane.min(cells.len() - 1)] as usize;
            nodes[lane] = &set.connectivity.as_chunks().0[cell];
            is_affine &=
                Self::IS_LINEAR_SIMPLEX || Self::IS_QUADRATIC_SIMPLEX && set.is_straight[cell];
        }
        self.load_geometry(first_slot, &nodes, is_affine && !set.uses_position);
        for (number, source) in self.task.pass.sources.iter().enumerate() {
            let mut channels = set.channels.as_slice();
            while let Some(channel) = channels.first() {
                let (values, input) = (
                    &source[channel.first_unknown..],
                    number * self.task.program.second_source + channel.input,
                );
                // A vector's components together give the processor enough independent sums.
                if channel.stride == D {
                    self.load_channels::<D>(first_slot, &nodes, values, D, input);
                    channels = &channels[D..];
                } else {
                    self.load_channels::<1>(first_slot, &nodes, values, channel.stride, input);
                    channels = &channels[1..];
                }
            }
        }
    }

    #[inline(always)]
    fn load_geometry(&mut self, first_slot: usize, nodes: &Nodes<'_, N>, is_affine: bool) {
        let (simd, set) = (self.simd, self.task.cells);
        let coordinates = set.mesh.coordinates().as_flattened();
        if is_affine {
            let (corners, mut jacobian) = (
                self.gather::<D>(nodes, D + 1, coordinates, 3),
                [[self.zero(); D]; D],
            );
            for axis in 0..D {
                for r in 0..D {
                    jacobian[axis][r] = corners[1 + r][axis];
                }
            }
            let Geometry { inverse, weight } = self.invert(&jacobian);
            for point in 0..self.weights.len() {
                let weight = simd.mul_f64s(weight, simd.splat_f64s(self.weights[point]));
                self.geometry[first_slot + point] = Geometry { inverse, weight };
            }
            return;
        }
        let positions = self.gather::<D>(nodes, N, coordinates, 3);
        for point in 0..self.weights.len() {
            let Geometry { inverse, weight } =
                self.invert(&self.reference_gradients(&positions, point));
            let weight = simd.mul_f64s(weight, simd.splat_f64s(self.weights[point]));
            self.geometry[first_slot + point] = Geometry { inverse, weight };
            if set.uses_position {
                for axis in 0..D {
                    self.write(
                        self.origin(first_slot + point),
                        axis,
                        self.value(&positions, axis, point),
                    );
                }
            }
        }
    }

    /// Sets the inputs of `K` consecutive channels, from `first_input` on.
    #[inline(always)]
    fn load_channels<const K: usize>(
        &mut self,
        first_slot: usize,
        nodes: &Nodes<'_, N>,
        values: &[f64],
        stride: usize,
        first_input: usize,
    ) {
        let nodal = self.gather::<K>(nodes, N, values, stride);
        for point in 0..self.weights.len() {
            let (origin, inverse) = (
                self.origin(first_slot + point),
                self.geometry[first_slot + point].inverse,
            );
            let reference = self.reference_gradients(&nodal, point);
            for k in 0..K {
                let gradient = self.push_forward(&reference[k], &inverse);
                for axis in 0..D {
                    self.write(origin, first_input + k * (1 + D) + 1 + axis, gradient[axis]);
                }
            }
            if self.task.cells.uses_values {
                for k in 0..K {
                    self.write(
                        origin,
                        first_input + k * (1 + D),
                        self.value(&nodal, k, point),
                    );
                }
            }
        }
    }

    /// `K` consecutive values at the first node, and their differences from it at the other nodes
    /// up to `count`.
    #[inline(always)]
    fn gather<const K: usize>(
        &self,
        nodes: &Nodes<'_, N>,
        count: usize,
        values: &[f64],
        stride: usize,
    ) -> [[S::f64s; K]; N] {
        assert!((self.task.cells.mesh.coordinates().len() - 1) * stride + K <= values.len());
        let mut nodal = [[self.zero(); K]; N];
        for a in 0..count {
            for k in 0..K {
                let mut lanes = [0.0; MOST_LANES];
                for lane in 0..S::F64_LANES {
                    // SAFETY: the connectivity holds nodes of the mesh, and `values` reaches the last.
                    lanes[lane] =
                        unsafe { *values.get_unchecked(nodes[lane][a] as usize * stride + k) };
                }
                let value =
                    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&lanes[..S::F64_LANES]));
                nodal[a][k] = if a == 0 {
                    value
                } else {
                    self.simd.sub_f64s(value, nodal[0][k])
                };
            }
        }
        nodal
    }

    #[inline(always)]
    fn value<const K: usize>(&self, nodal: &[[S::f64s; K]; N], k: usize, point: usize) -> S::f64s {
        let (simd, shape) = (self.simd, &self.shape_values[point]);
        let mut value = nodal[0][k];
        for a in 1..N {
            value = simd.mul_add_e_f64s(nodal[a][k], simd.splat_f64s(shape[a]), value);
        }
        value
    }

    #[inline(always)]
    fn reference_gradients<const K: usize>(
        &self,
        nodal: &[[S::f64s; K]; N],
        point: usize,
    ) -> [[S::f64s; D]; K] {
        let (simd, shape, mut gradients) = (
            self.simd,
            &self.shape_gradients[point],
            [[self.zero(); D]; K],
        );
        for a in 1..N {
            for r in 0..D {
                if Self::varies(a, r) {
                    for k in 0..K {
                        gradients[k][r] = if Self::IS_LINEAR_SIMPLEX {
                            nodal[a][k]
                        } else {
                            simd.mul_add_e_f64s(
                                nodal[a][k],
                                simd.splat_f64s(shape[a][r]),
                                gradients[k][r],
                            )
                        };
                    }
                }
            }
        }
        gradients
    }

    /// Row `axis` of `jacobian` is the reference gradient of that coordinate. The weight is the
    /// determinant alone.
    #[inline(always)]
    fn invert(&self, jacobian: &[[S::f64s; D]; D]) -> Geometry<S::f64s, D> {
        let (simd, mut inverse) = (self.simd, [[self.zero(); D]; D]);
        for r in 0..D {
            for axis in 0..D {
                let (i, j, k, l) = ((axis + 1) % D, (axis + 2) % D, (r + 1) % D, (r + 2) % D);
                inverse[r][axis] = match D {
                    2 if r == axis => jacobian[i][k],
                    2 => simd.neg_f64s(jacobian[i][k]),
                    _ => simd.negate_mul_add_e_f64s(
                        jacobian[i][l],
                        jacobian[j][k],
                        simd.mul_f64s(jacobian[i][k], jacobian[j][l]),
                    ),
                };
            }
        }
        let mut determinant = simd.mul_f64s(inverse[0][0], jacobian[0][0]);
        for axis in 1..D {
            determinant = simd.mul_add_e_f64s(inverse[0][axis], jacobian[axis][0], determinant);
        }
        let reciprocal = simd.div_f64s(simd.splat_f64s(1.0), determinant);
        for r in 0..D {
            for axis in 0..D {
                inverse[r][axis] = simd.mul_f64s(inverse[r][axis], reciprocal);
            }
        }
        Geometry {
            inverse,
            weight: determinant,
        }
    }
}
