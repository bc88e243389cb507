//! Adding element vectors and matrices through positions that are worked out once.

mod offsets;
mod positions;
mod schedule;
mod sinks;
#[cfg(feature = "cuda")]
mod tiles;

pub use sinks::{MatrixSink, VectorSink};

use std::sync::Arc;

use super::placement::Placement;
use super::shared::Shared;
use super::{Elements, Plan, Sparsity};
use crate::error::PlanError;
use crate::{Error, Result};
use positions::{SetPositions, ShortRow};
use schedule::{Phase, Schedule};
use sinks::Target;

/// Runs a kernel over batches of elements, on `rayon` threads, and adds what it computes.
///
/// Elements that touch ghost rows go first, so that their messages travel while the others are
/// computed. The order of every sum is fixed at set-up, so the bits do not depend on the number of
/// threads.
///
/// Each method takes `workers`: the kernel's scratch space, one for each thread to be used. With
/// one worker it runs on the calling thread and allocates nothing. A panic in a kernel becomes an
/// error, as for the functions that a [`Plan`] wraps. A kernel must not start `rayon` jobs of its own,
/// since the pool's threads may be waiting for it.
///
/// ```
/// use halofem::plan::{ElementMap, Elements, ExchangePlan, Layout, Pattern};
///
/// let layout = Layout::from_ids(&halofem::comm::Comm::serial(), &[0, 1, 2])?;
/// let bars = [Elements::new(layout.fields()[0], 2, [0, 1, 1, 2])];
/// let plan = ExchangePlan::new(&layout, Some(&Pattern::from_elements(&bars)))?;
/// let (mut local, mut masses) = ([0.0; 3], [0.0; 3]);
/// ElementMap::new(&plan, &bars)?.assemble_vector(&mut local, &mut masses, &mut [()], |_, batch, sink| {
///     sink.add(0, &vec![0.5; 2 * batch.elements().len()]);
/// })?;
/// assert_eq!(masses, [0.5, 1.0, 0.5]);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct ElementMap {
    plan: Arc<Shared>,
    /// The block row of each local unknown.
    block_of: Vec<u32>,
    /// And where that is, which saves the inner loops a look-up.
    short_rows: Vec<ShortRow>,
    sets: Vec<SetPositions>,
    schedule: Schedule,
}

/// Some elements of one set.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    set: usize,
    elements: &'a [u32],
}

impl<'a> Batch<'a> {
    /// The most elements that a batch holds.
    pub const CAPACITY: usize = 128;

    /// The position of the set in the list that the map was made from.
    pub fn set(&self) -> usize {
        self.set
    }

    /// The elements' positions in their set. There is at least one.
    pub fn elements(&self) -> &'a [u32] {
        self.elements
    }
}

impl ElementMap {
    /// Finds the positions of elements whose couplings are all in the plan's pattern. Collective.
    pub fn new(plan: &dyn Plan, sets: &[Elements]) -> Result<Self> {
        Self::build(plan, sets, None)
    }

    /// The map that [`new`](Self::new) would give for an [updated](Plan::update) plan. Of the sets
    /// that this map has too, only the elements in changed rows are placed again. Collective.
    pub fn update(&self, plan: &dyn Plan, sets: &[Elements]) -> Result<Self> {
        Self::build(plan, sets, Some((&self.sets, self.plan.sparsity()?)))
    }

    fn build(
        plan: &dyn Plan,
        sets: &[Elements],
        earlier: Option<(&[SetPositions], &Sparsity)>,
    ) -> Result<Self> {
        let (comm, sparsity) = (plan.comm(), plan.sparsity()?);
        let is_kept = earlier.map(|(_, old)| sparsity.rows_as_in(old));
        let known = |set: &Elements| {
            let (old_sets, old) = earlier?;
            let same = old_sets.iter().find(|old| old.elements == *set)?;
            let is_in_place = old.numbering.places_like(&sparsity.numbering, set);
            is_in_place.then_some(same).zip(is_kept.as_deref())
        };
        let block_of = sparsity.blocks.of_unknowns(&sparsity.numbering);
        let positions = sets.iter().enumerate().map(|(position, set)| {
            set.check(comm, plan.local_len())?;
            SetPositions::new(set, sparsity, &block_of, known(set)).map_err(|element| {
                let (set, element, rank) = (position, element as usize, comm.rank());
                PlanError::OutsidePattern { set, element, rank }.into()
            })
        });
        let (sets, groups): (Vec<_>, Vec<_>) = comm
            .agree(positions.collect::<Result<Vec<_>>>())?
            .into_iter()
            .unzip();
        let schedule = Schedule::new(&sets, groups, &block_of, sparsity);
        Ok(Self {
            plan: Arc::clone(plan.shared()),
            short_rows: ShortRow::all(sparsity, &block_of),
            block_of,
            sets,
            schedule,
        })
    }

