//! Output for ParaView: one file, a piece for each rank, or a series in time.

mod folder;
mod gathered;
mod index;
mod pieces;
mod series;
mod xml;

pub use series::Series;

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::xml::{Array, GHOST_TYPE, GLOBAL_IDS};
use super::whole_file::{WholeFile, failure};
use super::{CellBlock, Mesh};
use crate::Result;
use crate::comm::Comm;
use crate::error::{IoError, MeshError};

const NODE_ID: &str = "node_id";
const CELL_ID: &str = "cell_id";
const RANK: &str = "rank";

/// A compressed `.vtu` or `.pvtu` file in the making, started by [`Mesh::vtu`].
///
/// Beside your arrays it has the input ids, as `node_id` and `cell_id`, and each cell's `rank`.
/// Arrays of two components get a third that is zero, and the first array of three is the active
/// vector. A control character that XML cannot carry appears in a name as its picture, such as ␀.
///
/// ```
/// use halofem::mesh::{CellType, Mesh};
///
/// let mesh = Mesh::grid(&halofem::comm::Comm::serial(), CellType::Quad4, &[2, 2], &[1.0, 1.0])?;
/// let heights = Vec::from_iter(mesh.coordinates().iter().map(|[_, y, _]| *y));
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("square.vtu");
/// mesh.vtu().point_data("height", 1, &heights).write(&path)?;
/// assert!(Mesh::read(mesh.comm(), &path)?.point_data().iter().any(|array| array.name() == "height"));
/// # Ok::<(), halofem::Error>(())
/// ```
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

    /// Fails if this file could not be written now, so that a long solve need not be wasted. It
    /// changes no file.
    ///
    /// Collective.
    pub fn check_writable(comm: &Comm, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        match from_root(comm, || Format::of(path))? {
            Format::Gathered => on_root(comm, || WholeFile::create(path)).map(drop),
            Format::Pieces => pieces::check_writable(comm, path),
        }
    }

    /// Writes the file that rank 0 names. It appears whole or not at all, and an earlier file of
    /// that name survives a failure. All ranks must have added the same arrays.
    ///
    /// | Extension, in any letter case | Result |
    /// |---|---|
    /// | `.vtu` | One piece from rank 0, in the order of the ids. Only `rank` depends on the partition. |
    /// | `.pvtu` | An index, and a piece from each rank in a folder `NAME-pieces-N` beside it. Nothing is gathered, and all ranks must see that folder. |
    ///
    /// Collective.
    pub fn write(self, path: impl AsRef<Path>) -> Result<()> {
        let (comm, path) = (self.mesh.comm(), path.as_ref());
        self.check_arrays()?;
        match from_root(comm, || Format::of(path))? {
            Format::Gathered => self.write_gathered(path),
            Format::Pieces => self.write_pieces(path),
        }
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
                &[NODE_ID, GLOBAL_IDS, GHOST_TYPE],
            )?;
            check_fields(
                &self.cell_data,
                "cell",
                cell_count,
                &[CELL_ID, RANK, GHOST_TYPE],
            )
        };
        comm.agree(check().map_err(Into::into))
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Format {
    Gathered,
    Pieces,
}

impl Format {
    /// ParaView goes by the extension, and a slip here could replace the input mesh.
    fn of(path: &Path) -> Result<Self, MeshError> {
        [Self::Gathered, Self::Pieces]
            .into_iter()
            .find(|format| has_extension(path, format.extension()))
            .ok_or_else(|| {
                failure(
                    path,
                    IoError::bad_path("its name must end in .vtu or .pvtu"),
                )
            })
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Gathered => "vtu",
            Self::Pieces => "pvtu",
        }
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Runs `job` on rank 0, which keeps the value and shares the error. Collective.
fn on_root<T>(comm: &Comm, job: impl FnOnce() -> Result<T, MeshError>) -> Result<Option<T>> {
    let outcome = (comm.rank() == 0).then(job).transpose();
    comm.agree(outcome.map_err(Into::into))
}

/// Runs `job` on rank 0, which shares the value or the error. Collective.
fn from_root<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    job: impl FnOnce() -> Result<T, MeshError>,
) -> Result<T> {
    let outcome = (comm.rank() == 0).then(job);
    Ok(comm.broadcast_serialized(outcome.as_ref(), 0)??)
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
        let reads_alike = |other: &Field| xml::escape(&other.name) == xml::escape(name);
        if reserved.contains(&name.as_str()) || fields[..position].iter().any(reads_alike) {
            return Err(MeshError::invalid(format!(
                "{array} is in the output already"
            )));
        }
        let expected = count.saturating_mul(*components);
        if values.len() != expected {
            return Err(MeshError::Length {
                what: array,
                expected,
                found: values.len(),
            });
        }
    }
    Ok(())
}
