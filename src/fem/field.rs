//! Handles to a model's unknowns and stored values.

use std::marker::PhantomData;

use super::Quantity;
use crate::expr::{Scalar, Tensor, Vector};

/// One unknown at each node, one component of a [`VectorField`], or a
/// [global](super::Model::global) unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalarField {
    pub(super) field: Handle,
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

/// A quantity that is kept at quadrature points from one step to the next.
/// [`Model::history`](super::Model::history) makes one.
#[derive(Clone, Copy, Debug)]
pub struct History<Q>(pub(super) Handle, pub(super) PhantomData<Q>);

/// A quantity that each cell has its own value of, such as a modulus or a material frame.
/// [`Model::per_cell`](super::Model::per_cell) makes one.
#[derive(Clone, Copy, Debug)]
pub struct PerCell<Q>(pub(super) Handle, pub(super) PhantomData<Q>);

/// A place in one of a model's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle {
    pub model: u64,
    pub index: usize,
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

/// A [`Field`], or a pair of these: `u`, `(u, t)` or `(u, (t, c))`.
pub trait Fields: sealed::Fields {}

impl<F: Field> Fields for F {}
impl<A: Fields, B: Fields> Fields for (A, B) {}

pub(super) mod sealed {
    use super::{ScalarField, VectorField};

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

    pub trait Fields {
        /// The first component and the width of each.
        fn list(&self) -> Vec<(ScalarField, usize)>;
    }

    impl<F: Field> Fields for F {
        fn list(&self) -> Vec<(ScalarField, usize)> {
            vec![(self.first(), F::WIDTH)]
        }
    }

    impl<A: Fields, B: Fields> Fields for (A, B) {
        fn list(&self) -> Vec<(ScalarField, usize)> {
            [self.0.list(), self.1.list()].concat()
        }
    }
}
