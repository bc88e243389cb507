//! Counting what the busiest thread rank sends and keeps.

use std::fmt;

use halofem::comm::{Comm, Op, Threads};
use halofem::plan::{AnyPlan, ElementMap, Elements, Pattern, Plan, PlanKind};

use super::block::{Block, CELL_UNKNOWNS, CELLS_A_SIDE, COMPONENTS};
use crate::allocator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    Vectors,
    VectorsAndMatrix,
}

/// Named counts, each the largest over the ranks.
pub struct Costs(Vec<(String, u64)>);

impl Costs {
    /// Builds a plan on a cube of ranks, applies it once in each way, and prints the counts.
    pub fn measure(kind: PlanKind, load: Load, ranks_a_side: usize) -> Self {
        let ranks = ranks_a_side.pow(3);
        let each = Threads::new(ranks).run(|comm| Self::of_rank(comm, kind, load, ranks_a_side));
        let largest = each.into_iter().reduce(Self::max).unwrap();
        println!("{kind} plan, {ranks} ranks, {load:?}: {largest}");
        largest
    }

    /// Each count, over the same one of `base`.
    pub fn growth_from<'a>(&'a self, base: &'a Self) -> impl Iterator<Item = (&'a str, f64)> {
        (self.0.iter().zip(&base.0))
            .map(|((name, count), (_, base))| (name.as_str(), *count as f64 / *base as f64))
    }

    fn max(mut self, other: Self) -> Self {
        for ((_, count), (_, other)) in self.0.iter_mut().zip(other.0) {
            *count = other.max(*count);
        }
        self
    }

    fn of_rank(comm: &Comm, kind: PlanKind, load: Load, ranks_a_side: usize) -> Self {
        let (mut costs, block) = (Self(Vec::new()), Block::new(comm.rank(), ranks_a_side));
        let (layout, plan) = costs.count_traffic(comm, "set-up", || {
            let layout = block.layout(comm);
            let pattern = (load == Load::VectorsAndMatrix)
                .then(|| Pattern::from_elements(&block.cells(&layout)));
            let plan = AnyPlan::new(kind, &layout, pattern.as_ref()).unwrap();
            (layout, plan)
        });
        let nodes = (ranks_a_side * CELLS_A_SIDE + 1).pow(3);
        assert_eq!(plan.global_size(), (nodes * COMPONENTS) as u64);
        costs.apply_to_vectors(&plan, &block);
        if load == Load::VectorsAndMatrix {
            costs.apply_to_matrix(&plan, &block.cells(&layout));
        }

        // One thread allocates a message and another frees it, so a balance over the set-up would
        // be wrong. The communicator is kept, since whichever rank is last frees it for all.
        let _communicator = plan.comm().clone();
        let ((), dropped) = allocator::measure(|| drop((layout, plan)));
        let memory = u64::try_from(-dropped.kept).unwrap();
        costs.0.push(("memory".into(), memory));
        costs
    }

    fn apply_to_vectors(&mut self, plan: &AnyPlan, block: &Block) {
        let comm = plan.comm();
        let labels: Vec<_> = (block.node_ids.iter())
            .flat_map(|&id| (0..COMPONENTS).map(move |c| (id as usize * COMPONENTS + c) as f64))
            .collect();
        let (mut local, mut owned) = (vec![0.0; labels.len()], vec![0.0; plan.owned_len()]);
        plan.take_owned(&labels, &mut owned).unwrap();
        self.count_traffic(comm, "forward", || {
            plan.scatter_forward(&owned, &mut local).unwrap()
        });
        assert_eq!(local, labels);

        local.fill(1.0);
        self.count_traffic(comm, "reverse", || {
            plan.reverse_add(&local, &mut owned).unwrap()
        });
        assert_total(comm, &owned, local.len());
    }

    fn apply_to_matrix(&mut self, plan: &AnyPlan, cells: &[Elements]) {
        let mut map = ElementMap::new(plan, cells).unwrap();
        let mut values = vec![0.0; plan.sparsity().unwrap().value_count()];
        let ones = [1.0; CELL_UNKNOWNS * CELL_UNKNOWNS];
        self.count_traffic(plan.comm(), "matrix", || {
            map.assemble_matrix(&mut values, &mut [()], |(), batch, sink| {
                (0..batch.elements().len()).for_each(|cell| sink.add(cell, &ones));
            })
            .unwrap()
        });
        let owned = &values[..plan.owned_nnz().unwrap()];
        assert_total(plan.comm(), owned, CELLS_A_SIDE.pow(3) * ones.len());
    }

    fn count_traffic<R>(&mut self, comm: &Comm, step: &str, job: impl FnOnce() -> R) -> R {
        let before = comm.traffic().unwrap();
        let result = job();
        let after = comm.traffic().unwrap();
        self.0.extend([
            (format!("{step} messages"), after.messages - before.messages),
            (format!("{step} bytes"), after.bytes - before.bytes),
        ]);
        result
    }
}

/// A plan that sent too little would have low counts too.
fn assert_total(comm: &Comm, owned: &[f64], ones_of_each_rank: usize) {
    let total = comm.all_reduce_value(owned.iter().sum::<f64>(), Op::Sum);
    assert_eq!(total, Ok((comm.size() * ones_of_each_rank) as f64));
}

impl fmt::Display for Costs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|(name, count)| write!(f, "\n  {name:<18}{count:>10}"))
    }
}
