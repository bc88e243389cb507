//! The plan that sends messages between neighbours only.

use std::sync::{Arc, Mutex};

use super::interface::Sealed;
use super::route::Route;
use super::shared::{Shared, Source, Vectors};
use super::{Layout, Pattern, Plan, PlanKind, Sparsity, check};
use crate::Result;
use crate::comm::Comm;

/// Sends point-to-point messages between the ranks that share unknowns, and nothing else.
///
/// No rank holds anything that grows with the global problem, but for the row of a shared unknown.
/// Sums take the rank's own part first,
/// then its neighbours' by ascending rank, so that they repeat bit for bit. The methods are those
/// of [`Plan`].
///
/// ```
/// use halofem::plan::{ExchangePlan, Layout, Plan};
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     // Both ranks have node 20.
///     let layout = Layout::from_ids(comm, [&[10, 20], &[20, 30]][comm.rank()])?;
///     let plan = ExchangePlan::new(&layout, None)?;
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
pub struct ExchangePlan {
    shared: Arc<Shared>,
}

impl ExchangePlan {
    /// Works out all routes. Without a pattern, the plan moves vectors only. Collective.
    pub fn new(layout: &Layout, pattern: Option<&Pattern>) -> Result<Self> {
        build(layout.comm().duplicate()?, layout, pattern, None).map(Self::around)
    }

    /// The layout that the plan was built from, with its ghost map.
    pub fn layout(&self) -> &Layout {
        self.shared
            .layout()
            .expect("an exchange plan is built from a layout")
    }
}

/// Collective.
pub(super) fn build(
    own_comm: Comm,
    layout: &Layout,
    pattern: Option<&Pattern>,
    earlier: Option<&Sparsity>,
) -> Result<Shared> {
    // Set-up uses the layout's communicator, whose channel for discovery already exists.
    let (comm, numbering) = (layout.comm(), &layout.numbering);
    check::same_everywhere(comm, "whether there is a pattern", pattern.is_some())?;
    let lent = numbering.notify_owners(comm, |_| true)?.into_iter();
    let lent = lent.map(|(rank, rows)| (rank, rows.into_iter().map(|row| [row as usize, 1])));
    let route = Route::between_neighbours(numbering.owners.clone(), lent);
    let matrix = |pattern| -> Result<_> {
        let (sparsity, incoming) = Sparsity::new(comm, numbering, pattern, earlier)?;
        let route = Route::between_neighbours(sparsity.outgoing(), incoming);
        Ok((sparsity, route))
    };
    let shared = Shared {
        comm: own_comm,
        source: Source::Layout(PlanKind::Exchange, layout.clone()),
        global_size: numbering.global_size,
        owned: numbering.owned.clone(),
        block_size: numbering.block_size,
        vectors: Vectors::new(layout, numbering, route)?,
        matrix: pattern.map(matrix).transpose()?,
        idle: Mutex::default(),
    };
    // The buffers are made now, so that not even the first transfer allocates.
    shared.with_scratch(|_| {});
    Ok(shared)
}

impl Sealed for ExchangePlan {
    fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    fn around(shared: Shared) -> Self {
        Self {
            shared: Arc::new(shared),
        }
    }
}

impl Plan for ExchangePlan {}
