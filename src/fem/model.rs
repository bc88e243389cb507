//! The description of a problem: fields, energies, constraints and outputs on a mesh.

use std::sync::atomic::{AtomicU64, Ordering};

use super::constraints::Constraint;
use super::field::sealed::Quantity as _;
use super::field::{Field, Names, Quantity, ScalarField, VectorField};
use super::{Parameter, Point, Prescribed};
use crate::Result;
use crate::error::ModelError;
use crate::expr::{Function, Scalar};
use crate::mesh::Mesh;

/// Fields on a mesh in `D`-dimensional space, with the energy that they minimise and their constraints.
///
/// All ranks must describe the same model. Its methods send no messages, and fail alike on all
/// ranks. Fields are isoparametric: they have one value at every node of the mesh.
#[derive(Debug)]
pub struct Model<const D: usize> {
    pub(super) mesh: Mesh,
    pub(super) names: Names,
    pub(super) energies: Vec<Formula>,
    pub(super) outputs: Vec<(String, Formula)>,
    pub(super) constraints: Vec<Constraint>,
}

/// Some cells of a mesh. A `&str` converts to a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Region {
    /// Every cell.
    All,
    /// The group of cells with this name.
    Group(String),
}

impl<T: AsRef<str>> From<T> for Region {
    fn from(name: T) -> Self {
        Self::Group(name.as_ref().into())
    }
}

/// A traced function of a point, and where it holds.
#[derive(Clone, Debug)]
pub(super) struct Formula {
    pub region: Region,
    pub function: Function,
}

impl<const D: usize> Model<D> {
    /// An empty model. `D = 3` takes any mesh, `D = 2` one of constant z, and `D = 1` lines along x.
    ///
    /// Cells of fewer than `D` dimensions are integrated by their own length or area.
    pub fn new(mesh: &Mesh) -> Result<Self> {
        static NEXT_MODEL: AtomicU64 = AtomicU64::new(0);
        const { assert!(1 <= D && D <= 3, "a model has 1, 2 or 3 dimensions") };
        // No rank knows whether all lines run along x, so the assembler checks that.
        let needed = if D == 1 { mesh.dim() } else { mesh.space_dim() };
        if needed > D {
            return Err(ModelError::Dimension {
                model: D,
                cells: mesh.dim(),
                space: mesh.space_dim(),
            }
            .into());
        }
        let model = NEXT_MODEL.fetch_add(1, Ordering::Relaxed);
        let names = Names {
            model,
            dim: D,
            is_embedded: mesh.dim() < D,
            fields: Vec::new(),
            parameters: Vec::new(),
        };
        Ok(Self {
            mesh: mesh.clone(),
            names,
            energies: Vec::new(),
            outputs: Vec::new(),
            constraints: Vec::new(),
        })
    }

    /// Adds a field of one unknown at each node. Its name appears in output files and messages.
    pub fn scalar_field(&mut self, name: &str) -> ScalarField {
        self.names.add_field(name, 1)
    }

    /// Adds a field of `D` unknowns at each node, such as a displacement.
    pub fn vector_field(&mut self, name: &str) -> VectorField<D> {
        VectorField(self.names.add_field(name, D))
    }

    /// Adds a parameter, which starts at 0.
    pub fn parameter(&mut self, name: &str) -> Parameter {
        self.names.parameters.push(name.into());
        Parameter {
            model: self.names.model,
            index: self.names.parameters.len() - 1,
        }
    }

    /// Adds the integral of `density` over a region to the energy.
    ///
    /// A state in which the density is not finite, as `ln J` is in an inverted cell, is rejected.
    pub fn energy(
        &mut self,
        region: impl Into<Region>,
        density: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<()> {
        let formula = self.formula(region.into(), density)?;
        if !self.uses_a_field(&formula.function) {
            return Err(ModelError::ConstantEnergy.into());
        }
        self.energies.push(formula);
        Ok(())
    }

    /// Adds the mean of `quantity` over each cell of a region to the output files.
    ///
    /// One name may be given for several regions. Cells outside them get zeros.
    pub fn output<Q: Quantity>(
        &mut self,
        name: &str,
        region: impl Into<Region>,
        quantity: impl FnOnce(&Point<'_, D>) -> Q,
    ) -> Result<()> {
        let formula = self.formula(region.into(), quantity)?;
        self.outputs.push((name.into(), formula));
        Ok(())
    }

    /// Prescribes a field, or one component, at the nodes of a group: `[0.0; 3]` or `-0.5 * t`, say.
    ///
    /// Groups may overlap where they prescribe the same value.
    pub fn fix<F: Field>(
        &mut self,
        field: F,
        group: &str,
        value: impl Prescribed<F>,
    ) -> Result<()> {
        let amounts = value.amounts();
        self.fix_with(field, group, |point| {
            F::Value::from_entries(|component| amounts[component].trace(point))
        })
    }

    /// Like [`fix`](Self::fix), with a value that depends on position and parameters.
    pub fn fix_with<F: Field>(
        &mut self,
        field: F,
        group: &str,
        value: impl FnOnce(&Point<'_, D>) -> F::Value,
    ) -> Result<()> {
        let selection = self.names.select(field)?;
        self.mesh.group(group)?.check_complete()?;
        let function = Point::trace(&self.names, |point| value(point).entries())?;
        if self.uses_a_field(&function) {
            return Err(ModelError::PrescribedByField(group.into()).into());
        }
        if self.names.uses_projector(&function) {
            return Err(ModelError::PrescribedByTangent(group.into()).into());
        }
        self.constraints.push(Constraint {
            group: group.into(),
            selection,
            function,
        });
        Ok(())
    }

    fn formula<Q: Quantity>(
        &self,
        region: Region,
        quantity: impl FnOnce(&Point<'_, D>) -> Q,
    ) -> Result<Formula> {
        if let Region::Group(name) = &region {
            let dim = self.mesh.group(name)?.dim();
            if dim != self.mesh.dim() {
                return Err(ModelError::NotCells {
                    group: name.clone(),
                    dim,
                }
                .into());
            }
        }
        Ok(Formula {
            region,
            function: Point::trace(&self.names, |point| quantity(point).entries())?,
        })
    }

    fn uses_a_field(&self, function: &Function) -> bool {
        (self.names.input(0)..self.names.input_count()).any(|input| function.uses_input(input))
    }
}
