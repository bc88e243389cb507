//! Checks and orients the cells of a whole mesh, whatever its source.

use super::data::check_count;
use super::facets::for_each_shared_facet;
use super::id_index::IdIndex;
use super::jacobian::{JacobianProbe, Verdict};
use super::{CellType, MeshData};
use crate::error::MeshError;

/// Heights that differ by less than this fraction of the mesh's extent are one plane.
const PLANAR: f64 = 1e-12;

/// An error, and the position of the cell to blame, which a reader can turn into a line.
pub(super) struct Defect {
    pub cell: Option<usize>,
    pub error: MeshError,
}

impl From<MeshError> for Defect {
    fn from(error: MeshError) -> Self {
        Self { cell: None, error }
    }
}

impl MeshData {
    pub(super) fn check_and_orient(&mut self) -> Result<(), Defect> {
        if self.is_checked {
            return Ok(());
        }
        if self.cell_count() == 0 {
            return Err(MeshError::NoCells.into());
        }
        let is_used = self.used_nodes();
        self.check_and_orient_in(self.space_dim(&is_used), &is_used)?;
        self.is_checked = true;
        Ok(())
    }

    /// For a whole mesh or a part of one, whose space is that of the whole.
    pub(super) fn check_and_orient_in(
        &mut self,
        space_dim: usize,
        is_used: &[bool],
    ) -> Result<(), Defect> {
        check_count(self.coordinates.len(), "nodes")?;
        for ((x, &node), &is_used) in self.coordinates.iter().zip(&self.node_ids).zip(is_used) {
            if is_used && !x.iter().all(|x| x.is_finite()) {
                return Err(MeshError::NonFiniteCoordinate { node }.into());
            }
        }
        let ids = self.cells().ids();
        IdIndex::new(ids).map_err(|cell| Defect {
            cell: Some(cell),
            error: MeshError::DuplicateCell { cell: ids[cell] },
        })?;

        let mirrored = self.mirrored_cells(space_dim)?;
        self.elements[self.dim()].mirror(&mirrored);
        // A cell that is mirrored among sound ones may have been pushed through its neighbour.
        if !mirrored.is_empty() && mirrored.len() < self.cell_count() {
            self.check_untangled()?;
        }
        Ok(())
    }

    /// Whether each node belongs to a cell.
    pub(super) fn used_nodes(&self) -> Vec<bool> {
        // Bits stay in the fastest cache, which scattered bytes do not.
        let count = self.coordinates.len();
        let mut bits = vec![0_u32; count.div_ceil(32)];
        for &node in self.cells().connectivity() {
            bits[node as usize / 32] |= 1 << (node % 32);
        }
        (0..count)
            .map(|node| bits[node / 32] >> (node % 32) & 1 == 1)
            .collect()
    }

    pub(super) fn space_dim(&self, is_used: &[bool]) -> usize {
        if self.dim() == 3 {
            return 3;
        }
        space_dim(self.dim(), bounds(self.used_coordinates(is_used)))
    }

    pub(super) fn used_coordinates(&self, is_used: &[bool]) -> impl Iterator<Item = [f64; 3]> {
        let nodes = self.coordinates.iter().zip(is_used);
        nodes.filter_map(|(&x, &is_used)| is_used.then_some(x))
    }

    fn mirrored_cells(&self, space_dim: usize) -> Result<Vec<usize>, Defect> {
        let cells = self.cells();
        let mut probes = CellType::ALL.map(|_| None);
        let mut mirrored = Vec::new();
        let screen = super::jacobian::SimplexScreen::new(&self.coordinates, space_dim);
        let mut cell = 0;
        while cell < cells.len() {
            cell += screen.count_sound(&cells.types()[cell..], cells.connectivity_from(cell));
            let Some(&cell_type) = cells.types().get(cell) else {
                break;
            };
            let id = cells.ids()[cell];
            let probe =
                probes[cell_type as usize].get_or_insert_with(|| JacobianProbe::new(cell_type));
            let refuse = |error| {
                Err(Defect {
                    cell: Some(cell),
                    error,
                })
            };
            match probe.judge(cells.nodes(cell), &self.coordinates, space_dim) {
                Verdict::Sound => {}
                Verdict::Mirrored => mirrored.push(cell),
                Verdict::Flat => return refuse(MeshError::DegenerateCell { cell: id }),
                Verdict::Folded => return refuse(MeshError::FoldedCell { cell: id }),
            }
            cell += 1;
        }
        Ok(mirrored)
    }

    fn check_untangled(&self) -> Result<(), Defect> {
        let mut overlap = None;
        for_each_shared_facet(
            self.cells(),
            self.coordinates.len(),
            |pair, on_same_side| {
                if on_same_side {
                    overlap.get_or_insert(pair.map(|cell| cell as usize));
                }
            },
        );
        let Some(pair) = overlap else { return Ok(()) };
        let cells = pair.map(|cell| self.cells().ids()[cell]);
        Err(Defect {
            cell: Some(pair[0]),
            error: MeshError::Tangled { cells },
        })
    }
}

/// Of cells of this dimension within these bounds.
pub(super) fn space_dim(dim: usize, [low, high]: [[f64; 3]; 2]) -> usize {
    let scale = (high[0] - low[0]).max(high[1] - low[1]);
    let rounding = 4.0 * f64::EPSILON * high[2].abs();
    if dim < 3 && high[2] - low[2] <= PLANAR * scale + rounding {
        2
    } else {
        3
    }
}

/// The lowest and the highest corner of the bounding box.
pub(super) fn bounds(points: impl Iterator<Item = [f64; 3]>) -> [[f64; 3]; 2] {
    points.fold(
        [[f64::INFINITY; 3], [f64::NEG_INFINITY; 3]],
        |[low, high], x| {
            [
                [0, 1, 2].map(|k| low[k].min(x[k])),
                [0, 1, 2].map(|k| high[k].max(x[k])),
            ]
        },
    )
}
