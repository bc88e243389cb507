//! Generated lines, rectangles and boxes.

use super::data::check_count;
use super::{CellType, MeshData};
use crate::Result;
use crate::error::MeshError;

pub(super) const SIDES: [[&str; 2]; 3] = [["xmin", "xmax"], ["ymin", "ymax"], ["zmin", "zmax"]];

impl MeshData {
    /// A line, rectangle or box from the origin to `lengths`, cut into `divisions` boxes along each
    /// axis. Both have one entry for each dimension of `cell_type`.
    ///
    /// A box is one cell, or two triangles or wedges, or six tetrahedra, about its diagonal from
    /// the lowest corner to the highest. The groups are `"all"` for the cells and `"xmin"`,
    /// `"xmax"`, `"ymin"` and so on for the sides. Input ids count from 0, with x running fastest.
    pub fn grid(cell_type: CellType, divisions: &[usize], lengths: &[f64]) -> Result<Self> {
        let dim = cell_type.dim();
        let lattice = Lattice::new(cell_type, divisions, lengths)?;
        let cells = cells_of_unit_box(cell_type);
        let box_count: usize = divisions.iter().product();
        check_count(box_count.saturating_mul(cells.len()), "cells")?;

        let offsets: Vec<u32> = cells
            .iter()
            .flat_map(|corners| lattice.offsets(cell_type, corners))
            .collect();
        let connectivity = lattice.repeat(&offsets, lattice.boxes.map(|count| 0..count));
        let mut mesh = Self::new(lattice.coordinates(lengths))
            .with_cells(cell_type, &connectivity)?
            .with_cell_group("all", 0..box_count * cells.len())?;

        for (axis, names) in SIDES.iter().enumerate().take(dim) {
            for (side, name) in names.iter().enumerate() {
                let mut boxes = lattice.boxes.map(|count| 0..count);
                let layer = side * (divisions[axis] - 1);
                boxes[axis] = layer..layer + 1;
                for corners in facets_on_side(cell_type, &cells, axis, side) {
                    let facet_type = cell_type.facet_type(corners.len());
                    let facets =
                        lattice.repeat(&lattice.offsets(facet_type, &corners), boxes.clone());
                    mesh = mesh.with_facet_group(name, facet_type, &facets)?;
                }
            }
        }
        Ok(mesh)
    }
}

pub(super) fn check_sizes(
    cell_type: CellType,
    divisions: &[usize],
    lengths: &[f64],
) -> Result<(), MeshError> {
    let dim = cell_type.dim();
    if dim == 0 {
        return Err(MeshError::invalid("a grid cannot be made of points"));
    }
    let is_positive = |length: &f64| length.is_finite() && *length > 0.0;
    if divisions.len() != dim
        || lengths.len() != dim
        || divisions.contains(&0)
        || !lengths.iter().all(is_positive)
    {
        return Err(MeshError::invalid(format!(
            "a grid of {cell_type} needs {dim} positive divisions and lengths, not {divisions:?} and {lengths:?}"
        )));
    }
    Ok(())
}

/// A corner of the unit box: bit k is its k-th coordinate.
type Corner = usize;

/// The corners of the positively oriented cells that fill the unit box.
#[rustfmt::skip]
fn cells_of_unit_box(cell_type: CellType) -> Vec<&'static [Corner]> {
    use CellType::*;
    match cell_type {
        Point1 => vec![],
        Line2 | Line3 => vec![&[0, 1]],
        Tri3 | Tri6 => vec![&[0, 1, 3], &[0, 3, 2]],
        Quad4 | Quad8 | Quad9 => vec![&[0, 1, 3, 2]],
        Tet4 | Tet10 => vec![
            &[0, 1, 3, 7], &[0, 3, 2, 7], &[0, 2, 6, 7], &[0, 6, 4, 7], &[0, 4, 5, 7], &[0, 5, 1, 7],
        ],
        Hex8 | Hex20 | Hex27 => vec![&[0, 1, 3, 2, 4, 5, 7, 6]],
        Wedge6 => vec![&[0, 1, 3, 4, 5, 7], &[0, 3, 2, 4, 7, 6]],
    }
}

fn facets_on_side(
    cell_type: CellType,
    cells: &[&[Corner]],
    axis: usize,
    side: usize,
) -> Vec<Vec<Corner>> {
    cells
        .iter()
        .flat_map(|cell| {
            cell_type
                .facets()
                .iter()
                .map(|places| places.iter().map(|&k| cell[k]).collect())
        })
        .filter(|corners: &Vec<Corner>| corners.iter().all(|corner| corner >> axis & 1 == side))
        .collect()
}

/// The points on which nodes can lie. Serendipity cells leave some unused.
struct Lattice {
    order: usize,
    boxes: [usize; 3],
    points: [usize; 3],
}

impl Lattice {
    fn new(cell_type: CellType, divisions: &[usize], lengths: &[f64]) -> Result<Self, MeshError> {
        check_sizes(cell_type, divisions, lengths)?;
        let order = cell_type.order();
        let boxes = [0, 1, 2].map(|axis| divisions.get(axis).copied().unwrap_or(1));
        let points = [0, 1, 2].map(|axis| {
            divisions
                .get(axis)
                .map_or(1, |n| n.saturating_mul(order).saturating_add(1))
        });
        check_count(points.into_iter().fold(1, usize::saturating_mul), "nodes")?;
        Ok(Self {
            order,
            boxes,
            points,
        })
    }

    fn number(&self, [i, j, k]: [usize; 3]) -> u32 {
        (i + self.points[0] * (j + self.points[1] * k)) as u32
    }

    fn coordinates(&self, lengths: &[f64]) -> Vec<[f64; 3]> {
        let along = |axis: usize, step: usize| {
            lengths.get(axis).map_or(0.0, |length| {
                step as f64 / (self.points[axis] - 1) as f64 * length
            })
        };
        let steps = index_triples(self.points.map(|count| 0..count));
        steps
            .map(|step| [0, 1, 2].map(|axis| along(axis, step[axis])))
            .collect()
    }

    /// The nodes of an element with these corners in the first box.
    fn offsets(&self, cell_type: CellType, corners: &[Corner]) -> Vec<u32> {
        let place = |&xi: &[f64; 3]| {
            let weights = cell_type.linear().shape_values(xi);
            self.number([0, 1, 2].map(|axis| {
                let terms = weights
                    .iter()
                    .zip(corners)
                    .map(|(w, corner)| w * (corner >> axis & 1) as f64);
                (terms.sum::<f64>() * self.order as f64).round() as usize
            }))
        };
        cell_type.reference_nodes().iter().map(place).collect()
    }

    /// The same nodes in each of these boxes.
    fn repeat(&self, offsets: &[u32], boxes: [std::ops::Range<usize>; 3]) -> Vec<u32> {
        let mut nodes =
            Vec::with_capacity(offsets.len() * boxes.iter().map(|r| r.len()).product::<usize>());
        index_triples(boxes).for_each(|place| {
            let first = self.number(place.map(|step| step * self.order));
            nodes.extend(offsets.iter().map(|offset| first + offset));
        });
        nodes
    }
}

pub(super) fn index_triples(
    [x, y, z]: [std::ops::Range<usize>; 3],
) -> impl Iterator<Item = [usize; 3]> {
    z.flat_map(move |k| y.clone().map(move |j| (j, k)))
        .flat_map(move |(j, k)| x.clone().map(move |i| [i, j, k]))
}
