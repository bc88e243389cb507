//! From a displacement to strains, stresses and pressure loads.

use super::{Material, Theory};
use crate::Result;
use crate::error::ModelError;
use crate::expr::{Scalar, Tensor, Vector, derivative};
use crate::fem::{Expression, Model, Point, Region, VectorField};

/// A displacement field, and how materials see it.
///
/// In two dimensions it is in plane strain and of unit thickness, unless the model is
/// [axisymmetric](Model::axisymmetric) or [plane stress](Self::plane_stress) is chosen.
///
/// ```
/// use halofem::fem::{Assembler, Model, Region};
/// use halofem::mechanics::{LinearElastic, Solid};
/// use halofem::mesh::{CellType, Mesh};
/// use halofem::plan::PlanKind;
///
/// let ranks = halofem::comm::Threads::new(2).run(|comm| -> halofem::Result<()> {
///     let mesh = Mesh::grid(comm, CellType::Quad4, &[4, 4], &[1.0, 1.0])?;
///     let mut model = Model::<2>::new(&mesh)?;
///     let u = model.vector_field("displacement");
///     Solid::new(u).add(&mut model, Region::ALL, |_| LinearElastic::new(200.0, 0.0))?;
///     model.fix_with(u, Region::ALL, |p| 0.01 * p.position())?;
///     let mut assembler = Assembler::new(&model, PlanKind::Exchange)?;
///     assert!((assembler.at(&[])?.reaction(u, "xmax")?[0] - 2.0).abs() < 1e-12);
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Solid<const D: usize> {
    pub(super) displacement: VectorField<D>,
    is_locking_free: bool,
    is_plane_stress: bool,
}

impl Solid<2> {
    /// A thin plate that is free of stress across its thickness, for linear materials.
    #[must_use]
    pub fn plane_stress(self) -> Self {
        Self {
            is_plane_stress: true,
            ..self
        }
    }
}

impl<const D: usize> Solid<D> {
    /// With the usual, fully integrated elements.
    pub fn new(displacement: VectorField<D>) -> Self {
        Self {
            displacement,
            is_locking_free: false,
            is_plane_stress: false,
        }
    }

    /// With each cell's mean change of volume in place of the local one. Nearly incompressible and
    /// plastic materials then do not lock on quadrilaterals and hexahedra. It does nothing for linear
    /// triangles and tetrahedra.
    #[must_use]
    pub fn locking_free(self) -> Self {
        Self {
            is_locking_free: true,
            ..self
        }
    }

