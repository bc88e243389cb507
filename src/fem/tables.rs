//! A state in terms that do not depend on the partition: tables keyed by input ids, and a few norms.

use super::evaluate::Step;
use super::history::Store;
use super::names::FieldInfo;
use super::region::Place;
use super::{Assembler, Snapshot, State};
use crate::Result;
use crate::comm::Op;
use crate::mesh::Mesh;
use crate::plan::Plan;

/// This rank's rows of one table. Checkpoints depend on its name, its ids and the order in a row.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub name: String,
    pub width: usize,
    pub ids: Vec<u64>,
    /// How many leading rows are this rank's own. The rest are copies of other ranks'.
    pub owned: usize,
    pub values: Vec<f64>,
}

/// What a model makes of a state, by which another model can be told from it.
pub(crate) struct Signs {
    pub largest_unknown: f64,
    /// The largest distance of a constrained unknown from what its constraint asks.
    pub misfit: f64,
    /// Norms of the residual, and of each nodal field's forces on its constrained unknowns.
    pub residual: f64,
    pub reactions: Vec<(String, f64)>,
}

impl State<'_> {
    pub(crate) fn mesh_and_parameters(&self) -> (Mesh, Vec<(String, f64)>) {
        let assembler = self.assembler.borrow();
        (assembler.mesh().clone(), assembler.named_parameters())
    }

    /// All unknowns, and the history before and after the last accepted step.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let assembler = &**self.assembler.borrow();
        let (context, mesh) = (&assembler.context, assembler.mesh());
        let fields = context
            .names
            .fields
            .iter()
            .zip(&context.layouts)
            .map(|(info, layout)| {
                let (ids, owned) = match info.is_global() {
                    true => (vec![0], usize::from(mesh.comm().rank() == 0)),
                    false => (mesh.node_ids().into(), mesh.owned_node_count()),
                };
                Table {
                    name: field_name(info),
                    width: info.components,
                    ids,
                    owned,
                    values: assembler.unknowns[layout.range()].into(),
                }
            });
        let both = assembler.history.around(Step::Accepted);
        let histories = assembler.sorted_stores().into_iter().map(|store| {
            let cells = store.piece.all();
            let halves = cells
                .iter()
                .flat_map(|&cell| both.map(|all| &all[store.row(cell)]));
            Table {
                name: history_name(store),
                width: 2 * store.row_len,
                ids: cells
                    .iter()
                    .map(|&cell| assembler.key_of(store, cell))
                    .collect(),
                owned: cells.len(),
                values: halves.flatten().copied().collect(),
            }
        });
        let mut tables: Vec<_> = fields.chain(histories).collect();
        let before = &assembler.contacts.origins[1];
        for field in assembler.fields_in_contact() {
            let mut table = tables[field].clone();
            table.name += " before the step";
            let values = context.layouts[field]
                .range()
                .map(|at| before.get(at).copied().unwrap_or(0.0));
            table.values = values.collect();
            tables.push(table);
        }
        tables
    }

    /// Fails with a cell, unless the forces are finite. Collective.
    pub(crate) fn signs(&self) -> Result<Signs> {
        let forces = self.forces()?;
        let assembler = &mut **self.assembler.borrow_mut();
        assembler.refresh_offsets()?;
        let held = assembler.snapshot_at(&assembler.unknowns)?.offsets;
        let misfits = held
            .iter()
            .zip(&assembler.offsets)
            .map(|(held, asked)| (held - asked).abs());
        let square: f64 = forces.residual.iter().map(|force| force * force).sum();
        let comm = assembler.plan.comm();
        Ok(Signs {
            largest_unknown: forces.largest_unknown,
            misfit: comm.all_reduce_value(misfits.fold(0.0, f64::max), Op::Max)?,
            residual: comm.all_reduce_value(square, Op::Sum)?.sqrt(),
            reactions: assembler
                .field_names()
                .map(String::from)
                .zip(forces.reactions)
                .collect(),
        })
    }
}

impl Assembler {
    /// Takes over the history in tables that are shaped as [`State::tables`] gives them, and returns
    /// their unknowns. Collective.
    pub(crate) fn restore(&mut self, tables: &[Table]) -> Result<Snapshot> {
        let (fields, histories) = tables.split_at(self.context.layouts.len());
        let mut both = self.history.around(Step::Accepted).map(<[f64]>::to_vec);
        for (store, table) in self.sorted_stores().into_iter().zip(histories) {
            for (at, half) in table.values.chunks_exact(store.row_len).enumerate() {
                both[at % 2][store.row((at / 2) as u32)].copy_from_slice(half);
            }
        }
        let values = fields.iter().flat_map(|table| &table.values);
        let mut local = Vec::from_iter(values.copied());
        local.resize(self.unknowns.len(), 0.0);
        let snapshot = self.snapshot_at(&local)?;
        self.history.restore(both);
        if self.has_contact() {
            let (mut before, fields) = (local.clone(), self.fields_in_contact());
            for (&field, table) in fields.iter().zip(&tables[tables.len() - fields.len()..]) {
                before[self.context.layouts[field].range()].copy_from_slice(&table.values);
            }
            (self.contacts.origins, self.contacts.are_accepted) = ([local, before], false);
            for origin in &mut self.contacts.origins {
                super::refresh_copies(&self.whole, origin)?;
            }
        }
        Ok(snapshot)
    }

    /// Collective.
    fn snapshot_at(&self, local: &[f64]) -> Result<Snapshot> {
        let mut free = vec![0.0; self.plan.owned_len()];
        self.plan.take_owned(local, &mut free)?;
        self.snapshot_of(free, local)
    }

    /// Friction needs their values at the start of the last step too.
    fn fields_in_contact(&self) -> Vec<usize> {
        let mut fields: Vec<_> = self
            .contacts
            .pairings
            .iter()
            .map(|pairing| pairing.field)
            .collect();
        fields.dedup();
        fields
    }

    /// In the same order on all ranks.
    fn sorted_stores(&self) -> Vec<&Store> {
        let mut stores: Vec<_> = self.stores().collect();
        stores.sort_by_cached_key(|store| history_name(store));
        stores
    }

    /// A facet's id need not be unique, so it goes by its nodes.
    fn key_of(&self, store: &Store, cell: u32) -> u64 {
        let piece = &store.piece;
        if piece.is_of_cells() || piece.place == Place::Global {
            return piece.id(cell);
        }
        let ids = piece
            .nodes(cell)
            .iter()
            .map(|&node| self.mesh().node_ids()[node as usize]);
        super::scramble(ids)
    }
}

fn field_name(FieldInfo { name, place, .. }: &FieldInfo) -> String {
    match place {
        Place::Global => format!("global \"{name}\""),
        _ => format!("field \"{name}\"{}", on(place)),
    }
}

fn history_name(Store { name, piece, .. }: &Store) -> String {
    format!(
        "history \"{name}\"{} of {}",
        on(&piece.place),
        piece.cell_type
    )
}

fn on(place: &Place) -> String {
    match place {
        Place::Group(name) => format!(" on \"{name}\""),
        Place::Facing(_, [first, second]) => format!(" on \"{first}\" facing \"{second}\""),
        Place::Between([first, second]) => format!(" between \"{first}\" and \"{second}\""),
        _ => String::new(),
    }
}
