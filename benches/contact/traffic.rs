//! What thread ranks send when each has one tile of one block.

use std::collections::BTreeMap;

use halofem::Result;
use halofem::comm::{Comm, Threads};
use halofem::fem::Assembler;
use halofem::plan::{Plan, PlanKind};

use super::blocks::{Blocks, Pose, model};

/// The messages and bytes of each step.
pub type Traffic = BTreeMap<&'static str, [u64; 2]>;

/// Each count is the largest over the ranks.
pub fn measure(kind: PlanKind, tiles: [u64; 2]) -> Result<Traffic> {
    let blocks = Blocks {
        tiles,
        side: 4,
        layers: 2,
    };
    let ranks = Threads::new(2 * (tiles[0] * tiles[1]) as usize);
    let mut largest = Traffic::new();
    for own in ranks.run(|comm| of_rank(comm, kind, blocks)) {
        for (step, counts) in own? {
            let most = largest.entry(step).or_default();
            *most = [0, 1].map(|at| most[at].max(counts[at]));
        }
    }
    Ok(largest)
}

fn of_rank(comm: &Comm, kind: PlanKind, blocks: Blocks) -> Result<Traffic> {
    let (model, u) = model(&blocks.mesh(comm)?, true)?;
    let traffic = &mut Traffic::new();
    let mut assembler = count(traffic, "set-up", comm, || Assembler::new(&model, kind))?;
    let pressed = Pose::Pressed.unknowns(&mut assembler, u)?;
    assembler.pair_at(&pressed)?;
    let (plan, mut local) = (assembler.plan(), vec![0.0; assembler.plan().local_len()]);
    count(traffic, "scatter", comm, || {
        plan.scatter_forward(&pressed, &mut local)
    })?;
    for (step, pose, updates) in [
        ("keep", Pose::Crept, 0),
        ("search", Pose::Lifted, 0),
        ("update", Pose::Slid, 1),
    ] {
        let x = pose.unknowns(&mut assembler, u)?;
        count(traffic, step, comm, || assembler.pair_at(&x))?;
        assert_eq!(
            assembler.plan_updates(),
            updates,
            "after the step \"{step}\""
        );
    }
    let x = Pose::Slid.unknowns(&mut assembler, u)?;
    let mut values = vec![0.0; assembler.plan().sparsity()?.value_count()];
    let (state, mut residual) = (assembler.at(&x)?, x.clone());
    count(traffic, "residual", comm, || state.residual(&mut residual))?;
    count(traffic, "matrix", comm, || state.jacobian(&mut values))?;
    Ok(traffic.clone())
}

fn count<T>(
    traffic: &mut Traffic,
    step: &'static str,
    comm: &Comm,
    job: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let sent = || {
        comm.traffic()
            .map_or([0; 2], |sent| [sent.messages, sent.bytes])
    };
    let (before, result, after) = (sent(), job()?, sent());
    traffic.insert(step, [0, 1].map(|at| after[at] - before[at]));
    Ok(result)
}
