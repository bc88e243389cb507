//! What a formula can see at one point.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;

use super::formula::{Formula, Source};
use super::kernel::Paired;
use super::names::Names;
use super::quantity::sealed::Quantity as Entries;
use super::region::{Place, Quadrature};
use super::{Amount, Field, History, Parameter, PerCell, Quantity, Region, VectorField};
use crate::error::ModelError;
use crate::expr::{Function, Scalar, Tensor, Vector};
use crate::{Error, Result};

/// A point of a region, as the closures of a [`Model`](super::Model) see it.
///
/// A closure runs once, on symbols, and stands for all points.
///
/// ```
/// use halofem::fem::{Assembler, Model, Region};
/// use halofem::mesh::{CellType, Mesh};
/// use halofem::{comm::Comm, plan::PlanKind};
///
/// let mesh = Mesh::grid(&Comm::serial(), CellType::Quad4, &[2, 2], &[1.0, 1.0])?;
/// let mut model = Model::<2>::new(&mesh)?;
/// let t = model.scalar_field("temperature");
/// model.fix_with(t, Region::ALL, |p| 3.0 * p.position()[0])?;
/// model.energy(Region::ALL, |p| p.grad(t).norm_squared())?;
/// let on_edge = model.expression("xmax", |p| p.value(t))?;
/// let mut assembler = Assembler::new(&model, PlanKind::Exchange)?;
/// assert!((assembler.at(&[])?.integral(&on_edge)? - 3.0).abs() < 1e-12);
/// # Ok::<(), halofem::Error>(())
/// ```
pub struct Point<'a, const D: usize> {
    names: &'a Names,
    place: &'a Place,
    /// Of the region.
    dim: usize,
    sources: RefCell<Vec<(Source, Range<usize>)>>,
    integrands: RefCell<Vec<Scalar>>,
    reads_cell: Cell<bool>,
    reads_parameter: Cell<bool>,
    /// The first misuse. It is reported when the closure returns.
    fault: OnceCell<Error>,
}

impl<const D: usize> std::fmt::Debug for Point<'_, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Point").finish_non_exhaustive()
    }
}

