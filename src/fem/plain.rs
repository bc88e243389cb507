//! Terms that are computed by the caller's own code.

use std::fmt;
use std::sync::Arc;

use super::field::Handle;
use super::history::Store;
use super::kernel::Pass;
use super::region::Place;
use super::{Parameter, PerCell, Quantity};
use crate::mesh::{CellType, Mesh};
use crate::plan::FieldLayout;

/// A term for what cannot be traced, such as a loop of unknown length or a call to another library.
///
/// Vectors and matrices are ordered like [`ElementState::values`], and start as zeros. The methods
/// run on several threads, and must not communicate. A NaN in the residual rejects the state, and a
/// panic becomes an error on all ranks.
///
/// ```
/// use halofem::fem::{ElementKernel, ElementState};
///
/// /// A spring to the ground at each node of a group, on a scalar field.
/// struct Spring(f64);
///
/// impl ElementKernel for Spring {
///     fn residual(&self, element: &ElementState, residual: &mut [f64]) {
///         residual[0] = self.0 * element.values()[0];
///     }
///
///     fn jacobian(&self, _: &ElementState, matrix: &mut [f64]) {
///         matrix[0] = self.0;
///     }
/// }
/// ```
pub trait ElementKernel: Send + Sync + 'static {
    /// The internal forces, less the external ones.
    fn residual(&self, element: &ElementState<'_>, residual: &mut [f64]);

    /// The residual's derivative, row by row.
    fn jacobian(&self, element: &ElementState<'_>, matrix: &mut [f64]);

    /// The element's share of the energy that results report.
    fn energy(&self, _element: &ElementState<'_>) -> f64 {
        0.0
    }

    /// Whether the Jacobian always is symmetric, which allows faster solvers.
    fn is_symmetric(&self) -> bool {
        false
    }

    /// How many numbers an element of this type keeps between steps. They start as zeros.
    fn history_len(&self, _cell_type: CellType) -> usize {
        0
    }

    /// Changes a copy of the element's history to its value at the end of the step.
    fn update(&self, _element: &ElementState<'_>, _history: &mut [f64]) {}
}

/// One element, as an [`ElementKernel`] sees it.
#[derive(Debug)]
pub struct ElementState<'a> {
    cell_type: CellType,
    id: u64,
    coordinates: &'a [[f64; 3]],
    values: &'a [f64],
    history: &'a [f64],
    parameters: &'a [f64],
    code: &'a PlainCode,
    cell: u32,
}

impl ElementState<'_> {
    /// Its type, which has the shape functions.
    pub fn cell_type(&self) -> CellType {
        self.cell_type
    }

    /// Its id in the mesh. After refinement, see [`Mesh::input_id`].
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The positions of its nodes, before any deformation.
    pub fn coordinates(&self) -> &[[f64; 3]] {
        self.coordinates
    }

    /// Its unknowns: field by field as they were listed, then node by node, then by component.
    pub fn values(&self) -> &[f64] {
        self.values
    }

    /// Its history at the start of the step.
    pub fn history(&self) -> &[f64] {
        self.history
    }

    /// A parameter's value.
    ///
    /// # Panics
    /// If the parameter belongs to another model.
    pub fn parameter(&self, parameter: Parameter) -> f64 {
        let Handle { model, index } = parameter.0;
        assert_eq!(
            model, self.code.model,
            "a parameter belongs to another model"
        );
        self.parameters[index]
    }

    /// This cell's value, row by row.
    ///
    /// # Panics
    /// If the values belong to another model, or the element is not a cell.
    pub fn cell<Q: Quantity>(&self, values: PerCell<Q>) -> &[f64] {
        let (Handle { model, index }, piece) = (values.0, &self.code.store.piece);
        assert!(
            model == self.code.model && piece.is_of_cells(),
            "the element has no such value per cell"
        );
        &self.code.cell_arrays[index][piece.position_in_mesh(self.cell) * Q::LEN..][..Q::LEN]
    }
}

#[derive(Clone)]
pub(super) struct PlainLaw {
    pub name: String,
    pub place: Place,
    pub fields: Vec<usize>,
    pub kernel: Arc<dyn ElementKernel>,
}

impl fmt::Debug for PlainLaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel \"{}\" on {}", self.name, self.place)
    }
}

/// A kernel on elements of one type.
#[derive(Debug)]
pub(super) struct PlainCode {
    pub law: PlainLaw,
    pub mesh: Mesh,
    pub model: u64,
    pub cell_arrays: Vec<Arc<[f64]>>,
    /// Of each field, with whether it is global.
    pub layouts: Vec<(FieldLayout, bool)>,
    /// Has the elements too.
    pub store: Store,
}

/// One thread's scratch space.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    coordinates: Vec<[f64; 3]>,
    values: Vec<f64>,
    direction: Vec<f64>,
    output: Vec<f64>,
}

/// What to ask a kernel for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Request {
    Energy,
    Residual,
    Product,
    Matrix,
    Update,
}

impl PlainCode {
    pub fn compute<'s>(
        &self,
        request: Request,
        cell: u32,
        pass: &Pass<'_>,
        scratch: &'s mut Scratch,
    ) -> &'s [f64] {
        let Scratch {
            coordinates,
            values,
            direction,
            output,
        } = scratch;
        let piece = &self.store.piece;
        let nodes = piece.nodes(cell);
        coordinates.clear();
        coordinates.extend(
            nodes
                .iter()
                .map(|&node| self.mesh.coordinates()[node as usize]),
        );
        self.gather(nodes, pass.sources[0], values);
        let element = ElementState {
            cell_type: piece.cell_type,
            id: piece.id(cell),
            coordinates,
            values,
            history: &pass.previous[self.store.row(cell)],
            parameters: pass.parameters,
            code: self,
            cell,
        };
        let (kernel, size) = (&self.law.kernel, values.len());
        output.clear();
        match request {
            Request::Energy => output.push(kernel.energy(&element)),
            Request::Residual => {
                output.resize(size, 0.0);
                kernel.residual(&element, output);
            }
            Request::Matrix | Request::Product => {
                output.resize(size * size, 0.0);
                kernel.jacobian(&element, output);
            }
            Request::Update => {
                output.extend(element.history);
                kernel.update(&element, output);
            }
        }
        if request == Request::Product {
            self.gather(nodes, pass.sources[1], direction);
            for row in 0..size {
                let entries = output[row * size..].iter().zip(&*direction);
                output[row] = entries.map(|(entry, change)| entry * change).sum();
            }
            output.truncate(size);
        }
        output
    }

    fn gather(&self, nodes: &[u32], local: &[f64], values: &mut Vec<f64>) {
        values.clear();
        for &(layout, is_global) in &self.layouts {
            for &node in if is_global { &[0] } else { nodes } {
                values.extend(&local[layout.index(node, 0) as usize..][..layout.components()]);
            }
        }
    }
}
