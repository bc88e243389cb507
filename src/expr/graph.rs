//! Storage for expressions, in which equal ones are the same node.

use std::ops::{Index, Neg};

use rustc_hash::FxHashMap;

use super::operation::{Binary, Unary};

/// A node or its negative. With signs on edges, `a - b` and `b - a` share one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Edge(u32);

impl Edge {
    pub(super) const ZERO: Self = Self::to(0);
    pub(super) const ONE: Self = Self::to(1);

    pub(super) const fn to(node: usize) -> Self {
        Self((node as u32) << 1)
    }

    pub(super) fn node(self) -> usize {
        (self.0 >> 1) as usize
    }

    pub(super) fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }

    pub(super) fn unsigned(self) -> Self {
        Self(self.0 & !1)
    }

    pub(super) fn negated_if(self, negate: bool) -> Self {
        Self(self.0 ^ u32::from(negate))
    }

    pub(super) fn sign(self) -> f64 {
        if self.is_negated() { -1.0 } else { 1.0 }
    }
}

impl Neg for Edge {
    type Output = Self;

    fn neg(self) -> Self {
        self.negated_if(true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// The bits of a magnitude.
    Constant(u64),
    Input(usize),
    Parameter(usize),
    /// Stands for the argument of a closure, such as that of `derivative`, while it runs.
    Placeholder(usize),
    Add(Edge, Edge),
    /// Neither factor is negated.
    Mul(Edge, Edge),
    Unary(Unary, Edge),
    Binary(Binary, Edge, Edge),
    /// The operand's value, which differentiation takes for a constant.
    Held(Edge),
    /// Zero, like its derivatives below this order. The others are unknown.
    Remainder(u8, Edge),
}

impl Node {
    pub(super) fn operands(self) -> impl Iterator<Item = Edge> {
        let operands = match self {
            Self::Constant(_) | Self::Input(_) | Self::Parameter(_) | Self::Placeholder(_) => {
                [None, None]
            }
            Self::Unary(_, x) | Self::Held(x) | Self::Remainder(_, x) => [Some(x), None],
            Self::Add(x, y) | Self::Mul(x, y) | Self::Binary(_, x, y) => [Some(x), Some(y)],
        };
        operands.into_iter().flatten()
    }

    pub(super) fn map_operands(self, new: impl Fn(Edge) -> Edge) -> Self {
        match self {
            Self::Constant(_) | Self::Input(_) | Self::Parameter(_) | Self::Placeholder(_) => self,
            Self::Add(x, y) => Self::Add(new(x), new(y)),
            Self::Mul(x, y) => Self::Mul(new(x), new(y)),
            Self::Unary(function, x) => Self::Unary(function, new(x)),
            Self::Binary(function, x, y) => Self::Binary(function, new(x), new(y)),
            Self::Held(x) => Self::Held(new(x)),
            Self::Remainder(order, x) => Self::Remainder(order, new(x)),
        }
    }
}

/// How often a value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rate {
    Never,
    WithParameters,
    ByLane,
}

/// Nodes in an order in which each comes after its operands.
#[derive(Clone, Debug)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    rates: Vec<Rate>,
    edges: FxHashMap<Node, Edge>,
}

impl Graph {
    pub(super) fn new() -> Self {
        let mut graph = Self {
            nodes: Vec::new(),
            rates: Vec::new(),
            edges: FxHashMap::default(),
        };
        graph.intern(Node::Constant(0f64.to_bits()));
        graph.intern(Node::Constant(1f64.to_bits()));
        graph
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Finds or adds the node just as it is, without simplifying it.
    pub(super) fn intern(&mut self, node: Node) -> Edge {
        if let Some(&edge) = self.edges.get(&node) {
            return edge;
        }
        let rate = match node {
            Node::Input(_) | Node::Placeholder(_) => Rate::ByLane,
            Node::Parameter(_) => Rate::WithParameters,
            _ => node
                .operands()
                .map(|x| self.rate(x))
                .fold(Rate::Never, Rate::max),
        };
        let edge = Edge::to(self.nodes.len());
        self.nodes.push(node);
        self.rates.push(rate);
        self.edges.insert(node, edge);
        edge
    }

    pub(super) fn constant(&mut self, value: f64) -> Edge {
        self.intern(Node::Constant(value.abs().to_bits()))
            .negated_if(value < 0.0)
    }

    pub(super) fn placeholder(&mut self) -> Edge {
        self.intern(Node::Placeholder(self.nodes.len()))
    }

    pub(super) fn value(&self, edge: Edge) -> Option<f64> {
        match self[edge] {
            Node::Constant(0) => Some(0.0),
            Node::Constant(bits) => Some(edge.sign() * f64::from_bits(bits)),
            _ => None,
        }
    }

    pub(super) fn rate(&self, edge: Edge) -> Rate {
        self.rates[edge.node()]
    }

    /// The nodes that `roots` depend on, themselves included, operands first.
    pub(super) fn reachable(&self, roots: &[Edge]) -> Vec<Edge> {
        let mut reached = vec![false; self.nodes.len()];
        for root in roots {
            reached[root.node()] = true;
        }
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if reached[index] {
                node.operands().for_each(|x| reached[x.node()] = true);
            }
        }
        (0..reached.len())
            .filter(|&index| reached[index])
            .map(Edge::to)
            .collect()
    }
}

impl Index<Edge> for Graph {
    type Output = Node;

    fn index(&self, edge: Edge) -> &Node {
        &self.nodes[edge.node()]
    }
}
