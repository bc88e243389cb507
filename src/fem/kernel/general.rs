//! One kernel for wedges, lines and embedded faces, whose sizes it learns at run time.
//!
//! It tabulates each shape function's value and tangential gradient in every slot. A channel's
//! inputs come in the same order, so all that follows is products with that table.

use pulp::Simd;

use super::load::MOST_LANES;
use super::matrix::Coupling;
use super::{Job, Round, Task, Worker, packs_per_round, view};
use crate::expr::Register;
use crate::fem::field::projector_input;

/// Those of a `quad9`.
const MOST_NODES: usize = 9;

/// A shape function's value and gradient.
pub(super) const BASIS_LEN: usize = 4;

/// The nodes of each lane's cell.
type Nodes<'a> = [&'a [u32]; MOST_LANES];

pub(super) struct AnyShape<'a, 'b, 'c> {
    pub worker: &'a mut Worker,
    pub task: Task<'a>,
    pub cells: &'a [u32],
    pub job: Job<'b, 'c>,
}

impl pulp::WithSimd for AnyShape<'_, '_, '_> {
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
        let mut kernel = Kernel {
            round: Round {
                simd,
                task,
                weights: &rule.weights,
                shape_values: &[],
                shape_gradients: &[],
                frames: view(&mut worker.frames),
                geometry: view(&mut worker.geometry),
            },
            nodes: rule.cell_type.node_count(),
            points: rule.weights.len(),
            dim: task.cells.dim,
            basis: view(&mut worker.gradients),
        };
        let element = view::<S::f64s>(&mut worker.element);
        let size = task.cells.channels.len() * kernel.nodes;
        let mut first = 0;
        for cells in cells.chunks(lanes * packs_per_round(lanes, kernel.points)) {
            kernel.evaluate(cells);
            for (pack, cells) in cells.chunks(lanes).enumerate() {
                match &mut job {
                    Job::Integrals(take) => {
                        let round = &kernel.round;
                        round.integrate(pack, cells, &mut worker.integrals, *take)
                    }
                    Job::Vector(sink) => {
                        kernel.element_vectors(pack, element);
                        sink.add(first, bytemuck::cast_slice(&element[..size]));
                    }
                    Job::Matrix(sink) => {
                        for coupling in &worker.couplings {
                            kernel.couple(pack, coupling, size, element);
                        }
                        sink.add(first, bytemuck::cast_slice(&element[..size * size]));
                    }
                }
                first += lanes;
            }
        }
    }
}

struct Kernel<'a, S: Simd> {
    /// Lends its frames and geometry, and has no shape tables. Axes past `dim` hold zeros.
    round: Round<'a, S, 0, 3>,
    nodes: usize,
    points: usize,
    /// Of the model's space.
    dim: usize,
    /// By slot, then node.
    basis: &'a mut [[S::f64s; BASIS_LEN]],
}

