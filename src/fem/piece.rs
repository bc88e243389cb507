//! This rank's elements of one type in a region.

use std::sync::Arc;

use super::names::Names;
use super::region::Place;
use crate::Result;
use crate::error::ModelError;
use crate::mesh::{CellType, Mesh};

#[derive(Clone, Debug)]
pub(super) struct Piece {
    mesh: Mesh,
    pub place: Place,
    pub cell_type: CellType,
    /// Among the place's blocks.
    pub block: usize,
    /// The elements' positions in the block, unless they are all of it.
    subset: Option<Arc<[u32]>>,
    pub connectivity: Arc<[u32]>,
}

impl Piece {
    /// One for each type that the place may have, also where this rank has no such element.
    ///
    /// The global region is a single point, on the one rank that `hosts_globals`.
    pub fn all_of(place: &Place, mesh: &Mesh, hosts_globals: bool) -> Result<Vec<Self>> {
        if *place == Place::Global {
            let nodes = vec![0; usize::from(hosts_globals)];
            return Ok(vec![Self::whole(
                mesh,
                place,
                0,
                CellType::Point1,
                nodes.into(),
            )]);
        }
        if let Some(group) = place.group(mesh)?.filter(|_| place.is_contact()) {
            let owned = group
                .nodes()
                .iter()
                .copied()
                .filter(|&node| (node as usize) < mesh.owned_node_count());
            return Ok(vec![Self::whole(
                mesh,
                place,
                0,
                CellType::Point1,
                owned.collect(),
            )]);
        }
        let of_cells = place.group(mesh)?.filter(|group| group.dim() == mesh.dim());
        let pieces = place
            .blocks(mesh)?
            .iter()
            .enumerate()
            .map(
                |(index, block)| match of_cells.map(|group| group.cells(index)) {
                    Some(cells) if cells.len() < block.len() => {
                        Self::of_cells(mesh, place, index, cells.into())
                    }
                    _ => Self::whole(
                        mesh,
                        place,
                        index,
                        block.cell_type(),
                        Arc::clone(block.connectivity()),
                    ),
                },
            );
        Ok(pieces.collect())
    }

    /// The cells at these ascending positions in a block of the mesh.
    pub fn of_cells(mesh: &Mesh, place: &Place, block: usize, positions: Arc<[u32]>) -> Self {
        let cells = &mesh.blocks()[block];
        let all = Self::whole(
            mesh,
            place,
            block,
            cells.cell_type(),
            Arc::clone(cells.connectivity()),
        );
        Self {
            connectivity: positions
                .iter()
                .flat_map(|&cell| all.nodes(cell))
                .copied()
                .collect(),
            subset: Some(positions),
            ..all
        }
    }

    fn whole(
        mesh: &Mesh,
        place: &Place,
        block: usize,
        cell_type: CellType,
        connectivity: Arc<[u32]>,
    ) -> Self {
        Self {
            mesh: mesh.clone(),
            place: place.clone(),
            cell_type,
            block,
            subset: None,
            connectivity,
        }
    }

    pub fn len(&self) -> usize {
        self.connectivity.len() / self.cell_type.node_count()
    }

    /// The numbers of all these elements.
    pub fn all(&self) -> Vec<u32> {
        (0..self.len() as u32).collect()
    }

    pub fn nodes(&self, cell: u32) -> &[u32] {
        let count = self.cell_type.node_count();
        &self.connectivity[cell as usize * count..][..count]
    }

    pub fn first_position(&self, cell: u32) -> [f64; 3] {
        self.mesh.coordinates()[self.nodes(cell)[0] as usize]
    }

    /// An element's position in its block.
    pub fn position(&self, cell: u32) -> usize {
        self.subset
            .as_ref()
            .map_or(cell, |subset| subset[cell as usize]) as usize
    }

    /// A cell's position among all of this rank's, block after block.
    pub fn position_in_mesh(&self, cell: u32) -> usize {
        let earlier = self.mesh.blocks()[..self.block]
            .iter()
            .map(|block| block.len());
        earlier.sum::<usize>() + self.position(cell)
    }

    /// The element's id in the input, or 0 for the global region. A contact's points go by their nodes.
    pub fn id(&self, cell: u32) -> u64 {
        if self.place.is_contact() {
            return self.mesh.node_ids()[self.nodes(cell)[0] as usize];
        }
        let blocks = match self.is_of_cells() {
            true => self.mesh.blocks(),
            false => self.place.blocks(&self.mesh).unwrap_or_default(),
        };
        blocks
            .get(self.block)
            .map_or(0, |block| block.ids()[self.position(cell)])
    }

    pub fn is_of_cells(&self) -> bool {
        self.cell_type.dim() == self.mesh.dim()
    }

    /// The number that each of these elements has in another piece, unless that lacks one.
    pub fn numbers_in(&self, other: &Self) -> Option<Vec<u32>> {
        let is_same_block = self.block == other.block
            && self.cell_type == other.cell_type
            && (self.place == other.place || self.is_of_cells());
        let number = |cell| {
            let position = is_same_block.then(|| self.position(cell) as u32)?;
            let Some(subset) = &other.subset else {
                return Some(position);
            };
            subset.binary_search(&position).ok().map(|at| at as u32)
        };
        (0..self.len() as u32).map(number).collect()
    }

    /// Fails unless the fields exist at all nodes of these elements.
    pub fn check_has(&self, fields: &[usize], names: &Names) -> Result<()> {
        for info in fields.iter().map(|&field| &names.fields[field]) {
            if let Place::Group(_) = info.place {
                let exists = info.place.node_flags(&self.mesh)?;
                if !self.connectivity.iter().all(|&node| exists[node as usize]) {
                    let what = format!("field \"{}\"", info.name);
                    return Err(self.outside(what, &info.place));
                }
            }
        }
        Ok(())
    }

    pub fn outside(&self, what: String, home: &Place) -> crate::Error {
        let (home, region) = (home.to_string(), self.place.to_string());
        ModelError::Outside { what, home, region }.into()
    }
}
