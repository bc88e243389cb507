//! Functions compiled for evaluation at many points at once.
//!
//! Compiling fuses products into sums (`lower`), orders the steps (`schedule`), picks instructions
//! (`select`) and assigns registers (`allocate`). `machine` runs the result.

mod allocate;
mod elementary;
mod lower;
mod machine;
mod schedule;
mod select;

use bytemuck::{Pod, Zeroable};

use self::allocate::Allocator;
use self::lower::{Lowering, Step};
use self::machine::Program;
use super::Function;
use super::graph::Rate;
use crate::error::{ExprError, Result};

/// How many points a tape evaluates in one run.
pub(crate) const LANES: usize = 32;

/// One value for each point.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Register(pub [f64; LANES]);

/// A function as instructions over a *frame* of registers, the first of which are its inputs.
#[derive(Clone, Debug)]
pub(crate) struct Tape {
    /// Registers with the number that each is filled with.
    constants: Vec<(usize, f64)>,
    /// Registers with the index of the parameter that each is filled with.
    parameters: Vec<(usize, usize)>,
    /// What depends on parameters alone.
    setup: Program,
    body: Program,
    is_read: Vec<bool>,
    outputs: Vec<usize>,
    zero_outputs: Vec<bool>,
    frame_len: usize,
}

impl Tape {
    /// Compiles `function` for frames that start with `inputs` input registers.
    pub(crate) fn compile(function: &Function, inputs: usize) -> Result<Self> {
        let function = &function.for_evaluation();
        let Function { graph, outputs } = function;
        let steps = schedule::schedule(&Lowering::new(function), outputs);
        let at_rate = |rate| {
            steps
                .iter()
                .filter(move |&&(value, _)| graph.rate(value) == rate)
        };
        let setup = select::select(at_rate(Rate::WithParameters));
        let body = select::select(at_rate(Rate::ByLane));

        let mut allocator = Allocator::new(inputs, &setup, &body, outputs, graph)?;
        let (mut constants, mut parameters) = (Vec::new(), Vec::new());
        let mut is_read = vec![false; inputs];
        for &(value, step) in &steps {
            match step {
                Step::Input(input) if input >= inputs => {
                    return Err(ExprError::InputOutOfRange { input, inputs }.into());
                }
                Step::Input(input) => {
                    is_read[input] = true;
                    allocator.place_input(value, input);
                }
                Step::Constant(number) => constants.push((allocator.place(value)?, number)),
                Step::Parameter(index) => parameters.push((allocator.place(value)?, index)),
                _ => {}
            }
        }
        Ok(Self {
            constants,
            parameters,
            setup: allocator.assign(&setup)?,
            body: allocator.assign(&body)?,
            is_read,
            outputs: outputs
                .iter()
                .map(|&output| allocator.register(output))
                .collect(),
            zero_outputs: outputs
                .iter()
                .map(|&output| graph.value(output) == Some(0.0))
                .collect(),
            frame_len: allocator.frame_len(),
        })
    }

    /// How many registers a frame needs.
    pub(crate) fn frame_len(&self) -> usize {
        self.frame_len
    }

    /// Whether the outputs depend on any of these inputs.
    #[inline]
    pub(crate) fn reads_any(&self, inputs: std::ops::Range<usize>) -> bool {
        self.is_read[inputs].contains(&true)
    }

    /// The register that holds an output after a run. It may be an input's or another output's.
    #[inline]
    pub(crate) fn output(&self, output: usize) -> usize {
        self.outputs[output]
    }

    /// Whether an output is zero whatever the inputs and parameters.
    pub(crate) fn output_is_zero(&self, output: usize) -> bool {
        self.zero_outputs[output]
    }

    /// Fills in all that is the same in every run. `parameters` must cover those that were traced.
    pub(crate) fn prepare(&self, frame: &mut [Register], parameters: &[f64]) {
        for &(register, number) in &self.constants {
            frame[register] = Register([number; LANES]);
        }
        for &(register, index) in &self.parameters {
            frame[register] = Register([parameters[index]; LANES]);
        }
        self.setup.run(pulp::Scalar::new(), frame);
    }

    /// Computes the outputs from the inputs, in a frame that has been prepared.
    #[inline]
    pub(crate) fn run<S: pulp::Simd>(&self, simd: S, frame: &mut [Register]) {
        self.body.run(simd, frame);
    }

    /// How many instructions a run executes, and how many of them write a register.
    #[cfg(test)]
    pub(super) fn cost(&self) -> (usize, usize) {
        self.body.cost()
    }
}
