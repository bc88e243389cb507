//! The plan that keeps whole vectors on every rank.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::interface::Sealed;
use super::numbering::{ABSENT, GhostBlock, Numbering};
use super::shared::{Scratch, Shared, Transport};
use super::spans::Spans;
use super::{Layout, Pattern, Plan, Sparsity, check};
use crate::Result;
use crate::comm::{BlockRule, Comm, Op, Ranges};

/// Moves whole vectors with all-gather and all-reduce, and owns rows by the [`BlockRule`].
///
/// It suits couplings that reach far, and first versions of a code. Its memory and traffic grow
/// with the global problem, so the [`ExchangePlan`](super::ExchangePlan) scales better. Most methods
/// are those of [`Plan`].
#[derive(Clone, Debug)]
pub struct AllreducePlan {
    shared: Arc<Shared>,
}

impl AllreducePlan {
    /// A plan for the same inputs, and the same local vectors, as an exchange plan. Global indices
    /// are the layout's, and the block rule deals them out by whole nodes. Collective.
    pub fn new(layout: &Layout, pattern: Option<&Pattern>) -> Result<Self> {
        let comm = layout.comm();
        check::same_everywhere(comm, "whether there is a pattern", pattern.is_some())?;
        let (numbering, lengths) = deal_out(comm, &layout.numbering)?;
        let free = || {
            layout
                .local_to_global()
                .enumerate()
                .filter_map(|(local, global)| Some((local, global? as usize)))
        };
        let routes = Replication {
            free: free().collect(),
            fixed: (0..layout.local_len())
                .filter(|&local| numbering.row_of[local] == ABSENT)
                .map(|local| (local, local))
                .collect(),
            primary: free()
                .filter(|&(local, _)| layout.is_owned(local as u32))
                .collect(),
            ..Replication::new(comm, lengths)
        };
        Self::finish(
            comm,
            routes,
            layout.local_len(),
            numbering.block_size,
            pattern.map(|pattern| (numbering, pattern)),
        )
    }

    /// A plan whose local vector is the whole vector. The pattern is the global one, and must be
    /// the same on all ranks. Collective.
    pub fn replicated(comm: &Comm, global_size: u64, pattern: Option<&Pattern>) -> Result<Self> {
        check::same_everywhere(comm, "the global size", global_size)?;
        check::same_everywhere(
            comm,
            "the global pattern",
            pattern.map(|pattern| &pattern.entries),
        )?;
        let rule = BlockRule::over(comm, global_size);
        let mut routes = Replication::new(
            comm,
            (0..comm.size())
                .map(|rank| rule.range(rank).count())
                .collect(),
        );
        routes.free = Spans::single(0, 0, global_size as usize);
        routes.primary = Spans::single(routes.owned.start, routes.owned.start, routes.owned.len());
        let matrix = match pattern {
            Some(pattern) => {
                comm.agree(
                    check::fits_local("rows", global_size)
                        .and_then(|()| pattern.check(comm, global_size as usize)),
                )?;
                let others = (0..comm.size()).filter(|&rank| rank != comm.rank());
                let ghosts = others.flat_map(|owner| {
                    rule.range(owner).map(move |start| GhostBlock {
                        start,
                        width: 1,
                        owner,
                    })
                });
                let (first, widths) = (routes.owned.start as u64, vec![1; routes.owned.len()]);
                Some((
                    Numbering::new(
                        comm,
                        first,
                        &widths,
                        ghosts.collect(),
                        (0..global_size).map(Some),
                    )?,
                    pattern,
                ))
            }
            None => None,
        };
        Self::finish(comm, routes, global_size as usize, 1, matrix)
    }

