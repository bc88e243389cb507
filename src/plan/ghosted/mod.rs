//! A vector that holds its own ghosts, and exchanges them in place while the caller works.

mod forward;
mod reverse;

pub use forward::{Fresh, Updating};
pub use reverse::{Sending, Sum};

use std::marker::PhantomData;
use std::sync::{Arc, MutexGuard};

use super::route::Transit;
use super::shared::Shared;
use super::{Elements, Plan, check};
use crate::Result;

/// A vector of owned rows and ghosts, for loops of your own that overlap work with messages.
///
/// Only the ghosts move, so nothing of the vector's length is copied. The owned rows can be read
/// and written at any time. Ghosts can be read only through the [`Fresh`] view that an update
/// returns, which ends as soon as anything is written.
///
/// ```
/// use halofem::comm::Threads;
/// use halofem::plan::{Elements, ExchangePlan, Ghosted, Layout};
///
/// let forces = Threads::new(2).run(|comm| -> halofem::Result<_> {
///     let layout = Layout::from_ids(comm, [&[0, 1, 2], &[2, 3, 4]][comm.rank()])?;
///     let plan = ExchangePlan::new(&layout, None)?;
///     let (mut u, mut force) = (Ghosted::new(&plan)?, Ghosted::new(&plan)?);
///     let bars = [[0, 1], [1, 2]];
///     let elements = Elements::new(layout.fields()[0], 2, bars.as_flattened());
///     let [interior, boundary] = u.interior_and_boundary(&elements)?;
///     u.owned_mut().copy_from_slice([&[0.0, 1.0, 4.0][..], &[9.0, 16.0]][comm.rank()]);
///
///     let mut sum = force.start_sum();
///     let updating = u.start_ghost_update()?;
///     for [a, b] in interior.iter().map(|&bar| bars[bar as usize]) {
///         let stretch = updating.get(b).unwrap() - updating.get(a).unwrap();
///         sum.add(a, -stretch);
///         sum.add(b, stretch);
///     }
///     let u = updating.finish()?;
///     for [a, b] in boundary.iter().map(|&bar| bars[bar as usize]) {
///         sum.add(a, u[a] - u[b]);
///         sum.add(b, u[b] - u[a]);
///     }
///     Ok(sum.finish()?.to_vec())
/// });
/// assert_eq!(forces, [Ok(vec![-1.0, -2.0, -2.0]), Ok(vec![-2.0, 7.0])]);
/// ```
///
/// A write ends the view, so stale ghosts cannot be read:
///
/// ```compile_fail,E0499
/// fn read_after_writing(u: &mut halofem::plan::Ghosted) -> halofem::Result<f64> {
///     let fresh = u.update_ghosts()?;
///     u.owned_mut()[0] = 2.0;
///     Ok(fresh[0])
/// }
/// ```
///
/// Other threads may read it, but it stays on its own:
///
/// ```compile_fail,E0277
/// fn send(u: halofem::plan::Ghosted) {
///     std::thread::spawn(move || drop(u));
/// }
/// ```
///
/// Several exchanges may be in flight at once, if all ranks begin and end them in the same order.
/// A rank that leaves one unfinished has skipped a collective, so put off early returns until the
/// end. With the allreduce plan, values travel only when an exchange ends.
pub struct Ghosted {
    // The transit is dropped first, which waits for the messages that use the two arrays.
    transit: Transit,
    in_flight: Option<Direction>,
    /// The owned rows, then the fixed unknowns.
    near: Vec<f64>,
    ghosts: Vec<f64>,
    /// Each local unknown's position in the two arrays, one after the other.
    slots: Arc<[u32]>,
    plan: Arc<Shared>,
    /// Only the thread that posted the messages is sure to be able to wait for them.
    _on_one_thread: PhantomData<MutexGuard<'static, ()>>,
}

#[derive(Clone, Copy, Debug)]
enum Direction {
    Forward,
    Reverse,
}

