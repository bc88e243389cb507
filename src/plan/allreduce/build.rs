//! Dealing rows out by the block rule, and routing whole arrays.

use std::sync::{Arc, Mutex, OnceLock};

use crate::Result;
use crate::comm::{BlockRule, Comm, Ranges};
use crate::plan::numbering::{GhostBlock, Numbering};
use crate::plan::placement::Placement;
use crate::plan::route::{Route, Whole};
use crate::plan::shared::{Shared, Source, Vectors};
use crate::plan::spans::Spans;
use crate::plan::{Layout, Pattern, PlanKind, Sparsity, check};

/// Collective.
pub(in crate::plan) fn from_layout(
    own_comm: Comm,
    layout: &Layout,
    pattern: Option<&Pattern>,
    earlier: Option<&Sparsity>,
) -> Result<Shared> {
    let comm = layout.comm();
    check::same_everywhere(comm, "whether there is a pattern", pattern.is_some())?;
    let (numbering, ranges) = deal_out(comm, &layout.numbering)?;
    let (ghosts, _) = Spans::packing(numbering.ghosts.iter().map(|&ghost| [ghost as usize, 1]));
    Ok(Shared {
        comm: own_comm,
        source: Source::Layout(PlanKind::Allreduce, layout.clone()),
        global_size: numbering.global_size,
        owned: numbering.owned.clone(),
        block_size: layout.numbering.block_size,
        vectors: Vectors::new(layout, &numbering, Route::Whole(Whole { ranges, ghosts }))?,
        matrix: pattern
            .map(|pattern| matrix(comm, numbering, pattern, earlier))
            .transpose()?,
        idle: Mutex::default(),
    })
}

/// Collective.
pub(in crate::plan) fn replicated(
    own_comm: Comm,
    comm: &Comm,
    size: u64,
    pattern: Option<&Pattern>,
) -> Result<Shared> {
    check::same_everywhere(comm, "the global size", size)?;
    check::same_everywhere(comm, "whether there is a pattern", pattern.is_some())?;
    let rule = BlockRule::over(comm, size);
    let lengths = (0..comm.size()).map(|rank| rule.range(rank).count());
    let mut shared = of_whole_vectors(own_comm, comm, Ranges::consecutive(lengths));
    let Some(pattern) = pattern else {
        return Ok(shared);
    };
    check::fits_local("rows", size)?;
    let why = "a replicated plan takes a matrix or single entries, not elements";
    comm.agree(match pattern.elements[..] {
        [] => pattern.check(comm, size as usize),
        _ => Err(check::invalid(comm, "pattern", why)),
    })?;
    check::same_everywhere(comm, "the global pattern", &pattern.entries)?;
    let others = (0..comm.size()).filter(|&rank| rank != comm.rank());
    let ghosts = others.flat_map(|owner| {
        let block = move |start| GhostBlock {
            start,
            width: 1,
            owner,
        };
        rule.range(owner).map(block)
    });
    let (widths, globals) = (vec![1; shared.owned_len()], (0..size).map(Some));
    let numbering = Numbering::new(comm, shared.owned.start, &widths, ghosts.collect(), globals)?;
    shared.matrix = Some(matrix(comm, numbering, pattern, None)?);
    shared.source = Source::Replicated(comm.clone(), pattern.entries.as_slice().into());
    Ok(shared)
}

/// A plan with no matrix, whose local vector is the whole vector. It holds nothing of that length.
pub(super) fn of_whole_vectors(own_comm: Comm, comm: &Comm, ranges: Arc<Ranges>) -> Shared {
    let (len, own) = (ranges.end(), ranges.of(comm.rank()));
    let (ghosts, ghost_len) = Spans::packing([[0, own.start], [own.end, len - own.end]]);
    Shared {
        comm: own_comm,
        source: Source::Replicated(comm.clone(), Arc::default()),
        global_size: len as u64,
        owned: own.start as u64..own.end as u64,
        block_size: 1,
        vectors: Vectors {
            local_len: len,
            ghost_len,
            placement: Placement::of_whole(len, own.clone()),
            primary: Placement::of_whole(len, own).owned,
            primary_ghosts: None,
            route: Route::Whole(Whole { ranges, ghosts }),
            slots: OnceLock::new(),
        },
        matrix: None,
        idle: Mutex::default(),
    }
}

/// The same global indices, owned by the block rule over blocks, and each rank's rows. Collective.
fn deal_out(comm: &Comm, old: &Numbering) -> Result<(Numbering, Arc<Ranges>)> {
    let widths = comm.all_gather_vec(&old.owned_widths())?;
    let rule = BlockRule::over(comm, widths.len() as u64);
    let widths_of = |rank| &widths[rule.range(rank).start as usize..rule.range(rank).end as usize];
    let length = |rank| widths_of(rank).iter().map(|&width| width as usize).sum();
    let ranges = Ranges::consecutive((0..comm.size()).map(length));
    let held = (0..old.blocks.len()).map(|block| {
        let start = old.global(old.blocks.starts[block]);
        GhostBlock {
            start,
            width: old.blocks.width(block),
            owner: ranges.holder(start as usize),
        }
    });
    let ghosts = held.filter(|block| block.owner != comm.rank()).collect();
    let first = ranges.of(comm.rank()).start as u64;
    let numbering = Numbering::new(comm, first, widths_of(comm.rank()), ghosts, old.globals())?;
    Ok((numbering, ranges))
}

/// The whole matrix is the ranks' owned values, one after another. Collective.
fn matrix(
    comm: &Comm,
    numbering: Numbering,
    pattern: &Pattern,
    earlier: Option<&Sparsity>,
) -> Result<(Sparsity, Route)> {
    let (sparsity, mut incoming) = Sparsity::new(comm, &Arc::new(numbering), pattern, earlier)?;
    let ranges = Ranges::consecutive(comm.all_gather_vec(&[sparsity.owned_nnz()])?);
    let first = ranges.of(comm.rank()).start;
    for [position, _] in incoming.iter_mut().flat_map(|(_, runs)| runs) {
        *position += first;
    }
    let runs = comm.sparse_exchange(incoming)?.into_iter();
    let (ghosts, _) = Spans::packing(runs.flat_map(|(_, runs)| runs));
    Ok((sparsity, Route::Whole(Whole { ranges, ghosts })))
}