    fn finish(
        comm: &Comm,
        mut routes: Replication,
        local_len: usize,
        block_size: usize,
        matrix: Option<(Numbering, &Pattern)>,
    ) -> Result<Self> {
        let sparsity = matrix
            .map(|(numbering, pattern)| routes.add_matrix(comm, numbering, pattern))
            .transpose()?;
        let shared = Shared {
            comm: comm.duplicate()?,
            global_size: routes.global_size as u64,
            owned: routes.owned.start as u64..routes.owned.end as u64,
            local_len,
            block_size,
            sparsity,
            // Whole vectors are allocated on first use, so that a plan can be built only to ask sizes.
            scratch: Mutex::default(),
            transport: Transport::Replication(routes),
        };
        Ok(Self {
            shared: Arc::new(shared),
        })
    }

    /// A closure that joins the ranks' owned vectors into the whole vector, on every rank. Calling
    /// it is collective.
    pub fn make_allgather(&self) -> impl Fn(&[f64], &mut [f64]) -> Result<()> + use<> {
        self.whole().make_scatter_fwd_set()
    }

    /// Like [`Plan::make_scatter_rev_add`], for a function that adds to a whole vector.
    pub fn make_allreduce_owned<A: ?Sized, F>(
        &self,
        function: F,
    ) -> impl FnMut(&A, &mut [f64]) -> Result<()> + use<A, F>
    where
        F: FnMut(&A, &mut [f64]) -> Result<()>,
    {
        self.whole().make_scatter_rev_add(function)
    }

    /// The same owned rows, with the whole vector as the local one.
    fn whole(&self) -> Self {
        let Transport::Replication(routes) = &self.shared.transport else {
            unreachable!("built with this transport")
        };
        let routes = Replication {
            free: Spans::single(0, 0, routes.global_size),
            ..Replication::new(self.comm(), routes.lengths.clone())
        };
        let shared = Shared {
            comm: self.comm().clone(),
            owned: self.owned_range(),
            local_len: routes.global_size,
            sparsity: None,
            scratch: Mutex::default(),
            transport: Transport::Replication(routes),
            ..*self.shared
        };
        Self {
            shared: Arc::new(shared),
        }
    }
}

impl Sealed for AllreducePlan {
    fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }
}

impl Plan for AllreducePlan {}

/// The same global indices, owned by the block rule over blocks, and each rank's number of rows.
/// Collective.
fn deal_out(comm: &Comm, old: &Numbering) -> Result<(Numbering, Vec<usize>)> {
    let widths = comm.all_gather_vec(
        &(0..old.blocks.owned)
            .map(|block| old.blocks.width(block))
            .collect::<Vec<_>>(),
    )?;
    let rule = BlockRule::over(comm, widths.len() as u64);
    let widths_of = |rank| &widths[rule.range(rank).start as usize..rule.range(rank).end as usize];
    let lengths: Vec<usize> = (0..comm.size())
        .map(|rank| widths_of(rank).iter().map(|&width| width as usize).sum())
        .collect();
    let ends: Vec<_> = (lengths.iter().scan(0, |end, &length| {
        *end += length as u64;
        Some(*end)
    }))
    .collect();
    let held = (0..old.blocks.len()).map(|block| {
        let start = old.global(old.blocks.starts[block]);
        GhostBlock {
            start,
            width: old.blocks.width(block),
            owner: ends.partition_point(|&end| end <= start),
        }
    });
    let ghosts = held.filter(|block| block.owner != comm.rank()).collect();
    let first_owned = ends[comm.rank()] - lengths[comm.rank()] as u64;
    let numbering = Numbering::new(
        comm,
        first_owned,
        widths_of(comm.rank()),
        ghosts,
        old.globals(),
    )?;
    Ok((
        Numbering {
            block_size: old.block_size,
            ..numbering
        },
        lengths,
    ))
}

#[derive(Debug)]
pub(super) struct Replication {
    global_size: usize,
    owned: Range<usize>,
    lengths: Vec<usize>,
    ranges: Arc<Ranges>,
    /// From the local vector to the whole one.
    free: Spans,
    fixed: Spans,
    /// The part of `free` that this rank owns in the layout.
    primary: Spans,
    /// The whole matrix is the ranks' owned values, one after another.
    global_nnz: usize,
    first_value: usize,
    /// From the ghost rows to the whole matrix.
    ghost_rows: Spans,
}

