//! Fourier's law.

use crate::expr::{Scalar, Tensor, Vector};

/// Heat conduction, or any other linear diffusion. A source or an inflow is a
/// [load](crate::fem::Model::load) on the temperature.
///
/// ```
/// # use halofem::{fem::Model, mechanics::Conduction};
/// # fn heat(model: &mut Model<3>) -> halofem::Result<()> {
/// let t = model.scalar_field("temperature");
/// model.energy("copper", |p| Conduction::isotropic(400.0).energy(p.grad(t)))?;
/// // A conductivity that depends on the temperature has no energy.
/// model.flux("steel", |p| {
///     let steel = Conduction::isotropic(54.0 - 0.03 * p.value(t));
///     (p.grad(t), -steel.heat_flux(p.grad(t)))
/// })
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Conduction<const D: usize>(Tensor<D>);

impl<const D: usize> Conduction<D> {
    /// The same conductivity in all directions.
    pub fn isotropic(conductivity: impl Into<Scalar>) -> Self {
        Self(conductivity.into() * Tensor::identity())
    }

    /// A conductivity along each of the orthonormal columns of `frame`.
    pub fn orthotropic(conductivities: [impl Into<Scalar>; D], frame: Tensor<D>) -> Self {
        let along = conductivities.map(Into::into);
        Self(Tensor::from_fn(|i, j| frame[(i, j)] * along[j]) * frame.transpose())
    }

    /// The heat that flows through a unit area, down the temperature's gradient.
    pub fn heat_flux(&self, gradient: Vector<D>) -> Vector<D> {
        -(self.0 * gradient)
    }

    /// What a steady temperature minimises, if the conductivity does not depend on it.
    pub fn energy(&self, gradient: Vector<D>) -> Scalar {
        0.5 * gradient.dot(self.0 * gradient)
    }
}
