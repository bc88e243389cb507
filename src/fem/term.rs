//! A formula on the cells of one type, with its derivatives as tapes.

use std::sync::Arc;

use super::field::Names;
use super::kernel::{Cells, Channel, Program, SIMPLEX_EDGES};
use super::model::{Formula, Region};
use super::quadrature::Rule;
use crate::Result;
use crate::expr::{Function, Scalar, directional, gradient, hessian};
use crate::mesh::{CellBlock, CellType, Mesh};
use crate::plan::{Elements, FieldLayout};

/// The cells of one block of the mesh on which a formula holds.
#[derive(Debug)]
pub(super) struct Support {
    pub block: usize,
    /// Their positions in the block, unless they are all of it.
    subset: Option<Vec<u32>>,
    /// The fields that the formula uses.
    pub fields: Vec<usize>,
    pub cells: Cells,
}

impl Support {
    /// One for each block of the mesh, also where this rank has no such cell.
    pub fn of(
        formula: &Formula,
        mesh: &Mesh,
        names: &Names,
        layouts: &[FieldLayout],
    ) -> Result<Vec<Self>> {
        let (function, dim) = (&formula.function, names.dim);
        let is_used =
            |channel| (0..=dim).any(|offset| function.uses_input(names.input(channel) + offset));
        let fields: Vec<_> = (0..names.fields.len())
            .filter(|&field| names.fields[field].channels.clone().any(is_used))
            .collect();
        let group = match &formula.region {
            Region::All => None,
            Region::Group(name) => Some(mesh.group(name)?),
        };
        let support = |(index, block): (usize, &CellBlock)| {
            let nodes_each = block.cell_type().node_count();
            let subset = group
                .map(|group| group.cells(index))
                .filter(|cells| cells.len() < block.len());
            let nodes =
                |&cell: &u32| &block.connectivity()[cell as usize * nodes_each..][..nodes_each];
            let connectivity: Arc<[u32]> = subset.map_or_else(
                || Arc::clone(block.connectivity()),
                |cells| cells.iter().flat_map(nodes).copied().collect(),
            );
            let mut channels = Vec::new();
            for &field in &fields {
                let (layout, first_entry) = (layouts[field], channels.len() * nodes_each);
                channels.extend(names.fields[field].channels.clone().enumerate().map(
                    |(component, channel)| Channel {
                        first_unknown: layout.range().start + component,
                        first_entry: first_entry + component,
                        stride: layout.components(),
                        input: names.input(channel),
                    },
                ));
            }
            let cells = Cells {
                mesh: mesh.clone(),
                dim,
                rule: Rule::new(block.cell_type())?,
                is_straight: straight_cells(block.cell_type(), &connectivity, mesh.coordinates()),
                connectivity,
                uses_position: (0..dim).any(|axis| function.uses_input(axis)),
                uses_projector: names.uses_projector(function),
                uses_values: channels
                    .iter()
                    .any(|channel| function.uses_input(channel.input)),
                input_count: names.input_count(),
                channels,
            };
            Ok(Self {
                block: index,
                subset: subset.map(Vec::from),
                fields: fields.clone(),
                cells,
            })
        };
        mesh.blocks().iter().enumerate().map(support).collect()
    }

    /// The numbers of all these cells.
    pub fn all(&self) -> Vec<u32> {
        (0..(self.cells.connectivity.len() / self.cells.rule.cell_type.node_count()) as u32)
            .collect()
    }

    /// The position in the mesh's block of one of these cells.
    pub fn position(&self, cell: u32) -> usize {
        self.subset
            .as_ref()
            .map_or(cell, |subset| subset[cell as usize]) as usize
    }

    /// The cells as a plan sees them. The formula must use a field.
    pub fn elements(&self, layouts: &[FieldLayout]) -> Elements {
        let (nodes_each, nodes) = (self.cells.rule.cell_type.node_count(), || {
            Arc::clone(&self.cells.connectivity)
        });
        let first = Elements::new(layouts[self.fields[0]], nodes_each, nodes());
        self.fields[1..].iter().fold(first, |elements, &field| {
            elements.and(layouts[field], nodes_each, nodes())
        })
    }
}

/// Which quadratic simplices are affine to rounding, as most are away from curved boundaries.
fn straight_cells(
    cell_type: CellType,
    connectivity: &[u32],
    coordinates: &[[f64; 3]],
) -> Vec<bool> {
    if !matches!(cell_type, CellType::Tri6 | CellType::Tet10) {
        return Vec::new();
    }
    let is_straight = |nodes: &[u32]| {
        nodes[cell_type.dim() + 1..]
            .iter()
            .zip(SIMPLEX_EDGES)
            .all(|(&middle, [first, second])| {
                let [middle, first, second] =
                    [middle, nodes[first], nodes[second]].map(|node| coordinates[node as usize]);
                let size = first
                    .iter()
                    .chain(&second)
                    .fold(0.0, |size, x| x.abs().max(size));
                (0..3).all(|axis| {
                    (first[axis] + second[axis] - 2.0 * middle[axis]).abs()
                        <= 8.0 * f64::EPSILON * size
                })
            })
    };
    connectivity
        .chunks_exact(cell_type.node_count())
        .map(is_straight)
        .collect()
}

/// An energy on one support. The programs' outputs are as the kernels describe them.
#[derive(Debug)]
pub(super) struct Term {
    pub support: Support,
    pub density: Program,
    pub residual: Program,
    pub product: Program,
    pub hessian: Program,
}

impl Term {
    pub fn new(density: &Function, support: Support) -> Result<Self> {
        let (cells, count) = (&support.cells, support.cells.input_count);
        let variables = |shift: usize| -> Vec<_> {
            let inputs = cells
                .channels
                .iter()
                .flat_map(|channel| channel.input..=channel.input + cells.dim);
            inputs.map(|input| Scalar::input(input + shift)).collect()
        };
        let derive = |inputs, outputs: &dyn Fn(Scalar, &[Scalar]) -> Vec<Scalar>| {
            Program::new(
                &density.derive(|density| outputs(density[0], &variables(0)))?,
                inputs,
            )
        };
        Ok(Self {
            density: Program::new(density, count)?,
            residual: derive(count, &|density, x| {
                [gradient(density, x), vec![density]].concat()
            })?,
            product: derive(2 * count, &|density, x| {
                [
                    directional(&gradient(density, x), x, &variables(count)),
                    vec![density],
                ]
                .concat()
            })?,
            hessian: derive(count, &hessian)?,
            support,
        })
    }
}