impl<S: Simd> Kernel<'_, S> {
    /// Fills the frames with the program's outputs at all points of these cells.
    #[inline(always)]
    fn evaluate(&mut self, cells: &[u32]) {
        let (lanes, task) = (S::F64_LANES, self.round.task);
        for (pack, cells) in cells.chunks(lanes).enumerate() {
            let mut nodes: Nodes<'_> = [&[]; MOST_LANES];
            for lane in 0..lanes {
                let cell = cells[lane.min(cells.len() - 1)] as usize;
                nodes[lane] = &task.cells.connectivity[cell * self.nodes..][..self.nodes];
            }
            self.load_geometry(pack, &nodes);
            for (number, source) in task.sources.iter().enumerate() {
                for channel in &task.cells.channels {
                    let nodal =
                        self.gather(&nodes, &source[channel.first_unknown..], channel.stride);
                    let input = number * task.cells.input_count + channel.input;
                    self.interpolate(pack, &nodal, input, 1 + self.dim);
                }
            }
        }
        let (tape, slots) = (
            &task.program.tape,
            cells.len().div_ceil(lanes) * self.points,
        );
        let frames =
            bytemuck::cast_slice_mut::<_, Register>(self.round.frames).chunks_mut(tape.frame_len());
        for frame in frames.take(slots.div_ceil(Round::<S, 0, 3>::SLOTS)) {
            tape.run(self.round.simd, frame);
        }
    }

    /// The value at the first node, and the differences from it at the others.
    #[inline(always)]
    fn gather(&self, nodes: &Nodes<'_>, values: &[f64], stride: usize) -> [S::f64s; MOST_NODES] {
        let mut nodal = [self.round.zero(); MOST_NODES];
        for a in 0..self.nodes {
            let mut lanes = [0.0; MOST_LANES];
            for lane in 0..S::F64_LANES {
                lanes[lane] = values[nodes[lane][a] as usize * stride];
            }
            let value = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&lanes[..S::F64_LANES]));
            nodal[a] = self.round.simd.sub_f64s(value, nodal[0]);
        }
        nodal
    }

    /// Sets `count` inputs to the leading ones of a value and its gradient.
    #[inline(always)]
    fn interpolate(
        &mut self,
        pack: usize,
        nodal: &[S::f64s; MOST_NODES],
        first_input: usize,
        count: usize,
    ) {
        let (simd, zero) = (self.round.simd, self.round.zero());
        for slot in pack * self.points..(pack + 1) * self.points {
            let basis = &self.basis[slot * self.nodes..][..self.nodes];
            let mut sums = [nodal[0], zero, zero, zero];
            for a in 1..self.nodes {
                for i in 0..BASIS_LEN {
                    sums[i] = simd.mul_add_e_f64s(nodal[a], basis[a][i], sums[i]);
                }
            }
            let origin = self.round.origin(slot);
            for i in 0..count {
                self.round.write(origin, first_input + i, sums[i]);
            }
        }
    }

    #[inline(always)]
    fn load_geometry(&mut self, pack: usize, nodes: &Nodes<'_>) {
        let (simd, zero, set) = (self.round.simd, self.round.zero(), self.round.task.cells);
        let (rule, cell_dim) = (&set.rule, set.rule.cell_type.dim());
        let mut positions = [[zero; MOST_NODES]; 3];
        for axis in 0..self.dim {
            positions[axis] = self.gather(nodes, &set.mesh.coordinates().as_flattened()[axis..], 3);
        }
        for point in 0..self.points {
            let slot = pack * self.points + point;
            let slopes = &rule.gradients[point * self.nodes * cell_dim..];
            let mut tangents = [[zero; 3]; 3];
            for r in 0..cell_dim {
                for a in 1..self.nodes {
                    let slope = simd.splat_f64s(slopes[a * cell_dim + r]);
                    for axis in 0..3 {
                        tangents[r][axis] =
                            simd.mul_add_e_f64s(positions[axis][a], slope, tangents[r][axis]);
                    }
                }
            }
            let (inverse, measure) = self.orthonormalise(&mut tangents[..cell_dim]);
            self.round.geometry[slot].weight =
                simd.mul_f64s(measure, simd.splat_f64s(rule.weights[point]));
            for a in 0..self.nodes {
                let mut reference = [zero; 3];
                for r in 0..cell_dim {
                    reference[r] = simd.splat_f64s(slopes[a * cell_dim + r]);
                }
                let [x, y, z] = self.round.push_forward(&reference, &inverse);
                let value = simd.splat_f64s(rule.values[point * self.nodes + a]);
                self.basis[slot * self.nodes + a] = [value, x, y, z];
            }
            if set.uses_projector {
                self.write_projector(slot, &tangents[..cell_dim]);
            }
        }
        if set.uses_position {
            for axis in 0..self.dim {
                self.interpolate(pack, &positions[axis], axis, 1);
            }
        }
    }

    /// Returns the Jacobian's pseudo-inverse, whose row `r` is the tangential gradient of reference
    /// coordinate `r`, and the measure that the tangents spanned.
    ///
    /// This is a QR factorisation. The metric tensor would square a thin cell's condition number.
    #[inline(always)]
    fn orthonormalise(&self, tangents: &mut [[S::f64s; 3]]) -> ([[S::f64s; 3]; 3], S::f64s) {
        let (simd, zero) = (self.round.simd, self.round.zero());
        let one = simd.splat_f64s(1.0);
        let (mut upper, mut reciprocals, mut measure) = ([[zero; 3]; 3], [zero; 3], one);
        for r in 0..tangents.len() {
            let length = simd.sqrt_f64s(self.round.dot(&tangents[r], &tangents[r]));
            measure = simd.mul_f64s(measure, length);
            reciprocals[r] = simd.div_f64s(one, length);
            tangents[r] = self.scaled(tangents[r], reciprocals[r]);
            for s in r + 1..tangents.len() {
                upper[r][s] = self.round.dot(&tangents[r], &tangents[s]);
                tangents[s] = self.less(tangents[s], upper[r][s], tangents[r]);
            }
        }
        let mut inverse = [[zero; 3]; 3];
        for r in (0..tangents.len()).rev() {
            let mut row = tangents[r];
            for s in r + 1..tangents.len() {
                row = self.less(row, upper[r][s], inverse[s]);
            }
            inverse[r] = self.scaled(row, reciprocals[r]);
        }
        (inverse, measure)
    }

    #[inline(always)]
    fn scaled(&self, mut vector: [S::f64s; 3], factor: S::f64s) -> [S::f64s; 3] {
        for axis in 0..3 {
            vector[axis] = self.round.simd.mul_f64s(vector[axis], factor);
        }
        vector
    }

    /// `vector - factor * other`.
    #[inline(always)]
    fn less(&self, mut vector: [S::f64s; 3], factor: S::f64s, other: [S::f64s; 3]) -> [S::f64s; 3] {
        let simd = self.round.simd;
        for axis in 0..3 {
            vector[axis] = simd.negate_mul_add_e_f64s(factor, other[axis], vector[axis]);
        }
        vector
    }

    #[inline(always)]
    fn write_projector(&mut self, slot: usize, unit_tangents: &[[S::f64s; 3]]) {
        let (simd, origin) = (self.round.simd, self.round.origin(slot));
        for i in 0..self.dim {
            for j in i..self.dim {
                let mut entry = self.round.zero();
                for tangent in unit_tangents {
                    entry = simd.mul_add_e_f64s(tangent[i], tangent[j], entry);
                }
                self.round
                    .write(origin, projector_input(self.dim, i, j), entry);
            }
        }
    }

    #[inline(always)]
    fn element_vectors(&self, pack: usize, element: &mut [S::f64s]) {
        let (round, simd) = (&self.round, self.round.simd);
        let (set, outputs) = (round.task.cells, &round.task.program.outputs);
        let width = 1 + self.dim;
        for (channel, registers) in set.channels.iter().zip(outputs.chunks_exact(width)) {
            let mut forces = [round.zero(); MOST_NODES];
            for slot in pack * self.points..(pack + 1) * self.points {
                let origin = round.origin(slot);
                let basis = &self.basis[slot * self.nodes..][..self.nodes];
                // A density that is not finite must spoil the vector even where its derivative is finite.
                let density = round.read(origin, outputs[outputs.len() - 1]);
                let weight =
                    simd.mul_add_e_f64s(density, round.zero(), round.geometry[slot].weight);
                for i in usize::from(!set.uses_values)..width {
                    let flux = simd.mul_f64s(round.read(origin, registers[i]), weight);
                    for a in 0..self.nodes {
                        forces[a] = simd.mul_add_e_f64s(flux, basis[a][i], forces[a]);
                    }
                }
            }
            for a in 0..self.nodes {
                element[channel.first_entry + a * channel.stride] = forces[a];
            }
        }
    }

    /// Sets one pair of channels' part of matrices with `size` rows.
    #[inline(always)]
    fn couple(&self, pack: usize, coupling: &Coupling, size: usize, element: &mut [S::f64s]) {
        let (round, simd) = (&self.round, self.round.simd);
        let (row, column) = (coupling.row, coupling.column);
        let (first, width) = (usize::from(!coupling.involves_values), 1 + self.dim);
        for a in 0..self.nodes {
            let mut entries = [round.zero(); MOST_NODES];
            for slot in pack * self.points..(pack + 1) * self.points {
                let (origin, weight) = (round.origin(slot), round.geometry[slot].weight);
                let basis = &self.basis[slot * self.nodes..][..self.nodes];
                for j in first..width {
                    let mut flux = round.zero();
                    for i in first..width {
                        let tangent = round.read(origin, coupling.registers[i][j]);
                        flux = simd.mul_add_e_f64s(basis[a][i], tangent, flux);
                    }
                    let flux = simd.mul_f64s(flux, weight);
                    for b in 0..self.nodes {
                        entries[b] = simd.mul_add_e_f64s(flux, basis[b][j], entries[b]);
                    }
                }
            }
            let i = row.first_entry + a * row.stride;
            for b in 0..self.nodes {
                let k = column.first_entry + b * column.stride;
                element[i * size + k] = entries[b];
                if row.input != column.input {
                    element[k * size + i] = entries[b];
                }
            }
        }
    }
}
