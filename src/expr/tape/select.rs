//! Chooses instructions for ordered steps, taking operands from the accumulator where it can.

use super::lower::{Step, Term};
use super::machine::{Callee, Opcode, Source};
use crate::expr::graph::Edge;

/// An instruction on values that have no registers yet.
pub(super) struct Draft {
    pub(super) opcode: Opcode,
    pub(super) a: Edge,
    pub(super) b: Option<Edge>,
    /// The value in the accumulator afterwards, unless that is only half a step.
    pub(super) result: Option<Edge>,
}

impl Draft {
    fn new(opcode: Opcode, a: Edge, b: Option<Edge>) -> Self {
        Self {
            opcode,
            a,
            b,
            result: None,
        }
    }

    pub(super) fn operands(&self) -> impl Iterator<Item = Edge> {
        std::iter::once(self.a).chain(self.b)
    }
}

pub(super) fn select<'a>(steps: impl Iterator<Item = &'a (Edge, Step)>) -> Vec<Draft> {
    let mut drafts: Vec<Draft> = Vec::new();
    for &(value, step) in steps {
        let held = drafts.last().and_then(|draft| draft.result);
        let last = match step {
            Step::Input(_) | Step::Constant(_) | Step::Parameter(_) => continue,
            Step::Term(term) => start(term, held),
            Step::Sum(x, y) => {
                let (first, second) = if start_cost(x, held) <= start_cost(y, held) {
                    (x, y)
                } else {
                    (y, x)
                };
                if start_cost(first, held) == StartCost::Free {
                    accumulate(first.negated, second)
                } else {
                    drafts.push(start(first, held));
                    accumulate(false, second)
                }
            }
            Step::Unary(function, x) => Draft::new(Opcode::Call(Callee::Unary(function)), x, None),
            Step::Binary(function, x, y) => {
                Draft::new(Opcode::Call(Callee::Binary(function)), x, Some(y))
            }
        };
        drafts.push(Draft {
            result: Some(value),
            ..last
        });
    }
    drafts
}

/// What it takes to get a term into the accumulator, from the best way to begin a sum to the worst.
#[derive(PartialEq, PartialOrd)]
enum StartCost {
    Free,
    Scale,
    Load,
    /// Last, because added to the accumulator a product is rounded only once.
    Product,
}

fn start_cost(term: Term, held: Option<Edge>) -> StartCost {
    match (term.operands().any(|x| Some(x) == held), term.factor) {
        (true, None) => StartCost::Free,
        (true, Some(_)) => StartCost::Scale,
        (false, None) => StartCost::Load,
        (false, Some(_)) => StartCost::Product,
    }
}

/// Puts `term` into the accumulator, which has `held` in it.
fn start(
    Term {
        negated,
        value,
        factor,
    }: Term,
    held: Option<Edge>,
) -> Draft {
    let (source, a, b) = match factor {
        None => (Source::Register, value, None),
        Some(factor) if Some(value) == held => (Source::Scaled, factor, None),
        Some(factor) if Some(factor) == held => (Source::Scaled, value, None),
        Some(_) => (Source::Product, value, factor),
    };
    Draft::new(Opcode::Set { source, negated }, a, b)
}

/// Adds a term to the accumulator or to its negative.
fn accumulate(
    negate_held: bool,
    Term {
        negated,
        value,
        factor,
    }: Term,
) -> Draft {
    Draft::new(
        Opcode::Add {
            product: factor.is_some(),
            negated,
            negate_held,
        },
        value,
        factor,
    )
}
