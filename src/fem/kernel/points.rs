//! Moving numbers between arrays by quadrature point and the tape's registers.

use std::ops::Range;
use std::sync::Arc;

use super::Task;
use crate::expr::{LANES, Register};

/// Some inputs that are read from an array.
#[derive(Debug)]
pub(in crate::fem) struct Lookup {
    pub array: Array,
    /// Each cell's row there.
    pub rows: Vec<u32>,
    pub inputs: Range<usize>,
}

#[derive(Debug)]
pub(in crate::fem) enum Array {
    /// With one set of values in a row.
    Cells(Arc<[f64]>),
    /// History from this position on, with a set of values for each point in a row.
    Previous(usize),
    Updated(usize),
    /// This part of the rows of the cells' pairing.
    Paired(usize),
}

/// What is frozen at the points of a contact, and their jumps in each source vector.
#[derive(Debug, Default)]
pub(in crate::fem) struct Paired {
    /// Each starts with the point's covered area, that as a share, and its whole area.
    pub rows: Vec<[[f64; 3]; 4]>,
    pub jumps: [Vec<[f64; 3]>; 2],
}

impl Paired {
    pub const AREAS: usize = 0;
    pub const NORMAL: usize = 1;
    pub const SEPARATION: usize = 2;
    pub const PREVIOUS_JUMP: usize = 3;
    pub(super) const ROW_LEN: usize = 12;

    pub(super) fn numbers(&self) -> &[f64] {
        bytemuck::cast_slice(&self.rows)
    }
}

impl Task<'_> {
    /// The cells' pairing, except before there is any.
    pub(super) fn paired(&self) -> Option<&Paired> {
        self.pass.paired.get(self.cells.pairing?)
    }
}

/// The index of a slot's first lane of register 0, among the numbers of all frames.
#[inline(always)]
fn origin(slot: usize, lanes: usize, frame_len: usize) -> usize {
    slot * lanes / LANES * frame_len * LANES + slot * lanes % LANES
}

/// Fills the looked-up inputs of a round's cells. Lanes past the last cell repeat it.
pub(super) fn load(task: &Task<'_>, cells: &[u32], lanes: usize, frames: &mut [Register]) {
    let (points, frame_len) = (task.cells.rule.weights.len(), task.program.tape.frame_len());
    let frames: &mut [f64] = bytemuck::cast_slice_mut(frames);
    for Lookup {
        array,
        rows,
        inputs,
    } in &task.cells.lookups
    {
        let width = inputs.len();
        let (values, row_len, step) = match array {
            Array::Cells(values) => (&**values, width, 0),
            Array::Paired(part) => (
                task.paired()
                    .map_or(&[][..], |paired| &paired.numbers()[3 * part..]),
                Paired::ROW_LEN,
                0,
            ),
            Array::Previous(start) => (&task.pass.previous[*start..], points * width, width),
            Array::Updated(start) => (&task.pass.updated[*start..], points * width, width),
        };
        for at in 0..cells.len().next_multiple_of(lanes) {
            let row = &values[rows[cells[at.min(cells.len() - 1)] as usize] as usize * row_len..];
            for point in 0..points {
                let first = origin(at / lanes * points + point, lanes, frame_len) + at % lanes;
                for (input, &value) in inputs.clone().zip(&row[point * step..]) {
                    frames[first + input * LANES] = value;
                }
            }
        }
    }
}

/// The state of a round after its tape has run.
pub(super) struct Outputs<'a> {
    pub frames: &'a [f64],
    /// For each slot, some vectors of which the last is the weight.
    pub geometry: &'a [f64],
    pub vectors_per_slot: usize,
    pub lanes: usize,
}

impl Outputs<'_> {
    /// Does [`Job::Points`](super::Job::Points) for one pack.
    pub fn report(
        &self,
        task: &Task<'_>,
        (pack, cells): (usize, &[u32]),
        table: &mut Vec<f64>,
        take: &mut dyn FnMut(u32, &[f64]),
    ) {
        let (program, points) = (task.program, task.cells.rule.weights.len());
        for (lane, &cell) in cells.iter().enumerate() {
            table.clear();
            for slot in pack * points..(pack + 1) * points {
                let first = origin(slot, self.lanes, program.tape.frame_len()) + lane;
                let outputs = program.outputs.iter();
                table.extend(outputs.map(|register| self.frames[first + register * LANES]));
                table.push(
                    self.geometry[((slot + 1) * self.vectors_per_slot - 1) * self.lanes + lane],
                );
            }
            take(cell, table);
        }
    }
}
