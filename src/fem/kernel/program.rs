//! A function compiled for the kernels.

use crate::Result;
use crate::expr::{Function, Tape};

/// A tape, with its outputs' registers at hand.
#[derive(Debug)]
pub(in crate::fem) struct Program {
    #[cfg(feature = "cuda")]
    pub function: Function,
    pub(super) tape: Tape,
    pub(super) outputs: Vec<usize>,
    pub is_zero: Vec<bool>,
    pub input_count: usize,
    /// The inputs that are means over the cell, each of which may depend on those before it.
    pub means: Vec<usize>,
    /// The tape of their integrands, if there are any.
    pub(super) integrands: Option<Tape>,
    /// How far apart the inputs from the first and the second source vector are.
    pub second_source: usize,
    pub is_symmetric: bool,
}

impl Program {
    /// The function's last outputs are the integrands of the inputs `means`.
    pub fn new(function: &Function, input_count: usize, means: &[usize]) -> Result<Self> {
        let count = function.output_count() - means.len();
        let compile = |range: std::ops::Range<usize>| {
            Tape::compile(
                &function.derive(|outputs| outputs[range].to_vec())?,
                input_count,
            )
        };
        let tape = compile(0..count)?;
        Ok(Self {
            #[cfg(feature = "cuda")]
            function: function.clone(),
            outputs: (0..count).map(|output| tape.output(output)).collect(),
            is_zero: (0..count)
                .map(|output| tape.output_is_zero(output))
                .collect(),
            tape,
            input_count,
            means: means.into(),
            integrands: (!means.is_empty())
                .then(|| compile(count..function.output_count()))
                .transpose()?,
            second_source: 0,
            is_symmetric: false,
        })
    }

    /// For each channel, whether a tangent has an entry in its rows.
    #[cfg(feature = "petsc")]
    pub fn has_rows(&self, cells: &super::Cells) -> impl Iterator<Item = bool> {
        let (count, width) = (cells.channels.len(), 1 + cells.dim);
        let rows = self.is_zero.chunks(count * width * width).take(count);
        rows.map(|entries| entries.contains(&false))
    }

    pub fn with_second_source_at(self, second_source: usize) -> Self {
        Self {
            second_source,
            ..self
        }
    }

    /// Says whether a tangent's mirrored entries are equal.
    pub fn with_symmetry(self, is_symmetric: bool) -> Self {
        Self {
            is_symmetric,
            ..self
        }
    }
}
