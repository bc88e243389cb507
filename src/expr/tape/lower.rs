//! Turns nodes into steps: folds products into the sums that use them, and settles signs.

use crate::expr::Function;
use crate::expr::graph::{Edge, Graph, Node};
use crate::expr::operation::{Binary, Unary};

/// Up to this many uses, multiplying again is cheaper than storing a product and loading it back.
const MOST_FUSED_USES: usize = 3;

/// A value or a product of two, with a sign.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub(super) negated: bool,
    pub(super) value: Edge,
    pub(super) factor: Option<Edge>,
}

impl Term {
    pub(super) fn operands(self) -> impl Iterator<Item = Edge> {
        std::iter::once(self.value).chain(self.factor)
    }
}

/// How to compute one value. Here an edge and its negative are different values.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Input(usize),
    Constant(f64),
    Parameter(usize),
    Term(Term),
    Sum(Term, Term),
    Unary(Unary, Edge),
    Binary(Binary, Edge, Edge),
}

impl Step {
    pub(super) fn operands(self) -> Vec<Edge> {
        match self {
            Self::Input(_) | Self::Constant(_) | Self::Parameter(_) => Vec::new(),
            Self::Term(term) => term.operands().collect(),
            Self::Sum(first, second) => first.operands().chain(second.operands()).collect(),
            Self::Unary(_, x) => vec![x],
            Self::Binary(_, x, y) => vec![x, y],
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Usage {
    uses: usize,
    /// Those by sums that are computed as often as the node itself.
    uses_in_sums: usize,
    /// Whether a user that cannot absorb a sign, such as an output, needs the negative.
    wanted_negated: bool,
    /// The longest path to a leaf.
    depth: usize,
}

pub(super) struct Lowering<'a> {
    graph: &'a Graph,
    usage: Vec<Usage>,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(Function { graph, outputs }: &'a Function) -> Self {
        let mut usage = vec![Usage::default(); graph.nodes().len()];
        for user in graph.reachable(outputs) {
            for operand in graph[user].operands() {
                let used = &mut usage[operand.node()];
                used.uses += 1;
                match graph[user] {
                    Node::Add(..) if graph.rate(user) == graph.rate(operand) => {
                        used.uses_in_sums += 1;
                    }
                    Node::Add(..) | Node::Mul(..) => {}
                    _ => used.wanted_negated |= operand.is_negated(),
                }
                let depth = used.depth + 1;
                usage[user.node()].depth = usage[user.node()].depth.max(depth);
            }
        }
        for output in outputs {
            usage[output.node()].uses += 1;
            usage[output.node()].wanted_negated |= output.is_negated();
        }
        Self { graph, usage }
    }

    pub(super) fn is_shared(&self, value: Edge) -> bool {
        self.usage[value.node()].uses > 1
    }

    pub(super) fn depth(&self, value: Edge) -> usize {
        self.usage[value.node()].depth
    }

    pub(super) fn step(&self, value: Edge) -> Step {
        let negate = value.is_negated();
        match self.graph[value] {
            Node::Constant(bits) => Step::Constant(value.sign() * f64::from_bits(bits)),
            _ if value != self.computed(value) => Step::Term(self.single(value)),
            Node::Input(index) => Step::Input(index),
            Node::Parameter(index) => Step::Parameter(index),
            Node::Placeholder(_) | Node::Held(_) | Node::Remainder(..) => {
                unreachable!("these serve differentiation, and are gone by now")
            }
            Node::Add(x, y) => Step::Sum(
                self.summand(x.negated_if(negate)),
                self.summand(y.negated_if(negate)),
            ),
            Node::Mul(x, y) => Step::Term(self.product(x.negated_if(negate), y)),
            Node::Unary(function, x) => Step::Unary(function, x),
            Node::Binary(function, x, y) => Step::Binary(function, x, y),
        }
    }

    /// Of `value` and its negative, the one that is computed directly. Sums and products cost the
    /// same with either sign.
    fn computed(&self, value: Edge) -> Edge {
        let either_sign = matches!(self.graph[value], Node::Add(..) | Node::Mul(..));
        value
            .unsigned()
            .negated_if(either_sign && self.usage[value.node()].wanted_negated)
    }

    fn single(&self, value: Edge) -> Term {
        let computed = self.computed(value);
        Term {
            negated: computed != value,
            value: computed,
            factor: None,
        }
    }

    fn product(&self, x: Edge, y: Edge) -> Term {
        let (x, y) = (self.single(x), self.single(y));
        Term {
            negated: x.negated != y.negated,
            value: x.value,
            factor: Some(y.value),
        }
    }

    fn summand(&self, value: Edge) -> Term {
        let Usage {
            uses, uses_in_sums, ..
        } = self.usage[value.node()];
        match self.graph[value] {
            Node::Mul(x, y) if uses == uses_in_sums && uses <= MOST_FUSED_USES => {
                self.product(x.negated_if(value.is_negated()), y)
            }
            _ => self.single(value),
        }
    }
}