impl Replication {
    fn new(comm: &Comm, lengths: Vec<usize>) -> Self {
        let first = lengths[..comm.rank()].iter().sum();
        Self {
            global_size: lengths.iter().sum(),
            owned: first..first + lengths[comm.rank()],
            ranges: Ranges::consecutive(lengths.iter().copied()),
            lengths,
            free: Spans::default(),
            fixed: Spans::default(),
            primary: Spans::default(),
            global_nnz: 0,
            first_value: 0,
            ghost_rows: Spans::default(),
        }
    }

    /// Collective.
    fn add_matrix(
        &mut self,
        comm: &Comm,
        numbering: Numbering,
        pattern: &Pattern,
    ) -> Result<Sparsity> {
        let (sparsity, incoming) = Sparsity::new(comm, &Arc::new(numbering), pattern)?;
        self.first_value = comm.offset(sparsity.owned_nnz())?;
        self.global_nnz = comm.all_reduce_value(sparsity.owned_nnz(), Op::Sum)?;
        let replies = incoming.into_iter().map(|from| {
            (
                from.rank,
                from.runs
                    .into_iter()
                    .map(|[position, len]| [self.first_value + position, len])
                    .collect(),
            )
        });
        let mut end = 0;
        for [position, len] in comm
            .sparse_exchange::<[usize; 2]>(replies)?
            .into_iter()
            .flat_map(|(_, runs)| runs)
        {
            self.ghost_rows.push(end, position, len);
            end += len;
        }
        Ok(sparsity)
    }

    pub fn forward(
        &self,
        comm: &Comm,
        scratch: &mut Scratch,
        owned: &[f64],
        local: &mut [f64],
    ) -> Result<()> {
        let (_, whole, _) = scratch.buffers(0, self.global_size);
        comm.all_gather_ranges(owned, whole, &self.ranges)?;
        self.free.copy_left(local, whole);
        self.fixed.zero_left(local);
        Ok(())
    }

    pub fn take_owned(
        &self,
        comm: &Comm,
        scratch: &mut Scratch,
        local: &[f64],
        owned: &mut [f64],
    ) -> Result<()> {
        sum(
            comm,
            scratch,
            self.global_size,
            self.owned.start,
            owned,
            |_, whole| self.primary.copy_right(local, whole),
        )
    }

    pub fn reverse(
        &self,
        comm: &Comm,
        scratch: &mut Scratch,
        local: &[f64],
        owned: &mut [f64],
    ) -> Result<()> {
        sum(
            comm,
            scratch,
            self.global_size,
            self.owned.start,
            owned,
            |_, whole| self.free.add_right(local, whole),
        )
    }

    pub fn reverse_matrix(
        &self,
        comm: &Comm,
        scratch: &mut Scratch,
        owned: &mut [f64],
        ghosts: &[f64],
    ) -> Result<()> {
        sum(
            comm,
            scratch,
            self.global_nnz,
            self.first_value,
            owned,
            |owned, whole| {
                whole[self.first_value..][..owned.len()].copy_from_slice(owned);
                self.ghost_rows.add_right(ghosts, whole);
            },
        )
    }
}

/// Sums a whole array over the ranks, and keeps the part from `first` on. `contribute` gets the old
/// contents of that part, and this rank's whole array as zeros. Collective.
fn sum(
    comm: &Comm,
    scratch: &mut Scratch,
    len: usize,
    first: usize,
    part: &mut [f64],
    contribute: impl FnOnce(&[f64], &mut [f64]),
) -> Result<()> {
    let (own, total, _) = scratch.buffers(len, len);
    own.fill(0.0);
    contribute(part, own);
    comm.all_reduce(own, &mut *total).run()?;
    part.copy_from_slice(&total[first..][..part.len()]);
    Ok(())
}
