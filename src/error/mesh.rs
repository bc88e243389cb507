use serde::{Deserialize, Serialize};

use super::IoError;

/// Why a mesh cannot be read, built, distributed or written.
///
/// Nodes and cells are named by their input ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum MeshError {
    /// The system refused to read a file.
    #[error("cannot read {path}: {cause}")]
    #[non_exhaustive]
    Read {
        /// The file.
        path: String,
        /// What the system said.
        cause: IoError,
    },
    /// The system refused to write a file.
    #[error("cannot write {path}: {cause}")]
    #[non_exhaustive]
    Write {
        /// The file.
        path: String,
        /// What the system said.
        cause: IoError,
    },
    /// Another of these errors, with its place in a file. [`MeshError::fault`] unwraps it.
    #[error("{path}{}: {fault}", place(*.line, *.offset))]
    InFile {
        /// The file.
        path: String,
        /// The line, counted from 1, in a text file.
        line: Option<u64>,
        /// The byte, counted from 0, in a binary file.
        offset: Option<u64>,
        /// What is wrong there.
        fault: Box<MeshError>,
    },
    /// A file holds nothing.
    #[error("the file is empty")]
    EmptyFile,
    /// A file is of a format or version that cannot be read.
    #[error("expected {expected}, found {found}")]
    UnsupportedFormat {
        /// The formats that could be read.
        expected: String,
        /// What the file seems to be.
        found: String,
    },
    /// A file ends too early.
    #[error("the file is truncated: it ends before {expected}")]
    Truncated {
        /// What should have followed.
        expected: String,
    },
    /// A file breaks the rules of its format.
    #[error("expected {expected}, found {found}")]
    Malformed {
        /// What the format asks for.
        expected: String,
        /// What stands there.
        found: String,
    },
    /// A count in a file promises more than the rest of the file can hold.
    #[error("the file is truncated or corrupt: the rest of it cannot hold {count} {items}")]
    CountExceedsFile {
        /// The count.
        count: u64,
        /// What it counts.
        items: String,
    },
    /// An element of a file has no [`CellType`](crate::mesh::CellType).
    #[error("element {element} has the unsupported type {kind}")]
    UnsupportedElement {
        /// The first such element.
        element: u64,
        /// Its type, as the format calls it.
        kind: String,
    },
    /// An element or a group refers to a node that does not exist.
    #[error("element {element} refers to node {node}, which does not exist")]
    MissingNode {
        /// The element.
        element: u64,
        /// The node.
        node: u64,
    },
    /// A file uses something that shapes the mesh and cannot be read.
    #[error("{feature} is not supported: {cure}")]
    UnsupportedFeature {
        /// What it uses.
        feature: String,
        /// What to do instead.
        cure: String,
    },
    /// A file names a set, part, instance or other thing that it does not define.
    #[error("{kind} {name:?} is not defined")]
    Undefined {
        /// What kind of thing.
        kind: String,
        /// Its name or number.
        name: String,
    },
    /// A file includes itself, directly or through others.
    #[error("{path} includes itself")]
    CircularInclude {
        /// The file.
        path: String,
    },
    /// Reading on would pass one of the documented limits.
    #[error("{what} exceeds the limit of {limit}")]
    LimitExceeded {
        /// What is too large.
        what: String,
        /// The limit.
        limit: u64,
    },
    /// Two nodes have the same id.
    #[error("node {node} is defined twice")]
    DuplicateNode {
        /// The id.
        node: u64,
    },
    /// Two cells have the same id.
    #[error("cell {cell} is defined twice")]
    DuplicateCell {
        /// The id.
        cell: u64,
    },
    /// A coordinate is NaN or infinite.
    #[error("node {node} has a coordinate that is not a finite number")]
    NonFiniteCoordinate {
        /// The node.
        node: u64,
    },
    /// A cell has no volume, area or length, relative to its own size.
    #[error("cell {cell} has no volume: it is flat or its nodes coincide")]
    DegenerateCell {
        /// The cell.
        cell: u64,
    },
    /// The Jacobian of a cell changes sign, as in a bow-tie or a cell that is curved too much.
    #[error("cell {cell} folds over itself: its Jacobian changes sign")]
    FoldedCell {
        /// The cell.
        cell: u64,
    },
    /// Two cells lie on the same side of a facet that they share.
    #[error("the mesh is tangled: cells {} and {} overlap at a shared facet", .cells[0], .cells[1])]
    Tangled {
        /// The cells.
        cells: [u64; 2],
    },
    /// A mesh has no lines, faces or solids.
    #[error("the mesh has no cells")]
    NoCells,
    /// One rank would have to hold more than 32-bit indices can count.
    #[error("one rank cannot hold 2^32 or more {items}")]
    TooLarge {
        /// What there is too much of.
        items: String,
    },
    /// An array has the wrong length.
    #[error("{what} has {found} values instead of {expected}")]
    Length {
        /// The array.
        what: String,
        /// The length it should have.
        expected: usize,
        /// The length it has.
        found: usize,
    },
    /// An argument makes no sense.
    #[error("{why}")]
    Invalid {
        /// Why not.
        why: String,
    },
    /// A cell is assigned to a rank that does not exist.
    #[error("cell {cell} is given to part {part}, but there are only {ranks} ranks")]
    PartOutOfRange {
        /// The cell.
        cell: u64,
        /// Its part.
        part: usize,
        /// The size of the communicator.
        ranks: usize,
    },
    /// METIS failed.
    #[error("METIS could not partition the mesh: {cause}")]
    Metis {
        /// What it said.
        cause: String,
    },
    /// No group has this name.
    #[error("there is no group {name:?}; the mesh has {}", quoted(.known))]
    UnknownGroup {
        /// The name that was asked for.
        name: String,
        /// The names that exist.
        known: Vec<String>,
    },
    /// Groups of several dimensions have this name.
    #[error("{name:?} names groups of several dimensions; ask for one of {}", quoted(.choices))]
    AmbiguousGroup {
        /// The name that was asked for.
        name: String,
        /// A name for each of those groups alone.
        choices: Vec<String>,
    },
    /// A group has no members.
    #[error("group {name:?} is empty")]
    EmptyGroup {
        /// The group.
        name: String,
    },
    /// A group holds a node that no cell uses.
    #[error("group {name:?} holds node {node}, which belongs to no cell")]
    DetachedNode {
        /// The group.
        name: String,
        /// The first such node.
        node: u64,
    },
    /// A group holds a facet or an edge that lies on no cell.
    #[error("group {name:?} holds element {element}, which lies on no cell")]
    DetachedElement {
        /// The group.
        name: String,
        /// The first such element.
        element: u64,
    },
}

impl MeshError {
    /// What is wrong, without the place that [`MeshError::InFile`] adds.
    pub fn fault(&self) -> &Self {
        match self {
            Self::InFile { fault, .. } => fault,
            other => other,
        }
    }

    pub(crate) fn invalid(why: impl Into<String>) -> Self {
        Self::Invalid { why: why.into() }
    }
}

fn place(line: Option<u64>, offset: Option<u64>) -> String {
    match (line, offset) {
        (Some(line), _) => format!(", line {line}"),
        (None, Some(offset)) => format!(", byte {offset}"),
        (None, None) => String::new(),
    }
}

fn quoted(names: &[String]) -> String {
    if names.is_empty() {
        return "no groups".to_owned();
    }
    names
        .iter()
        .map(|name| format!("{name:?}"))
        .collect::<Vec<_>>()
        .join(", ")
}
