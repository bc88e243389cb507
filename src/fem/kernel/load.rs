//! From nodal values to the tape's inputs.
//!
//! Shape gradients sum to zero, so gradients are taken of differences from a cell's first node.
//! That saves a node's work, and keeps cells far from the origin accurate.

use pulp::Simd;

use super::{Geometry, Round};
use crate::expr::Register;

impl<S: Simd, const N: usize, const D: usize> Round<'_, S, N, D> {
    /// Fills the frames with the program's outputs at all points of these cells.
    #[inline(always)]
    pub(super) fn evaluate(&mut self, cells: &[u32]) {
        let (lanes, tape) = (S::F64_LANES, &self.task.program.tape);
        let packs = cells.len().div_ceil(lanes);
        // All packs are gathered first: a vector load right after its lanes' stores would stall.
        for (pack, cells) in cells.chunks(lanes).enumerate() {
            self.gather(pack, cells);
        }
        for pack in 0..packs {
            self.set_inputs(pack);
        }
        let frames =
            bytemuck::cast_slice_mut::<_, Register>(self.frames).chunks_mut(tape.frame_len());
        for frame in frames.take((packs * self.weights.len()).div_ceil(Self::SLOTS)) {
            tape.run(self.simd, frame);
        }
    }

    #[inline(always)]
    fn rows_per_pack(&self) -> usize {
        D + self.task.sources.len() * self.task.cells.channels.len()
    }

    /// Lanes past the last cell repeat it.
    #[inline(always)]
    fn gather(&mut self, pack: usize, cells: &[u32]) {
        let (lanes, rows, set) = (S::F64_LANES, self.rows_per_pack(), self.task.cells);
        let (connectivity, coordinates) =
            (set.connectivity.as_chunks::<N>().0, set.mesh.coordinates());
        let (positions, mut channels) = self.nodal[pack * rows..][..rows].split_at_mut(D);
        let positions: &mut [f64] = bytemuck::cast_slice_mut(positions);
        let mut nodes = [&[0; N]; 8];
        for lane in 0..lanes {
            nodes[lane] = &connectivity[cells[lane.min(cells.len() - 1)] as usize];
            for a in 0..N {
                // SAFETY: the connectivity holds nodes of the mesh.
                let position = unsafe { coordinates.get_unchecked(nodes[lane][a] as usize) };
                for axis in 0..D {
                    positions[(axis * N + a) * lanes + lane] = position[axis];
                }
            }
        }
        for source in self.task.sources {
            for channel in &set.channels {
                let row;
                (row, channels) = channels.split_at_mut(1);
                let row: &mut [f64] = bytemuck::cast_slice_mut(row);
                let values =
                    &source[channel.first_unknown..][..=(coordinates.len() - 1) * channel.stride];
                for lane in 0..lanes {
                    for a in 0..N {
                        // SAFETY: `values` reaches the mesh's last node.
                        row[a * lanes + lane] = unsafe {
                            *values.get_unchecked(nodes[lane][a] as usize * channel.stride)
                        };
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn set_inputs(&mut self, pack: usize) {
        let (set, points) = (self.task.cells, self.weights.len());
        let mut row = pack * self.rows_per_pack();
        for axis in 0..D {
            self.make_relative(row + axis);
        }
        for point in 0..points {
            let (slot, mut jacobian) = (pack * points + point, [[self.zero(); D]; D]);
            for axis in 0..D {
                jacobian[axis] = self.reference_gradient(row + axis, point);
                if set.uses_position {
                    self.write(self.origin(slot), axis, self.value(row + axis, point));
                }
            }
            self.geometry[slot] = self.invert(&jacobian, self.weights[point]);
        }
        row += D;
        for source in 0..self.task.sources.len() {
            for channel in &set.channels {
                let input = source * set.input_count + channel.input;
                self.make_relative(row);
                for point in 0..points {
                    let slot = pack * points + point;
                    let gradient = self.push_forward(
                        &self.reference_gradient(row, point),
                        &self.geometry[slot].inverse,
                    );
                    let origin = self.origin(slot);
                    for axis in 0..D {
                        self.write(origin, input + 1 + axis, gradient[axis]);
                    }
                    if set.uses_values {
                        self.write(origin, input, self.value(row, point));
                    }
                }
                row += 1;
            }
        }
    }

    #[inline(always)]
    fn make_relative(&mut self, row: usize) {
        let nodal = &mut self.nodal[row];
        for a in 1..N {
            nodal[a] = self.simd.sub_f64s(nodal[a], nodal[0]);
        }
    }

    #[inline(always)]
    fn value(&self, row: usize, point: usize) -> S::f64s {
        let (simd, nodal, shape) = (self.simd, &self.nodal[row], &self.shape_values[point]);
        let mut value = nodal[0];
        for a in 1..N {
            value = simd.mul_add_e_f64s(nodal[a], simd.splat_f64s(shape[a]), value);
        }
        value
    }

    #[inline(always)]
    fn reference_gradient(&self, row: usize, point: usize) -> [S::f64s; D] {
        let (simd, nodal, mut gradient) = (self.simd, &self.nodal[row], [self.zero(); D]);
        if Self::IS_LINEAR_SIMPLEX {
            gradient.copy_from_slice(&nodal[1..]);
            return gradient;
        }
        let shape = &self.shape_gradients[point];
        for r in 0..D {
            gradient[r] = simd.mul_f64s(nodal[1], simd.splat_f64s(shape[1][r]));
        }
        for a in 2..N {
            for r in 0..D {
                gradient[r] =
                    simd.mul_add_e_f64s(nodal[a], simd.splat_f64s(shape[a][r]), gradient[r]);
            }
        }
        gradient
    }

    /// Row `axis` of `jacobian` is the reference gradient of that coordinate.
    #[inline(always)]
    fn invert(&self, jacobian: &[[S::f64s; D]; D], weight: f64) -> Geometry<S::f64s, D> {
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
            weight: simd.mul_f64s(determinant, simd.splat_f64s(weight)),
        }
    }
}
