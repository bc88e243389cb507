//! A `.pvtu` file: every rank writes its own piece, and rank 0 an index of them.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::folder::{Folders, NewFolder, remove_file};
use super::xml::{Array, GHOST_TYPE, Grid};
use super::{CELL_ID, Field, NODE_ID, RANK, Vtu, index, on_root};
use crate::Result;
use crate::comm::Comm;
use crate::error::IoError;
use crate::mesh::whole_file::{WholeFile, failure, sync_folder};
use crate::plan::{ExchangePlan, Layout, Plan};

const KIND: &str = "pieces";

/// The flag in [`GHOST_TYPE`] of a node that another piece owns.
const DUPLICATE_POINT: u8 = 1;

impl Vtu<'_> {
    /// Collective.
    pub(super) fn write_pieces(&self, path: &Path) -> Result<()> {
        let comm = self.mesh.comm();
        let grid = self.piece()?;
        let staged = stage(comm, path, |out| grid.write(out))?;
        let publish = |(index, folder): (WholeFile, NewFolder)| {
            let earlier = sources(path);
            let new = format!("{}/", folder.name);
            let current = (0..comm.size()).map(|rank| new.clone() + &piece_name(rank));
            sync_folder(&folder.path);
            index.write(|out| grid.write_index(out, current))?;
            folder.keep();
            // The earlier index names the new folder if its own had been deleted.
            let stale = earlier.iter().filter(|source| !source.starts_with(&new));
            Folders::of(path, KIND).remove(stale.map(String::as_str), remove_file);
            Ok(())
        };
        comm.agree(staged.map_or(Ok(()), publish))
    }

    /// This rank's cells and the nodes that they use, with the owners' values. Collective.
    fn piece(&self) -> Result<Grid> {
        let (mesh, comm) = (self.mesh, self.mesh.comm());
        let blocks = || mesh.blocks().iter();
        let connectivity: Vec<i64> = blocks()
            .flat_map(|block| block.connectivity().iter().map(|&node| node.into()))
            .collect();
        let owned = mesh.owned_node_count();
        let used = connectivity
            .iter()
            .map(|&node| node as usize + 1)
            .fold(owned, usize::max);

        let node_ids = &mesh.node_ids()[..used];
        let is_owned: Vec<_> = (0..used).map(|node| node < owned).collect();
        let layout = Layout::builder(comm, node_ids)
            .owned(&is_owned)
            .field(1)
            .build()?;
        let plan = ExchangePlan::new(&layout, None)?;
        let mut point_data = Vec::new();
        for field in &self.point_data {
            point_data.push(field.to_array(owners_values(&plan, field)?));
        }
        let global_ids = layout.local_to_global().flatten().map(|id| id as i64);
        let ghost_type = is_owned
            .iter()
            .map(|&own| if own { 0 } else { DUPLICATE_POINT });
        point_data.extend([
            Array::new(NODE_ID, 1, node_ids.to_vec()),
            Array::global_ids(global_ids.collect()),
            Array::new(GHOST_TYPE, 1, ghost_type.collect()),
        ]);

        let cell_ids: Vec<u64> = blocks().flat_map(|block| block.ids()).copied().collect();
        let cell_data = (self.cell_data.iter())
            .map(|field| field.to_array(field.values.to_vec()))
            .chain([
                Array::new(RANK, 1, vec![comm.rank() as i32; cell_ids.len()]),
                Array::new(CELL_ID, 1, cell_ids),
            ]);
        let mut rest = &connectivity[..];
        let cells = blocks()
            .flat_map(|block| std::iter::repeat_n(block.cell_type(), block.len()))
            .map(|cell_type| {
                let nodes;
                (nodes, rest) = rest.split_at(cell_type.node_count());
                (cell_type, nodes)
            });
        let points = mesh.coordinates()[..used].as_flattened().to_vec();
        Ok(Grid::new(points, cells, point_data, cell_data.collect()))
    }
}

/// The rows of the plan's nodes, each as its owner has it. Collective.
fn owners_values(plan: &ExchangePlan, field: &Field) -> Result<Vec<f64>> {
    let width = field.components;
    let mut rows = field.values[..plan.local_len() * width].to_vec();
    let mut owned = vec![0.0; plan.owned_len()];
    for component in 0..width {
        let mut column: Vec<_> = rows.chunks_exact(width).map(|row| row[component]).collect();
        plan.take_owned(&column, &mut owned)?;
        plan.scatter_forward(&owned, &mut column)?;
        for (row, value) in rows.chunks_exact_mut(width).zip(column) {
            row[component] = value;
        }
    }
    Ok(rows)
}

/// Collective.
pub(super) fn check_writable(comm: &Comm, path: &Path) -> Result<()> {
    stage(comm, path, |_| Ok(())).map(drop)
}

/// Removes an index and its pieces.
pub(super) fn remove(path: &Path) {
    let sources = sources(path);
    remove_file(path);
    Folders::of(path, KIND).remove(sources.iter().map(String::as_str), remove_file);
}

/// Has every rank write its piece into a new folder. Rank 0 gets that folder and the index to be,
/// both of which vanish when they are dropped. Collective.
fn stage<'a>(
    comm: &Comm,
    path: &'a Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<Option<(WholeFile<'a>, NewFolder)>> {
    let staged = on_root(comm, || {
        Ok((
            WholeFile::create_index(path)?,
            Folders::of(path, KIND).create()?,
        ))
    })?;
    let of_root = (staged.as_ref()).map(|(_, folder)| [path, &folder.path].map(OsString::from));
    let [path, folder] = comm.broadcast_serialized(of_root.as_ref(), 0)?;
    let write = || {
        let file = File::create_new(Path::new(&folder).join(piece_name(comm.rank())))?;
        let mut writer = BufWriter::new(file);
        contents(&mut writer)?;
        writer.into_inner()?.sync_all()
    };
    comm.agree(write().map_err(|cause| {
        let cause = IoError::of_part(&format!("the piece of rank {}", comm.rank()), cause);
        failure(path.as_ref(), cause).into()
    }))?;
    Ok(staged)
}

fn piece_name(rank: usize) -> String {
    format!("{rank}.vtu")
}

/// The pieces that an index lists, as far as it can be read.
fn sources(path: &Path) -> Vec<String> {
    let mut sources = Vec::new();
    let _ = index::read(path, "PUnstructuredGrid", ("Piece", ["Source"]), |source| {
        sources.extend(source);
        Ok(())
    });
    sources
}
