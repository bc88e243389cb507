//! The energy and its derivatives for given unknowns.

use std::cell::RefCell;

use super::evaluate::Step;
use super::region::Place;
use super::{Assembler, Field, Parameter, Region, ScalarField};
use crate::Result;
use crate::plan::Plan;

/// A model with a value for every unknown, ghosts included. [`Assembler::at`] makes one.
///
/// Nothing is remembered from one call to the next.
///
/// ```
/// use halofem::fem::{Assembler, Model, Region};
/// use halofem::mesh::{CellType, Mesh};
/// use halofem::plan::{Plan, PlanKind};
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     let mesh = Mesh::grid(comm, CellType::Quad4, &[4, 4], &[1.0, 1.0])?;
///     let mut model = Model::<2>::new(&mesh)?;
///     let heat = model.scalar_field("temperature");
///     model.energy(Region::ALL, |p| 0.5 * p.grad(heat).norm_squared())?;
///     model.fix_with(heat, Region::ALL, |p| 2.0 * p.position()[0])?;
///     let mut assembler = Assembler::new(&model, PlanKind::Exchange)?;
///     let x = vec![0.0; assembler.plan().owned_len()];
///     let state = assembler.at(&x)?;
///     assert!((state.energy()? - 2.0).abs() < 1e-12);
///     assert!((state.reaction(heat, "xmax")? - 2.0).abs() < 1e-12);
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Debug)]
pub struct State<'a> {
    /// Calls change only its scratch space.
    pub(super) assembler: RefCell<&'a mut Assembler>,
    pub(super) step: Step,
}

impl<'a> State<'a> {
    pub(super) fn new(assembler: &'a mut Assembler, step: Step) -> Self {
        Self {
            assembler: RefCell::new(assembler),
            step,
        }
    }

    /// The energy on all ranks, of the terms that have one. It is an error, which names a cell, if it
    /// is not finite. Collective.
    pub fn energy(&self) -> Result<f64> {
        self.assembler.borrow_mut().energy(self.step)
    }

    /// Sets an owned vector to the residual: the energy's gradient, plus the forces of the terms that
    /// have none. A cell whose energy is not finite makes its entries NaN. Collective.
    pub fn residual(&self, residual: &mut [f64]) -> Result<()> {
        self.assembler.borrow_mut().residual(self.step, residual)
    }

    /// Sets the matrix values of the assembler's plan to the residual's Jacobian, which is the
    /// Hessian of an energy. Collective.
    #[doc(alias = "hessian")]
    pub fn jacobian(&self, values: &mut [f64]) -> Result<()> {
        self.assembler.borrow_mut().jacobian(self.step, values)
    }

    /// Sets an owned vector to that matrix times another, without forming it. Collective.
    pub fn jacobian_product(&self, direction: &[f64], product: &mut [f64]) -> Result<()> {
        let assembler = &mut **self.assembler.borrow_mut();
        let scattered = assembler
            .plan
            .scatter_forward(direction, &mut assembler.direction);
        if scattered.is_err() {
            assembler.direction.fill(f64::NAN);
        }
        scattered.and(assembler.product(self.step, product))
    }

    /// The residual, summed over the nodes of a region. At a solution, this is the force that the
    /// constraints there apply to the body. A global unknown takes [`Region::GLOBAL`], and counts
    /// the nodes that are tied to it. Collective.
    pub fn reaction<F: Field>(&self, field: F, region: impl Into<Region>) -> Result<F::Numbers> {
        let assembler = &mut **self.assembler.borrow_mut();
        let (names, place) = (&assembler.context.names, region.into().place);
        let selection = names.select(field)?;
        names.expect_global(selection.field, place == Place::Global)?;
        place.checked_dim(&names.mesh)?;
        let is_inside = match place {
            Place::Global => vec![true],
            _ => place.node_flags(&names.mesh)?,
        };
        assembler.residual(self.step, &mut vec![0.0; assembler.plan.owned_len()])?;
        assembler.total_forces()?;
        let Assembler {
            whole,
            forces,
            constraints,
            ..
        } = assembler;
        let layout = whole.layout();
        let own: Vec<f64> = (selection.components)
            .map(|component| {
                let nodes = (0..).zip(&is_inside).filter(|(_, is_inside)| **is_inside);
                nodes
                    .map(|(node, _)| layout.fields()[selection.field].index(node, component))
                    .chain(constraints.followers(selection.field))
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
        let Assembler {
            context, unknowns, ..
        } = &**self.assembler.borrow();
        let selection = context.names.select(field)?;
        context.names.expect_global(selection.field, false)?;
        let layout = context.layouts[selection.field];
        let nodes = unknowns[layout.range()].chunks_exact(layout.components());
        Ok(nodes
            .map(|node| bytemuck::cast_slice(&node[selection.components.clone()])[0])
            .collect())
    }

    /// A [global](super::Model::global) unknown's value.
    pub fn global(&self, unknown: ScalarField) -> Result<f64> {
        let Assembler {
            context, unknowns, ..
        } = &**self.assembler.borrow();
        let field = context.names.select(unknown)?.field;
        context.names.expect_global(field, true)?;
        Ok(unknowns[context.layouts[field].range().start])
    }

    /// A parameter's value.
    pub fn parameter(&self, parameter: Parameter) -> Result<f64> {
        self.assembler.borrow().parameter(parameter)
    }
}
