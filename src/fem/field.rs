//! Handles to a model's unknown fields.

use std::ops::Range;

use crate::Result;
use crate::error::ModelError;
use crate::expr::{Function, Scalar, Tensor, Vector};

/// One unknown at each node, or one component of a [`VectorField`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalarField {
    pub(super) model: u64,
    pub(super) field: usize,
    pub(super) component: usize,
}

/// `K` unknowns at each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorField<const K: usize>(pub(super) ScalarField);

impl<const K: usize> VectorField<K> {
    /// One component, counted from 0.
    pub fn component(self, component: usize) -> ScalarField {
        ScalarField {
            component,
            ..self.0
        }
    }
}

/// A [`ScalarField`] or a [`VectorField`].
pub trait Field: sealed::Field + Copy {
    /// Its value in a formula.
    type Value: Quantity;
    /// Its gradient in `D` dimensions. For a vector field, row `i` is that of component `i`.
    type Gradient<const D: usize>: Quantity;
    /// Its value at a node, as plain numbers.
    type Numbers: bytemuck::Pod;
}

impl Field for ScalarField {
    type Value = Scalar;
    type Gradient<const D: usize> = Vector<D>;
    type Numbers = f64;
}

impl<const K: usize> Field for VectorField<K> {
    type Value = Vector<K>;
    type Gradient<const D: usize> = Tensor<K, D>;
    type Numbers = [f64; K];
}

/// A [`Scalar`], a [`Vector`] or a [`Tensor`].
pub trait Quantity: sealed::Quantity {}

impl Quantity for Scalar {}
impl<const R: usize, const C: usize> Quantity for Tensor<R, C> {}

pub(super) mod sealed {
    use super::{Scalar, ScalarField, Tensor, VectorField};

    pub trait Field {
        const WIDTH: usize;
        fn first(&self) -> ScalarField;
    }

    impl Field for ScalarField {
        const WIDTH: usize = 1;
        fn first(&self) -> ScalarField {
            *self
        }
    }

    impl<const K: usize> Field for VectorField<K> {
        const WIDTH: usize = K;
        fn first(&self) -> ScalarField {
            self.0
        }
    }

    /// Entries count row by row.
    pub trait Quantity {
        fn from_entries(entry: impl Fn(usize) -> Scalar) -> Self;
        fn entries(&self) -> Vec<Scalar>;
    }

    impl Quantity for Scalar {
        fn from_entries(entry: impl Fn(usize) -> Scalar) -> Self {
            entry(0)
        }

        fn entries(&self) -> Vec<Scalar> {
            vec![*self]
        }
    }

    impl<const R: usize, const C: usize> Quantity for Tensor<R, C> {
        fn from_entries(entry: impl Fn(usize) -> Scalar) -> Self {
            Self::from_fn(|row, column| entry(row * C + column))
        }

        fn entries(&self) -> Vec<Scalar> {
            (0..R * C)
                .map(|entry| self[(entry / C, entry % C)])
                .collect()
        }
    }
}

/// A model's fields and parameters, against which handles are checked.
#[derive(Clone, Debug)]
pub(super) struct Names {
    pub model: u64,
    pub dim: usize,
    /// Whether the cells have fewer dimensions than `dim`.
    pub is_embedded: bool,
    pub fields: Vec<FieldInfo>,
    pub parameters: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct FieldInfo {
    pub name: String,
    /// Its components, among those of all fields.
    pub channels: Range<usize>,
}

/// Some components of one field.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    pub field: usize,
    pub components: Range<usize>,
}

impl Names {
    pub fn add_field(&mut self, name: &str, components: usize) -> ScalarField {
        let first = self.channel_count();
        self.fields.push(FieldInfo {
            name: name.into(),
            channels: first..first + components,
        });
        ScalarField {
            model: self.model,
            field: self.fields.len() - 1,
            component: 0,
        }
    }

    pub fn channel_count(&self) -> usize {
        self.fields.last().map_or(0, |field| field.channels.end)
    }

    pub fn select<F: Field>(&self, field: F) -> Result<Selection> {
        let ScalarField {
            model,
            field,
            component,
        } = field.first();
        let info = self
            .fields
            .get(field)
            .filter(|_| model == self.model)
            .ok_or(ModelError::ForeignHandle)?;
        if component.saturating_add(F::WIDTH) > info.channels.len() {
            return Err(ModelError::NoSuchComponent {
                field: info.name.clone(),
                component,
            }
            .into());
        }
        Ok(Selection {
            field,
            components: component..component + F::WIDTH,
        })
    }

    /// The point input that is a channel's value. Its gradient follows it. Before all channels come
    /// the position and, on embedded cells, the tangent projector.
    pub fn input(&self, channel: usize) -> usize {
        let projector = usize::from(self.is_embedded) * self.dim * self.dim;
        self.dim + projector + channel * (1 + self.dim)
    }

    pub fn uses_projector(&self, function: &Function) -> bool {
        (self.dim..self.input(0)).any(|input| function.uses_input(input))
    }

    pub fn input_count(&self) -> usize {
        self.input(self.channel_count())
    }
}

/// The point input that is an entry of the tangent projector. Mirrored entries share one.
pub(super) fn projector_input(dim: usize, row: usize, column: usize) -> usize {
    dim + row.min(column) * dim + row.max(column)
}
