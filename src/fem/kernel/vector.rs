//! Element vectors: fluxes against test functions.

use pulp::Simd;

use super::Round;

impl<S: Simd, const N: usize, const D: usize> Round<'_, S, N, D> {
    #[inline(always)]
    pub(super) fn element_vectors(&mut self, pack: usize, element: &mut [S::f64s]) {
        let (simd, set, points) = (self.simd, self.task.cells, self.weights.len());
        let outputs = self.task.program.outputs.as_slice();
        self.spoil_weights(pack);
        for (channel, registers) in set.channels.iter().zip(outputs.chunks_exact(1 + D)) {
            let mut forces = [self.zero(); N];
            for point in 0..points {
                let slot = pack * points + point;
                let (origin, geometry, mut flux) =
                    (self.origin(slot), &self.geometry[slot], [self.zero(); D]);
                for axis in 0..D {
                    flux[axis] =
                        simd.mul_f64s(self.read(origin, registers[1 + axis]), geometry.weight);
                }
                let shape = &self.shape_gradients[point];
                for r in 0..D {
                    let along = self.dot(&flux, &geometry.inverse[r]);
                    for a in 1..N {
                        if Self::varies(a, r) {
                            forces[a] = if Self::IS_LINEAR_SIMPLEX {
                                simd.add_f64s(forces[a], along)
                            } else {
                                simd.mul_add_e_f64s(along, simd.splat_f64s(shape[a][r]), forces[a])
                            };
                        }
                    }
                }
            }
            for a in 1..N {
                forces[0] = simd.sub_f64s(forces[0], forces[a]);
            }
            if set.uses_values {
                for point in 0..points {
                    let slot = pack * points + point;
                    let source = simd.mul_f64s(
                        self.read(self.origin(slot), registers[0]),
                        self.geometry[slot].weight,
                    );
                    for a in 0..N {
                        forces[a] = simd.mul_add_e_f64s(
                            source,
                            simd.splat_f64s(self.shape_values[point][a]),
                            forces[a],
                        );
                    }
                }
            }
            for a in 0..N {
                element[channel.first_entry + a * channel.stride] = forces[a];
            }
        }
    }
}
