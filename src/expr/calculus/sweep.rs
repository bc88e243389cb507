//! The chain rule, forwards and in reverse.

use super::guarded::Guarded;
use super::rules::Partials;
use crate::error::ExprError;
use crate::expr::Scalar;
use crate::expr::graph::{Edge, Node};
use crate::expr::trace::{ORPHAN, Trace, with_trace};

/// The derivative of `of` by each of the inputs or parameters `wrt`.
pub(crate) fn gradient(of: Scalar, wrt: &[Scalar]) -> Vec<Scalar> {
    let Some(chain) = Chain::new(&[of], wrt) else {
        return vec![ORPHAN; wrt.len()];
    };
    let adjoints = chain.adjoints();
    chain
        .variables
        .iter()
        .map(|&variable| adjoints[variable].resolve())
        .collect()
}

/// The rate of change of each of `of` when the inputs `wrt` change at the rates `along`.
pub(crate) fn directional(of: &[Scalar], wrt: &[Scalar], along: &[Scalar]) -> Vec<Scalar> {
    if along.len() != wrt.len() {
        let error = ExprError::DirectionLength {
            components: along.len(),
            variables: wrt.len(),
        };
        with_trace(|trace| trace.fail(error));
    }
    match Chain::new(of, wrt) {
        Some(chain) => chain.at_roots(&chain.tangents(along)),
        None => vec![ORPHAN; of.len()],
    }
}

/// The nodes that lead from some variables to some roots, variables first, then in graph order.
pub(super) struct Chain {
    pub(super) links: Vec<Link>,
    variables: Vec<usize>,
    /// The link of each root that depends on a variable, and the root's sign.
    roots: Vec<Option<(usize, f64)>>,
}

/// A node with its derivatives by its operands.
pub(super) struct Link {
    /// The links of the operands that depend on a variable.
    pub(super) operands: [Option<usize>; 2],
    pub(super) partials: Partials,
}

impl Link {
    /// Each operand's link, with the derivative by it.
    pub(super) fn slopes(&self) -> impl Iterator<Item = (usize, Guarded)> {
        let Partials { first, used, .. } = self.partials;
        (0..2).filter_map(move |side| {
            Some((self.operands[side]?, Guarded::new(used[side], first[side])))
        })
    }

    /// `links` holds the link of each earlier node that has one.
    fn new(node: &Visit, links: &[Option<usize>]) -> Option<Self> {
        let [x, y] = node.operands;
        let (edges, rule): (_, &dyn Fn() -> Partials) = match node.node {
            Node::Add(a, b) => ([a, b], &|| Partials::OF_SUM),
            Node::Mul(a, b) if a == b => ([a, Edge::ZERO], &|| Partials::of_square(x)),
            Node::Mul(a, b) => ([a, b], &|| Partials::of_product(x, y)),
            Node::Unary(f, a) => ([a, Edge::ZERO], &move || {
                Partials::of_unary(f, x, node.value)
            }),
            Node::Binary(f, a, b) => ([a, b], &move || Partials::of_binary(f, x, y, node.value)),
            Node::Remainder(order, a) => {
                ([a, Edge::ZERO], &move || Partials::of_remainder(order, x))
            }
            Node::Constant(_)
            | Node::Input(_)
            | Node::Parameter(_)
            | Node::Placeholder(_)
            | Node::Held(_) => {
                return None;
            }
        };
        let operands = edges.map(|edge| links[edge.node()]);
        if operands == [None; 2] {
            return None;
        }
        let mut partials = rule();
        if partials.first.iter().all(|slope| slope.is_zero()) {
            return None;
        }
        for (slope, edge) in partials.first.iter_mut().zip(edges) {
            *slope *= edge.sign();
            partials.mixed *= edge.sign();
        }
        Some(Self { operands, partials })
    }
}

/// A node copied out of the trace, so that rules can record into the trace as they read it.
struct Visit {
    edge: Edge,
    node: Node,
    value: Scalar,
    operands: [Scalar; 2],
}

