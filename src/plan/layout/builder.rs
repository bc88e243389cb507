//! Numbering fields on nodes that are known by natural ids.

use rustc_hash::FxHashMap;

use super::directory::{self, Claim, Key};
use super::{FieldLayout, Layout};
use crate::Result;
use crate::comm::Comm;
use crate::error::PlanError;
use crate::plan::check;
use crate::plan::numbering::{GhostBlock, Numbering};

/// Describes the fields of a [`Layout`]. The local vector is the fields one after another.
#[derive(Clone, Debug)]
#[must_use]
pub struct LayoutBuilder<'a> {
    comm: Comm,
    node_ids: &'a [u64],
    owned: Option<&'a [bool]>,
    components: Vec<usize>,
}

impl<'a> LayoutBuilder<'a> {
    pub(super) fn new(comm: &Comm, node_ids: &'a [u64]) -> Self {
        Self {
            comm: comm.clone(),
            node_ids,
            owned: None,
            components: Vec::new(),
        }
    }

    /// Says which nodes this rank owns. Without it, the lowest rank that holds a node does.
    pub fn owned(mut self, flags: &'a [bool]) -> Self {
        self.owned = Some(flags);
        self
    }

    /// Adds a field with this many unknowns at every node.
    pub fn field(mut self, components: usize) -> Self {
        self.components.push(components);
        self
    }

    /// Finds the owners and numbers the unknowns. Collective.
    pub fn build(self) -> Result<Layout> {
        let comm = &self.comm;
        check::same_everywhere(comm, "the fields of the layout", &self.components)?;
        let fields = comm.agree(self.place_fields())?;
        let claim = |node: usize| match self.owned {
            None => Claim::Indifferent,
            Some(flags) if flags[node] => Claim::Mine,
            Some(_) => Claim::NotMine,
        };
        let nodes: Vec<_> = (0..fields.len() as u64)
            .flat_map(|field| {
                self.node_ids
                    .iter()
                    .enumerate()
                    .map(move |(node, &id)| (Key { field, id }, claim(node)))
            })
            .collect();
        let numbering = number(comm, &nodes, &fields)?;
        Ok(Layout {
            comm: self.comm,
            fields: fields.into(),
            numbering: numbering.into(),
        })
    }

    fn place_fields(&self) -> Result<Vec<FieldLayout>> {
        if let Some(flags) = self.owned {
            check::length(
                &self.comm,
                "list of owned flags",
                self.node_ids.len(),
                flags.len(),
            )?;
        }
        let (mut fields, mut end) = (Vec::new(), 0_usize);
        for &components in &self.components {
            if components == 0 {
                return Err(PlanError::EmptyField.into());
            }
            fields.push(FieldLayout {
                first: end,
                components,
                nodes: self.node_ids.len(),
            });
            end = end.saturating_add(components.saturating_mul(self.node_ids.len()));
            check::fits_local("unknowns", end as u64)?;
        }
        Ok(fields)
    }
}

/// Numbers the owned nodes of all fields, and asks the owners of the others. Collective.
fn number(comm: &Comm, nodes: &[(Key, Claim)], fields: &[FieldLayout]) -> Result<Numbering> {
    let width = |node: usize| fields[nodes[node].0.field as usize].components as u32;
    let verdicts = directory::find_owners(comm, nodes)?;
    let (owned, mut ghosts): (Vec<_>, Vec<_>) =
        (0..nodes.len()).partition(|&node| verdicts[node].owner() == comm.rank());
    let owned_widths: Vec<_> = owned.iter().map(|&node| width(node)).collect();
    let first_owned = comm.offset(owned_widths.iter().copied().map(u64::from).sum::<u64>())?;

    let (mut starts, mut shared, mut next) =
        (vec![0; nodes.len()], FxHashMap::default(), first_owned);
    for node in owned {
        starts[node] = next;
        if verdicts[node].is_shared() {
            shared.insert(nodes[node].0, next);
        }
        next += u64::from(width(node));
    }

    let owner = |node: usize| verdicts[node].owner();
    ghosts.sort_by_key(|&node| owner(node));
    let questions = (ghosts.chunk_by(|&a, &b| owner(a) == owner(b))).map(|group| {
        (
            owner(group[0]),
            group.iter().map(|&node| nodes[node].0).collect(),
        )
    });
    let answers = (comm.sparse_exchange::<Key>(questions)?.into_iter())
        .map(|(rank, keys)| (rank, keys.iter().map(|key| shared[key]).collect()));
    let answers = comm
        .sparse_exchange::<u64>(answers)?
        .into_iter()
        .flat_map(|(_, starts)| starts);
    let mut ghost_blocks = Vec::with_capacity(ghosts.len());
    for (&node, start) in ghosts.iter().zip(answers) {
        starts[node] = start;
        ghost_blocks.push(GhostBlock {
            start,
            width: width(node),
            owner: owner(node),
        });
    }

    let globals = starts
        .iter()
        .enumerate()
        .flat_map(|(node, &start)| (start..start + u64::from(width(node))).map(Some));
    Numbering::new(comm, first_owned, &owned_widths, ghost_blocks, globals)
}
