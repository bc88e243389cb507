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

    /// Whether any output depends on this parameter or a later one.
    pub(crate) fn uses_parameter_from(&self, first: usize) -> bool {
        (self.live_nodes()).any(|node| matches!(node, Node::Parameter(index) if index >= first))
    }

    pub(crate) fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// The same values, without the nodes that only steer differentiation.
    pub(super) fn for_evaluation(&self) -> Self {
        let mut graph = self.graph.clone();
        let outputs = graph.for_evaluation(&self.outputs);
        Self { graph, outputs }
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
        let fault = function.live_nodes().find_map(|node| match node {
            Node::Placeholder(_) => Some(ExprError::EscapedVariable),
            Node::Remainder(0, _) => Some(ExprError::ThirdDerivative),
            _ => None,
        });
        fault.map_or(Ok(function), |fault| Err(fault.into()))
    }
}