    /// The sum of what the kernel returns for all batches on this rank.
    pub fn sum<W: Send>(
        &mut self,
        workers: &mut [W],
        kernel: impl Fn(&mut W, Batch<'_>) -> f64 + Sync,
    ) -> Result<f64> {
        self.guard(workers, |workers| {
            for phase in [Phase::Ghosts, Phase::Rest] {
                self.schedule
                    .run(phase, workers, |worker, step| kernel(worker, step.batch));
            }
        })?;
        Ok(self.schedule.total())
    }

    /// Sets `local` to the sum of this rank's element vectors, and `owned` to its
    /// [reverse add](Plan::reverse_add). Collective.
    pub fn assemble_vector<W: Send>(
        &mut self,
        local: &mut [f64],
        owned: &mut [f64],
        workers: &mut [W],
        kernel: impl Fn(&mut W, Batch<'_>, &mut VectorSink<'_>) + Sync,
    ) -> Result<()> {
        let run = |phase, local: &mut [f64], workers: &mut [W]| {
            let target = Target::new(local);
            self.guard(workers, |workers| {
                self.schedule.run(phase, workers, |worker, step| {
                    let elements = &self.sets[step.batch.set].elements;
                    // SAFETY: the vector's length is checked, and the schedule keeps batches that
                    // share an unknown apart.
                    kernel(worker, step.batch, &mut unsafe {
                        VectorSink::new(target, elements, step.batch)
                    });
                    0.0
                });
            })
        };
        local.fill(0.0);
        let checked = self.plan.check_local(local);
        if let fault @ Err(_) = checked.and_then(|()| run(Phase::Ghosts, local, workers)) {
            return self.plan.spoil_reverse_add(fault);
        }
        self.plan
            .reverse_add(local, owned, |local| run(Phase::Rest, local, workers))
    }

    /// Sets the matrix `values` to the sum of all ranks' element matrices. Collective.
    pub fn assemble_matrix<W: Send>(
        &mut self,
        values: &mut [f64],
        workers: &mut [W],
        kernel: impl Fn(&mut W, Batch<'_>, &mut MatrixSink<'_>) + Sync,
    ) -> Result<()> {
        self.assemble(values, None, workers, kernel)
    }

    /// Like [`assemble_matrix`](Self::assemble_matrix), and adds values for the pattern's single
    /// entries too, such as its [extra couplings](super::Pattern::with_couplings). Collective.
    pub fn assemble_matrix_with_entries<W: Send>(
        &mut self,
        values: &mut [f64],
        entries: &[f64],
        workers: &mut [W],
        kernel: impl Fn(&mut W, Batch<'_>, &mut MatrixSink<'_>) + Sync,
    ) -> Result<()> {
        self.assemble(values, Some(entries), workers, kernel)
    }

    fn assemble<W: Send>(
        &mut self,
        values: &mut [f64],
        entries: Option<&[f64]>,
        workers: &mut [W],
        kernel: impl Fn(&mut W, Batch<'_>, &mut MatrixSink<'_>) + Sync,
    ) -> Result<()> {
        let sparsity = self.plan.sparsity()?;
        let run = |phase, values: &mut [f64], workers: &mut [W]| {
            let target = Target::new(values);
            self.guard(workers, |workers| {
                self.schedule.run(phase, workers, |worker, step| {
                    // SAFETY: the array's length is checked, and the schedule keeps batches that
                    // share a row apart. The second phase gets the owned rows only, and touches no others.
                    kernel(worker, step.batch, &mut unsafe {
                        MatrixSink::new(target, self, sparsity, &step)
                    });
                    0.0
                });
            })
        };
        let first = self.plan.check_values(values).and_then(|()| {
            entries.map_or(Ok(()), |entries| self.plan.check_entries(entries))?;
            self.zero_untouched_rows(sparsity, values);
            run(Phase::Ghosts, values, workers)
        });
        if first.is_err() {
            return self.plan.spoil_matrix(first);
        }
        let Placement { owned, ghosts, .. } = &sparsity.entries;
        if let Some(entries) = entries {
            ghosts.add(entries, &mut values[sparsity.owned_nnz()..]);
        }
        self.plan.reduce_ghost_rows(values, |values| {
            run(Phase::Rest, values, workers)?;
            entries.inspect(|entries| owned.add(entries, values));
            Ok(())
        })
    }

    /// The other rows are zeroed just before their first use, while they are in cache anyway.
    fn zero_untouched_rows(&self, sparsity: &Sparsity, values: &mut [f64]) {
        for &block in self.schedule.untouched_rows() {
            (0..2).for_each(|side| values[sparsity.row_values(block as usize, side)].fill(0.0));
        }
    }

    fn guard<W>(&self, workers: &mut [W], job: impl FnOnce(&mut [W])) -> Result<()> {
        super::check::length(
            &self.plan.comm,
            "list of workers",
            workers.len().max(1),
            workers.len(),
        )?;
        Error::catch(self.plan.comm.rank(), || {
            job(workers);
            Ok(())
        })
    }
}
