//! Gives values registers, reusing each after its last read so that a frame stays in cache.

use rustc_hash::{FxHashMap, FxHashSet};

use super::machine::{Instruction, NO_REGISTER, Program};
use super::select::Draft;
use crate::error::ExprError;
use crate::expr::graph::{Edge, Graph, Rate};

const MOST_REGISTERS: usize = NO_REGISTER as usize;
const TOO_LARGE: ExprError = ExprError::TooLarge {
    limit: MOST_REGISTERS,
};

pub(super) struct Allocator {
    registers: FxHashMap<Edge, usize>,
    reads_left: FxHashMap<Edge, usize>,
    /// Values that must outlast a run: inputs, outputs, and what the next run reads again.
    kept: FxHashSet<Edge>,
    /// Taken from the end, where the ones most likely to be in cache are.
    free: Vec<usize>,
    frame_len: usize,
}

impl Allocator {
    pub(super) fn new(
        inputs: usize,
        setup: &[Draft],
        body: &[Draft],
        outputs: &[Edge],
        graph: &Graph,
    ) -> Result<Self, ExprError> {
        if inputs > MOST_REGISTERS {
            return Err(TOO_LARGE);
        }
        let mut reads_left = FxHashMap::default();
        for value in setup.iter().chain(body).flat_map(Draft::operands) {
            *reads_left.entry(value).or_default() += 1;
        }
        let prepared = body
            .iter()
            .flat_map(Draft::operands)
            .filter(|&x| graph.rate(x) < Rate::ByLane);
        Ok(Self {
            registers: FxHashMap::default(),
            reads_left,
            kept: prepared.chain(outputs.iter().copied()).collect(),
            free: Vec::new(),
            frame_len: inputs,
        })
    }

    pub(super) fn place_input(&mut self, value: Edge, register: usize) {
        self.registers.insert(value, register);
        self.kept.insert(value);
    }

    pub(super) fn place(&mut self, value: Edge) -> Result<usize, ExprError> {
        let register = self.free.pop().unwrap_or(self.frame_len);
        if register == MOST_REGISTERS {
            return Err(TOO_LARGE);
        }
        self.frame_len = self.frame_len.max(register + 1);
        self.registers.insert(value, register);
        Ok(register)
    }

    /// Must see the setup first, then the body.
    pub(super) fn assign(&mut self, drafts: &[Draft]) -> Result<Program, ExprError> {
        let mut instructions = Vec::with_capacity(drafts.len());
        for draft in drafts {
            let a = self.read(draft.a);
            let b = draft.b.map_or(a, |b| self.read(b));
            let is_needed = |x: &Edge| self.reads_left.contains_key(x) || self.kept.contains(x);
            let store = match draft.result.filter(is_needed) {
                Some(result) => self.place(result)? as u16,
                None => NO_REGISTER,
            };
            instructions.push(Instruction {
                opcode: draft.opcode,
                a,
                b,
                store,
            });
        }
        Ok(Program::new(instructions))
    }

    pub(super) fn register(&self, value: Edge) -> usize {
        self.registers[&value]
    }

    pub(super) fn frame_len(&self) -> usize {
        self.frame_len
    }

    fn read(&mut self, value: Edge) -> u16 {
        let register = self.register(value);
        let reads_left = self.reads_left.entry(value).or_default();
        *reads_left -= 1;
        if *reads_left == 0 && !self.kept.contains(&value) {
            self.free.push(register);
        }
        register as u16
    }
}
