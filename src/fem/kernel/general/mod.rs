//! One kernel for any cell, facet or point and any formula, whose sizes it learns at run time.
//!
//! It tabulates each shape function's value and tangential gradient in every slot. A channel's
//! inputs come in the same order, so all that follows is products with that table.

mod geometry;
mod means;

use pulp::Simd;

use super::{
    Channel, Coupling, Job, MOST_LANES, Paired, Round, Task, Worker, packs_per_round, view,
};

/// Those of a `hex27`.
const MOST_NODES: usize = 27;

/// A shape function's value and gradient.
pub(super) const BASIS_LEN: usize = 4;

/// The nodes of each lane's cell.
type Nodes<'a> = [&'a [u32]; MOST_LANES];

pub(super) struct AnyShape<'a, 'b, 'c> {
    pub worker: &'a mut Worker,
    pub task: &'a Task<'a>,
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
            round: Round::new(simd, task, &mut worker.frames, &mut worker.geometry),
            nodes: rule.cell_type.node_count(),
            points: rule.weights.len(),
            dim: task.cells.dim,
            basis: view(&mut worker.gradients),
            constant: [[1.0, 0.0, 0.0, 0.0].map(|value| simd.splat_f64s(value))],
            integrands: view(&mut worker.integrands),
        };
        let element = view::<S::f64s>(&mut worker.element);
        let size = task.cells.size();
        let mut first = 0;
        for cells in cells.chunks(lanes * packs_per_round(lanes, kernel.points)) {
            kernel.evaluate(cells);
            if let Job::Vector(_) = job {
                kernel.round.spoil_weights(cells.len().div_ceil(lanes));
            }
            for (pack, cells) in cells.chunks(lanes).enumerate() {
                match &mut job {
                    Job::Points(take) => {
                        let outputs = kernel.round.outputs();
                        outputs.report(task, (pack, cells), &mut worker.table, *take)
                    }
                    Job::Vector(sink) => {
                        kernel.contract(pack, &task.program.outputs, element);
                        sink.add(first, bytemuck::cast_slice(&element[..size]));
                    }
                    Job::Matrix(sink) => {
                        let (element, scratch) = element.split_at_mut(size * size);
                        if task.cells.uses_means {
                            element.fill(kernel.round.zero());
                        }
                        for coupling in &worker.couplings {
                            kernel.couple(pack, coupling, size, element);
                        }
                        kernel.add_mean_terms(pack, element, scratch);
                        sink.add(first, bytemuck::cast_slice(element));
                    }
                }
                first += lanes;
            }
        }
    }
}

struct Kernel<'a, S: Simd> {
    /// Axes past `dim` hold zeros.
    round: Round<'a, S, 3>,
    nodes: usize,
    points: usize,
    /// Of the model's space.
    dim: usize,
    /// By slot, then node.
    basis: &'a mut [[S::f64s; BASIS_LEN]],
    /// The basis of a global unknown.
    constant: [[S::f64s; BASIS_LEN]; 1],
    /// The frames of the means' integrands.
    integrands: &'a mut [S::f64s],
}

impl<S: Simd> Kernel<'_, S> {
    /// Fills the frames with the program's outputs at all points of these cells.
    #[inline(always)]
    fn evaluate(&mut self, cells: &[u32]) {
        let (lanes, task) = (S::F64_LANES, self.round.task);
        for (pack, cells) in cells.chunks(lanes).enumerate() {
            let nodes = self.nodes_in(&task.cells.connectivity, cells);
            let facing =
                (task.cells.facing.as_ref()).map_or(nodes, |facing| self.nodes_in(facing, cells));
            self.load_geometry(pack, &nodes);
            if let Some(paired) = task.paired() {
                self.round.geometry[pack].weight = self.gather(
                    &facing,
                    &paired.numbers()[2 * usize::from(task.cells.takes_whole_area)..],
                    Paired::ROW_LEN,
                )[0];
            }
            for (number, &source) in task.pass.sources.iter().enumerate() {
                let source = task
                    .paired()
                    .map_or(source, |paired| paired.jumps[number].as_flattened());
                for channel in &task.cells.channels {
                    let values = &source[channel.first_unknown..];
                    let stride = if channel.is_global { 0 } else { channel.stride };
                    let nodes = if channel.is_facing { &facing } else { &nodes };
                    let nodal = self.gather(nodes, values, stride);
                    let input = number * task.program.second_source + channel.input;
                    self.interpolate(pack, &nodal, input, 1 + self.dim);
                }
            }
        }
        self.round.finish_loading(cells);
        self.load_means(cells.len().div_ceil(lanes));
        self.round.run_tape(cells.len().div_ceil(lanes));
    }

    /// Lanes past the last cell repeat it.
    #[inline(always)]
    fn nodes_in<'c>(&self, connectivity: &'c [u32], cells: &[u32]) -> Nodes<'c> {
        let mut nodes: Nodes<'_> = [&[]; MOST_LANES];
        for lane in 0..S::F64_LANES {
            let cell = cells[lane.min(cells.len() - 1)] as usize;
            nodes[lane] = &connectivity[cell * self.nodes..][..self.nodes];
        }
        nodes
    }

    #[inline(always)]
    fn basis(&self, slot: usize, channel: &Channel) -> &[[S::f64s; BASIS_LEN]] {
        if channel.is_global {
            &self.constant
        } else {
            &self.basis[slot * self.nodes..][..self.nodes]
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

    /// The element vector of the factors in these registers.
    #[inline(always)]
    fn contract(&self, pack: usize, registers: &[usize], element: &mut [S::f64s]) {
        let (round, simd, width) = (&self.round, self.round.simd, 1 + self.dim);
        let set = round.task.cells;
        for (channel, registers) in set.channels.iter().zip(registers.chunks_exact(width)) {
            let mut forces = [round.zero(); MOST_NODES];
            for slot in pack * self.points..(pack + 1) * self.points {
                let (origin, weight) = (round.origin(slot), round.geometry[slot].weight);
                let basis = self.basis(slot, channel);
                for i in usize::from(!set.uses_values)..width {
                    let flux = simd.mul_f64s(round.read(origin, registers[i]), weight);
                    for a in 0..basis.len() {
                        forces[a] = simd.mul_add_e_f64s(flux, basis[a][i], forces[a]);
                    }
                }
            }
            for a in 0..channel.nodes(self.nodes) {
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
        for a in 0..row.nodes(self.nodes) {
            let mut entries = [round.zero(); MOST_NODES];
            for slot in pack * self.points..(pack + 1) * self.points {
                let (origin, weight) = (round.origin(slot), round.geometry[slot].weight);
                let (test, trial) = (&self.basis(slot, &row)[a], self.basis(slot, &column));
                for j in first..width {
                    let mut flux = round.zero();
                    for i in first..width {
                        let tangent = round.read(origin, coupling.registers[i][j]);
                        flux = simd.mul_add_e_f64s(test[i], tangent, flux);
                    }
                    let flux = simd.mul_f64s(flux, weight);
                    for b in 0..trial.len() {
                        entries[b] = simd.mul_add_e_f64s(flux, trial[b][j], entries[b]);
                    }
                }
            }
            let i = row.first_entry + a * row.stride;
            for b in 0..column.nodes(self.nodes) {
                let k = column.first_entry + b * column.stride;
                element[i * size + k] = entries[b];
                if coupling.is_mirrored {
                    element[k * size + i] = entries[b];
                }
            }
        }
    }
}