impl Visit {
    fn new(trace: &Trace, edge: Edge) -> Self {
        let node = trace.graph[edge];
        let mut operands = [Scalar::ZERO; 2];
        for (operand, edge) in operands.iter_mut().zip(node.operands()) {
            *operand = trace.scalar(edge);
        }
        Self {
            edge,
            node,
            value: trace.scalar(edge),
            operands,
        }
    }
}

impl Chain {
    /// Gives nothing outside a trace, or if a variable is not a leaf, which also fails the trace.
    pub(super) fn new(roots: &[Scalar], variables: &[Scalar]) -> Option<Self> {
        let (roots, variables, visits, node_count) = with_trace(|trace| {
            let (roots, variables) = (trace.edges(roots), trace.edges(variables));
            let is_leaf = |edge: Edge| {
                !edge.is_negated()
                    && matches!(
                        trace.graph[edge],
                        Node::Input(_) | Node::Parameter(_) | Node::Placeholder(_)
                    )
            };
            if let Some(position) = variables.iter().position(|&edge| !is_leaf(edge)) {
                trace.fail(ExprError::NotAnInput { position });
                return None;
            }
            let reachable = trace.graph.reachable(&roots).into_iter();
            let visits: Vec<_> = reachable.map(|edge| Visit::new(trace, edge)).collect();
            Some((roots, variables, visits, trace.graph.nodes().len()))
        })??;

        let mut links = Vec::new();
        let mut link_of = vec![None; node_count];
        let mut append = |link| {
            links.push(link);
            links.len() - 1
        };
        let leaf = || Link {
            operands: [None; 2],
            partials: Partials::NONE,
        };
        let variables = (variables.iter())
            .map(|edge| *link_of[edge.node()].get_or_insert_with(|| append(leaf())))
            .collect();
        for visit in &visits {
            if let Some(link) = Link::new(visit, &link_of) {
                link_of[visit.edge.node()] = Some(append(link));
            }
        }
        let roots = roots
            .iter()
            .map(|root| Some((link_of[root.node()]?, root.sign())))
            .collect();
        Some(Self {
            links,
            variables,
            roots,
        })
    }

    /// The derivative of the sum of the roots by each link.
    pub(super) fn adjoints(&self) -> Vec<Guarded> {
        let mut adjoints = vec![Guarded::ZERO; self.links.len()];
        for &(root, sign) in self.roots.iter().flatten() {
            adjoints[root] += Scalar::from(sign).into();
        }
        for (index, link) in self.links.iter().enumerate().rev() {
            let adjoint = adjoints[index];
            for (operand, slope) in link.slopes() {
                adjoints[operand] += adjoint * slope;
            }
        }
        adjoints
    }

    /// The rate of change of each link when the variables change at the rates `along`.
    pub(super) fn tangents(&self, along: &[Scalar]) -> Vec<Guarded> {
        let mut tangents = vec![Guarded::ZERO; self.links.len()];
        for (&variable, &rate) in self.variables.iter().zip(along) {
            tangents[variable] += rate.into();
        }
        for (index, link) in self.links.iter().enumerate() {
            for (operand, slope) in link.slopes() {
                let change = slope * tangents[operand];
                tangents[index] += change;
            }
        }
        tangents
    }

    /// The tangents along each variable in turn.
    pub(super) fn unit_tangents(&self) -> Vec<Vec<Guarded>> {
        let count = self.variables.len();
        let along = |variable| {
            let mut direction = vec![Scalar::ZERO; count];
            direction[variable] = Scalar::ONE;
            self.tangents(&direction)
        };
        (0..count).map(along).collect()
    }

    /// Picks the roots' tangents out of those of all links.
    pub(super) fn at_roots(&self, tangents: &[Guarded]) -> Vec<Scalar> {
        let pick = |(root, sign): (usize, f64)| sign * tangents[root].resolve();
        self.roots
            .iter()
            .map(|root| root.map_or(Scalar::ZERO, pick))
            .collect()
    }
}
