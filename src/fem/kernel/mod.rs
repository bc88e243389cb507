//! The SIMD cell kernels. Lanes run across cells.
//!
//! A *pack* is as many cells as a vector has lanes, and a *slot* is one quadrature point of one
//! pack. A *round* takes enough packs to fill the tape's registers with slots: it loads them, runs
//! the tape, and contracts the outputs with the shape functions. A *channel* is one component of
//! one field. The kernels are generic over the cell's shape and nothing else. Each shape costs
//! compile time, so the less common ones share the kernel in `general`, as do formulas with cell
//! means or global unknowns.
//!
//! Closures and iterator adapters that are not inlined lose the instruction set that was chosen at
//! run time and are several times slower, so arithmetic on vectors stays in plain indexed loops.
#![expect(clippy::needless_range_loop, reason = "see the module's docs")]

mod general;
mod load;
mod matrix;
mod points;
mod program;
mod task;
#[cfg(test)]
mod tests;
mod vector;

pub(super) use points::{Array, Lookup, Paired};
pub(super) use program::Program;
pub(super) use task::{Cells, Channel, Job, Pass, Task};

use bytemuck::Zeroable;
use pulp::Simd;

use crate::expr::{LANES, Register, Tape};
use crate::mesh::CellType;

/// The corners that a quadratic tetrahedron's edge nodes lie between. A triangle has the first three.
pub(super) const SIMPLEX_EDGES: [[usize; 2]; 6] = [[0, 1], [1, 2], [0, 2], [0, 3], [1, 3], [2, 3]];

/// One thread's scratch space. It grows on first use.
#[derive(Debug, Default)]
pub(super) struct Worker {
    prepared_for: Option<(u64, usize, usize)>,
    frames: Vec<Register>,
    /// The frames of the means' integrands.
    integrands: Vec<Register>,
    geometry: Vec<Register>,
    gradients: Vec<Register>,
    element: Vec<Register>,
    couplings: Vec<matrix::Coupling>,
    table: Vec<f64>,
}

/// A round's view of a worker, for cells of `N` nodes in `D` dimensions.
struct Round<'a, S: Simd, const N: usize, const D: usize> {
    simd: S,
    task: Task<'a>,
    weights: &'a [f64],
    shape_values: &'a [[f64; N]],
    shape_gradients: &'a [[[f64; D]; N]],
    frames: &'a mut [S::f64s],
    geometry: &'a mut [Geometry<S::f64s, D>],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Geometry<V, const D: usize> {
    /// Row `r` is the gradient of reference coordinate `r`.
    inverse: [[V; D]; D],
    /// The quadrature weight times the Jacobian's determinant.
    weight: V,
}

// SAFETY: the struct is a sequence of `V` and nothing else, so it has no padding.
unsafe impl<V: bytemuck::Pod, const D: usize> Zeroable for Geometry<V, D> {}
// SAFETY: as above.
unsafe impl<V: bytemuck::Pod, const D: usize> bytemuck::Pod for Geometry<V, D> {}

