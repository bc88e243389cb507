//! The parts of a tangent that are not zero.

use super::{Cells, Channel, Program};

/// Two channels whose tangent is not zero.
#[derive(Debug)]
pub(super) struct Coupling {
    pub row: Channel,
    pub column: Channel,
    /// The tangent's registers. Index 0 is a channel's value, and the rest its gradient.
    pub registers: [[usize; 4]; 4],
    pub involves_values: bool,
    /// Whether it stands for its transpose too.
    pub is_mirrored: bool,
    /// Whether it is its own transpose.
    pub is_symmetric: bool,
}

/// The rest of an element's matrix is never written, and stays zero.
pub(super) fn couplings(cells: &Cells, program: &Program) -> impl Iterator<Item = Coupling> {
    let (count, width) = (cells.channels.len(), 1 + cells.dim);
    let first = |row| if program.is_symmetric { row } else { 0 };
    let pairs =
        (0..count).flat_map(move |row| (first(row)..count).map(move |column| (row, column)));
    pairs.filter_map(move |(row, column)| {
        let (mut registers, mut is_coupled, mut involves_values) = ([[0; 4]; 4], false, false);
        for (i, j) in (0..width * width).map(|entry| (entry / width, entry % width)) {
            let output = (row * width + i) * count * width + column * width + j;
            registers[i][j] = program.outputs[output];
            is_coupled |= !program.is_zero[output];
            involves_values |= !program.is_zero[output] && (i == 0 || j == 0);
        }
        is_coupled.then(|| Coupling {
            row: cells.channels[row],
            column: cells.channels[column],
            registers,
            involves_values,
            is_mirrored: program.is_symmetric && row != column,
            is_symmetric: program.is_symmetric && row == column,
        })
    })
}
