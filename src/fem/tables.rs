//! A state as tables that are keyed by input ids, and so do not depend on the partition.

use super::history::Store;
use super::region::Place;
use super::{Assembler, Snapshot, State};
use crate::Result;
use crate::plan::Plan;

/// This rank's rows of one table.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub name: String,
    pub width: usize,
    pub ids: Vec<u64>,
    pub values: Vec<f64>,
}

impl State<'_> {
    /// All unknowns, and the history before and after the step. Each id is on one rank.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let assembler = &**self.assembler.borrow();
        let (mut tables, mesh) = (assembler.wanted_tables(), assembler.mesh());
        let (fields, histories) = tables.split_at_mut(assembler.context.layouts.len());
        for (field, table) in fields.iter_mut().enumerate() {
            table
                .ids
                .truncate(match assembler.context.names.fields[field].is_global() {
                    true => usize::from(mesh.comm().rank() == 0),
                    false => mesh.owned_node_count(),
                });
            let values = &assembler.unknowns[assembler.context.layouts[field].range()];
            table.values = values[..table.ids.len() * table.width].into();
        }
        let both = assembler.history.around(super::evaluate::Step::Accepted);
        for (store, table) in assembler.sorted_stores().into_iter().zip(histories) {
            let rows = (store.piece.all().into_iter())
                .flat_map(|cell| both.map(|all| &all[store.row(cell)]));
            table.values = rows.flatten().copied().collect();
        }
        tables
    }
}

impl Assembler {
    /// The rows that [`restore`](Self::restore) needs on this rank, filled with zeros.
    pub(crate) fn wanted_tables(&self) -> Vec<Table> {
        let table = |name, width, ids: Vec<u64>| Table {
            name,
            width,
            values: vec![0.0; ids.len() * width],
            ids,
        };
        let fields = self
            .context
            .names
            .fields
            .iter()
            .map(|info| match &info.place {
                Place::Global => table(format!("global \"{}\"", info.name), 1, vec![0]),
                place => {
                    let on = if *place == Place::All {
                        String::new()
                    } else {
                        format!(" on {place}")
                    };
                    table(
                        format!("field \"{}\"{on}", info.name),
                        info.components,
                        self.mesh().node_ids().into(),
                    )
                }
            });
        let histories = self.sorted_stores().into_iter().map(|store| {
            let ids = store
                .piece
                .all()
                .into_iter()
                .map(|cell| self.key_of(store, cell));
            table(name_of(store), 2 * store.row_len, ids.collect())
        });
        fields.chain(histories).collect()
    }

    /// Takes over the history of filled tables, and returns their unknowns. Collective.
    pub(crate) fn restore(&mut self, tables: &[Table]) -> Result<Snapshot> {
        let (fields, histories) = tables.split_at(self.context.layouts.len());
        let mut both = [(); 2].map(|()| vec![0.0; self.history.committed().len()]);
        for (store, table) in self.sorted_stores().into_iter().zip(histories) {
            for (at, half) in table.values.chunks_exact(store.row_len).enumerate() {
                both[at % 2][store.row(at as u32 / 2)].copy_from_slice(half);
            }
        }
        let values: Vec<_> = fields
            .iter()
            .flat_map(|table| &table.values)
            .copied()
            .collect();
        let mut free = vec![0.0; self.plan.owned_len()];
        self.plan.take_owned(&values, &mut free)?;
        let snapshot = self.snapshot_of(free, &values)?;
        self.history.restore(both);
        Ok(snapshot)
    }

    /// In the same order on all ranks.
    fn sorted_stores(&self) -> Vec<&Store> {
        let mut stores: Vec<_> = self.stores().collect();
        stores.sort_by_cached_key(|store| name_of(store));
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
        ids.fold(0, |key, id| super::scramble(key ^ id))
    }
}

fn name_of(store: &Store) -> String {
    let on = match &store.piece.place {
        Place::Group(name) => format!(" on \"{name}\""),
        _ => String::new(),
    };
    format!(
        "history \"{}\"{on} of {}",
        store.name, store.piece.cell_type
    )
}
