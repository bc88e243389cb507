//! Simplest forms of conditions, kept as sorted conjunctions so that equal ones are one node.

use std::collections::BTreeSet;

use super::graph::{Edge, Graph, Node};
use super::operation::Binary;

impl Graph {
    pub(super) fn gate(&mut self, condition: Edge, x: Edge) -> Edge {
        if x.unsigned() == Edge::ZERO || condition == -Edge::ONE {
            return Edge::ZERO;
        }
        match self[x] {
            _ if condition == Edge::ONE => x,
            Node::Binary(Binary::Gate, inner, _) if inner == condition => x,
            _ => self
                .intern(Node::Binary(Binary::Gate, condition, x.unsigned()))
                .negated_if(x.is_negated()),
        }
    }

    pub(super) fn both(&mut self, x: Edge, y: Edge) -> Edge {
        self.conjunction(&self.clauses(x) | &self.clauses(y))
    }

    /// What two conditions both demand, and what else each of them does.
    pub(super) fn split_conditions(&mut self, x: Edge, y: Edge) -> [Edge; 3] {
        let (x, y) = (self.clauses(x), self.clauses(y));
        [&x & &y, &x - &y, &y - &x].map(|clauses| self.conjunction(clauses))
    }

    fn clauses(&self, mut condition: Edge) -> BTreeSet<Edge> {
        let mut clauses = BTreeSet::new();
        while let (Node::Binary(Binary::Both, rest, last), false) =
            (self[condition], condition.is_negated())
        {
            clauses.insert(last);
            condition = rest;
        }
        clauses.insert(condition);
        clauses.remove(&Edge::ONE);
        clauses
    }

    fn conjunction(&mut self, clauses: BTreeSet<Edge>) -> Edge {
        let is_impossible = |&clause: &Edge| clause == -Edge::ONE || clauses.contains(&-clause);
        if clauses.iter().any(is_impossible) {
            return -Edge::ONE;
        }
        clauses
            .into_iter()
            .reduce(|rest, last| self.intern(Node::Binary(Binary::Both, rest, last)))
            .unwrap_or(Edge::ONE)
    }
}
