//! Closures that are traced on stand-ins for their arguments.

use crate::expr::trace::{ORPHAN, record_node, with_trace};
use crate::expr::{Function, Scalar};

/// Independent variables, to differentiate by and then to replace.
pub(in crate::expr) struct Placeholders(pub(in crate::expr) Vec<Scalar>);

impl Placeholders {
    pub(in crate::expr) fn new(count: usize) -> Self {
        let placeholder = |_| record_node([], |graph, []| graph.placeholder());
        Self((0..count).map(placeholder).collect())
    }

    /// What `formulas` become with `point` in place of the variables.
    pub(in crate::expr) fn evaluate(&self, formulas: &[Scalar], point: &[Scalar]) -> Vec<Scalar> {
        let substituted = with_trace(|trace| {
            let variables = trace.edges(&self.0).into_iter();
            let replacements: Vec<_> = variables.zip(trace.edges(point)).collect();
            let formulas = trace.edges(formulas);
            let results = trace.graph.substitute(&formulas, &replacements);
            trace.scalars(&results)
        });
        substituted.unwrap_or_else(|| vec![ORPHAN; formulas.len()])
    }
}

/// The `count` results of `formula`, which needs a trace. If there is none, one is opened for it,
/// and only results that fold to constants can outlive that.
pub(in crate::expr) fn in_a_trace(
    count: usize,
    formula: impl FnOnce() -> Vec<Scalar>,
) -> Vec<Scalar> {
    if with_trace(|_| ()).is_some() {
        return formula();
    }
    let Ok(Function { graph, outputs }) = Function::trace(formula) else {
        return vec![ORPHAN; count];
    };
    outputs
        .iter()
        .map(|&edge| graph.value(edge).map_or(ORPHAN, Scalar::from))
        .collect()
}
