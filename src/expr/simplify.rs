//! Builds nodes in their simplest form.
//!
//! No rule regroups a sum, which would undo a cancellation that the author arranged, or moves a
//! factor across a product of two varying values, which could overflow in `(x / scale).powi(n)`.
//! The one exception brings two factors that are the same norm together.

use super::graph::{Edge, Graph, Node};
use super::operation::{Binary, Unary};

/// How many products deep a norm is looked for.
const FACTOR_DEPTH: usize = 4;

impl Graph {
    pub(super) fn add(&mut self, x: Edge, y: Edge) -> Edge {
        match (self.value(x), self.value(y)) {
            (Some(x), Some(y)) => return self.constant(x + y),
            (Some(0.0), _) => return y,
            (_, Some(0.0)) => return x,
            _ => {}
        }
        let ((x_factor, x_rest), (y_factor, y_rest)) = (self.factorise(x), self.factorise(y));
        if x_rest == y_rest {
            let factor = self.add(x_factor, y_factor);
            return self.mul(factor, x_rest);
        }
        let (first, second) = (x.min(y), x.max(y));
        let negate = first.is_negated();
        self.intern(Node::Add(first.unsigned(), second.negated_if(negate)))
            .negated_if(negate)
    }

    pub(super) fn mul(&mut self, x: Edge, y: Edge) -> Edge {
        if let (Some(x), Some(y)) = (self.value(x), self.value(y)) {
            return self.constant(x * y);
        }
        let negate = x.is_negated() != y.is_negated();
        let mut factors = [x.unsigned(), y.unsigned()];
        factors.sort_by_key(|&factor| (self.rate(factor), factor));
        let product = match factors {
            [Edge::ZERO, _] => return Edge::ZERO,
            [Edge::ONE, other] => other,
            [slow, fast] => self
                .merge_norms(slow, fast)
                .or_else(|| self.merge_factors(slow, fast))
                .unwrap_or_else(|| self.intern(Node::Mul(slow, fast))),
        };
        product.negated_if(negate)
    }

    pub(super) fn unary(&mut self, function: Unary, x: Edge) -> Edge {
        if let Some(x) = self.value(x) {
            return self.constant(function.evaluate(x));
        }
        match (function, self[x]) {
            (Unary::Recip, Node::Unary(Unary::Recip, inner)) => inner.negated_if(x.is_negated()),
            (Unary::Recip, _) => self
                .intern(Node::Unary(function, x.unsigned()))
                .negated_if(x.is_negated()),
            _ => self.intern(Node::Unary(function, x)),
        }
    }

    pub(super) fn binary(&mut self, function: Binary, x: Edge, y: Edge) -> Edge {
        match (function, self.value(x), self.value(y)) {
            (_, Some(x), Some(y)) => self.constant(function.evaluate(x, y)),
            (Binary::Gate, ..) => self.gate(x, y),
            (Binary::Both, ..) => self.both(x, y),
            (Binary::Pow, _, Some(0.5)) => self.unary(Unary::Sqrt, x),
            (Binary::Pow, _, Some(exponent)) if exponent == f64::from(exponent as i8) => {
                self.integer_power(x, exponent as i8)
            }
            _ => self.intern(Node::Binary(function, x, y)),
        }
    }

    pub(super) fn held(&mut self, x: Edge) -> Edge {
        if self.value(x).is_some() {
            return x;
        }
        self.intern(Node::Held(x.unsigned()))
            .negated_if(x.is_negated())
    }

    pub(super) fn remainder(&mut self, order: u8, x: Edge) -> Edge {
        if order > 0 && self.value(x).is_some() {
            return Edge::ZERO;
        }
        self.intern(Node::Remainder(order, x))
    }

    /// `roots` with each leaf in `replacements` exchanged for its partner, simplified anew.
    pub(super) fn substitute(
        &mut self,
        roots: &[Edge],
        replacements: &[(Edge, Edge)],
    ) -> Vec<Edge> {
        self.rewrite(roots, |edge, _| {
            let replacement = replacements.iter().find(|&&(leaf, _)| leaf == edge);
            replacement.map(|&(_, partner)| partner)
        })
    }

    /// `roots` without the nodes that only steer differentiation.
    pub(super) fn for_evaluation(&mut self, roots: &[Edge]) -> Vec<Edge> {
        self.rewrite(roots, |_, node| match node {
            Node::Held(x) => Some(x),
            Node::Remainder(..) => Some(Edge::ZERO),
            _ => None,
        })
    }