impl Worker {
    /// Does a job for some of the task's cells, with the best instructions that the processor has.
    pub fn run(&mut self, task: Task<'_>, cells: &[u32], job: Job<'_, '_>) {
        struct Dispatch<'a, 'b, 'c>(&'a mut Worker, Task<'a>, &'a [u32], Job<'b, 'c>);
        impl pulp::WithSimd for Dispatch<'_, '_, '_> {
            type Output = ();
            fn with_simd<S: Simd>(self, simd: S) {
                self.0.run_with(simd, self.1, self.2, self.3);
            }
        }
        pulp::Arch::new().dispatch(Dispatch(self, task, cells, job));
    }

    fn run_with<S: Simd>(&mut self, simd: S, task: Task<'_>, cells: &[u32], job: Job<'_, '_>) {
        let key = (
            task.pass.epoch,
            std::ptr::from_ref(task.cells).addr(),
            std::ptr::from_ref(task.program).addr(),
        );
        if self.prepared_for.replace(key) != Some(key) {
            self.prepare(task, S::F64_LANES, matches!(job, Job::Matrix(_)));
        }
        if !task.cells.has_own_kernel() {
            return simd.vectorize(general::AnyShape {
                worker: self,
                task,
                cells,
                job,
            });
        }
        macro_rules! by_shape {
            ($($type:ident)*) => {
                match task.cells.rule.cell_type {
                    $(CellType::$type => simd.vectorize(Shaped::<{ CellType::$type.node_count() }, { CellType::$type.dim() }> {
                        worker: self, task, cells, job,
                    }),)*
                    other => unreachable!("{other} has no kernel of its own"),
                }
            };
        }
        by_shape!(Tri3 Tri6 Quad4 Quad8 Quad9 Tet4 Tet10 Hex8 Hex20 Hex27);
    }

    fn prepare(
        &mut self,
        Task {
            cells,
            program,
            pass,
        }: Task<'_>,
        lanes: usize,
        is_matrix: bool,
    ) {
        let (nodes, dim, points) = (
            cells.rule.cell_type.node_count(),
            cells.dim,
            cells.rule.weights.len(),
        );
        let packs = packs_per_round(lanes, points);
        let size = cells.size();
        let reset = |buffer: &mut Vec<Register>, vectors: usize| {
            buffer.clear();
            buffer.resize((vectors * lanes).div_ceil(LANES), Register::zeroed());
        };
        let frame_count = (packs * points * lanes).div_ceil(LANES);
        let prepare = |frames: &mut Vec<Register>, tape: &Tape| {
            reset(frames, frame_count * tape.frame_len() * LANES / lanes);
            for frame in frames.chunks_mut(tape.frame_len()) {
                tape.prepare(frame, pass.parameters);
            }
        };
        prepare(&mut self.frames, &program.tape);
        if let Some(tape) = &program.integrands {
            prepare(&mut self.integrands, tape);
        }
        let (axes, gradients) = if cells.has_own_kernel() {
            (dim, points * nodes * dim)
        } else {
            (3, packs * points * nodes * general::BASIS_LEN)
        };
        reset(&mut self.geometry, packs * points * (axes * axes + 1));
        reset(&mut self.gradients, gradients);
        reset(
            &mut self.element,
            if is_matrix {
                size * (size + 1 + program.means.len())
            } else {
                size
            },
        );
        self.couplings.clear();
        if is_matrix {
            self.couplings.extend(matrix::couplings(cells, program));
        }
    }
}

fn packs_per_round(lanes: usize, points: usize) -> usize {
    (LANES / lanes / points).max(1)
}

/// As many whole `T` as the registers hold.
#[inline(always)]
fn view<T: bytemuck::Pod>(registers: &mut [Register]) -> &mut [T] {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(registers);
    let whole = bytes.len() / size_of::<T>() * size_of::<T>();
    bytemuck::cast_slice_mut(&mut bytes[..whole])
}

struct Shaped<'a, 'b, 'c, const N: usize, const D: usize> {
    worker: &'a mut Worker,
    task: Task<'a>,
    cells: &'a [u32],
    job: Job<'b, 'c>,
}

impl<const N: usize, const D: usize> pulp::WithSimd for Shaped<'_, '_, '_, N, D> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self {
            worker,
            task,
            cells,
            mut job,
        } = self;
        let (rule, lanes) = (&task.cells.rule, S::F64_LANES);
        let mut round = Round::<S, N, D> {
            simd,
            task,
            weights: &rule.weights,
            shape_values: rule.values.as_chunks().0,
            shape_gradients: rule.gradients.as_chunks().0.as_chunks().0,
            frames: view(&mut worker.frames),
            geometry: view(&mut worker.geometry),
        };
        let (element, size) = (
            view::<S::f64s>(&mut worker.element),
            task.cells.channels.len() * N,
        );
        let mut first = 0;
        for cells in cells.chunks(lanes * packs_per_round(lanes, rule.weights.len())) {
            round.evaluate(cells);
            for (pack, cells) in cells.chunks(lanes).enumerate() {
                match &mut job {
                    Job::Points(take) => {
                        round
                            .outputs()
                            .report(&task, (pack, cells), &mut worker.table, *take)
                    }
                    Job::Vector(sink) => {
                        round.element_vectors(pack, element);
                        sink.add(first, bytemuck::cast_slice(&element[..size]));
                    }
                    Job::Matrix(sink) => {
                        round.element_matrices(
                            pack,
                            &worker.couplings,
                            view(&mut worker.gradients),
                            element,
                        );
                        sink.add(first, bytemuck::cast_slice(&element[..size * size]));
                    }
                }
                first += lanes;
            }
        }
    }
}

