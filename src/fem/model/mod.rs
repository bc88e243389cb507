//! The description of a problem: fields, terms, constraints and outputs on a mesh.

mod constraints;
mod results;
mod terms;

pub use results::Expression;
pub(super) use results::Output;
pub(super) use terms::{HistoryRules, Law};

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use super::accounts::Counted;
use super::constraints::{Fix, Tie};
use super::formula::Formula;
use super::names::Names;
use super::plain::PlainLaw;
use super::region::{Place, Quadrature};
use super::{Constant, Parameter, PerCell, Point, Quantity, Region, ScalarField, VectorField};
use crate::Result;
use crate::error::ModelError;
use crate::mesh::Mesh;

/// Fields on a mesh in `D`-dimensional space, with their equations and constraints.
///
/// All ranks must describe the same model, and declare its fields, parameters and history in the
/// same order. Adding to it sends no messages, and fails alike on all ranks. Fields are
/// isoparametric: they have one value at every node of their region.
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
///     model.fix(heat, "xmin", 0.0)?;
///     assert_eq!(Assembler::new(&model, PlanKind::Exchange)?.plan().global_size(), 20);
///     Ok(())
/// });
/// assert!(ranks.iter().all(Result::is_ok));
/// ```
#[derive(Debug)]
pub struct Model<const D: usize> {
    pub(super) names: Names,
    pub(super) laws: Vec<Law>,
    pub(super) plain_laws: Vec<PlainLaw>,
    pub(super) history_rules: Vec<HistoryRules>,
    pub(super) outputs: Vec<Output>,
    pub(super) counted: Counted,
    pub(super) fixes: Vec<Fix>,
    pub(super) ties: Vec<Tie>,
    #[cfg(feature = "cuda")]
    pub(super) device: Option<crate::cuda::Device>,
}

