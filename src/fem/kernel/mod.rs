//! The SIMD cell kernels. Lanes run across cells.
//!
//! A *pack* is as many cells as a vector has lanes, and a *slot* is one quadrature point of one
//! pack. A *round* takes enough packs to fill the tape's registers with slots: it loads them, runs
//! the tape, and contracts the outputs with the shape functions. A *channel* is one component of
//! one field. The kernels in `shaped` are generic over the cell's shape and nothing else. Each shape
//! costs compile time, so the less common ones share the kernel in `general`, as do formulas with
//! cell means or global unknowns.
//!
//! Closures and iterator adapters that are not inlined lose the instruction set that was chosen at
//! run time and are several times slower, so arithmetic on vectors stays in plain indexed loops.
#![expect(clippy::needless_range_loop, reason = "see the module's docs")]

mod coupling;
mod general;
mod points;
mod program;
mod round;
mod shaped;
mod task;
#[cfg(test)]
mod tests;

pub(super) use points::{Array, Lookup, Paired};
pub(super) use program::Program;
pub(super) use task::{Cells, Channel, Job, Pass, Task};

use bytemuck::Zeroable;
use pulp::Simd;

use crate::expr::{LANES, Register, Tape};
use crate::mesh::CellType;
use coupling::Coupling;
use round::{Geometry, Round};

const MOST_LANES: usize = 8;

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
    nodes: Vec<u32>,
    nodal: Vec<Register>,
    jets: Vec<Register>,
    element: Vec<Register>,
    couplings: Vec<Coupling>,
    table: Vec<f64>,
}

impl Worker {
    /// Does a job for some of the task's cells, with the best instructions that the processor has.
    pub fn run(&mut self, task: &Task<'_>, cells: &[u32], job: Job<'_, '_>) {
        struct Dispatch<'a, 'b, 'c>(&'a mut Worker, &'a Task<'a>, &'a [u32], Job<'b, 'c>);
        impl pulp::WithSimd for Dispatch<'_, '_, '_> {
            type Output = ();
            fn with_simd<S: Simd>(self, simd: S) {
                self.0.run_with(simd, self.1, self.2, self.3);
            }
        }
        pulp::Arch::new().dispatch(Dispatch(self, task, cells, job));
    }

    fn run_with<S: Simd>(&mut self, simd: S, task: &Task<'_>, cells: &[u32], job: Job<'_, '_>) {
        let key = (
            task.pass.epoch,
            std::ptr::from_ref(task.cells).addr(),
            std::ptr::from_ref(task.program).addr(),
        );
        if self.prepared_for.replace(key) != Some(key) {
            self.prepare(*task, S::F64_LANES, matches!(job, Job::Matrix(_)));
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
                    $(CellType::$type => simd.vectorize(shaped::Shaped::<{ CellType::$type.node_count() }, { CellType::$type.dim() }> {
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
            (dim, 2 * points * nodes * dim)
        } else {
            (3, packs * points * nodes * general::BASIS_LEN)
        };
        reset(&mut self.geometry, packs * points * (axes * axes + 1));
        reset(&mut self.gradients, gradients);
        self.nodes.resize(packs * lanes * nodes, 0);
        reset(&mut self.nodal, packs * dim * nodes);
        reset(&mut self.jets, packs * points * dim * (1 + dim));
        reset(
            &mut self.element,
            if is_matrix {
                size * (size + 1 + program.means.len()) * shaped::packs_per_delivery(cells, lanes)
            } else {
                size * packs
            },
        );
        self.couplings.clear();
        if is_matrix {
            self.couplings.extend(coupling::couplings(cells, program));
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