impl Ghosted {
    /// A vector of zeros.
    pub fn new(plan: &dyn Plan) -> Result<Self> {
        let plan = plan.shared();
        let vectors = &plan.vectors;
        let bound = vectors
            .local_len
            .saturating_add(plan.owned_len())
            .saturating_add(vectors.ghost_len);
        check::fits_local("rows and unknowns", bound as u64)?;
        let mut near_len = plan.owned_len();
        vectors
            .placement
            .absent
            .for_each(|_, _, len| near_len += len);
        Ok(Self {
            transit: Transit::new(&plan.comm, [&vectors.route]),
            in_flight: None,
            near: vec![0.0; near_len],
            ghosts: vec![0.0; vectors.ghost_len],
            slots: Arc::clone(vectors.slots.get_or_init(|| slots(plan))),
            plan: Arc::clone(plan),
            _on_one_thread: PhantomData,
        })
    }

    /// The owned rows.
    pub fn owned(&self) -> &[f64] {
        &self.near[..self.plan.owned_len()]
    }

    /// The owned rows. Any one rank may change its own.
    pub fn owned_mut(&mut self) -> &mut [f64] {
        self.settle_forgotten();
        &mut self.near[..self.plan.owned_len()]
    }

    /// Sets the values of fixed local unknowns, as
    /// [`Layout::spread_prescribed`](super::Layout::spread_prescribed) spreads them. Those that no
    /// rank lists read as 0. Collective.
    pub fn prescribe(&mut self, values: &[(u32, f64)]) -> Result<()> {
        self.settle_forgotten();
        let values = self.plan.spread_prescribed(values)?;
        self.near[self.plan.owned_len()..].fill(0.0);
        for (unknown, value) in values {
            self.near[self.slots[unknown as usize] as usize] = value;
        }
        Ok(())
    }

    /// The positions of the elements that touch no ghost, and of those that do.
    pub fn interior_and_boundary(&self, elements: &Elements) -> Result<[Vec<u32>; 2]> {
        elements.check(&self.plan.comm, self.slots.len())?;
        let is_near = |unknown: usize| (self.slots[unknown] as usize) < self.near.len();
        let all = 0..elements.len() as u32;
        let lists: (Vec<_>, _) = all.partition(|&element| elements.unknowns(element).all(is_near));
        Ok(lists.into())
    }

    #[inline]
    fn slot(&self, unknown: u32) -> usize {
        self.slots[unknown as usize] as usize
    }

    /// Ends the exchange that is in flight, if one is. Collective.
    fn settle(&mut self) -> Result<()> {
        let Some(direction) = self.in_flight.take() else {
            return Ok(());
        };
        let (plan, transit) = (&*self.plan, &mut self.transit);
        let (comm, route) = (&plan.comm, &plan.vectors.route);
        let outcome = transit.messages.wait().and_then(|()| {
            let owned = &mut self.near[..plan.owned_len()];
            match direction {
                Direction::Forward => route.end_forward(comm, transit, owned, &mut self.ghosts),
                Direction::Reverse => route.end_reverse(comm, transit, owned, &self.ghosts),
            }
        });
        plan.conclude(outcome)
    }

    /// Ends an exchange whose outcome nobody has asked for: its handle was dropped or forgotten.
    fn settle_forgotten(&mut self) {
        let _ = self.settle();
    }
}

/// It shows no values, since messages may be writing to them.
impl std::fmt::Debug for Ghosted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ghosted")
            .field("owned_len", &self.plan.owned_len())
            .field("in_flight", &self.in_flight)
            .finish_non_exhaustive()
    }
}

fn slots(plan: &Shared) -> Arc<[u32]> {
    let (placement, mut next) = (&plan.vectors.placement, plan.owned_len());
    let mut slots = vec![0; plan.vectors.local_len];
    placement
        .owned
        .for_each(|local, row| slots[local] = row as u32);
    placement.absent.for_each(|first, _, len| {
        for slot in &mut slots[first..first + len] {
            *slot = next as u32;
            next += 1;
        }
    });
    placement
        .ghosts
        .for_each(|local, ghost| slots[local] = (next + ghost) as u32);
    slots.into()
}
