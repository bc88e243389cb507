//! A finished trace.

use super::graph::{Edge, Graph, Node};
use super::scalar::Scalar;
use super::trace::Trace;
use crate::error::{ExprError, Result};

/// A simplified graph from inputs and parameters to a list of outputs.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub(super) graph: Graph,
    pub(super) outputs: Vec<Edge>,
}

impl Function {
    /// Records `formula`. Traces may nest, but share no symbols.
    pub(crate) fn trace(formula: impl FnOnce() -> Vec<Scalar>) -> Result<Self> {
        Self::record(Trace::new(Graph::new()), formula)
    }

    /// Records a function of this one's outputs, with the same inputs and parameters.
    pub(crate) fn derive(&self, formula: impl FnOnce(&[Scalar]) -> Vec<Scalar>) -> Result<Self> {
        let trace = Trace::new(self.graph.clone());
        let outputs = trace.scalars(&self.outputs);
        Self::record(trace, || formula(&outputs))
    }

    /// Whether any output depends on the input.
    pub(crate) fn uses_input(&self, input: usize) -> bool {
        self.live_nodes().any(|node| node == Node::Input(input))
    }

    pub(crate) fn output_count(&self) -> usize {
        self.outputs.len()
    }

    pub(super) fn live_nodes(&self) -> impl Iterator<Item = Node> {
        self.graph
            .reachable(&self.outputs)
            .into_iter()
            .map(|edge| self.graph[edge])
    }

    fn record(trace: Trace, formula: impl FnOnce() -> Vec<Scalar>) -> Result<Self> {
        let (graph, outputs) = trace.record(formula)?;
        let function = Self { graph, outputs };
        if function
            .live_nodes()
            .any(|node| matches!(node, Node::Placeholder(_)))
        {
            return Err(ExprError::EscapedVariable.into());
        }
        Ok(function)
    }
}
