//! A `.vtu` file: gathers a mesh and its data on rank 0, in the order of their ids.

use std::path::Path;

use bytemuck::Pod;

use super::xml::{Array, Grid};
use super::{CELL_ID, NODE_ID, RANK, Vtu, on_root};
use crate::Result;
use crate::comm::Comm;
use crate::mesh::CellType;
use crate::mesh::whole_file::WholeFile;

impl Vtu<'_> {
    /// Collective.
    pub(super) fn write_gathered(&self, path: &Path) -> Result<()> {
        let comm = self.mesh.comm();
        let file = on_root(comm, || WholeFile::create(path))?;
        let grid = self.gather()?;
        let written = file.map_or(Ok(()), |file| file.write(|out| grid.write(out)));
        comm.agree(written.map_err(Into::into))
    }

    /// The whole mesh on rank 0, and an empty one elsewhere.
    fn gather(&self) -> Result<Grid> {
        let (mesh, comm) = (self.mesh, self.mesh.comm());
        let owned = mesh.owned_node_count();
        let nodes = Gather::new(comm, &mesh.node_ids()[..owned])?;
        let points = nodes.rows(mesh.coordinates()[..owned].as_flattened(), 3)?;
        let mut point_data = Vec::new();
        for field in &self.point_data {
            point_data.push(field.to_array(
                nodes.rows(&field.values[..owned * field.components], field.components)?,
            ));
        }
        point_data.push(Array::new(
            NODE_ID,
            1,
            nodes.rows(&mesh.node_ids()[..owned], 1)?,
        ));

        let blocks = || mesh.blocks().iter();
        let ids: Vec<u64> = blocks()
            .flat_map(|block| block.ids().iter().copied())
            .collect();
        let cells = Gather::new(comm, &ids)?;
        let mut cell_data = Vec::new();
        for field in &self.cell_data {
            cell_data.push(field.to_array(cells.rows(field.values, field.components)?));
        }
        cell_data.push(Array::new(
            RANK,
            1,
            cells.rows(&vec![comm.rank() as i32; ids.len()], 1)?,
        ));
        cell_data.push(Array::new(CELL_ID, 1, cells.rows(&ids, 1)?));

        // Cells travel as rows of one width, padded where types are mixed.
        let width = blocks()
            .map(|block| block.cell_type().node_count())
            .max()
            .unwrap_or(1);
        let (mut types, mut rows) = (Vec::new(), Vec::new());
        for block in blocks() {
            for cell in block
                .connectivity()
                .chunks_exact(block.cell_type().node_count())
            {
                types.push(block.cell_type() as u8);
                rows.extend(cell.iter().map(|&node| mesh.node_ids()[node as usize]));
                rows.resize(types.len() * width, 0);
            }
        }
        let types = cells
            .rows(&types, 1)?
            .into_iter()
            .map(|code| CellType::ALL[usize::from(code)]);
        let rows = cells.rows(&rows, width)?.into_iter();
        let rows: Vec<_> = rows.map(|id| nodes.place(id) as i64).collect();
        Ok(Grid::new(
            points,
            types.zip(rows.chunks_exact(width)),
            point_data,
            cell_data,
        ))
    }
}

/// Brings rows from all ranks to their places on rank 0.
struct Gather<'a> {
    comm: &'a Comm,
    /// On rank 0, all ids in ascending order, and the place of each row in the order of arrival.
    ids: Vec<u64>,
    places: Vec<usize>,
}

impl<'a> Gather<'a> {
    /// No id may be on two ranks.
    fn new(comm: &'a Comm, own: &[u64]) -> Result<Self> {
        let arrived = comm.sparse_exchange([(0, own.to_vec())])?.into_iter();
        let arrived: Vec<_> = arrived.flat_map(|(_, ids)| ids).collect();
        let mut gather = Self {
            comm,
            ids: arrived.clone(),
            places: Vec::new(),
        };
        gather.ids.sort_unstable();
        gather.places = arrived.into_iter().map(|id| gather.place(id)).collect();
        Ok(gather)
    }

    fn place(&self, id: u64) -> usize {
        self.ids.partition_point(|&other| other < id)
    }

    fn rows<T: Pod + Send + Sync>(&self, values: &[T], width: usize) -> Result<Vec<T>> {
        let arrived = self.comm.sparse_exchange([(0, values.to_vec())])?;
        let mut ordered = vec![T::zeroed(); self.places.len() * width];
        let rows = arrived
            .iter()
            .flat_map(|(_, values)| values.chunks_exact(width));
        for (row, &place) in rows.zip(&self.places) {
            ordered[place * width..][..width].copy_from_slice(row);
        }
        Ok(ordered)
    }
}
