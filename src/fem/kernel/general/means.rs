//! Inputs that are means over their cell, and what they add to its matrix.

use pulp::Simd;

use super::Kernel;
use crate::expr::{LANES, Register};

impl<S: Simd> Kernel<'_, S> {
    /// Sets the means in the frames of a round, whose other inputs are loaded.
    #[inline(always)]
    pub(super) fn load_means(&mut self, packs: usize) {
        let (simd, program) = (self.round.simd, self.round.task.program);
        let Some(tape) = &program.integrands else {
            return;
        };
        let (slots, count) = (LANES / S::F64_LANES, program.input_count);
        // Each sweep settles at least one more.
        for settled in 0..program.means.len() {
            let frames = bytemuck::cast_slice::<_, Register>(self.round.frames)
                .chunks(program.tape.frame_len());
            let own = bytemuck::cast_slice_mut::<_, Register>(self.integrands)
                .chunks_mut(tape.frame_len());
            for (frame, own) in frames.zip(own).take((packs * self.points).div_ceil(slots)) {
                own[..count].copy_from_slice(&frame[..count]);
                tape.run(simd, own);
            }
            for pack in 0..packs {
                let volume = self.volume(pack);
                for mean in settled..program.means.len() {
                    let mut sum = self.round.zero();
                    for slot in pack * self.points..(pack + 1) * self.points {
                        let register = slot / slots * tape.frame_len() + tape.output(mean);
                        let value = self.integrands[register * slots + slot % slots];
                        sum = simd.mul_add_e_f64s(value, self.round.geometry[slot].weight, sum);
                    }
                    for slot in pack * self.points..(pack + 1) * self.points {
                        let origin = self.round.origin(slot);
                        self.round
                            .write(origin, program.means[mean], simd.div_f64s(sum, volume));
                    }
                }
            }
        }
    }

    /// Adds, for each mean, the forces' derivative by it times its derivative by the unknowns.
    ///
    /// `scratch` has room for an element vector for each mean, and one more.
    #[inline(always)]
    pub(super) fn add_mean_terms(
        &self,
        pack: usize,
        element: &mut [S::f64s],
        scratch: &mut [S::f64s],
    ) {
        let (round, simd) = (&self.round, self.round.simd);
        let (program, size) = (round.task.program, round.task.cells.size());
        let (inputs, means) = (
            round.task.cells.channels.len() * (1 + self.dim),
            program.means.len(),
        );
        let (forces, slopes) = scratch.split_at_mut(size);
        let volume = self.volume(pack);
        for mean in 0..means {
            let registers = &program.outputs[inputs * inputs + mean * (2 * inputs + means)..];
            let (earlier, slope) = slopes.split_at_mut(mean * size);
            self.contract(pack, registers, forces);
            self.contract(pack, &registers[inputs..], slope);
            for other in 0..mean {
                let mut factor = round.zero();
                for slot in pack * self.points..(pack + 1) * self.points {
                    let value = round.read(round.origin(slot), registers[2 * inputs + other]);
                    factor = simd.mul_add_e_f64s(value, round.geometry[slot].weight, factor);
                }
                for k in 0..size {
                    slope[k] = simd.mul_add_e_f64s(factor, earlier[other * size + k], slope[k]);
                }
            }
            for k in 0..size {
                slope[k] = simd.div_f64s(slope[k], volume);
            }
            for i in 0..size {
                for k in 0..size {
                    element[i * size + k] =
                        simd.mul_add_e_f64s(forces[i], slope[k], element[i * size + k]);
                }
            }
        }
    }

    #[inline(always)]
    fn volume(&self, pack: usize) -> S::f64s {
        let mut volume = self.round.zero();
        for slot in pack * self.points..(pack + 1) * self.points {
            volume = self
                .round
                .simd
                .add_f64s(volume, self.round.geometry[slot].weight);
        }
        volume
    }
}
