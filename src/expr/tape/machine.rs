//! The interpreter: an accumulator machine.
//!
//! Loads and stores limit the speed of a tape. So a whole register's worth of lanes stays in the processor's
//! vector registers from one instruction to the next, and a chain of sums and products of any
//! length is written to memory once.

use pulp::Simd;

use super::{LANES, Register, elementary};
use crate::expr::operation::{Binary, Unary};

/// What an instruction makes of the accumulator and its registers `a` and `b`.
///
/// No choice has more than three ways, so decoding compiles to conditional branches. A flat list
/// would become a jump table, which is predicted badly enough to slow a tape by a fifth.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum Opcode {
    /// Replaces the accumulator.
    Set {
        source: Source,
        negated: bool,
    },
    /// Adds `a`, or the product of `a` and `b`, to the accumulator. Either may be negated.
    Add {
        product: bool,
        negated: bool,
        negate_held: bool,
    },
    Call(Callee),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    /// `a`.
    Register,
    /// `a` times `b`.
    Product,
    /// The accumulator times `a`.
    Scaled,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Callee {
    Unary(Unary),
    Binary(Binary),
}

pub(super) const NO_REGISTER: u16 = u16::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub(super) opcode: Opcode,
    pub(super) a: u16,
    pub(super) b: u16,
    /// Where the accumulator is copied afterwards, unless it is `NO_REGISTER`.
    pub(super) store: u16,
}

#[derive(Clone, Debug)]
pub(super) struct Program {
    instructions: Vec<Instruction>,
    /// Above every register that an instruction names, so that one check covers a whole run.
    register_bound: usize,
}

impl Program {
    pub(super) fn new(instructions: Vec<Instruction>) -> Self {
        let reads = instructions
            .iter()
            .flat_map(|instruction| [instruction.a, instruction.b]);
        let stores = instructions.iter().map(|instruction| instruction.store);
        let highest = reads
            .chain(stores.filter(|&store| store != NO_REGISTER))
            .max();
        let register_bound = highest.map_or(0, |register| usize::from(register) + 1);
        Self {
            instructions,
            register_bound,
        }
    }

    /// Not inlined, so that all callers share one copy for each instruction set.
    #[inline(never)]
    pub(super) fn run<S: Simd>(&self, simd: S, frame: &mut [Register]) {
        simd.vectorize(
            #[inline(always)]
            || self.interpret(simd, frame),
        );
    }

    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        clippy::manual_memcpy,
        reason = "plain indexing is known to keep the accumulator in vector registers"
    )]
    fn interpret<S: Simd>(&self, simd: S, frame: &mut [Register]) {
        assert!(
            frame.len() >= self.register_bound,
            "the frame is too short for this tape"
        );
        let width = LANES / S::F64_LANES;
        // An array's length cannot depend on `S`. The unused tail is optimised away.
        let mut accumulator = [simd.splat_f64s(0.0); LANES];

        for instruction in &self.instructions {
            // SAFETY: both are below `register_bound`, which the frame was checked against.
            let (a, b) = unsafe {
                (
                    frame.get_unchecked(usize::from(instruction.a)),
                    frame.get_unchecked(usize::from(instruction.b)),
                )
            };
            macro_rules! update {
                (|$held:pat_param, $a:pat_param, $b:pat_param| $new:expr) => {
                    for k in 0..width {
                        let ($held, $a, $b) = (accumulator[k], load::<S>(a, k), load::<S>(b, k));
                        accumulator[k] = $new;
                    }
                };
            }
            match instruction.opcode {
                Opcode::Set { source, negated } => {
                    match source {
                        Source::Register => update!(|_, a, _| a),
                        Source::Product => update!(|_, a, b| simd.mul_f64s(a, b)),
                        Source::Scaled => update!(|x, a, _| simd.mul_f64s(x, a)),
                    }
                    if negated {
                        update!(|x, _, _| simd.neg_f64s(x));
                    }
                }
                Opcode::Add {
                    product,
                    negated,
                    negate_held,
                } => {
                    if negate_held {
                        update!(|x, _, _| simd.neg_f64s(x));
                    }
                    match (product, negated) {
                        (false, false) => update!(|x, a, _| simd.add_f64s(x, a)),
                        (false, true) => update!(|x, a, _| simd.sub_f64s(x, a)),
                        (true, false) => update!(|x, a, b| simd.mul_add_e_f64s(a, b, x)),
                        (true, true) => update!(|x, a, b| simd.negate_mul_add_e_f64s(a, b, x)),
                    }
                }
                Opcode::Call(callee) => {
                    let result = match callee {
                        Callee::Unary(function) => elementary::unary(simd, function, a),
                        Callee::Binary(function) => elementary::binary(simd, function, a, b),
                    };
                    for k in 0..width {
                        accumulator[k] = load::<S>(&result, k);
                    }
                }
            }
            if instruction.store != NO_REGISTER {
                // SAFETY: a real register, so below `register_bound` like the operands.
                let target = unsafe { frame.get_unchecked_mut(usize::from(instruction.store)) };
                let (vectors, _) = S::as_mut_simd_f64s(&mut target.0);
                for k in 0..width {
                    vectors[k] = accumulator[k];
                }
            }
        }
    }

    #[cfg(test)]
    pub(super) fn cost(&self) -> (usize, usize) {
        let stores = self
            .instructions
            .iter()
            .filter(|instruction| instruction.store != NO_REGISTER);
        (self.instructions.len(), stores.count())
    }
}

#[inline(always)]
fn load<S: Simd>(register: &Register, vector: usize) -> S::f64s {
    S::as_simd_f64s(&register.0).0[vector]
}
