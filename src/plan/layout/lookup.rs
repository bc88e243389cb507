//! Finding unknowns by name, wherever they are, and making them ghosts.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::directory::{self, Claim, Entry};
use super::names::NamedNodes;
use super::prescribed::{Recipe, Twin};
use super::{FieldLayout, Layout, NaturalId};
use crate::Result;
use crate::comm::map_lists;
use crate::plan::check;
use crate::plan::numbering::{ABSENT, Numbering, Place};

impl Layout {
    /// The same rows, with more of a field's nodes at the end of the local vector. They are given
    /// by id, and may be on any rank. Returns where they lie, too. Collective.
    ///
    /// Earlier local indices, fields and elements stay valid, and [`Plan::update`] accepts the new
    /// layout. A node that this rank already holds gets a second copy, so the caller need not tell
    /// near nodes from far ones. To drop ghosts, start again from the layout without them.
    ///
    /// [`Plan::update`]: crate::plan::Plan::update
    pub fn with_ghosts(&self, field: FieldLayout, node_ids: &[u64]) -> Result<(Self, FieldLayout)> {
        self.with_ghosts_among(field, node_ids, None)
    }

    /// The same, but faster if each rank lists those of its nodes that any rank may ask for, once each.
    /// Collective.
    pub(crate) fn with_ghosts_among(
        &self,
        field: FieldLayout,
        node_ids: &[u64],
        offered: Option<&[u32]>,
    ) -> Result<(Self, FieldLayout)> {
        let (comm, old) = (&self.comm, &*self.numbering);
        let original = self.agreed_part(field)?;
        let part = NamedNodes {
            ids: node_ids.into(),
            ..original.clone()
        };
        let added = comm.agree(FieldLayout::after(
            &self.fields,
            part.components,
            node_ids.len(),
        ))?;
        let names: Vec<_> = node_ids
            .iter()
            .flat_map(|&node| part.names_at(node))
            .collect();
        let places = match offered {
            None => self.look_up(&names)?,
            Some(nodes) => {
                let held = nodes
                    .iter()
                    .map(|&node| (part.field, original.ids[node as usize]));
                self.look_up_among(&names, held)?
            }
        };

        let held = old.blocks.starts[old.blocks.owned..old.blocks.len()].iter();
        let ghosts = held
            .map(|&row| old.place(row, comm.rank()))
            .chain(places.iter().copied());
        let ghosts = ghosts
            .filter_map(|place| place.ghost_block(comm.rank()))
            .collect();
        let globals = old.globals().chain(places.iter().map(Place::index));
        let mut numbering =
            Numbering::new(comm, old.owned.start, &old.owned_widths(), ghosts, globals)?;
        numbering.block_size = old.block_size;

        let mut names = (*self.names).clone();
        let first = names.len() as u32;
        if let Some(positions) = &mut names.positions {
            positions.extend((first..).take(places.len()));
        }
        names.parts.push(part);
        let copies = std::iter::repeat_n(false, places.len());
        let widen = |twin| Twin::new(Recipe::Ghosts(twin, field, node_ids.to_vec()));
        let layout = Self {
            twin: self.twin.clone().map(widen),
            lineage: Arc::clone(&self.lineage),
            comm: comm.clone(),
            fields: self.fields.iter().copied().chain([added]).collect(),
            names: Arc::new(names),
            numbering: numbering.into(),
            is_primary: self.is_primary.iter().copied().chain(copies).collect(),
        };
        Ok((layout, added))
    }

    /// The row of each named unknown. Collective.
    pub(super) fn look_up(&self, names: &[NaturalId]) -> Result<Vec<Place>> {
        let held = self.original_parts();
        self.look_up_among(
            names,
            held.flat_map(|part| part.ids.iter().map(|&id| (part.field, id))),
        )
    }

    /// `held` has the fields and ids of the nodes that this rank answers for. Collective.
    fn look_up_among(
        &self,
        names: &[NaturalId],
        held: impl Iterator<Item = (usize, u64)> + Clone,
    ) -> Result<Vec<Place>> {
        let comm = &self.comm;
        comm.agree(names.iter().try_for_each(|name| self.check_name(name)))?;
        if !comm.any(!names.is_empty())? {
            return Ok(Vec::new());
        }
        let same_node = |a: &NaturalId, b: &NaturalId| (a.field, a.node) == (b.field, b.node);
        let nodes = names.chunk_by(same_node);
        let asked = (nodes.clone()).map(|at| Entry::new(at[0].field, at[0].node, Claim::Asking));
        let held = held.map(|(field, id)| Entry::new(field, id, Claim::Indifferent));
        let holders = directory::find_owners(comm, asked.chain(held))?;
        let questions = nodes.zip(holders).flat_map(|(names, holder)| {
            names
                .iter()
                .map(move |name| (holder.owner(), name.packed()))
        });
        comm.ask_together(questions, |lists| {
            let asked = lists.iter().flat_map(|(_, names)| names);
            let firsts = self.first_positions(asked.map(|&[field, node, _]| [field, node]));
            // An unknown that has been dropped keeps no row here, and so stays fixed.
            let mut rows = vec![ABSENT; self.names.len()];
            for (local, &row) in self.numbering.row_of.iter().enumerate() {
                self.names.position(local).inspect(|&at| rows[at] = row);
            }
            Ok(map_lists(&lists, |[field, node, component]| {
                let row = rows[firsts[&[field, node]] + component as usize];
                self.numbering.place(row, comm.rank())
            }))
        })
    }

    /// Where some of this rank's nodes, given as `[field, id]`, start in the list of names.
    fn first_positions(&self, nodes: impl Iterator<Item = [u64; 2]>) -> FxHashMap<[u64; 2], usize> {
        let (mut firsts, mut position): (FxHashMap<_, _>, _) =
            (nodes.map(|node| (node, 0)).collect(), 0);
        for part in self.original_parts() {
            for &id in part.ids.iter() {
                if let Some(first) = firsts.get_mut(&[part.field as u64, id]) {
                    *first = position;
                }
                position += part.components;
            }
        }
        firsts
    }

    fn original_parts(&self) -> impl Iterator<Item = &NamedNodes> + Clone {
        let parts = self.names.parts.iter().enumerate();
        parts.filter_map(|(position, part)| (part.field == position).then_some(part))
    }

    fn check_name(&self, name: &NaturalId) -> Result<()> {
        let field_count = self.original_parts().count() as u64;
        check::index(&self.comm, "field", name.field as u64, field_count)?;
        let components = self.names.parts[name.field].components as u64;
        check::index(&self.comm, "component", name.component as u64, components)
    }
}
