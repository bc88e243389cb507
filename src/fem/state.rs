//! The energy and its derivatives for given unknowns.

use std::cell::RefCell;
use std::path::Path;

use super::{Assembler, Field};
use crate::Result;
use crate::plan::Plan;

/// A model with a value for every unknown, ghosts included. [`Assembler::at`] makes one.
///
/// Nothing is remembered from one call to the next.
#[derive(Debug)]
pub struct State<'a> {
    /// Calls change only its scratch space, and run no code of the caller's meanwhile.
    pub(super) assembler: RefCell<&'a mut Assembler>,
}

impl<'a> State<'a> {
    pub(super) fn new(assembler: &'a mut Assembler) -> Self {
        Self {
            assembler: RefCell::new(assembler),
        }
    }

    /// The energy on all ranks. It is an error, which names a cell, if it is not finite. Collective.
    pub fn energy(&self) -> Result<f64> {
        self.assembler.borrow_mut().energy()
    }

    /// Sets an owned vector to the energy's gradient. A cell whose energy is not finite makes its
    /// entries NaN. Collective.
    pub fn residual(&self, residual: &mut [f64]) -> Result<()> {
        self.assembler.borrow_mut().residual(residual)
    }

    /// Sets the matrix values of the assembler's plan to the energy's Hessian. Collective.
    pub fn hessian(&self, values: &mut [f64]) -> Result<()> {
        self.assembler.borrow_mut().hessian(values)
    }

    /// Sets an owned vector to the Hessian times another, without a matrix. Collective.
    pub fn hessian_product(&self, direction: &[f64], product: &mut [f64]) -> Result<()> {
        let assembler = &mut **self.assembler.borrow_mut();
        let scattered = assembler
            .plan
            .scatter_forward(direction, &mut assembler.direction);
        if scattered.is_err() {
            assembler.direction.fill(f64::NAN);
        }
        scattered.and(assembler.product(product))
    }

    /// The energy's gradient, summed over the nodes of a group. At a solution, this is the force
    /// that the constraints there apply to the body. Collective.
    pub fn reaction<F: Field>(&self, field: F, group: &str) -> Result<F::Numbers> {
        let assembler = &mut **self.assembler.borrow_mut();
        let selection = assembler.names.select(field)?;
        assembler.residual(&mut vec![0.0; assembler.plan.owned_len()])?;
        assembler.total_forces()?;
        let Assembler {
            mesh,
            whole,
            forces,
            ..
        } = assembler;
        let (nodes, layout) = (mesh.group(group)?.nodes(), whole.layout());
        let own: Vec<f64> = (selection.components)
            .map(|component| {
                let unknowns = nodes
                    .iter()
                    .map(|&node| layout.fields()[selection.field].index(node, component));
                unknowns
                    .filter(|&unknown| layout.is_owned(unknown))
                    .map(|unknown| forces[unknown as usize])
                    .sum()
            })
            .collect();
        let mut reaction = [bytemuck::Zeroable::zeroed()];
        whole
            .comm()
            .all_reduce(&own, bytemuck::cast_slice_mut::<_, f64>(&mut reaction))
            .run()?;
        Ok(reaction[0])
    }

    /// A field's value at each of this rank's nodes, in the order of
    /// [`Mesh::coordinates`](crate::mesh::Mesh::coordinates).
    pub fn values<F: Field>(&self, field: F) -> Result<Vec<F::Numbers>> {
        let assembler = self.assembler.borrow();
        let selection = assembler.names.select(field)?;
        let layout = assembler.whole.layout().fields()[selection.field];
        let nodes = assembler.unknowns[layout.range()].chunks_exact(layout.components());
        Ok(nodes
            .map(|node| bytemuck::cast_slice(&node[selection.components.clone()])[0])
            .collect())
    }

    /// Writes the mesh, every field, every [output](super::Model::output) and each cell's rank to a
    /// `.vtu` or `.pvtu` file, which appears whole or not at all. Collective.
    pub fn write_vtu(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.assembler.borrow_mut().write_vtu(path)
    }
}
