//! The CUDA source of one job on one term. It is the same on every rank.

use super::contraction::Contraction;
use super::tiles::{Job, Kind, Part};
use crate::expr::cuda_literal;
use crate::fem::kernel::{Array, Cells, Program};

pub(super) const THREADS: usize = 128;

/// In `f64`. Five blocks with such a room fit a multiprocessor of an H100.
const USUAL_ROOM: usize = (44 << 10) / size_of::<f64>();

/// What any GPU gives a block without being asked.
const LARGEST_SHARED_ROOM: usize = (48 << 10) / size_of::<f64>();

/// How a kernel's cells are dealt to blocks of threads.
#[derive(Clone, Copy, Debug)]
pub(super) struct Blocking {
    pub cells_each: usize,
    room_len: usize,
}

impl Blocking {
    /// A point for each thread, as far as their records fit.
    fn new(cells: &Cells, program: &Program, kinds: &[Kind], record_len: usize) -> Self {
        let points = cells.rule.weights.len();
        let tiles = THREADS * kinds.iter().map(Kind::len).max().unwrap_or(1);
        let each = points * record_len + program.means.len();
        let fitting = (USUAL_ROOM.saturating_sub(tiles) / each)
            .min(THREADS / points)
            .max(1);
        // Whole warps, where a cell's points allow it.
        let cells_each = 1 << fitting.ilog2();
        Self {
            cells_each,
            room_len: cells_each * each + tiles,
        }
    }

    /// How many `f64` of global memory each block needs.
    pub fn spill_len(self) -> usize {
        if self.room_len > LARGEST_SHARED_ROOM {
            self.room_len
        } else {
            0
        }
    }
}

pub(super) fn kernel(
    cells: &Cells,
    program: &Program,
    job: Job,
    kinds: &[Kind],
) -> (String, Blocking) {
    let formula = program.function.to_cuda();
    let mut contraction = Contraction::new(cells, program, &formula.first_equal);
    let (mut definitions, mut deliveries) = (String::new(), String::new());
    for (number, kind) in kinds.iter().enumerate() {
        definitions += &contraction.define(kind, number);
        deliveries += &format!(
            "    deliver<Kind{number}>(group, out + cell_count * {});\n",
            kind.before
        );
    }
    let means = program.means.iter().enumerate();
    let means =
        means.map(|(mean, input)| format!("    if (count > {mean}) x[{input}] = means[{mean}];\n"));
    let functions = [
        (
            "load_inputs(const Arrays& arrays, u64 cell, int point, const Frame& frame, double* x)",
            load_fields(cells, program, job) + &load_arrays(cells),
        ),
        (
            "load_means(const double* means, int count, double* x)",
            means.collect(),
        ),
        (
            "keep_outputs(const double* y, double weight, double* record)",
            contraction.keeping(job),
        ),
        (
            "deliver_all(const Group& group, u64 cell_count, double* out)",
            deliveries,
        ),
    ];
    let functions = functions
        .map(|(head, body)| format!("__device__ __forceinline__ void {head} {{\n{body}}}\n"));
    let blocking = Blocking::new(cells, program, kinds, contraction.record_len());
    let constants = constants(cells, program, blocking, contraction.record_len());
    let pieces = [
        &constants,
        &formula.source,
        include_str!("cells.cu"),
        &definitions,
        &functions.concat(),
    ];
    (pieces.join("\n"), blocking)
}

fn constants(cells: &Cells, program: &Program, blocking: Blocking, record_len: usize) -> String {
    let rule = &cells.rule;
    let counts = [
        ("DIM", cells.dim),
        ("CELL_DIM", rule.cell_type.dim()),
        ("NODES", rule.cell_type.node_count()),
        ("POINTS", rule.weights.len()),
        ("INPUTS", program.input_count),
        (
            "OUTPUTS",
            program.function.output_count() - program.means.len(),
        ),
        ("MEANS", program.means.len()),
        ("THREADS", THREADS),
        ("GROUP", blocking.cells_each),
        ("RECORD_LEN", record_len),
        ("ROOM_LEN", blocking.room_len),
    ];
    let mut source = counts
        .map(|(name, count)| format!("constexpr int {name} = {count};\n"))
        .concat();
    for (name, input) in [
        ("PROJECTOR", cells.projector_input),
        ("NORMAL", cells.normal_input),
    ] {
        source += &format!(
            "constexpr int {name} = {};\n",
            input.map_or(-1, |input| input as isize)
        );
    }
    source += &format!(
        "constexpr bool IS_SPILLED = {}, IS_AXISYMMETRIC = {};\nconstexpr double AXIS_WIDTH = {};\n",
        blocking.spill_len() > 0,
        cells.is_axisymmetric,
        cuda_literal(cells.axis_width),
    );
    for (name, table) in [
        ("WEIGHTS", &rule.weights),
        ("SHAPES", &rule.values),
        ("SLOPES", &rule.gradients),
    ] {
        let numbers: Vec<_> = table.iter().copied().map(cuda_literal).collect();
        source += &format!(
            "__device__ const double {name}[{}] = {{{}}};\n",
            table.len().max(1),
            numbers.join(", ")
        );
    }
    source
}

fn load_fields(cells: &Cells, program: &Program, job: Job) -> String {
    let (parts, mut code) = (Part::all(cells), String::new());
    let nodes: usize = parts.iter().map(|part| part.nodes).sum();
    let sources = [("state", 0), ("direction", program.second_source)];
    for (source, shift) in &sources[..1 + usize::from(job == Job::Product)] {
        for Part {
            channel,
            components,
            first_node,
            ..
        } in &parts
        {
            let (input, node) = (
                shift + channel.input,
                format!("cell * {nodes} + {first_node}"),
            );
            code += &match channel.is_global {
                true => format!("    x[{input}] = arrays.{source}[arrays.unknowns[{node}]];\n"),
                false => format!(
                    "    load_field<{components}>(arrays.{source}, arrays.unknowns + {node}, point, frame, x + {input});\n"
                ),
            };
        }
    }
    code
}

fn load_arrays(cells: &Cells) -> String {
    let mut code = String::new();
    for (number, lookup) in cells.lookups.iter().enumerate() {
        let (array, step) = match lookup.array {
            Array::Cells(_) => ("cell_values", 0),
            _ => ("history", lookup.inputs.len()),
        };
        let row = format!("arrays.rows[cell * {} + {number}]", cells.lookups.len());
        for (entry, input) in lookup.inputs.clone().enumerate() {
            code +=
                &format!("    x[{input}] = arrays.{array}[{row} + point * {step} + {entry}];\n");
        }
    }
    code
}
