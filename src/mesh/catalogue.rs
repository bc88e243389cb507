//! What every rank knows of the whole mesh.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::DataArray;
use crate::Result;
use crate::comm::{Comm, Op};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Catalogue {
    pub dim: usize,
    pub space_dim: usize,
    pub groups: Vec<GroupHeader>,
    pub point_arrays: Columns,
    pub cell_arrays: Columns,
    pub ghost_layers: usize,
    pub refinements: u32,
    /// A node of an edge or facet inside a cut that has no node to open, so that both faces share it.
    pub pinch: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct GroupHeader {
    pub name: String,
    pub dim: usize,
    /// See [`GroupData`](super::data::GroupData).
    pub is_node_set: bool,
    /// The members that were lost because they lie on no cell, and the lowest id among them.
    pub detached_count: u64,
    pub detached_element: Option<u64>,
    /// The lowest id of its nodes that belong to no cell.
    pub detached_node: Option<u64>,
}

impl GroupHeader {
    pub fn new(name: &str, dim: usize, is_node_set: bool) -> Self {
        Self {
            name: name.to_owned(),
            dim,
            is_node_set,
            detached_count: 0,
            detached_element: None,
            detached_node: None,
        }
    }
}

/// The names and widths of data arrays, which travel side by side as one row for each item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Columns(pub Vec<(String, usize)>);

impl Columns {
    pub fn of(arrays: &[DataArray]) -> Self {
        Self(
            arrays
                .iter()
                .map(|array| (array.name.clone(), array.components))
                .collect(),
        )
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, components)| components).sum()
    }

    /// The rows of the first `count` items.
    pub fn join(arrays: &[DataArray], count: usize) -> Vec<f64> {
        let mut rows = Vec::new();
        for item in (0..count).take_while(|_| !arrays.is_empty()) {
            for DataArray {
                components, values, ..
            } in arrays
            {
                rows.extend_from_slice(&values[item * components..][..*components]);
            }
        }
        rows
    }

    /// The arrays of these items, in this order.
    pub fn split(&self, rows: &[f64], items: &[u32]) -> Vec<DataArray> {
        let (width, mut end) = (self.width(), 0);
        let array = |(name, components): &(String, usize)| {
            let (first, components) = (end, *components);
            end += components;
            let row = |&item: &u32| &rows[item as usize * width + first..][..components];
            DataArray {
                name: name.clone(),
                components,
                values: items.iter().flat_map(row).copied().collect(),
            }
        };
        self.0.iter().map(array).collect()
    }
}

/// The items of all ranks. It takes one round for each rank that adds any. Collective.
pub(super) fn union<T>(comm: &Comm, mut own: BTreeSet<T>) -> Result<BTreeSet<T>>
where
    T: Ord + Serialize + serde::de::DeserializeOwned,
{
    let mut all = BTreeSet::new();
    loop {
        let offer = if own.is_empty() {
            comm.size()
        } else {
            comm.rank()
        };
        let root = comm.all_reduce_value(offer, Op::Min)?;
        if root == comm.size() {
            return Ok(all);
        }
        let new: BTreeSet<T> = comm.broadcast_serialized(Some(&own), root)?;
        own.retain(|item| !new.contains(item));
        all.extend(new);
    }
}

/// For each position, the lowest of the ranks' values. Collective.
pub(super) fn lowest(comm: &Comm, own: &[Option<u64>]) -> Result<Vec<Option<u64>>> {
    let coded = own
        .iter()
        .flat_map(|value| [u64::from(value.is_none()), value.unwrap_or(u64::MAX)]);
    let (coded, mut least): (Vec<_>, _) = (coded.collect(), vec![0; 2 * own.len()]);
    comm.all_reduce(&coded, &mut least).op(Op::Min).run()?;
    Ok(least
        .chunks(2)
        .map(|pair| (pair[0] == 0).then_some(pair[1]))
        .collect())
}

/// The lowest and the highest corner of the box around all ranks' points. Collective.
pub(super) fn global_bounds(
    comm: &Comm,
    points: impl Iterator<Item = [f64; 3]>,
) -> Result<[[f64; 3]; 2]> {
    let (own, mut all) = (super::check::bounds(points), [[0.0; 3]; 2]);
    let call = comm.all_reduce(own.as_flattened(), all.as_flattened_mut());
    call.op(Op::PackedMinMax).run().map(|_| ())?;
    Ok(all)
}
