//! The trait that makes the two plans interchangeable.

use std::ops::Range;
use std::sync::Arc;

use sprs::CsMat;

use super::shared::Shared;
use super::{AllreducePlan, ExchangePlan, Layout, Pattern, Sparsity};
use crate::comm::Comm;
use crate::{Error, Result};

pub trait Sealed {
    fn shared(&self) -> &Arc<Shared>;

    fn around(shared: Shared) -> Self
    where
        Self: Sized;
}

/// Moves vectors and matrices between a rank's local unknowns and the rows that it owns.
///
/// Plans are immutable, and cheap to clone. Each has a communicator of its own, which its
/// [updates](Self::update) share. Dropping the last of them is collective.
///
/// Applying a plan adds no collective to agree on errors. A rank that passes a slice of the wrong
/// length, or whose wrapped function fails, still takes part and then returns its error, so
/// call [`Comm::agree`] before going on to other collectives. With [checking](Comm::is_checking), all
/// ranks return it.
pub trait Plan: Sealed + Send + Sync {
    /// The communicator that the plan was built on. Its own messages use a duplicate.
    fn comm(&self) -> &Comm {
        self.shared().callers_comm()
    }

    /// The number of free unknowns on all ranks.
    fn global_size(&self) -> u64 {
        self.shared().global_size
    }

    /// The rows that this rank owns. The ranks' ranges tile the global size in rank order.
    fn owned_range(&self) -> Range<u64> {
        self.shared().owned.clone()
    }

    /// The number of owned rows, which a solver calls its local size. It may be 0.
    fn owned_len(&self) -> usize {
        self.shared().owned_len()
    }

    /// The length of the local vector, with ghosts and fixed unknowns.
    fn local_len(&self) -> usize {
        self.shared().vectors.local_len
    }

    /// The number of unknowns at every node, if only whole nodes are fixed. Otherwise 1.
    fn block_size(&self) -> usize {
        self.shared().block_size
    }

    /// Where the matrix values are stored. An error if the plan has no pattern.
    fn sparsity(&self) -> Result<&Sparsity> {
        self.shared().sparsity()
    }

    /// The number of entries in the owned rows.
    fn owned_nnz(&self) -> Result<usize> {
        Ok(self.sparsity()?.owned_nnz())
    }

    /// The pattern of the owned rows, with sorted global columns and values of zero.
    fn owned_csr(&self) -> Result<CsMat<f64>> {
        Ok(self.sparsity()?.to_csr(|_| 0.0))
    }

    /// The owned rows of assembled matrix values, with sorted global columns.
    fn owned_matrix(&self, values: &[f64]) -> Result<CsMat<f64>> {
        self.shared().check_values(values)?;
        Ok(self.sparsity()?.to_csr(|position| values[position]))
    }

    /// Sets every local unknown to its owner's value, and fixed ones to 0. Collective.
    fn scatter_forward(&self, owned: &[f64], local: &mut [f64]) -> Result<()> {
        self.shared().scatter_forward(owned, local)
    }

    /// Sets each owned row to the sum of what all ranks hold for it. Collective.
    fn reverse_add(&self, local: &[f64], owned: &mut [f64]) -> Result<()> {
        self.shared().reverse_add(local, owned, |_| Ok(()))
    }

    /// Sets each owned row to the local value of the rank that owns it in the layout. It undoes
    /// [`scatter_forward`](Self::scatter_forward), and serves for initial guesses. Collective.
    ///
    /// Of tied unknowns, the one that kept the row gives the value. A row that its owner
    /// does not hold takes it from the lowest rank that does, and is 0 if none does.
    fn take_owned(&self, local: &[f64], owned: &mut [f64]) -> Result<()> {
        self.shared().take_owned(local, owned)
    }

    /// Sets the matrix `values` to the sum of all ranks' `entries`, which are in the order of the
    /// pattern's single entries. Collective.
    fn reverse_add_matrix(&self, entries: &[f64], values: &mut [f64]) -> Result<()> {
        self.shared().reverse_add_matrix(entries, values)
    }

    /// A plan of the same kind and with the same owned rows, for other ghosts and couplings. Owned
    /// vectors, and a solver that works on them, stay valid. Collective.
    ///
    /// The layout must give each row to the same unknown as before, as [`Layout::with_ghosts`] does.
    /// This plan is left as it is, and so is whatever was made from it.
    ///
    /// The result is that of a new plan. It takes less time for each set of [`Elements`](super::Elements)
    /// that both patterns have, so keep those that change in sets of their own.
    fn update(&self, layout: &Layout, pattern: Option<&Pattern>) -> Result<Self>
    where
        Self: Sized,
    {
        self.shared()
            .update(Some(layout), pattern)
            .map(Self::around)
    }

