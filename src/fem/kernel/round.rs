//! What both kernels keep of a round: the tape's frames, and the geometry of each slot.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use super::{Task, points, view};
use crate::expr::{LANES, Register};

/// A round's view of a worker, in `D` dimensions.
pub(super) struct Round<'a, S: Simd, const D: usize> {
    pub simd: S,
    pub task: &'a Task<'a>,
    pub weights: &'a [f64],
    pub frames: &'a mut [S::f64s],
    frame_len: usize,
    pub geometry: &'a mut [Geometry<S::f64s, D>],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Geometry<V, const D: usize> {
    /// Row `r` is the gradient of reference coordinate `r`.
    pub inverse: [[V; D]; D],
    /// The quadrature weight times the Jacobian's determinant.
    pub weight: V,
}

// SAFETY: the struct is a sequence of `V` and nothing else, so it has no padding.
unsafe impl<V: Pod, const D: usize> Zeroable for Geometry<V, D> {}
// SAFETY: as above.
unsafe impl<V: Pod, const D: usize> Pod for Geometry<V, D> {}

impl<'a, S: Simd, const D: usize> Round<'a, S, D> {
    /// How many slots a register holds.
    pub const SLOTS: usize = LANES / S::F64_LANES;

    #[inline(always)]
    pub fn new(
        simd: S,
        task: &'a Task<'a>,
        frames: &'a mut [Register],
        geometry: &'a mut [Register],
    ) -> Self {
        Self {
            simd,
            task,
            weights: &task.cells.rule.weights,
            frames: view(frames),
            frame_len: task.program.tape.frame_len(),
            geometry: view(geometry),
        }
    }

    #[inline(always)]
    pub fn outputs(&self) -> points::Outputs<'_> {
        points::Outputs {
            frames: bytemuck::cast_slice(self.frames),
            geometry: bytemuck::cast_slice(self.geometry),
            vectors_per_slot: D * D + 1,
            lanes: S::F64_LANES,
        }
    }

    /// Sets the inputs that come from arrays, and weighs each point by its circumference.
    #[inline(always)]
    pub fn finish_loading(&mut self, cells: &[u32]) {
        let (simd, task) = (self.simd, self.task);
        if !task.cells.lookups.is_empty() {
            points::load(
                task,
                cells,
                S::F64_LANES,
                bytemuck::cast_slice_mut(self.frames),
            );
        }
        if task.cells.is_axisymmetric {
            for slot in 0..cells.len().div_ceil(S::F64_LANES) * self.weights.len() {
                let origin = self.origin(slot);
                let (radius, least) =
                    (self.read(origin, 0), simd.splat_f64s(task.cells.axis_width));
                let radius =
                    simd.select_f64s(simd.less_than_f64s(radius, least), self.zero(), radius);
                self.frames[origin] = radius;
                let circumference = simd.mul_f64s(radius, simd.splat_f64s(std::f64::consts::TAU));
                self.geometry[slot].weight =
                    simd.mul_f64s(self.geometry[slot].weight, circumference);
            }
        }
    }

    /// Runs the tape for so many packs.
    #[inline(always)]
    pub fn run_tape(&mut self, packs: usize) {
        let tape = &self.task.program.tape;
        let frames = bytemuck::cast_slice_mut::<_, Register>(self.frames);
        for frame in 0..(packs * self.weights.len()).div_ceil(Self::SLOTS) {
            tape.run(self.simd, &mut frames[frame * self.frame_len..]);
        }
    }

    /// A density that is not finite must spoil the vector even where its derivative is finite.
    #[inline(always)]
    pub fn spoil_weights(&mut self, packs: usize) {
        let outputs = &self.task.program.outputs;
        let register = outputs[outputs.len() - 1];
        for slot in 0..packs * self.weights.len() {
            let density = self.read(self.origin(slot), register);
            self.geometry[slot].weight =
                self.simd
                    .mul_add_e_f64s(density, self.zero(), self.geometry[slot].weight);
        }
    }

    /// The index in `frames` of a slot's part of register 0.
    #[inline(always)]
    pub fn origin(&self, slot: usize) -> usize {
        slot / Self::SLOTS * self.frame_len * Self::SLOTS + slot % Self::SLOTS
    }

    #[inline(always)]
    pub fn read(&self, origin: usize, register: usize) -> S::f64s {
        self.frames[origin + register * Self::SLOTS]
    }

    #[inline(always)]
    pub fn write(&mut self, origin: usize, register: usize, value: S::f64s) {
        self.frames[origin + register * Self::SLOTS] = value;
    }

    #[inline(always)]
    pub fn zero(&self) -> S::f64s {
        self.simd.splat_f64s(0.0)
    }

    #[inline(always)]
    pub fn dot(&self, left: &[S::f64s; D], right: &[S::f64s; D]) -> S::f64s {
        let mut sum = self.simd.mul_f64s(left[0], right[0]);
        for axis in 1..D {
            sum = self.simd.mul_add_e_f64s(left[axis], right[axis], sum);
        }
        sum
    }

    /// Turns a gradient by the reference coordinates into one by position.
    #[inline(always)]
    pub fn push_forward(
        &self,
        reference: &[S::f64s; D],
        inverse: &[[S::f64s; D]; D],
    ) -> [S::f64s; D] {
        let mut gradient = [self.zero(); D];
        for axis in 0..D {
            gradient[axis] = self.simd.mul_f64s(reference[0], inverse[0][axis]);
            for r in 1..D {
                gradient[axis] =
                    self.simd
                        .mul_add_e_f64s(reference[r], inverse[r][axis], gradient[axis]);
            }
        }
        gradient
    }
}
