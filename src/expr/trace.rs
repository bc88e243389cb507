//! The graph that the current thread is recording into.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use super::graph::{Edge, Graph};
use super::scalar::{Repr, Scalar};
use crate::error::ExprError;

thread_local! {
    static CURRENT: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// What arithmetic on a symbol gives where nothing records it. No trace has this id, so any that
/// meets the value fails.
pub(super) const ORPHAN: Scalar = Scalar(Repr::Symbol {
    trace: 0,
    edge: Edge::ZERO,
});

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

pub(super) struct Trace {
    pub(super) graph: Graph,
    id: u64,
    /// Operators cannot return an error, so the first one waits here for the end of the trace.
    error: Option<ExprError>,
}

impl Trace {
    pub(super) fn new(graph: Graph) -> Self {
        Self {
            graph,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            error: None,
        }
    }

    /// Runs `formula` with this as the thread's trace, and returns the graph with its results.
    pub(super) fn record(
        self,
        formula: impl FnOnce() -> Vec<Scalar>,
    ) -> Result<(Graph, Vec<Edge>), ExprError> {
        let _outer = Suspended(CURRENT.replace(Some(self)));
        let results = formula();
        let mut trace = CURRENT
            .take()
            .expect("nested traces restore the one they suspend");
        let results = trace.edges(&results);
        trace.error.map_or(Ok((trace.graph, results)), Err)
    }

    pub(super) fn fail(&mut self, error: ExprError) {
        self.error.get_or_insert(error);
    }

    pub(super) fn edge(&mut self, scalar: Scalar) -> Edge {
        match scalar.0 {
            Repr::Constant(value) => self.graph.constant(value),
            Repr::Symbol { trace, edge } if trace == self.id => edge,
            Repr::Symbol { .. } => {
                self.fail(ExprError::ForeignScalar);
                // Not a constant, so that `Scalar::value` has no number to give for it.
                self.graph.placeholder()
            }
        }
    }

    pub(super) fn edges(&mut self, scalars: &[Scalar]) -> Vec<Edge> {
        scalars.iter().map(|&scalar| self.edge(scalar)).collect()
    }

    pub(super) fn scalar(&self, edge: Edge) -> Scalar {
        let symbol = Scalar(Repr::Symbol {
            trace: self.id,
            edge,
        });
        self.graph.value(edge).map_or(symbol, Scalar::from)
    }

    pub(super) fn scalars(&self, edges: &[Edge]) -> Vec<Scalar> {
        edges.iter().map(|&edge| self.scalar(edge)).collect()
    }
}

/// Puts the enclosing trace back, even after a panic.
struct Suspended(Option<Trace>);

impl Drop for Suspended {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// Calls `action` if this thread is tracing. It must not do arithmetic on scalars.
pub(super) fn with_trace<T>(action: impl FnOnce(&mut Trace) -> T) -> Option<T> {
    CURRENT.with_borrow_mut(|trace| trace.as_mut().map(action))
}

/// The scalar for the node that `build` makes from `operands`.
pub(super) fn record_node<const N: usize>(
    operands: [Scalar; N],
    build: impl FnOnce(&mut Graph, [Edge; N]) -> Edge,
) -> Scalar {
    let [result] = record_nodes(operands, |graph, operands| [build(graph, operands)]);
    result
}

/// Like [`record_node`], for several results.
pub(super) fn record_nodes<const N: usize, const M: usize>(
    operands: [Scalar; N],
    build: impl FnOnce(&mut Graph, [Edge; N]) -> [Edge; M],
) -> [Scalar; M] {
    let recorded = with_trace(|trace| {
        let operands = operands.map(|operand| trace.edge(operand));
        build(&mut trace.graph, operands).map(|result| trace.scalar(result))
    });
    recorded.unwrap_or([ORPHAN; M])
}