    /// Like [`update`](Self::update), for the same local vector. Collective.
    fn with_pattern(&self, pattern: &Pattern) -> Result<Self>
    where
        Self: Sized,
    {
        self.shared().update(None, Some(pattern)).map(Self::around)
    }

    /// This plan, under the type that can be either.
    fn to_any(&self) -> AnyPlan {
        AnyPlan(Arc::clone(self.shared()))
    }

    /// [`scatter_forward`](Self::scatter_forward) as a closure of the owned and the local vector.
    /// Calling it is collective.
    fn make_scatter_fwd_set(&self) -> impl Fn(&[f64], &mut [f64]) -> Result<()> + use<Self>
    where
        Self: Sized,
    {
        let plan = self.to_any();
        move |owned, local| plan.scatter_forward(owned, local)
    }

    /// Wraps a function that adds to a local vector, which starts at zero. The closure passes its
    /// first argument on, and [adds](Self::reverse_add) the result into the owned vector that is
    /// its second. Calling it is collective.
    fn make_scatter_rev_add<A: ?Sized, F>(
        &self,
        mut function: F,
    ) -> impl FnMut(&A, &mut [f64]) -> Result<()> + use<Self, A, F>
    where
        Self: Sized,
        F: FnMut(&A, &mut [f64]) -> Result<()>,
    {
        let (plan, mut local) = (Arc::clone(self.shared()), vec![0.0; self.local_len()]);
        move |argument, owned| {
            local.fill(0.0);
            match Error::catch(plan.comm.rank(), || function(argument, &mut local)) {
                Ok(()) => plan.reverse_add(&local, owned, |_| Ok(())),
                fault => plan.spoil_reverse_add(fault),
            }
        }
    }

    /// Like [`make_scatter_rev_add`](Self::make_scatter_rev_add), for a function that adds to the
    /// pattern's entries. The closure [sets](Self::reverse_add_matrix) the matrix values. Calling it is
    /// collective.
    fn make_scatter_rev_add_matrix<A: ?Sized, F>(
        &self,
        mut function: F,
    ) -> impl FnMut(&A, &mut [f64]) -> Result<()> + use<Self, A, F>
    where
        Self: Sized,
        F: FnMut(&A, &mut [f64]) -> Result<()>,
    {
        let plan = Arc::clone(self.shared());
        let mut entries = vec![0.0; plan.sparsity().map_or(0, |sparsity| sparsity.entry_count)];
        move |argument, values| {
            plan.sparsity()?;
            entries.fill(0.0);
            match Error::catch(plan.comm.rank(), || function(argument, &mut entries)) {
                Ok(()) => plan.reverse_add_matrix(&entries, values),
                fault => plan.spoil_matrix(fault),
            }
        }
    }
}

/// Either plan, for programs that choose at run time.
#[derive(Clone, Debug)]
pub struct AnyPlan(Arc<Shared>);

impl AnyPlan {
    /// Builds the plan of the given kind. Collective.
    pub fn new(kind: PlanKind, layout: &Layout, pattern: Option<&Pattern>) -> Result<Self> {
        super::check::same_everywhere(layout.comm(), "the kind of plan", kind)?;
        Ok(match kind {
            PlanKind::Exchange => ExchangePlan::new(layout, pattern)?.to_any(),
            PlanKind::Allreduce => AllreducePlan::new(layout, pattern)?.to_any(),
        })
    }

    /// The layout that the plan was built from, unless it is replicated. An allreduce plan owns
    /// other rows than its layout does.
    pub fn layout(&self) -> Option<&Layout> {
        self.0.layout()
    }
}

impl Sealed for AnyPlan {
    fn shared(&self) -> &Arc<Shared> {
        &self.0
    }

    fn around(shared: Shared) -> Self {
        Self(Arc::new(shared))
    }
}

impl Plan for AnyPlan {}

/// Names a plan. It parses from, and prints as, `exchange` or `allreduce`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PlanKind {
    /// An [`ExchangePlan`].
    #[default]
    Exchange,
    /// An [`AllreducePlan`].
    Allreduce,
}

impl std::str::FromStr for PlanKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        [Self::Exchange, Self::Allreduce]
            .into_iter()
            .find(|kind| kind.to_string().eq_ignore_ascii_case(name))
            .ok_or_else(|| crate::error::PlanError::UnknownKind(name.into()).into())
    }
}

impl std::fmt::Display for PlanKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Exchange => "exchange",
            Self::Allreduce => "allreduce",
        })
    }
}
