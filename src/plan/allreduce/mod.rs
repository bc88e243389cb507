//! The plan that keeps whole vectors on every rank.

pub(super) mod build;

use std::sync::Arc;

use sprs::CsMat;

use super::interface::Sealed;
use super::route::{Route, Whole};
use super::shared::{Scratch, Shared, Source};
use super::{Layout, Pattern, Plan, check};
use crate::Result;
use crate::comm::Comm;

/// Moves whole vectors with all-gather and reduce-scatter, and owns rows by the
/// [`BlockRule`](crate::comm::BlockRule).
///
/// It suits couplings that reach far, and first versions of a code. Its memory and traffic grow
/// with the global problem, so the [`ExchangePlan`](super::ExchangePlan) scales better. Most methods
/// are those of [`Plan`].
///
/// ```
/// use halofem::plan::{AllreducePlan, Layout, Plan};
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     // Both ranks have node 20.
///     let layout = Layout::from_ids(comm, [&[10, 20], &[20, 30]][comm.rank()])?;
///     let plan = AllreducePlan::new(&layout, None)?;
///     let (mut local, mut owned) = ([1.0; 2], vec![0.0; plan.owned_len()]);
///     plan.reverse_add(&local, &mut owned)?;
///     plan.scatter_forward(&owned, &mut local)?;
///     assert_eq!(local, [[1.0, 2.0], [2.0, 1.0]][comm.rank()]);
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AllreducePlan {
    shared: Arc<Shared>,
}

/// Rows of a matrix as CSR, whose columns need not be sorted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GivenRows {
    /// Where each row starts, from 0, and then the number of entries.
    pub pointers: Vec<usize>,
    /// The global column of each entry.
    pub columns: Vec<u64>,
    /// The value of each entry. Where the pattern repeats one, the first has the sum.
    pub values: Vec<f64>,
}

impl AllreducePlan {
    /// A plan for the same inputs, and the same local vectors, as an exchange plan. Global indices
    /// are the layout's, and the block rule deals them out by whole nodes. Collective.
    pub fn new(layout: &Layout, pattern: Option<&Pattern>) -> Result<Self> {
        build::from_layout(layout.comm().duplicate()?, layout, pattern, None).map(Self::around)
    }

    /// A plan whose local vector is the whole vector. The pattern is the global one, and must be
    /// the same on all ranks. Collective.
    pub fn replicated(comm: &Comm, global_size: u64, pattern: Option<&Pattern>) -> Result<Self> {
        build::replicated(comm.duplicate()?, comm, global_size, pattern).map(Self::around)
    }

    /// A closure that joins the ranks' owned vectors into the whole vector, on every rank. Calling
    /// it is collective.
    pub fn make_allgather(&self) -> impl Fn(&[f64], &mut [f64]) -> Result<()> + use<> {
        self.of_whole_vectors().make_scatter_fwd_set()
    }

    /// Like [`Plan::make_scatter_rev_add`], for a function that adds to a whole vector. Calling it is collective.
    pub fn make_allreduce_owned<A: ?Sized, F>(
        &self,
        function: F,
    ) -> impl FnMut(&A, &mut [f64]) -> Result<()> + use<A, F>
    where
        F: FnMut(&A, &mut [f64]) -> Result<()>,
    {
        self.of_whole_vectors().make_scatter_rev_add(function)
    }

    /// Like [`Plan::reverse_add`], but every rank gets all rows of the sum. Collective.
    pub fn all_reduce(&self, local: &[f64], whole: &mut [f64]) -> Result<()> {
        let (plan, route) = (&*self.shared, self.route());
        let (comm, placement, len) = (&plan.comm, &plan.vectors.placement, route.ranges.end());
        let checked = plan.check_local(local);
        let checked = checked.and(check::length(comm, "whole vector", len, whole.len()));
        let summed = plan.with_scratch(|Scratch { transit, ghosts }| {
            if checked.is_err() {
                return comm
                    .all_reduce(vec![f64::NAN; len], transit.whole(len))
                    .run();
            }
            placement.ghosts.set(local, ghosts);
            let set_owned = |owned: &mut [f64]| placement.owned.set(local, owned);
            let own = route.contribution(comm.rank(), transit, ghosts, set_owned);
            comm.all_reduce(own, whole).run()
        });
        plan.conclude(checked.and(summed))
    }

    /// All rows of assembled matrix values, on every rank. Collective.
    pub fn whole_matrix(&self, values: &[f64]) -> Result<CsMat<f64>> {
        let (comm, size) = (self.comm(), self.global_size() as usize);
        let rows = comm.agree(self.owned_matrix(values))?;
        let lengths: Vec<_> = rows.outer_iterator().map(|row| row.nnz()).collect();
        let mut pointers = vec![0];
        for length in comm.all_gather_vec(&lengths)? {
            pointers.push(pointers[pointers.len() - 1] + length);
        }
        let columns = comm.all_gather_vec(rows.indices())?;
        let data = comm.all_gather_vec(rows.data())?;
        Ok(CsMat::new((size, size), pointers, columns, data))
    }

    /// The owned rows of assembled matrix values, cut from the global pattern of a
    /// [replicated](Self::replicated) plan with its columns in the order given.
    /// [`Plan::owned_matrix`] sorts them.
    pub fn owned_rows_as_given(&self, values: &[f64]) -> Result<GivenRows> {
        let (plan, owned) = (&*self.shared, self.owned_range());
        plan.check_values(values)?;
        let Source::Replicated(_, entries) = &plan.source else {
            let why = "it was built from a layout, and so has no global pattern";
            return Err(check::invalid(&plan.comm, "plan", why));
        };
        let mut sums = vec![0.0; entries.len()];
        plan.sparsity()?
            .entries
            .owned
            .first
            .copy_left(&mut sums, values);
        let row = |entry: usize| u64::from(entries[entry].0);
        let mut order: Vec<_> = (0..entries.len())
            .filter(|&e| owned.contains(&row(e)))
            .collect();
        order.sort_by_key(|&entry| row(entry));
        let start = |first| order.partition_point(|&entry| row(entry) < first);
        Ok(GivenRows {
            pointers: (owned.start..=owned.end).map(start).collect(),
            columns: order.iter().map(|&entry| entries[entry].1.into()).collect(),
            values: order.iter().map(|&entry| sums[entry]).collect(),
        })
    }

    fn route(&self) -> &Whole {
        match &self.shared.vectors.route {
            Route::Whole(route) => route,
            Route::Neighbours(_) => unreachable!("an allreduce plan moves whole vectors"),
        }
    }

    /// The same owned rows, with the whole vector as the local one.
    fn of_whole_vectors(&self) -> Self {
        let ranges = Arc::clone(&self.route().ranges);
        Self::around(build::of_whole_vectors(
            self.shared.comm.clone(),
            self.comm(),
            ranges,
        ))
    }
}

impl Sealed for AllreducePlan {
    fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    fn around(shared: Shared) -> Self {
        Self {
            shared: Arc::new(shared),
        }
    }
}

impl Plan for AllreducePlan {}
