//! A field's values in the order of its nodes' ids.

use std::ops::Range;

use super::{ExchangePlan, FieldLayout, Layout, Plan, check};
use crate::Result;
use crate::comm::{BlockRule, Comm, Op, Splitters, map_lists};

/// Moves one field between local vectors and the order of ascending node id, which is the same for
/// every partition. Values go node by node, each with all its components.
///
/// ```
/// use halofem::comm::Threads;
/// use halofem::plan::{Layout, NaturalOrder};
///
/// let fetched = Threads::new(2).run(|comm| -> halofem::Result<_> {
///     let layout = Layout::from_ids(comm, [&[30, 7], &[7, 12]][comm.rank()])?;
///     let order = NaturalOrder::on_rank(&layout, layout.fields()[0], 0)?;
///     let values = order.fetch([&[3.0, 0.7], &[0.7, 1.2]][comm.rank()])?;
///     Ok((order.node_ids().to_vec(), values))
/// });
/// assert_eq!(fetched[0], Ok((vec![7, 12, 30], vec![0.7, 1.2, 3.0])));
/// ```
#[derive(Clone, Debug)]
pub struct NaturalOrder {
    /// Its local vector is the field, and its rows are in natural order.
    plan: ExchangePlan,
    field: Range<usize>,
    local_len: usize,
    node_ids: Vec<u64>,
}

impl NaturalOrder {
    /// With all nodes on one rank, and none on the others. Collective.
    pub fn on_rank(layout: &Layout, field: FieldLayout, root: usize) -> Result<Self> {
        let comm = layout.comm();
        check::same_everywhere(comm, "the root", root)?;
        comm.agree(check::index(comm, "rank", root as u64, comm.size() as u64))?;
        Self::new(layout, field, Some(root))
    }

    /// With the ordered nodes cut among the ranks by the block rule, so that none holds them all.
    /// Collective.
    pub fn distributed(layout: &Layout, field: FieldLayout) -> Result<Self> {
        Self::new(layout, field, None)
    }

    fn new(layout: &Layout, field: FieldLayout, root: Option<usize>) -> Result<Self> {
        let (comm, part) = (layout.comm(), layout.agreed_part(field)?);
        let mut held = part.ids.to_vec();
        held.sort();
        held.dedup();
        let (positions, count) = positions_in_order(comm, &held)?;
        let rule = BlockRule::over(comm, count);
        let holder = |position| root.or(rule.owner(position)).unwrap_or_default();
        let notices = positions
            .iter()
            .zip(&held)
            .map(|(&position, &id)| (holder(position), id));
        let mut node_ids: Vec<_> = comm.deliver(notices)?.collect();
        node_ids.sort();
        node_ids.dedup();

        let row = |local: usize| {
            let name = layout.natural_id(local as u32)?;
            let position = positions[held.binary_search(&name.node).ok()?] as usize;
            Some((position * part.components + name.component) as i64)
        };
        let map: Vec<_> = field
            .range()
            .map(|local| row(local).unwrap_or(-1))
            .collect();
        let ordered = Layout::from_map(comm, &map, node_ids.len() * part.components)?;
        Ok(Self {
            plan: ExchangePlan::new(&ordered, None)?,
            field: field.range(),
            local_len: layout.local_len(),
            node_ids,
        })
    }

    /// The ids of this rank's part of the order.
    pub fn node_ids(&self) -> &[u64] {
        &self.node_ids
    }

    /// The field's values at those nodes, from a local vector whose ghosts are up to date. Fixed
    /// unknowns give what it holds for them, and dropped ones 0. Collective.
    pub fn fetch(&self, local: &[f64]) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.plan.owned_len()];
        self.check(local, &values)?;
        self.plan
            .take_owned(&local[self.field.clone()], &mut values)?;
        Ok(values)
    }

    /// Sets the field in a local vector, ghosts and fixed unknowns included, from its values at
    /// those nodes. Collective.
    pub fn put(&self, values: &[f64], local: &mut [f64]) -> Result<()> {
        self.check(local, values)?;
        self.plan
            .scatter_forward(values, &mut local[self.field.clone()])
    }

    /// Collective.
    fn check(&self, local: &[f64], values: &[f64]) -> Result<()> {
        let comm = self.plan.comm();
        let local = check::length(comm, "local vector", self.local_len, local.len());
        let values = check::length(comm, "array of values", self.plan.owned_len(), values.len());
        comm.agree(local.and(values))
    }
}

/// The position of each id among the distinct ids of all ranks, and their number. Collective.
fn positions_in_order(comm: &Comm, ids: &[u64]) -> Result<(Vec<u64>, u64)> {
    let splitters = Splitters::new(comm, ids)?;
    let mut count = 0;
    let positions =
        comm.ask_together(ids.iter().map(|&id| (splitters.rank_of(id), id)), |lists| {
            let mut sorted: Vec<_> = lists.iter().flat_map(|(_, ids)| ids).copied().collect();
            sorted.sort();
            sorted.dedup();
            count = comm.all_reduce_value(sorted.len() as u64, Op::Sum)?;
            let first = comm.offset(sorted.len() as u64)?;
            let position = |id| first + sorted.partition_point(|&other| other < id) as u64;
            Ok(map_lists(&lists, position))
        })?;
    Ok((positions, count))
}
