//! A plan of either kind, and the checks around each of its transfers.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::numbering::{ABSENT, Numbering};
use super::placement::{Placement, Targets};
use super::route::{Route, Transit};
use super::{Layout, PlanKind, Sparsity, check};
use crate::Result;
use crate::comm::Comm;
use crate::error::PlanError;

#[derive(Debug)]
pub struct Shared {
    /// The plan's own duplicate, on which the caller's messages cannot be taken for ghosts.
    pub(super) comm: Comm,
    pub(super) source: Source,
    pub(super) global_size: u64,
    pub(super) owned: Range<u64>,
    pub(super) block_size: usize,
    pub(super) vectors: Vectors,
    pub(super) matrix: Option<(Sparsity, Route)>,
    /// Idle buffers. A transfer takes one out, so that another can start while it is in flight.
    pub(super) idle: Mutex<Vec<Scratch>>,
}

/// What a plan was built from.
#[derive(Clone, Debug)]
pub(super) enum Source {
    Layout(PlanKind, Layout),
    /// The caller's communicator, and the entries of the global pattern.
    Replicated(Comm, Arc<[(u32, u32)]>),
}

/// How local vectors are moved.
#[derive(Debug)]
pub(super) struct Vectors {
    pub local_len: usize,
    pub ghost_len: usize,
    pub placement: Placement,
    /// The one unknown, on all ranks, that speaks for each row.
    pub primary: Targets,
    /// Those that are ghosts, if any rank has such.
    pub primary_ghosts: Option<Targets>,
    pub route: Route,
    /// Where a [`Ghosted`](super::Ghosted) keeps each local unknown.
    pub slots: OnceLock<Arc<[u32]>>,
}

#[derive(Debug)]
pub(super) struct Scratch {
    pub transit: Transit,
    pub ghosts: Vec<f64>,
}

impl Vectors {
    /// `numbering` is the layout's own, or the same dealt out to other owners. Collective.
    pub fn new(layout: &Layout, numbering: &Numbering, route: Route) -> Result<Self> {
        let (owned_len, ghost_len) = (numbering.owned_len(), numbering.ghosts.len());
        let rows = || {
            let rows = numbering.row_of.iter();
            rows.map(|&row| (row != ABSENT).then_some(row as usize))
        };
        let primary = rows().zip(&*layout.is_primary);
        let primary = primary.map(|(row, &is_primary)| row.filter(|_| is_primary));
        let primary = Placement::new(primary, owned_len, ghost_len);
        let are_ghosts = layout.comm().any(!primary.ghosts.first.is_empty())?;
        Ok(Self {
            local_len: numbering.row_of.len(),
            ghost_len,
            placement: Placement::new(rows(), owned_len, ghost_len),
            primary: primary.owned,
            primary_ghosts: are_ghosts.then_some(primary.ghosts),
            route,
            slots: OnceLock::new(),
        })
    }
}

/// Each transfer sends even when its arguments are wrong, so that no other rank is left waiting. It
/// then sends NaN, so that none carries on with plausible numbers.
impl Shared {
    pub(super) fn owned_len(&self) -> usize {
        (self.owned.end - self.owned.start) as usize
    }

    pub(super) fn matrix(&self) -> Result<&(Sparsity, Route)> {
        self.matrix.as_ref().ok_or(PlanError::NoPattern.into())
    }

    pub(super) fn sparsity(&self) -> Result<&Sparsity> {
        Ok(&self.matrix()?.0)
    }

    pub(super) fn layout(&self) -> Option<&Layout> {
        match &self.source {
            Source::Layout(_, layout) => Some(layout),
            Source::Replicated(..) => None,
        }
    }

    pub(super) fn callers_comm(&self) -> &Comm {
        match &self.source {
            Source::Layout(_, layout) => layout.comm(),
            Source::Replicated(comm, _) => comm,
        }
    }

    /// Collective.
    pub(super) fn spread_prescribed(&self, values: &[(u32, f64)]) -> Result<Vec<(u32, f64)>> {
        if let Some(layout) = self.layout() {
            return layout.spread_prescribed(values);
        }
        let why = "a replicated plan has no fixed unknowns";
        self.comm.agree(match values {
            [] => Ok(Vec::new()),
            _ => Err(check::invalid(&self.comm, "prescribed value", why)),
        })
    }

    pub(super) fn with_scratch<R>(&self, job: impl FnOnce(&mut Scratch) -> R) -> R {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let scratch = idle().pop();
        let mut scratch = scratch.unwrap_or_else(|| {
            let matrix = self.matrix.iter().map(|(_, route)| route);
            Scratch {
                transit: Transit::new(&self.comm, matrix.chain([&self.vectors.route])),
                ghosts: vec![0.0; self.vectors.ghost_len],
            }
        });
        let result = job(&mut scratch);
        idle().push(scratch);
        result
    }

    /// The last step of every transfer. With checking, all ranks get the same error. Collective.
    pub(super) fn conclude(&self, result: Result<()>) -> Result<()> {
        if self.comm.is_checking() {
            self.comm.agree(result)
        } else {
            result
        }
    }

    pub(super) fn check_local(&self, local: &[f64]) -> Result<()> {
        check::length(
            &self.comm,
            "local vector",
            self.vectors.local_len,
            local.len(),
        )
    }

    pub(super) fn check_owned(&self, owned: &[f64]) -> Result<()> {
        check::length(&self.comm, "owned vector", self.owned_len(), owned.len())
    }

