//! Orders steps so that values are used soon after they are made.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::lower::{Lowering, Step};
use crate::expr::graph::Edge;

/// Every value that `outputs` need, with its step, depth first.
///
/// An operand with a single use comes directly before its user, so that it passes through the
/// accumulator and is never stored. Of several, the deepest goes first and fewer are held at once.
pub(super) fn schedule(lowering: &Lowering, outputs: &[Edge]) -> Vec<(Edge, Step)> {
    enum Task {
        Visit(Edge),
        Finish(Edge, Step),
    }

    let mut order = Vec::new();
    let mut visited = FxHashSet::default();
    // Not recursive, since a long sum is as deep as it is long.
    let mut tasks: Vec<Task> = outputs
        .iter()
        .rev()
        .map(|&output| Task::Visit(output))
        .collect();
    while let Some(task) = tasks.pop() {
        match task {
            Task::Visit(value) if visited.insert(value) => {
                let step = lowering.step(value);
                let mut operands = step.operands();
                operands.sort_by_key(|&x| (!lowering.is_shared(x), Reverse(lowering.depth(x))));
                tasks.push(Task::Finish(value, step));
                tasks.extend(operands.into_iter().rev().map(Task::Visit));
            }
            Task::Visit(_) => {}
            Task::Finish(value, step) => order.push((value, step)),
        }
    }
    order
}
