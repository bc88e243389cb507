//! Numbering fields on nodes that are known by natural ids.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::directory::{self, Claim, Entry, Verdict};
use super::names::{NamedNodes, Names};
use super::{FieldLayout, Layout};
use crate::Result;
use crate::comm::Comm;
use crate::error::PlanError;
use crate::plan::check;
use crate::plan::numbering::{GhostBlock, Numbering};

/// Describes the fields of a [`Layout`]. The local vector is the fields one after another. All
/// ranks must give the same kinds of field in the same order.
#[derive(Clone, Debug)]
#[must_use]
pub struct LayoutBuilder<'a> {
    comm: Comm,
    node_ids: &'a [u64],
    owned: Option<&'a [bool]>,
    fields: Vec<Field<'a>>,
}

#[derive(Clone, Copy, Debug)]
enum Field<'a> {
    Nodal { components: usize },
    Subset { components: usize, nodes: &'a [u32] },
    Shared { count: usize },
    RankLocal { count: usize },
}

impl Field<'_> {
    fn components(self) -> usize {
        match self {
            Self::Nodal { components } | Self::Subset { components, .. } => components,
            Self::Shared { .. } | Self::RankLocal { .. } => 1,
        }
    }

    /// What all ranks must agree on.
    fn outline(self) -> (u8, usize) {
        match self {
            Self::Nodal { components } => (0, components),
            Self::Subset { components, .. } => (1, components),
            Self::Shared { count } => (2, count),
            Self::RankLocal { .. } => (3, 0),
        }
    }
}

impl<'a> LayoutBuilder<'a> {
    pub(super) fn new(comm: &Comm, node_ids: &'a [u64]) -> Self {
        Self {
            comm: comm.clone(),
            node_ids,
            owned: None,
            fields: Vec::new(),
        }
    }

    /// Says which nodes this rank owns. Without it, the lowest rank that holds a node does.
    pub fn owned(mut self, flags: &'a [bool]) -> Self {
        self.owned = Some(flags);
        self
    }

    /// Adds a field with this many unknowns at every node.
    pub fn field(self, components: usize) -> Self {
        self.with(Field::Nodal { components })
    }

    /// Adds a field on some nodes, which are given by their positions in the list of ids. Node `i`
    /// of the field is `nodes[i]`.
    ///
    /// Its unknowns are owned with the node. Where the node's owner does not list the node here,
    /// the lowest rank that does owns them.
    pub fn field_on(self, components: usize, nodes: &'a [u32]) -> Self {
        self.with(Field::Subset { components, nodes })
    }

    /// Adds unknowns that every rank holds and rank 0 owns. Each is a node of one component.
    pub fn shared(self, count: usize) -> Self {
        self.with(Field::Shared { count })
    }

    /// Adds unknowns that this rank alone holds. Each is a node of one component, and ranks may
    /// have different numbers of them.
    pub fn rank_local(self, count: usize) -> Self {
        self.with(Field::RankLocal { count })
    }

    fn with(mut self, field: Field<'a>) -> Self {
        self.fields.push(field);
        self
    }

    /// Finds the owners and numbers the unknowns. Collective.
    pub fn build(self) -> Result<Layout> {
        let comm = &self.comm;
        let outline: Vec<_> = self.fields.iter().map(|field| field.outline()).collect();
        check::same_everywhere(comm, "the fields of the layout", outline)?;
        let fields = comm.agree(self.place_fields())?;
        let claim = |node: usize| match self.owned {
            None => Claim::Indifferent,
            Some(flags) if flags[node] => Claim::Mine,
            Some(_) => Claim::NotMine,
        };
        let nodes = self.node_ids.iter().enumerate();
        let of_nodes = directory::find_owners(
            comm,
            nodes.map(|(node, &id)| Entry::new(0, id, claim(node))),
        )?;

        let (all_ids, mut parts, mut verdicts) = (self.node_ids.into(), Vec::new(), Vec::new());
        for (field, &kind) in self.fields.iter().enumerate() {
            let ids = self.ids_of(kind, &all_ids);
            verdicts.push(self.owners_of(kind, &of_nodes)?);
            let components = kind.components();
            parts.push(NamedNodes {
                field,
                components,
                ids,
            });
        }
        let numbering = number(comm, &parts, &verdicts)?;
        let is_owned = |&row: &u32| (row as usize) < numbering.owned_len();
        Ok(Layout {
            is_primary: numbering.row_of.iter().map(is_owned).collect(),
            comm: self.comm,
            twin: None,
            lineage: Arc::default(),
            fields: fields.into(),
            names: Arc::new(Names {
                parts,
                positions: None,
            }),
            numbering: numbering.into(),
        })
    }