impl<const D: usize> Point<'_, D> {
    pub(super) fn trace(
        names: &Names,
        region: Region,
        formula: impl FnOnce(&Point<'_, D>) -> Vec<Scalar>,
    ) -> Result<Formula> {
        if let Place::Facing(displacement, _) = region.place {
            names.index(displacement, names.fields.len())?;
            if names.mesh.dim() != D {
                return Err(ModelError::invalid(format!("{region} needs {D}-D cells")));
            }
        }
        let point = Point {
            names,
            place: &region.place,
            dim: region.place.checked_dim(&names.mesh)?,
            sources: RefCell::default(),
            integrands: RefCell::default(),
            reads_cell: Cell::new(false),
            reads_parameter: Cell::new(false),
            fault: OnceCell::new(),
        };
        let function = Function::trace(|| [formula(&point), point.integrands.take()].concat());
        point.require(
            !(point.reads_cell.get() && (region.place.is_interface() || region.place.is_contact())),
            "what belongs to a cell",
        );
        let input_count = point.input_count();
        let function = point.fault.into_inner().map_or(function, Err)?;
        // The point of an enclosing closure can bring in another model's.
        if function.uses_parameter_from(names.parameters.len()) {
            return Err(ModelError::ForeignHandle.into());
        }
        let mut sources = point.sources.into_inner();
        sources.retain(|(source, inputs)| {
            *source == Source::Mean || inputs.clone().any(|input| function.uses_input(input))
        });
        let (dim, reads_parameter) = (point.dim, point.reads_parameter.get());
        let formula = Formula {
            needs_cell: point.reads_cell.get() && dim < names.mesh.dim(),
            reads_parameter,
            region,
            function,
            sources,
            input_count,
        };
        let quadrature = formula.quadrature(names)?;
        quadrature.check()?;
        if quadrature == Quadrature::Nodes && names.touches_axis && dim > 0 {
            return Err(ModelError::invalid(
                "integrating at the nodes would give those on the axis of this mesh no weight",
            ));
        }
        Ok(formula)
    }

    /// The position in the mesh, before any deformation.
    pub fn position(&self) -> Vector<D> {
        self.require(*self.place != Place::Global, "the position");
        Entries::from_entries(Scalar::input)
    }

    /// The orthogonal projector onto the region's tangent space, before any deformation: `t ⊗ t` on
    /// a curve, `I - n ⊗ n` on a surface, and `I` where the cells fill the space.
    ///
    /// It is the [gradient](Self::grad) of the position, so adding that of a displacement gives the
    /// deformation gradient of a bar, a membrane or a solid.
    pub fn tangent_projector(&self) -> Tensor<D> {
        if self.dim == D {
            return Tensor::identity();
        }
        let first = self.inputs(Source::Projector, D * D);
        Tensor::from_fn(|row, column| Scalar::input(first + row.min(column) * D + row.max(column)))
    }

    /// The unit normal of a facet or a shell before any deformation. On the boundary it points
    /// outwards, and elsewhere it follows the winding of the nodes.
    ///
    /// Where surfaces are [facing](Region::facing) it is the first one's deformed normal, or zero if the
    /// second is not near.
    pub fn normal(&self) -> Vector<D> {
        if self.place.is_contact() {
            return self.read(Source::Paired(Paired::NORMAL));
        }
        self.require(self.dim > 0 && self.dim + 1 == D, "a normal");
        self.read(Source::Normal)
    }

    /// A field's value.
    pub fn value<F: Field>(&self, field: F) -> F::Value {
        self.require(
            !self.place.is_contact(),
            "a field's value, unlike the displacement's jump,",
        );
        let (first, _) = self.field_inputs(field);
        Entries::from_entries(|component| Scalar::input(first + component * (1 + D)))
    }

    /// A field's gradient with respect to the [position](Self::position). In a mesh of curves or
    /// surfaces it vanishes across the cells.
    ///
    /// On facets, edges and nodes it is that of the adjacent cell with the lowest id, and only results
    /// may use it.
    pub fn grad<F: Field>(&self, field: F) -> F::Gradient<D> {
        self.reads_cell.set(true);
        let first = self.gradient_inputs(field);
        Entries::from_entries(|entry| Scalar::input(first(entry / D) + entry % D))
    }

    /// The part of a field's gradient along the region, which terms on facets and edges may use too.
    pub fn tangential_grad<F: Field>(&self, field: F) -> F::Gradient<D> {
        self.along_region(field, Scalar::input)
    }

    /// On an [interface](Region::between), a field's value on the second side less that on the first.
    /// Surfaces that are [facing](Region::facing) have that of their displacement.
    pub fn jump<F: Field>(&self, field: F) -> F::Value {
        if let Place::Facing(displacement, _) = self.place {
            self.require(
                field.first().field == *displacement,
                "the jump of another field",
            );
            let first = self.field_inputs(field).0;
            return Entries::from_entries(|component| Scalar::input(first + component * (1 + D)));
        }
        let (first, across) = (self.field_inputs(field).0, self.side_distance(field));
        Entries::from_entries(|component| {
            let input = first + component * (1 + D);
            Scalar::input(input + across) - Scalar::input(input)
        })
    }

    /// The same of its [tangential gradient](Self::tangential_grad).
    pub fn tangential_grad_jump<F: Field>(&self, field: F) -> F::Gradient<D> {
        let across = self.side_distance(field);
        self.along_region(field, |input| {
            Scalar::input(input + across) - Scalar::input(input)
        })
    }

    /// Where surfaces are [facing](Region::facing), the jump that the points which now face each other
    /// had at the start of the step.
    pub fn previous_jump(&self) -> Vector<D> {
        self.require(self.place.is_contact(), "a previous jump");
        self.read(Source::Paired(Paired::PREVIOUS_JUMP))
    }

    /// There too, the way from the first surface's point to the second's before any deformation. Adding
    /// the [jump](Self::jump) gives the way now.
    pub fn separation_at_rest(&self) -> Vector<D> {
        self.require(self.place.is_contact(), "a separation");
        self.read(Source::Paired(Paired::SEPARATION))
    }

    /// There too, the share of the point's area that the second surface covers.
    pub fn covered_share(&self) -> Scalar {
        self.require(self.place.is_contact(), "a covered share");
        Scalar::input(self.inputs(Source::Paired(Paired::AREAS), 2) + 1)
    }

    /// A displacement's gradient in three dimensions. It is padded with zeros, which is plane
    /// strain, but an [axisymmetric](super::Model::axisymmetric) one has the hoop strain last.
    pub fn grad_3d(&self, displacement: VectorField<D>) -> Tensor<3> {
        let own = self.grad(displacement);
        let mut padded = Tensor::from_fn(|i, j| {
            if i.max(j) < D {
                own[(i, j)]
            } else {
                0.0.into()
            }
        });
        if self.is_axisymmetric() {
            let radius = self.position()[0];
            let hoop = self.value(displacement)[0] / radius;
            padded[(2, 2)] = radius.greater_than(0.0).select(hoop, own[(0, 0)]);
        }
        padded
    }

    /// A parameter's value.
    pub fn parameter(&self, parameter: Parameter) -> Scalar {
        self.reads_parameter.set(true);
        self.or_note(self.names.parameter(parameter))
            .map_or(0.0.into(), Scalar::parameter)
    }

    /// The value of a number, a [`Parameter`] or an [`Amount`].
    pub fn amount(&self, amount: impl Into<Amount>) -> Scalar {
        amount.into().trace(self)
    }

    /// This cell's value. On facets, edges and nodes it is like [`grad`](Self::grad).
    pub fn cell<Q: Quantity>(&self, values: PerCell<Q>) -> Q {
        self.require(*self.place != Place::Global, "a value per cell");
        self.reads_cell.set(true);
        let index = self.or_note(self.names.index(values.0, self.names.cell_arrays.len()));
        self.read(Source::CellArray(index.unwrap_or(0)))
    }

    /// A history's value at the start of the step.
    pub fn previous<Q: Quantity>(&self, history: History<Q>) -> Q {
        self.read(Source::Previous(self.history_index(history)))
    }

    /// A history's value at the end of the step. Only results may use it.
    pub fn updated<Q: Quantity>(&self, history: History<Q>) -> Q {
        self.read(Source::Updated(self.history_index(history)))
    }

    /// The mean of a quantity over this cell, which is differentiated like anything else. Using the
    /// mean change of volume in place of the local one cures volumetric locking.
    ///
    /// The quantity must be finite even in cells where a branch leaves its mean unused.
    pub fn cell_mean(&self, quantity: Scalar) -> Scalar {
        self.require(!self.place.is_contact(), "a mean");
        self.integrands.borrow_mut().push(quantity);
        Scalar::input(self.add_inputs(Source::Mean, 1))
    }

    /// Whether the model is [axisymmetric](super::Model::axisymmetric).
    pub fn is_axisymmetric(&self) -> bool {
        self.names.axis_width.is_some()
    }

    /// Projects what `slope` makes of each input of a field's gradient.
    fn along_region<F: Field>(&self, field: F, slope: impl Fn(usize) -> Scalar) -> F::Gradient<D> {
        self.require(self.dim > 0, "a tangential gradient");
        let (first, projector) = (self.gradient_inputs(field), self.tangent_projector());
        Entries::from_entries(|entry| {
            let along = |axis| slope(first(entry / D) + axis) * projector[(axis, entry % D)];
            (0..D).map(along).sum()
        })
    }

    /// How far the second side's inputs are from the first's.
    fn side_distance(&self, field: impl Field) -> usize {
        self.require(self.place.is_interface(), "a jump");
        let selection = self.names.select(field).ok();
        let info = selection.map(|selection| &self.names.fields[selection.field]);
        self.require(
            !info.is_some_and(|info| info.is_global()),
            "the jump of a global unknown",
        );
        info.map_or(0, |info| info.components * (1 + D))
    }

    fn history_index<Q>(&self, history: History<Q>) -> usize {
        let Some(index) = self.or_note(self.names.index(history.0, self.names.histories.len()))
        else {
            return 0;
        };
        let home = self.names.histories[index]
            .region
            .place
            .checked_dim(&self.names.mesh);
        if home == Ok(self.names.mesh.dim()) && *self.place != Place::Global {
            self.reads_cell.set(true);
        }
        index
    }

    /// From a selected component to the input of its first derivative.
    fn gradient_inputs(&self, field: impl Field) -> impl Fn(usize) -> usize {
        let (first, is_global) = self.field_inputs(field);
        self.require(!is_global, "the gradient of a global unknown");
        move |component| first + component * (1 + D) + 1
    }

    /// The input of the first selected component's value, and whether the field is global.
    fn field_inputs(&self, field: impl Field) -> (usize, bool) {
        let Some(selection) = self.or_note(self.names.select(field)) else {
            return (0, false);
        };
        let info = &self.names.fields[selection.field];
        if *self.place == Place::Global {
            self.or_note(self.names.expect_global(selection.field, true));
        }
        let sides = 1 + usize::from(self.place.is_interface() && !info.is_global());
        let first = self.inputs(
            Source::Field(selection.field),
            sides * info.components * (1 + D),
        );
        (
            first + selection.components.start * (1 + D),
            info.is_global(),
        )
    }

    fn read<Q: Quantity>(&self, source: Source) -> Q {
        let first = self.inputs(source, Q::LEN);
        Q::from_entries(|entry| Scalar::input(first + entry))
    }

    /// The first of a source's inputs.
    fn inputs(&self, source: Source, count: usize) -> usize {
        let known = (self.sources.borrow().iter())
            .find_map(|(other, inputs)| (*other == source).then_some(inputs.start));
        known.unwrap_or_else(|| self.add_inputs(source, count))
    }

    fn add_inputs(&self, source: Source, count: usize) -> usize {
        let first = self.input_count();
        self.sources
            .borrow_mut()
            .push((source, first..first + count));
        first
    }

    fn input_count(&self) -> usize {
        self.sources
            .borrow()
            .last()
            .map_or(D, |(_, inputs)| inputs.end)
    }

    fn require(&self, exists: bool, what: &str) {
        if !exists {
            self.fault.get_or_init(|| {
                let (what, region) = (what.into(), self.place.to_string());
                ModelError::Undefined { what, region }.into()
            });
        }
    }

    fn or_note<T>(&self, result: Result<T>) -> Option<T> {
        result
            .map_err(|error| self.fault.get_or_init(|| error))
            .ok()
    }
}