    /// Fills a region with a material, and returns its Cauchy stress. Files get that and its von
    /// Mises value, for cells and for nodes.
    pub fn add<M: Material>(
        &self,
        model: &mut Model<D>,
        region: impl Into<Region>,
        material: impl Fn(&Point<'_, D>) -> M,
    ) -> Result<Expression<Tensor<3>>> {
        let region = &region.into();
        self.check(model, region, &material)?;
        model.energy(region, |p| {
            let material = material(p);
            material.energy(self.deformation(p, &material))
        })?;
        let stress = |p: &Point<'_, D>| self.stress(p, &material(p));
        model.output("stress", region, stress)?;
        model.output_at_nodes("stress", region, stress)?;
        model.output("von Mises stress", region, |p| von_mises(stress(p)))?;
        model.output_at_nodes("von Mises stress", region, |p| von_mises(stress(p)))?;
        model.expression(region, stress)
    }

    /// Presses on a group of facets, against the normal that they have before any deformation.
    pub fn add_pressure(
        &self,
        model: &mut Model<D>,
        facets: impl Into<Region>,
        pressure: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<()> {
        model.load(self.displacement, facets, |p| -pressure(p) * p.normal())
    }

    /// Presses on the deformed area of a group of facets, against its deformed normal, as a fluid
    /// does. The Jacobian becomes unsymmetric.
    pub fn add_following_pressure(
        &self,
        model: &mut Model<D>,
        facets: impl Into<Region>,
        pressure: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<()> {
        model.load(self.displacement, facets, |p| {
            let areas = (Tensor::identity() + p.tangential_grad(self.displacement)).cofactor();
            let mut hoop_stretch = Scalar::from(1.0);
            if p.is_axisymmetric() {
                let radius = p.position()[0];
                hoop_stretch += radius
                    .greater_than(0.0)
                    .select(p.value(self.displacement)[0] / radius, 0.0);
            }
            -pressure(p) * hoop_stretch * (areas * p.normal())
        })
    }

    /// The small strain. In plane stress it lacks the part across the thickness.
    pub fn strain(&self, p: &Point<'_, D>) -> Tensor<3> {
        let strain = p.grad_3d(self.displacement).symmetric();
        if !self.is_locking_free || self.is_plane_stress {
            return strain;
        }
        strain.deviatoric() + p.cell_mean(strain.trace()) / 3.0 * Tensor::identity()
    }

    /// The deformation gradient.
    pub fn deformation_gradient(&self, p: &Point<'_, D>) -> Tensor<3> {
        let f = Tensor::identity() + p.grad_3d(self.displacement);
        if !self.is_locking_free {
            return f;
        }
        // A cube root would hide an inverted point from the material.
        let j = f.determinant();
        ((p.cell_mean(j).ln() - j.ln()) / 3.0).exp() * f
    }

    /// A material's Cauchy stress.
    pub fn stress<M: Material>(&self, p: &Point<'_, D>, material: &M) -> Tensor<3> {
        let deformation = self.deformation(p, material);
        let conjugate = derivative(|deformation| material.energy(deformation), deformation);
        match M::THEORY {
            Theory::FiniteStrain => conjugate * deformation.transpose() / deformation.determinant(),
            _ => conjugate,
        }
        .symmetric()
    }

    fn deformation<M: Material>(&self, p: &Point<'_, D>, material: &M) -> Tensor<3> {
        match M::THEORY {
            Theory::FiniteStrain => self.deformation_gradient(p),
            _ if self.is_plane_stress => relaxed(self.strain(p), material),
            _ => self.strain(p),
        }
    }

    /// Finds what is wrong before anything is added to the model.
    pub(super) fn check<M: Material>(
        &self,
        model: &Model<D>,
        region: &Region,
        material: impl Fn(&Point<'_, D>) -> M,
    ) -> Result<()> {
        let dim = model.dim_of(region)?;
        let why = if dim != D {
            format!("a solid needs {D}-D cells, but {region} is {dim}-D")
        } else if self.is_plane_stress && model.is_axisymmetric() {
            "an axisymmetric model cannot be in plane stress".into()
        } else if self.is_plane_stress && M::THEORY != Theory::Linear {
            "plane stress is supported for linear elasticity only".into()
        } else {
            let mut checked = Ok(());
            model.expression(region, |p| {
                checked = material(p).check();
                p.value(self.displacement)
            })?;
            return checked;
        };
        Err(ModelError::Invalid { why }.into())
    }
}

/// A plane strain, completed with the strains across the thickness that make a quadratic energy least.
fn relaxed(plane: Tensor<3>, material: &impl Material) -> Tensor<3> {
    let normal = Vector::from([0.0, 0.0, 1.0]);
    let across = |stretch: Vector<3>| stretch.outer(normal).symmetric();
    let traction =
        |base: Tensor<3>, at| derivative(|stretch| material.energy(base + across(stretch)), at);
    let rows =
        [0, 1, 2].map(|row| derivative(|at| traction(Tensor::zeros(), at)[row], Vector::zeros()));
    let stiffness = Tensor::<3>::from_fn(|row, column| rows[row][column]);
    plane - across(stiffness.inverse() * traction(plane, Vector::zeros()))
}

/// The uniaxial stress that is as far from hydrostatic as this one.
pub fn von_mises(stress: Tensor<3>) -> Scalar {
    1.5_f64.sqrt() * stress.deviatoric().norm()
}
