//! A traced term on a device: its cells, its kernels, and the places of its tiles.

use std::sync::Arc;

use super::source::{self, Blocking, THREADS};
use super::tiles::{Job, Kind, Part};
use crate::Result;
use crate::cuda::{Allocation, Device, Gathers, Kernel, Module, Queue};
use crate::fem::derivatives::Programs;
use crate::fem::kernel::{Array, Cells};
use crate::plan::ElementMap;

/// Blocks whose room is in global memory take turns, so that there are no more rooms than this.
const MOST_SPILLED_BLOCKS: usize = 512;

#[derive(Debug)]
pub(super) struct DeviceTerm {
    /// Among the assembler's.
    pub number: usize,
    count: usize,
    /// As the kernel's `Arrays` describes them.
    nodes: Allocation,
    unknowns: Allocation,
    rows: Allocation,
    cell_values: Allocation,
    spill: Allocation,
    /// For each job. A kernel is compiled when it is first needed.
    kinds: [Vec<Kind>; 4],
    kernels: [Option<(Kernel, Blocking)>; 4],
}

/// The addresses of what all terms read: the coordinates, the parameters, the unknowns, the direction and the history.
pub(super) type Common = [u64; 5];

impl DeviceTerm {
    pub fn new(device: &Device, number: usize, cells: &Cells, programs: &Programs) -> Result<Self> {
        let (count, parts) = (
            cells.connectivity.len() / cells.rule.cell_type.node_count(),
            Part::all(cells),
        );
        let unknowns = (0..count).flat_map(|cell| {
            parts
                .iter()
                .flat_map(move |part| first_unknowns(cells, part, cell))
        });
        let (mut rows, mut cell_values) = (vec![0_u64; count * cells.lookups.len()], Vec::new());
        for (column, lookup) in cells.lookups.iter().enumerate() {
            let (start, row_len) = match &lookup.array {
                Array::Cells(values) => {
                    cell_values.extend_from_slice(values);
                    (cell_values.len() - values.len(), lookup.inputs.len())
                }
                Array::Previous(start) => (*start, cells.rule.weights.len() * lookup.inputs.len()),
                Array::Updated(_) | Array::Paired(_) => {
                    unreachable!("only results and contacts read these")
                }
            };
            for (cell, &row) in lookup.rows.iter().enumerate() {
                rows[cell * cells.lookups.len() + column] = (start + row as usize * row_len) as u64;
            }
        }
        Ok(Self {
            number,
            count,
            nodes: Allocation::of(device, &cells.connectivity)?,
            unknowns: Allocation::of(
                device,
                &Vec::from_iter(unknowns.map(|unknown| unknown as u32)),
            )?,
            rows: Allocation::of(device, &rows)?,
            cell_values: Allocation::of(device, &cell_values)?,
            spill: Allocation::new(device, 0)?,
            kinds: [Job::Energy, Job::Residual, Job::Product, Job::Hessian]
                .map(|job| Kind::all(cells, programs, job)),
            kernels: Default::default(),
        })
    }

    /// How many values a job writes.
    pub fn len(&self, job: Job) -> usize {
        self.count * self.kinds[job as usize].last().map_or(0, Kind::end)
    }

    /// Queues a job.
    ///
    /// # Safety
    /// The cells, the programs and the arrays are those of this term's model, and `out` has room for the job.
    pub unsafe fn run(
        &mut self,
        queue: &Arc<Queue>,
        (cells, programs): (&Cells, &Programs),
        job: Job,
        common: Common,
        out: u64,
    ) -> Result<()> {
        let Some(program) = job.program(programs).filter(|_| self.len(job) > 0) else {
            return Ok(());
        };
        let (kernel, blocking) = match &mut self.kernels[job as usize] {
            Some(compiled) => compiled,
            missing => {
                let (source, blocking) =
                    source::kernel(cells, program, job, &self.kinds[job as usize]);
                missing.insert((Module::new(queue, &source)?.kernel(c"cells")?, blocking))
            }
        };
        let mut blocks = self.count.div_ceil(blocking.cells_each);
        if blocking.spill_len() > 0 {
            blocks = blocks.min(MOST_SPILLED_BLOCKS);
            self.spill
                .reserve(blocks * blocking.spill_len() * size_of::<f64>())?;
        }
        let [coordinates, parameters, state, direction, history] = common;
        let arguments = [
            self.count as u64,
            self.nodes.on(queue)?,
            self.unknowns.on(queue)?,
            self.rows.on(queue)?,
            coordinates,
            parameters,
            state,
            direction,
            history,
            self.cell_values.on(queue)?,
            self.spill.on(queue)?,
            out,
        ];
        // SAFETY: the caller's promise.
        unsafe { kernel.launch(queue, [blocks, THREADS], arguments) }
    }

    /// Lists where in a local vector its element vectors go, if they start at `first` among all terms'.
    pub fn place_vectors(&self, cells: &Cells, first: usize, gathers: &mut Gathers) {
        for kind in &self.kinds[Job::Residual as usize] {
            let Some(part) = &kind.rows else { continue };
            for cell in 0..self.count {
                for (node, unknown) in first_unknowns(cells, part, cell).enumerate() {
                    gathers.add_tile(
                        [1, part.components],
                        (first + kind.offset(self.count, cell, node), false),
                        [unknown, 0],
                    );
                }
            }
        }
    }

    /// The same for its matrices, whose elements are a set of the map.
    pub fn place_matrices(
        &self,
        cells: &Cells,
        is_symmetric: bool,
        (map, set): (&ElementMap, usize),
        first: usize,
        gathers: &mut Gathers,
    ) -> Result<()> {
        let nodes: usize = Part::all(cells).iter().map(|part| part.nodes).sum();
        let mut tile_of = vec![None; nodes * nodes];
        for kind in &self.kinds[Job::Hessian as usize] {
            for (tile, [row, column]) in kind.pairs().enumerate() {
                let (start, step, width) = (
                    first + kind.offset(self.count, 0, tile),
                    kind.count() * kind.len(),
                    kind.shape()[1],
                );
                if is_symmetric {
                    tile_of[column * nodes + row] = Some((start, step, [1, width], true));
                }
                tile_of[row * nodes + column] = Some((start, step, [width, 1], false));
            }
        }
        map.for_each_tile(set, |tile| {
            if let Some((start, step, [down, across], is_transposed)) =
                tile_of[tile.nodes[0] * nodes + tile.nodes[1]]
            {
                let [i, j] = tile.first_components;
                gathers.add_tile(
                    tile.shape,
                    (
                        start + tile.element * step + i * down + j * across,
                        is_transposed,
                    ),
                    tile.place,
                );
            }
        })
    }
}

/// The local index of a part's first component at each node of a cell.
fn first_unknowns<'a>(
    cells: &'a Cells,
    part: &Part,
    cell: usize,
) -> impl Iterator<Item = usize> + use<'a> {
    let (channel, each) = (part.channel, cells.rule.cell_type.node_count());
    let nodes = match &cells.facing {
        _ if channel.is_global => &[0],
        Some(facing) if channel.is_facing => &facing[cell * each..][..each],
        _ => &cells.connectivity[cell * each..][..each],
    };
    nodes
        .iter()
        .map(move |&node| channel.first_unknown + node as usize * channel.stride)
}