    fn place_fields(&self) -> Result<Vec<FieldLayout>> {
        let (comm, node_count) = (&self.comm, self.node_ids.len());
        if let Some(flags) = self.owned {
            check::length(comm, "list of owned flags", node_count, flags.len())?;
        }
        let mut fields = Vec::new();
        for &field in &self.fields {
            let nodes = match field {
                Field::Nodal { .. } => node_count,
                Field::Subset { nodes, .. } => {
                    check::indices(comm, "node", nodes, node_count)?;
                    nodes.len()
                }
                Field::Shared { count } | Field::RankLocal { count } => count,
            };
            if field.components() == 0 {
                return Err(PlanError::EmptyField.into());
            }
            fields.push(FieldLayout::after(&fields, field.components(), nodes)?);
        }
        Ok(fields)
    }

    fn ids_of(&self, field: Field<'_>, all: &Arc<[u64]>) -> Arc<[u64]> {
        match field {
            Field::Nodal { .. } => Arc::clone(all),
            Field::Subset { nodes, .. } => nodes.iter().map(|&node| all[node as usize]).collect(),
            Field::Shared { count } => (0..count as u64).collect(),
            Field::RankLocal { count } => ((self.comm.rank() as u64) << 32..).take(count).collect(),
        }
    }

    /// Collective.
    fn owners_of<'v>(
        &self,
        field: Field<'_>,
        of_nodes: &'v [Verdict],
    ) -> Result<Cow<'v, [Verdict]>> {
        let rank = self.comm.rank();
        Ok(match field {
            Field::Nodal { .. } => of_nodes.into(),
            Field::Subset { nodes, .. } => {
                let entries = nodes.iter().map(|&node| {
                    let is_mine = of_nodes[node as usize].owner() == rank;
                    let claim = if is_mine {
                        Claim::Mine
                    } else {
                        Claim::Indifferent
                    };
                    Entry::new(0, self.node_ids[node as usize], claim)
                });
                directory::find_owners(&self.comm, entries)?.into()
            }
            Field::Shared { count } => vec![Verdict::new(0, true); count].into(),
            Field::RankLocal { count } => vec![Verdict::new(rank, false); count].into(),
        })
    }
}

/// Numbers the owned nodes of all fields, and asks the owners of the others. Collective.
fn number(comm: &Comm, parts: &[NamedNodes], verdicts: &[Cow<'_, [Verdict]>]) -> Result<Numbering> {
    // Each node of each field, with its key, its width and its verdict.
    let nodes = || {
        parts.iter().zip(verdicts).flat_map(|(part, verdicts)| {
            let (field, width) = (part.field as u64, part.components as u32);
            let nodes = part.ids.iter().zip(verdicts.iter());
            nodes.map(move |(&id, &verdict)| ([field, id], width, verdict))
        })
    };
    let is_owned = |verdict: Verdict| verdict.owner() == comm.rank();
    let owned = || nodes().filter(|node| is_owned(node.2));
    let ghosts = || nodes().filter(|node| !is_owned(node.2));

    let owned_widths: Vec<_> = owned().map(|(_, width, _)| width).collect();
    let first_owned = comm.offset(owned_widths.iter().copied().map(u64::from).sum::<u64>())?;
    let (mut start_of, mut next) = (FxHashMap::default(), first_owned);
    owned().for_each(|(key, width, verdict)| {
        if verdict.is_shared() {
            start_of.insert(key, next);
        }
        next += u64::from(width);
    });
    let questions = ghosts().map(|(key, _, verdict)| (verdict.owner(), key));
    let ghost_starts = comm.ask(questions, |key| start_of[&key])?;
    let ghost_blocks = ghosts()
        .zip(&ghost_starts)
        .map(|((_, width, verdict), &start)| {
            let owner = verdict.owner();
            GhostBlock {
                start,
                width,
                owner,
            }
        });

    let (mut next_owned, mut next_ghost) = (first_owned, 0);
    let globals = nodes().flat_map(|(_, width, verdict)| {
        let width = u64::from(width);
        let start = if is_owned(verdict) {
            next_owned += width;
            next_owned - width
        } else {
            next_ghost += 1;
            ghost_starts[next_ghost - 1]
        };
        (start..start + width).map(Some)
    });
    Numbering::new(
        comm,
        first_owned,
        &owned_widths,
        ghost_blocks.collect(),
        globals,
    )
}
