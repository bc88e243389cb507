//! Output for ParaView: gathers a mesh and its data on rank 0, in the order of their ids.

mod xml;

use std::path::Path;

use bytemuck::Pod;

use self::xml::{Array, Grid};
use super::whole_file::WholeFile;
use super::{CellBlock, CellType, Mesh};
use crate::Result;
use crate::comm::Comm;
use crate::error::MeshError;

const NODE_ID: &str = "node_id";
const CELL_ID: &str = "cell_id";
const RANK: &str = "rank";

/// A compressed `.vtu` file in the making, started by [`Mesh::vtu`].
///
/// The file is one piece in the order of the ids, so only its cell array `rank` depends on the partition.
/// It also has the input ids, as `node_id` and `cell_id`. Arrays of two components get a third that
/// is zero, and the first array of three is the active vector.
#[derive(Debug)]
#[must_use = "nothing is written until `write` is called"]
pub struct Vtu<'a> {
    mesh: &'a Mesh,
    point_data: Vec<Field<'a>>,
    cell_data: Vec<Field<'a>>,
}

#[derive(Debug)]
struct Field<'a> {
    name: String,
    components: usize,
    values: &'a [f64],
}

impl<'a> Vtu<'a> {
    pub(super) fn new(mesh: &'a Mesh) -> Self {
        Self {
            mesh,
            point_data: Vec::new(),
            cell_data: Vec::new(),
        }
    }

    /// Adds `components` values for each local node, one node after another. The values of a shared
    /// node are taken from its owner.
    pub fn point_data(mut self, name: &str, components: usize, values: &'a [f64]) -> Self {
        self.point_data.push(Field {
            name: name.to_owned(),
            components,
            values,
        });
        self
    }

    /// Adds `components` values for each local cell, through the blocks in their order.
    pub fn cell_data(mut self, name: &str, components: usize, values: &'a [f64]) -> Self {
        self.cell_data.push(Field {
            name: name.to_owned(),
            components,
            values,
        });
        self
    }

    /// Fails if rank 0 could not create this file now, so that a long solve need not be wasted. It
    /// changes no file.
    ///
    /// Collective.
    pub fn check_writable(comm: &Comm, path: impl AsRef<Path>) -> Result<()> {
        create_on_root(comm, path.as_ref()).map(drop)
    }

    /// Writes the file from rank 0. It appears whole or not at all, and an earlier file of that
    /// name survives a failure. All ranks must have added the same arrays.
    ///
    /// Collective.
    pub fn write(self, path: impl AsRef<Path>) -> Result<()> {
        let comm = self.mesh.comm();
        self.check_arrays()?;
        let file = create_on_root(comm, path.as_ref())?;
        let grid = self.gather()?;
        let written = file.map_or(Ok(()), |file| file.write(|out| grid.write(out)));
        comm.agree(written.map_err(Into::into))
    }

    fn check_arrays(&self) -> Result<()> {
        let comm = self.mesh.comm();
        let own = [&self.point_data, &self.cell_data].map(|fields| {
            fields
                .iter()
                .map(|field| (field.name.clone(), field.components))
                .collect::<Vec<_>>()
        });
        let of_root = comm.broadcast_serialized((comm.rank() == 0).then_some(&own), 0)?;
        let check = || {
            if own != of_root {
                let rank = comm.rank();
                return Err(MeshError::invalid(format!(
                    "ranks 0 and {rank} add different arrays to the output"
                )));
            }
            let cell_count = self.mesh.blocks().iter().map(CellBlock::len).sum();
            check_fields(
                &self.point_data,
                "point",
                self.mesh.coordinates().len(),
                &[NODE_ID],
            )?;
            check_fields(&self.cell_data, "cell", cell_count, &[CELL_ID, RANK])
        };
        comm.agree(check().map_err(Into::into))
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

impl Field<'_> {
    fn to_array(&self, values: Vec<f64>) -> Array {
        match self.components {
            2 => Array::new(
                &self.name,
                3,
                values
                    .chunks_exact(2)
                    .flat_map(|v| [v[0], v[1], 0.0])
                    .collect(),
            ),
            components => Array::new(&self.name, components, values),
        }
    }
}

fn create_on_root<'a>(comm: &Comm, path: &'a Path) -> Result<Option<WholeFile<'a>>> {
    let create = || match path.extension() {
        // ParaView goes by the extension, and a slip here could replace the input mesh.
        Some(extension) if extension.eq_ignore_ascii_case("vtu") => WholeFile::create(path),
        _ => Err(MeshError::Write {
            path: path.display().to_string(),
            cause: "its name must end in .vtu".into(),
        }),
    };
    let file = (comm.rank() == 0).then(create).transpose();
    comm.agree(file.map_err(Into::into))
}

fn check_fields(
    fields: &[Field],
    kind: &str,
    count: usize,
    reserved: &[&str],
) -> Result<(), MeshError> {
    for (
        position,
        Field {
            name,
            components,
            values,
        },
    ) in fields.iter().enumerate()
    {
        let array = format!("the {kind} array {name:?}");
        if name.is_empty() || *components == 0 {
            return Err(MeshError::invalid(format!(
                "{array} needs a name and at least one component"
            )));
        }
        if reserved.contains(&name.as_str())
            || fields[..position].iter().any(|other| other.name == *name)
        {
            return Err(MeshError::invalid(format!(
                "{array} is in the output already"
            )));
        }
        let expected = count.saturating_mul(*components);
        if values.len() != expected {
            return Err(MeshError::WrongLength {
                array,
                expected,
                found: values.len(),
            });
        }
    }
    Ok(())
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
