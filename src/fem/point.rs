//! What a formula can see at one point.

use std::cell::OnceCell;

use super::Parameter;
use super::field::sealed::Quantity;
use super::field::{Field, Names, projector_input};
use crate::expr::{Function, Scalar, Tensor, Vector};
use crate::{Error, Result};

/// A point of the body, as the closures of a [`Model`](super::Model) see it.
///
/// A closure runs once, on symbols, and stands for all points.
pub struct Point<'a, const D: usize> {
    names: &'a Names,
    /// The first bad handle. It is reported when the closure returns.
    fault: OnceCell<Error>,
}

impl<'a, const D: usize> Point<'a, D> {
    pub(super) fn trace(
        names: &'a Names,
        formula: impl FnOnce(&Self) -> Vec<Scalar>,
    ) -> Result<Function> {
        let point = Self {
            names,
            fault: OnceCell::new(),
        };
        let function = Function::trace(|| formula(&point));
        point.fault.into_inner().map_or(function, Err)
    }

    /// The position in the mesh, before any deformation.
    pub fn position(&self) -> Vector<D> {
        Quantity::from_entries(Scalar::input)
    }

    /// The orthogonal projector onto the cell's tangent space, before any deformation: `t ⊗ t` on a
    /// curve, `I - n ⊗ n` on a surface, and `I` where the cells fill the space.
    ///
    /// It is the [gradient](Self::grad) of the position, so adding that of a displacement gives the
    /// deformation gradient of a bar, a membrane or a solid.
    pub fn tangent_projector(&self) -> Tensor<D> {
        if self.names.is_embedded {
            Tensor::from_fn(|row, column| Scalar::input(projector_input(D, row, column)))
        } else {
            Tensor::identity()
        }
    }

    /// A field's value.
    pub fn value<F: Field>(&self, field: F) -> F::Value {
        let first = self.first_channel(field);
        Quantity::from_entries(|component| Scalar::input(self.names.input(first + component)))
    }

    /// A field's gradient with respect to the [position](Self::position). On a curve or a surface it
    /// is the tangential gradient, which vanishes across the cell.
    pub fn grad<F: Field>(&self, field: F) -> F::Gradient<D> {
        let first = self.first_channel(field);
        Quantity::from_entries(|entry| {
            Scalar::input(self.names.input(first + entry / D) + 1 + entry % D)
        })
    }

    /// A parameter's value.
    pub fn parameter(&self, parameter: Parameter) -> Scalar {
        Scalar::parameter(self.or_note(self.names.parameter(parameter)))
    }

    fn first_channel(&self, field: impl Field) -> usize {
        let selection = self.names.select(field);
        self.or_note(selection.map(|selection| {
            self.names.fields[selection.field].channels.start + selection.components.start
        }))
    }

    fn or_note(&self, index: Result<usize>) -> usize {
        index.unwrap_or_else(|error| {
            self.fault.get_or_init(|| error);
            0
        })
    }
}