impl<S: Simd, const N: usize, const D: usize> Round<'_, S, N, D> {
    /// How many slots a register holds.
    const SLOTS: usize = LANES / S::F64_LANES;
    /// Then the reference gradients are constants that the compiler should know.
    const IS_LINEAR_SIMPLEX: bool = N == D + 1;
    const IS_QUADRATIC_SIMPLEX: bool = N == (D + 1) * (D + 2) / 2;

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

    #[inline(always)]
    fn outputs(&self) -> points::Outputs<'_> {
        points::Outputs {
            frames: bytemuck::cast_slice(self.frames),
            geometry: bytemuck::cast_slice(self.geometry),
            vectors_per_slot: D * D + 1,
            lanes: S::F64_LANES,
        }
    }

    /// Sets the inputs that come from arrays, and weighs each point by its circumference.
    #[inline(always)]
    fn finish_loading(&mut self, cells: &[u32]) {
        let (simd, task) = (self.simd, self.task);
        if !task.cells.lookups.is_empty() {
            points::load(
                &task,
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
    fn run_tape(&mut self, packs: usize) {
        let tape = &self.task.program.tape;
        let frames =
            bytemuck::cast_slice_mut::<_, Register>(self.frames).chunks_mut(tape.frame_len());
        for frame in frames.take((packs * self.weights.len()).div_ceil(Self::SLOTS)) {
            tape.run(self.simd, frame);
        }
    }

    /// A density that is not finite must spoil the vector even where its derivative is finite.
    #[inline(always)]
    fn spoil_weights(&mut self, pack: usize) {
        let (outputs, points) = (&self.task.program.outputs, self.weights.len());
        for slot in pack * points..(pack + 1) * points {
            let density = self.read(self.origin(slot), outputs[outputs.len() - 1]);
            self.geometry[slot].weight =
                self.simd
                    .mul_add_e_f64s(density, self.zero(), self.geometry[slot].weight);
        }
    }

    /// The index in `frames` of a slot's part of register 0.
    #[inline(always)]
    fn origin(&self, slot: usize) -> usize {
        slot / Self::SLOTS * self.task.program.tape.frame_len() * Self::SLOTS + slot % Self::SLOTS
    }

    #[inline(always)]
    fn read(&self, origin: usize, register: usize) -> S::f64s {
        self.frames[origin + register * Self::SLOTS]
    }

    #[inline(always)]
    fn write(&mut self, origin: usize, register: usize, value: S::f64s) {
        self.frames[origin + register * Self::SLOTS] = value;
    }

    #[inline(always)]
    fn zero(&self) -> S::f64s {
        self.simd.splat_f64s(0.0)
    }

    #[inline(always)]
    fn dot(&self, left: &[S::f64s; D], right: &[S::f64s; D]) -> S::f64s {
        let mut sum = self.simd.mul_f64s(left[0], right[0]);
        for axis in 1..D {
            sum = self.simd.mul_add_e_f64s(left[axis], right[axis], sum);
        }
        sum
    }

    /// Turns a gradient by the reference coordinates into one by position.
    #[inline(always)]
    fn push_forward(&self, reference: &[S::f64s; D], inverse: &[[S::f64s; D]; D]) -> [S::f64s; D] {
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
