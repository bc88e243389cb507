//! What a kernel is given to do.

use std::sync::Arc;

use super::{Lookup, Paired, Program};
use crate::fem::quadrature::Rule;
use crate::mesh::{CellType, Mesh};
use crate::plan::{MatrixSink, VectorSink};

/// Cells of one type, and how their unknowns become a tape's inputs.
#[derive(Debug)]
pub(in crate::fem) struct Cells {
    pub mesh: Mesh,
    /// Of the model's space, which may exceed the cells' own.
    pub dim: usize,
    pub rule: Rule,
    /// Nodes of the mesh.
    pub connectivity: Arc<[u32]>,
    /// On an interface, the copies of the nodes that face them. On a contact, each point's number.
    pub facing: Option<Arc<[u32]>>,
    /// On a contact, the pairing whose jumps take the place of the source vectors.
    pub pairing: Option<usize>,
    /// There, whether points weigh with their whole area, and not just with what is covered.
    pub takes_whole_area: bool,
    pub channels: Vec<Channel>,
    pub lookups: Vec<Lookup>,
    /// For quadratic simplices: whether each has its edge nodes at the midpoints.
    pub is_straight: Vec<bool>,
    /// Whether weights include the circumference, for which the position is used.
    pub is_axisymmetric: bool,
    /// Smaller radii count as 0.
    pub axis_width: f64,
    pub uses_position: bool,
    pub uses_values: bool,
    pub uses_means: bool,
    pub projector_input: Option<usize>,
    pub normal_input: Option<usize>,
}

impl Cells {
    /// Whether a kernel is compiled for this very shape.
    pub(super) fn has_own_kernel(&self) -> bool {
        let cell_type = self.rule.cell_type;
        let is_plain = !self.uses_means && !self.channels.iter().any(|channel| channel.is_global);
        cell_type.dim() == self.dim && self.dim > 1 && cell_type != CellType::Wedge6 && is_plain
    }

    /// The number of a cell's unknowns.
    pub(super) fn size(&self) -> usize {
        let nodes = self.rule.cell_type.node_count();
        self.channels
            .iter()
            .map(|channel| channel.nodes(nodes))
            .sum()
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::fem) struct Channel {
    /// Its index at node 0 in the local vector, and at a cell's first node among the cell's entries.
    pub first_unknown: usize,
    pub first_entry: usize,
    /// The step from node to node in both.
    pub stride: usize,
    /// The input that takes its value. Its gradient goes to the following ones.
    pub input: usize,
    /// Whether it is one unknown, with a shape function of 1.
    pub is_global: bool,
    /// Whether it is of the second side of an interface.
    pub is_facing: bool,
}

impl Channel {
    #[inline(always)]
    pub fn nodes(&self, of_cell: usize) -> usize {
        if self.is_global { 1 } else { of_cell }
    }
}

/// What to make of a program's outputs.
pub(in crate::fem) enum Job<'a, 'b> {
    /// Called for each cell with a row for each point: the outputs, and then the point's weight.
    Points(&'a mut dyn FnMut(u32, &[f64])),
    /// The outputs are, for each channel, the factors of a test function's value and gradient, and
    /// last a number that must be finite.
    Vector(&'a mut VectorSink<'b>),
    /// The outputs are the matrix, row by row, of those factors' derivatives. Then come, for each
    /// mean, the factors' derivatives by it, and its integrand's by the channels and by all means.
    Matrix(&'a mut MatrixSink<'b>),
}

/// The state that programs run in.
#[derive(Clone, Copy)]
pub(in crate::fem) struct Pass<'a> {
    /// Differs from pass to pass, so that a worker knows when to prepare anew. The cells and
    /// programs of one pass must outlive it.
    pub epoch: u64,
    pub parameters: &'a [f64],
    /// Local vectors: the state, and for a product also the direction.
    pub sources: &'a [&'a [f64]],
    /// All history, at the start and the end of the step.
    pub previous: &'a [f64],
    pub updated: &'a [f64],
    pub paired: &'a [Paired],
}

/// One program on one set of cells, in one state.
#[derive(Clone, Copy)]
pub(in crate::fem) struct Task<'a> {
    pub cells: &'a Cells,
    pub program: &'a Program,
    pub pass: Pass<'a>,
}