impl Model<2> {
    /// An empty model of a body of revolution, in which x is the radius and y the axis.
    ///
    /// Integrals, loads and reactions are those of the whole body, all the way round.
    /// [`Point::grad_3d`] has the hoop strain. Collective.
    pub fn axisymmetric(mesh: &Mesh) -> Result<Self> {
        let mut model = Self::new(mesh)?;
        let [[inner, ..], [outer, ..]] = mesh.bounding_box()?;
        let tolerance = 1e-9 * outer.abs();
        if inner < -tolerance {
            return Err(ModelError::invalid(format!(
                "x is the radius of an axisymmetric model, but the mesh reaches x = {inner}"
            )));
        }
        model.names.axis_width = Some(tolerance);
        model.names.touches_axis = inner <= tolerance;
        model.names.history_quadrature = Quadrature::Mass;
        Ok(model)
    }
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
        Ok(Self {
            names: Names {
                model: NEXT_MODEL.fetch_add(1, Ordering::Relaxed),
                mesh: mesh.clone(),
                dim: D,
                axis_width: None,
                touches_axis: false,
                history_quadrature: Quadrature::Stiffness,
                fields: Vec::new(),
                parameters: Vec::new(),
                histories: Vec::new(),
                cell_arrays: Vec::new(),
            },
            laws: Vec::new(),
            plain_laws: Vec::new(),
            history_rules: Vec::new(),
            outputs: Vec::new(),
            counted: Counted::default(),
            fixes: Vec::new(),
            ties: Vec::new(),
            #[cfg(feature = "cuda")]
            device: None,
        })
    }

    /// Has assemblers and solvers of this model compute its energy, residual, Hessian and products on a
    /// GPU. Plain Rust kernels and contact between surfaces stay on the CPU, and are added. All ranks
    /// must have a device, or none.
    #[cfg(feature = "cuda")]
    pub fn set_device(&mut self, device: &crate::cuda::Device) {
        self.device = Some(device.clone());
    }

    /// The mesh.
    pub fn mesh(&self) -> &Mesh {
        &self.names.mesh
    }

    /// Whether it is [axisymmetric](Model::axisymmetric).
    pub fn is_axisymmetric(&self) -> bool {
        self.names.axis_width.is_some()
    }

    /// The dimension of a region's members.
    pub fn dim_of(&self, region: impl Into<Region>) -> Result<usize> {
        region.into().place.checked_dim(self.mesh())
    }

    /// Adds a field of one unknown at each node. Its name appears in files and messages.
    pub fn scalar_field(&mut self, name: &str) -> ScalarField {
        self.names.add_field(name, 1, Place::All)
    }

    /// Adds a field of `D` unknowns at each node, such as a displacement.
    pub fn vector_field(&mut self, name: &str) -> VectorField<D> {
        VectorField(self.names.add_field(name, D, Place::All))
    }

    /// Adds a scalar field on the nodes of a group. Results give it as 0 elsewhere.
    pub fn scalar_field_on(&mut self, name: &str, group: &str) -> Result<ScalarField> {
        self.field_on(name, 1, group)
    }

    /// Adds a vector field on the nodes of a group. Results give it as 0 elsewhere.
    pub fn vector_field_on(&mut self, name: &str, group: &str) -> Result<VectorField<D>> {
        self.field_on(name, D, group).map(VectorField)
    }

    /// Adds one unknown that belongs to no node, such as a multiplier or a rigid tool's position.
    ///
    /// It is coupled to every node of the terms that use it, so a model should have only a few.
    pub fn global(&mut self, name: &str) -> ScalarField {
        self.names.add_field(name, 1, Place::Global)
    }

    /// Adds a parameter, which starts at 0.
    pub fn parameter(&mut self, name: &str) -> Parameter {
        self.names.parameters.push(name.into());
        Parameter(self.names.last_of(self.names.parameters.len()))
    }

    /// Gives each cell the value of a function of its input id and the mean of its nodes. Formulas
    /// read it with [`Point::cell`].
    pub fn per_cell<C: Constant>(
        &mut self,
        mut value: impl FnMut(u64, [f64; 3]) -> C,
    ) -> PerCell<C::Quantity> {
        let (mesh, mut values) = (self.mesh(), Vec::new());
        for block in mesh.blocks() {
            for (nodes, &id) in block.cells().zip(block.ids()) {
                let centre = std::array::from_fn(|axis| {
                    let along = nodes
                        .iter()
                        .map(|&node| mesh.coordinates()[node as usize][axis]);
                    along.sum::<f64>() / nodes.len() as f64
                });
                values.push(value(mesh.input_id(id), centre));
            }
        }
        self.add_cell_array(bytemuck::cast_slice(&values))
    }

    /// Like [`per_cell`](Self::per_cell), with the [cell data](Mesh::cell_data) of this name.
    pub fn per_cell_from_mesh<Q: Quantity>(&mut self, name: &str) -> Result<PerCell<Q>> {
        let mesh = self.mesh().clone();
        let Some(array) = mesh.cell_data().iter().find(|array| array.name() == name) else {
            let known: Vec<_> = mesh.cell_data().iter().map(|array| array.name()).collect();
            return Err(ModelError::invalid(format!(
                "the mesh has no cell data \"{name}\", but {known:?}"
            )));
        };
        if array.components() != Q::LEN {
            return Err(ModelError::invalid(format!(
                "cell data \"{name}\" has {} components, not {}",
                array.components(),
                Q::LEN
            )));
        }
        Ok(self.add_cell_array(array.values()))
    }

    fn add_cell_array<Q>(&mut self, values: &[f64]) -> PerCell<Q> {
        self.names.cell_arrays.push(values.into());
        PerCell(
            self.names.last_of(self.names.cell_arrays.len()),
            PhantomData,
        )
    }

    fn field_on(&mut self, name: &str, components: usize, group: &str) -> Result<ScalarField> {
        let place = Place::Group(group.into());
        place.checked_dim(self.mesh())?;
        Ok(self.names.add_field(name, components, place))
    }

    fn formula<Q: Quantity>(
        &self,
        region: Region,
        quantity: impl FnOnce(&Point<'_, D>) -> Q,
    ) -> Result<Formula> {
        Point::trace(&self.names, region, |point| quantity(point).entries())
    }
}
