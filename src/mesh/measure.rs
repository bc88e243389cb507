//! The size of a mesh.

use nalgebra::{Matrix3, Vector3};

use super::catalogue::global_bounds;
use super::{CellBlock, CellType, Mesh};
use crate::Result;
use crate::comm::Op;

impl Mesh {
    /// The total length, area or volume of the cells, curved as their nodes say. Collective.
    pub fn measure(&self) -> Result<f64> {
        let own = self.blocks().iter().map(|block| self.measure_of(block));
        self.comm().all_reduce_value(own.sum::<f64>(), Op::Sum)
    }

    /// The lowest and the highest corner of the box around all nodes. Collective.
    pub fn bounding_box(&self) -> Result<[[f64; 3]; 2]> {
        global_bounds(self.comm(), self.coordinates().iter().copied())
    }

    fn measure_of(&self, block: &CellBlock) -> f64 {
        let cell_type = block.cell_type();
        let rule = rule(cell_type, self.dim() < self.space_dim()).into_iter();
        let rule: Vec<_> = rule
            .map(|(xi, weight)| (cell_type.shape_gradients(xi), weight))
            .collect();
        let position = |node: u32| Vector3::from(self.coordinates()[node as usize]);
        let density = |nodes: &[u32], gradients: &[[f64; 3]]| {
            // Far from the origin, differences keep more digits.
            let offsets = nodes
                .iter()
                .map(|&node| position(node) - position(nodes[0]));
            let terms = offsets
                .zip(gradients)
                .map(|(x, &slope)| x * Vector3::from(slope).transpose());
            let tangents: Matrix3<f64> = terms.sum();
            match cell_type.dim() {
                1 => tangents.column(0).norm(),
                2 => tangents.column(0).cross(&tangents.column(1)).norm(),
                _ => tangents.determinant().abs(),
            }
        };
        let of_cell = |nodes| {
            rule.iter()
                .map(|(gradients, weight)| weight * density(nodes, gradients))
                .sum::<f64>()
        };
        block.cells().map(of_cell).sum()
    }
}

/// Gauss points, collapsed onto simplices. Three in each direction integrate any Jacobian exactly,
/// but that of an embedded cell is a square root, and takes many.
fn rule(cell_type: CellType, is_embedded: bool) -> Vec<([f64; 3], f64)> {
    let (dim, simplex_dim) = (cell_type.dim(), cell_type.simplex_dim());
    if cell_type.node_count() == dim + 1 {
        return vec![([0.0; 3], [2.0, 0.5, 1.0 / 6.0][dim - 1])];
    }
    let intervals = if is_embedded { [32, 8][dim - 1] } else { 1 };
    let gauss = [(-0.6_f64.sqrt(), 5.0), (0.0, 8.0), (0.6_f64.sqrt(), 5.0)];
    let step = 1.0 / f64::from(intervals);
    let on_unit_line = |interval| {
        gauss.map(|(x, w)| {
            (
                (f64::from(interval) + (x + 1.0) / 2.0) * step,
                w / 18.0 * step,
            )
        })
    };
    let line: Vec<_> = (0..intervals).flat_map(on_unit_line).collect();
    (0..dim).fold(vec![([0.0; 3], 1.0)], |rule, axis| {
        let extend = |(xi, weight): ([f64; 3], f64)| {
            let (start, length) = if axis < simplex_dim {
                (0.0, 1.0 - xi.iter().sum::<f64>())
            } else {
                (-1.0, 2.0)
            };
            line.iter().map(move |&(x, w)| {
                let mut xi = xi;
                xi[axis] = start + length * x;
                (xi, weight * w * length)
            })
        };
        rule.into_iter().flat_map(extend).collect()
    })
}
