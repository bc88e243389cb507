use serde::{Deserialize, Serialize};

/// What is wrong with a layout, a pattern or an argument of a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// Ranks hold an id, but none of them claims it.
    #[error("id {id} has no owner: rank {holder} holds it, but no rank claims it")]
    Unowned {
        /// The natural id.
        id: u64,
        /// The lowest rank that holds it.
        holder: usize,
    },
    /// Two ranks claim one id.
    #[error("id {id} is owned by both rank {} and rank {}", ranks[0], ranks[1])]
    OwnedTwice {
        /// The natural id.
        id: u64,
        /// The two lowest ranks that claim it.
        ranks: [usize; 2],
    },
    /// One rank lists an id twice.
    #[error("rank {rank} lists id {id} twice")]
    RepeatedId {
        /// The natural id.
        id: u64,
        /// The rank.
        rank: usize,
    },
    /// An index is out of range.
    #[error("rank {rank} names {what} {index}, but there are only {len}")]
    OutOfRange {
        /// What the index counts.
        what: String,
        /// The index.
        index: u64,
        /// How many there are.
        len: u64,
        /// The rank that gave it.
        rank: usize,
    },
    /// A slice or a pattern does not have the size that the plan needs.
    #[error("the {what} has length {found} on rank {rank}, where {expected} is needed")]
    Length {
        /// Which argument.
        what: String,
        /// The length needed.
        expected: u64,
        /// The length given.
        found: u64,
        /// The rank that gave it.
        rank: usize,
    },
    /// An argument that must be the same on all ranks is not.
    #[error("ranks 0 and {rank} disagree on {what}")]
    Disagreement {
        /// Which argument.
        what: String,
        /// The lowest rank that differs from rank 0.
        rank: usize,
    },
    /// Row pointers and columns do not make a CSR pattern.
    #[error("the CSR pattern on rank {rank} is broken: {why}")]
    BrokenCsr {
        /// What is wrong.
        why: String,
        /// The rank that gave it.
        rank: usize,
    },
    /// A tie or a new ghost names a node at which no rank holds the field.
    #[error("rank {rank} names node {id} of field {field}, which no rank holds")]
    UnknownId {
        /// The node's natural id.
        id: u64,
        /// The field's number.
        field: usize,
        /// The rank that named it.
        rank: usize,
    },
    /// A field is not one of the layout's.
    #[error("the field given on rank {rank} belongs to another layout")]
    ForeignField {
        /// The rank that gave it.
        rank: usize,
    },
    /// An update would change which rows a rank owns.
    #[error(
        "an update must keep the owned rows, but those of rank {rank} would go from {old:?} to {new:?}: build a new plan"
    )]
    RowsChanged {
        /// The rows that it owns.
        old: std::ops::Range<u64>,
        /// The rows that it would own.
        new: std::ops::Range<u64>,
        /// The lowest such rank.
        rank: usize,
    },
    /// The layout of an update numbers other unknowns than the plan's.
    #[error(
        "an update must keep the rows, but this layout gives them to other unknowns: build a new plan"
    )]
    Renumbered,
    /// One fixed unknown, or two that are tied, are given different values.
    #[error("component {component} of field {field} at node {id} is prescribed as both {} and {}", values[0], values[1])]
    Conflict {
        /// The node's natural id.
        id: u64,
        /// The field's number.
        field: usize,
        /// The component.
        component: usize,
        /// The two values.
        values: [f64; 2],
    },
    /// Any other argument that cannot be used.
    #[error("bad {what} on rank {rank}: {why}")]
    Invalid {
        /// Which argument.
        what: String,
        /// What is wrong with it.
        why: String,
        /// The rank that gave it.
        rank: usize,
    },
    /// A name is not that of a plan.
    #[error("there is no plan \"{0}\": choose exchange or allreduce")]
    UnknownKind(String),
    /// A field has no components.
    #[error("a field needs at least one component")]
    EmptyField,
    /// A matrix was asked of a plan that was built without a pattern.
    #[error("this plan has no matrix: build it with a pattern")]
    NoPattern,
    /// An element couples unknowns that the plan's pattern does not.
    #[error(
        "element {element} of set {set} on rank {rank} couples unknowns that the plan's pattern does not"
    )]
    OutsidePattern {
        /// The position of its set.
        set: usize,
        /// The element's position in that set.
        element: usize,
        /// The rank that holds it.
        rank: usize,
    },
    /// A count does not fit the integers that must hold it.
    #[error("{count} {what} do not fit {bits}-bit indices")]
    TooLarge {
        /// What is counted.
        what: String,
        /// The count.
        count: u64,
        /// The width of the indices.
        bits: usize,
    },
}
