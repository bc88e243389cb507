//! Builds nodes in their simplest form.
//!
//! No rule regroups a sum, which would undo a cancellation that the author arranged, or moves a
//! factor across a product of two varying values, which could overflow in `(x / scale).powi(n)`.

use super::graph::{Edge, Graph, Node};
use super::operation::{Binary, Unary};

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
                .merge_factors(slow, fast)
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
            (Binary::Pow, _, Some(0.5)) => self.unary(Unary::Sqrt, x),
            (Binary::Pow, _, Some(exponent)) if exponent == f64::from(exponent as i8) => {
                self.integer_power(x, exponent as i8)
            }
            _ => self.intern(Node::Binary(function, x, y)),
        }
    }

    /// `roots` with each leaf in `replacements` exchanged for its partner, simplified anew.
    pub(super) fn substitute(
        &mut self,
        roots: &[Edge],
        replacements: &[(Edge, Edge)],
    ) -> Vec<Edge> {
        let mut images: Vec<Edge> = (0..self.nodes().len()).map(Edge::to).collect();
        for &(leaf, replacement) in replacements {
            images[leaf.node()] = replacement;
        }
        let image = |images: &[Edge], x: Edge| images[x.node()].negated_if(x.is_negated());
        for edge in self.reachable(roots) {
            let new = |x| image(&images, x);
            images[edge.node()] = match self[edge] {
                Node::Add(x, y) => self.add(new(x), new(y)),
                Node::Mul(x, y) => self.mul(new(x), new(y)),
                Node::Unary(function, x) => self.unary(function, new(x)),
                Node::Binary(function, x, y) => self.binary(function, new(x), new(y)),
                Node::Constant(_) | Node::Input(_) | Node::Parameter(_) | Node::Placeholder(_) => {
                    continue;
                }
            };
        }
        roots.iter().map(|&root| image(&images, root)).collect()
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
