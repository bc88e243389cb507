//! Element vectors: fluxes against test functions.

use pulp::Simd;

use super::{Kernel, simplex};

impl<S: Simd, const N: usize, const D: usize> Kernel<'_, S, N, D> {
    /// Interleaves the vectors of all packs.
    #[inline(always)]
    pub(super) fn element_vectors(&mut self, packs: usize, element: &mut [S::f64s]) {
        let (set, points) = (self.round.task.cells, self.round.weights.len());
        let outputs = self.round.task.program.outputs.as_slice();
        self.round.spoil_weights(packs);
        for (number, channel) in set.channels.iter().enumerate() {
            let (source, mut fluxes) = (outputs[number * (1 + D)], [0; D]);
            fluxes.copy_from_slice(&outputs[number * (1 + D) + 1..][..D]);
            let (element, step) = (
                &mut element[channel.first_entry * packs..],
                channel.stride * packs,
            );
            if N == D + 1 && simplex::suits(set) {
                self.simplex_vectors(packs, fluxes, element, step);
                continue;
            }
            for slot in 0..packs * points {
                self.jets[slot][0].gradient = self.pull_back(slot, fluxes);
            }
            if set.uses_values {
                let round = &self.round;
                for slot in 0..packs * points {
                    let source = round.read(round.origin(slot), source);
                    self.jets[slot][0].value =
                        round.simd.mul_f64s(source, round.geometry[slot].weight);
                }
            }
            for pack in 0..packs {
                let jets = &self.jets[pack * points..][..points];
                let forces = self.basis.forces(jets, set.uses_values);
                for a in 0..N {
                    element[a * step + pack] = forces[a];
                }
            }
        }
    }

    /// The weighted factors of a test function's reference gradient, from those in these registers.
    #[inline(always)]
    pub(super) fn pull_back(&self, slot: usize, registers: [usize; D]) -> [S::f64s; D] {
        let round = &self.round;
        let (origin, geometry) = (round.origin(slot), &round.geometry[slot]);
        let (mut flux, mut along) = ([round.zero(); D], [round.zero(); D]);
        for axis in 0..D {
            flux[axis] = round
                .simd
                .mul_f64s(round.read(origin, registers[axis]), geometry.weight);
        }
        for r in 0..D {
            along[r] = round.dot(&flux, &geometry.inverse[r]);
        }
        along
    }
}
