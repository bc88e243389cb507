use serde::{Deserialize, Serialize};

/// Why a model cannot be built, evaluated or solved. Cells and nodes go by their input ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The mesh does not fit in the model's space.
    #[error("the model is {model}-D, but the mesh has {cells}-D cells in {space}-D space{}", if cells <= model { ": a plane mesh must have constant z" } else { "" })]
    Dimension {
        /// The model's dimension.
        model: usize,
        /// The dimension of the cells.
        cells: usize,
        /// The dimension of the space that they lie in.
        space: usize,
    },
    /// A 1-D model was given lines that leave the x direction.
    #[error("the model is 1-D, but cell {cell} is not parallel to the x axis")]
    NotAlongX {
        /// The lowest such cell.
        cell: u64,
    },
    /// A call's arguments do not fit the model, or each other.
    #[error("{why}")]
    Invalid {
        /// Why not.
        why: String,
    },
    /// A formula uses something that its region does not have.
    #[error("{what} is not defined on {region}")]
    Undefined {
        /// What it uses.
        what: String,
        /// The region.
        region: String,
    },
    /// A field or a history is used beyond the region that it was declared on.
    #[error("{what} exists only on {home}, but is used on {region}")]
    Outside {
        /// The field or the history.
        what: String,
        /// Its region.
        home: String,
        /// Where it is used.
        region: String,
    },
    /// A group of facets, edges or points was given where cells are needed.
    #[error("group \"{group}\" is {dim}-D, but a group of cells is needed")]
    NotCells {
        /// The group.
        group: String,
        /// Its dimension.
        dim: usize,
    },
    /// A handle was made by another model, or after the assembler.
    #[error(
        "a field, parameter, history or expression belongs to another model, or was declared after the solver was made"
    )]
    ForeignHandle,
    /// A vector field has no such component.
    #[error("field \"{field}\" has no component {component}: they count from 0")]
    NoSuchComponent {
        /// The field.
        field: String,
        /// The component asked for.
        component: usize,
    },
    /// A term depends on no field.
    #[error("a term must depend on a field")]
    ConstantEnergy,
    /// A prescribed value depends on a field.
    #[error(
        "the values prescribed on \"{0}\" may depend on position and parameters, but not on a field or on stored values"
    )]
    PrescribedByField(String),
    /// A prescribed value depends on the tangent projector or the normal.
    #[error(
        "the values prescribed on \"{0}\" use the tangent projector or the normal, which have no single value at a node"
    )]
    PrescribedByTangent(String),
    /// A number that the caller gave is a NaN or an infinity.
    #[error("{0} is not finite")]
    NotFinite(String),
    /// Two constraints give one unknown different values.
    #[error(
        "groups \"{}\" and \"{}\" prescribe {} and {} for {unknown} at node {node}",
        groups[0], groups[1], values[0], values[1]
    )]
    Conflict {
        /// The two groups.
        groups: [String; 2],
        /// Their values.
        values: [f64; 2],
        /// The field and its component.
        unknown: String,
        /// The node.
        node: u64,
    },
    /// Two constraints give different values to unknowns that are tied, or periodic.
    #[error(
        "groups \"{}\" and \"{}\" prescribe {} at node {} and {} at node {} for {unknown}, but those nodes are tied or periodic",
        groups[0], groups[1], values[0], nodes[0], values[1], nodes[1]
    )]
    TiedConflict {
        /// The two groups.
        groups: [String; 2],
        /// Their values.
        values: [f64; 2],
        /// The field and its component.
        unknown: String,
        /// Their nodes.
        nodes: [u64; 2],
    },
    /// Two ties that meet at a node add different functions to the periodic part.
    #[error(
        "the ties on \"{}\" and \"{}\" give {unknown} different trends at node {node}: give all pairs one trend",
        groups[0], groups[1]
    )]
    TrendConflict {
        /// The two groups.
        groups: [String; 2],
        /// The field and its component.
        unknown: String,
        /// The node.
        node: u64,
    },
    /// Two groups that are periodic, glued or the sides of an interface do not match.
    #[error(
        "node {node} of \"{}\" has no partner in \"{}\", which has {} at {position:?}",
        groups[0], groups[1], if *are_several { "several" } else { "nothing" }
    )]
    NoPartner {
        /// The node's group, and the other.
        groups: [String; 2],
        /// The lowest such node, or the lowest of such a facet's.
        node: u64,
        /// Where its partner should be.
        position: [f64; 3],
        /// Whether there are several nodes there, as on a crack.
        are_several: bool,
    },
    /// Bodies that may touch start deep inside each other.
    #[error(
        "\"{}\" starts {depth:.3e} deep inside the body of \"{}\" at node {node}, which is more than its facets are long",
        groups[0], groups[1]
    )]
    Buried {
        /// The two surfaces.
        groups: [String; 2],
        /// The lowest node of such a facet.
        node: u64,
        /// How deep the facet's centre is.
        depth: f64,
    },
    /// A value was asked for outside the mesh, or outside the region of a field or an expression.
    #[error("no cell of the region holds the point {0:?}")]
    NoCellAt(Vec<f64>),
    /// A free unknown appears in no term but loads, which would make the matrix singular.
    #[error(
        "no term stiffens field \"{field}\" at node {node}, and it is not fixed there: a material may be missing"
    )]
    NoEnergy {
        /// The field.
        field: String,
        /// The node.
        node: u64,
    },
    /// A cell's energy or force is a NaN or an infinity.
    #[error("the energy or its derivative is not finite in cell {cell}, which may be inverted")]
    BadCell {
        /// The lowest such cell.
        cell: u64,
    },
}

impl ModelError {
    pub(crate) fn invalid(why: impl Into<String>) -> super::Error {
        Self::Invalid { why: why.into() }.into()
    }
}