    pub(super) fn check_values(&self, values: &[f64]) -> Result<()> {
        let count = self.sparsity()?.value_count();
        check::length(&self.comm, "array of matrix values", count, values.len())
    }

    pub(super) fn check_entries(&self, entries: &[f64]) -> Result<()> {
        let count = self.sparsity()?.entry_count;
        check::length(&self.comm, "array of pattern values", count, entries.len())
    }

    pub(super) fn scatter_forward(&self, owned: &[f64], local: &mut [f64]) -> Result<()> {
        let Vectors {
            placement, route, ..
        } = &self.vectors;
        if let fault @ Err(_) = self.check_local(local).and(self.check_owned(owned)) {
            return self.spoil_forward(fault);
        }
        let outcome = self.with_scratch(|Scratch { transit, ghosts }| {
            route.forward(&self.comm, transit, owned, ghosts, || {
                placement.owned.spread(owned, local);
                placement.absent.zero(local);
            })?;
            placement.ghosts.spread(ghosts, local);
            Ok(())
        });
        self.conclude(outcome)
    }

    /// Sends owned values of NaN, and returns `fault`.
    pub(super) fn spoil_forward(&self, fault: Result<()>) -> Result<()> {
        let spoilt = vec![f64::NAN; self.owned_len()];
        let sent = self.with_scratch(|Scratch { transit, ghosts }| {
            (self.vectors.route).forward(&self.comm, transit, &spoilt, ghosts, || {})
        });
        self.conclude(fault.and(sent))
    }

    pub(super) fn take_owned(&self, local: &[f64], owned: &mut [f64]) -> Result<()> {
        let Vectors { primary, route, .. } = &self.vectors;
        let checked = self.check_local(local).and(self.check_owned(owned));
        let outcome = match (&self.vectors.primary_ghosts, checked) {
            (None, checked) => checked.map(|()| primary.set(local, owned)),
            (Some(_), fault @ Err(_)) => return self.spoil_reverse_add(fault),
            (Some(primary_ghosts), Ok(())) => self.with_scratch(|Scratch { transit, ghosts }| {
                primary_ghosts.set(local, ghosts);
                route.reverse(&self.comm, transit, owned, ghosts, |owned| {
                    primary.set(local, owned)
                })
            }),
        };
        self.conclude(outcome)
    }

    /// A reverse add that runs `finish` while the ghosts' values travel. `finish` may still change
    /// the local entries that are not ghosts.
    pub(super) fn reverse_add<L: AsRef<[f64]>>(
        &self,
        mut local: L,
        owned: &mut [f64],
        finish: impl FnOnce(&mut L) -> Result<()>,
    ) -> Result<()> {
        if let fault @ Err(_) = self
            .check_local(local.as_ref())
            .and(self.check_owned(owned))
        {
            return self.spoil_reverse_add(fault);
        }
        let (
            Vectors {
                placement, route, ..
            },
            mut finished,
        ) = (&self.vectors, Ok(()));
        let outcome = self.with_scratch(|Scratch { transit, ghosts }| {
            placement.ghosts.set(local.as_ref(), ghosts);
            route.reverse(&self.comm, transit, owned, ghosts, |owned| {
                finished = finish(&mut local);
                placement.owned.set(local.as_ref(), owned);
            })
        });
        self.conclude(finished.and(outcome))
    }

    /// Sends ghosts of NaN, and returns `fault`.
    pub(super) fn spoil_reverse_add(&self, fault: Result<()>) -> Result<()> {
        self.spoil(
            &self.vectors.route,
            self.owned_len(),
            self.vectors.ghost_len,
            fault,
        )
    }

    /// Sends ghost rows of NaN, and returns `fault`.
    pub(super) fn spoil_matrix(&self, fault: Result<()>) -> Result<()> {
        let (sparsity, route) = self.matrix()?;
        let owned = sparsity.owned_nnz();
        self.spoil(route, owned, sparsity.value_count() - owned, fault)
    }

    fn spoil(&self, route: &Route, owned: usize, ghosts: usize, fault: Result<()>) -> Result<()> {
        let [mut owned, ghosts] = [owned, ghosts].map(|len| vec![f64::NAN; len]);
        let sent = self.with_scratch(|scratch| {
            route.reverse(
                &self.comm,
                &mut scratch.transit,
                &mut owned,
                &ghosts,
                |_| {},
            )
        });
        self.conclude(fault.and(sent))
    }

    /// Adds the ghost rows to their owners' rows, and runs `finish` on the owned rows' values while
    /// they travel. The length of `values` must have been checked.
    pub(super) fn reduce_ghost_rows(
        &self,
        values: &mut [f64],
        finish: impl FnOnce(&mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let ((sparsity, route), mut finished) = (self.matrix()?, Ok(()));
        let (owned, ghosts) = values.split_at_mut(sparsity.owned_nnz());
        let outcome = self.with_scratch(|Scratch { transit, .. }| {
            route.reverse(&self.comm, transit, owned, ghosts, |owned| {
                finished = finish(owned)
            })
        });
        self.conclude(finished.and(outcome))
    }

    pub(super) fn reverse_add_matrix(&self, entries: &[f64], values: &mut [f64]) -> Result<()> {
        let sparsity = self.sparsity()?;
        if let fault @ Err(_) = self.check_entries(entries).and(self.check_values(values)) {
            return self.spoil_matrix(fault);
        }
        let Placement { owned, ghosts, .. } = &sparsity.entries;
        ghosts.set(entries, &mut values[sparsity.owned_nnz()..]);
        self.reduce_ghost_rows(values, |values| {
            owned.set(entries, values);
            Ok(())
        })
    }
}