    /// Rebuilds `roots` from the leaves up. `replace` sees each node with its new operands.
    fn rewrite(
        &mut self,
        roots: &[Edge],
        replace: impl Fn(Edge, Node) -> Option<Edge>,
    ) -> Vec<Edge> {
        let mut images: Vec<Edge> = (0..self.nodes().len()).map(Edge::to).collect();
        let image = |images: &[Edge], x: Edge| images[x.node()].negated_if(x.is_negated());
        for edge in self.reachable(roots) {
            let node = self[edge].map_operands(|x| image(&images, x));
            images[edge.node()] = replace(edge, node).unwrap_or_else(|| match node {
                _ if node == self[edge] => edge,
                Node::Add(x, y) => self.add(x, y),
                Node::Mul(x, y) => self.mul(x, y),
                Node::Unary(function, x) => self.unary(function, x),
                Node::Binary(function, x, y) => self.binary(function, x, y),
                Node::Held(x) => self.held(x),
                Node::Remainder(order, x) => self.remainder(order, x),
                Node::Constant(_) | Node::Input(_) | Node::Parameter(_) | Node::Placeholder(_) => {
                    edge
                }
            });
        }
        roots.iter().map(|&root| image(&images, root)).collect()
    }

    /// Turns `(a |v|) (b |v|)` into `a b (v · v)`, which has the right curvature at zero.
    fn merge_norms(&mut self, x: Edge, y: Edge) -> Option<Edge> {
        let in_y = self.norms_among_factors(y, FACTOR_DEPTH);
        let mut in_x = self.norms_among_factors(x, FACTOR_DEPTH).into_iter();
        let (norm, square) = in_x.find(|norm| in_y.contains(norm))?;
        let a = self.without_factor(x, norm, FACTOR_DEPTH)?;
        let b = self.without_factor(y, norm, FACTOR_DEPTH)?;
        let factor = self.mul(a, b);
        Some(self.mul(factor, square))
    }

    /// Each with its square.
    fn norms_among_factors(&self, product: Edge, depth: usize) -> Vec<(Edge, Edge)> {
        match self[product] {
            Node::Unary(Unary::Norm, square) => vec![(product, square)],
            Node::Mul(x, y) if depth > 0 => [x, y]
                .map(|factor| self.norms_among_factors(factor, depth - 1))
                .concat(),
            _ => Vec::new(),
        }
    }

    fn without_factor(&mut self, product: Edge, factor: Edge, depth: usize) -> Option<Edge> {
        match self[product] {
            _ if product == factor => Some(Edge::ONE),
            Node::Mul(x, y) if depth > 0 => [(x, y), (y, x)].into_iter().find_map(|(x, y)| {
                let rest = self.without_factor(x, factor, depth - 1)?;
                Some(self.mul(rest, y))
            }),
            _ => None,
        }
    }

    /// Splits `x` into a signed factor that changes less often than it does, and the rest.
    fn factorise(&self, x: Edge) -> (Edge, Edge) {
        let (factor, rest) = match self[x] {
            Node::Mul(slow, fast) if self.rate(slow) < self.rate(fast) => (slow, fast),
            _ => (Edge::ONE, x.unsigned()),
        };
        (factor.negated_if(x.is_negated()), rest)
    }

    /// Turns `a * (b * x)` into `(a * b) * x` where `a * b` need not be computed as often as `x`.
    fn merge_factors(&mut self, slow: Edge, fast: Edge) -> Option<Edge> {
        let (factor, rest) = self.factorise(fast);
        if factor == Edge::ONE || self.rate(slow) == self.rate(rest) {
            return None;
        }
        let merged = self.mul(slow, factor);
        self.value(merged)
            .is_none_or(f64::is_normal)
            .then(|| self.mul(merged, rest))
    }

    fn integer_power(&mut self, x: Edge, exponent: i8) -> Edge {
        let base = if exponent < 0 {
            self.unary(Unary::Recip, x)
        } else {
            x
        };
        let mut power = Edge::ONE;
        for bit in (0..u8::BITS).rev() {
            power = self.mul(power, power);
            if exponent.unsigned_abs() >> bit & 1 == 1 {
                power = self.mul(power, base);
            }
        }
        power
    }
}
