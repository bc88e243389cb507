use serde::{Deserialize, Serialize};

use crate::grid::Axis;

/// Why a pencil grid refused a call. All but [`NotSupported`](Self::NotSupported) are invalid usage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum GridError {
    /// A setting or an argument makes no sense.
    #[error("invalid {what}: {why}")]
    Invalid {
        /// Which one.
        what: String,
        /// What is wrong with it.
        why: String,
    },
    /// An array does not have its pencil's extents.
    #[error("the {what} has extents {found:?} on rank {rank}, where its pencil has {expected:?}")]
    Shape {
        /// Which array.
        what: String,
        /// The lowest rank with such an array.
        rank: usize,
        /// The pencil's extents, in X, Y, Z order.
        expected: [usize; 3],
        /// The array's.
        found: [usize; 3],
    },
    /// An array has gaps, or another memory order than its pencil.
    #[error("the {what} has strides {found:?} on rank {rank}, where its pencil has {expected:?}")]
    Strides {
        /// Which array.
        what: String,
        /// The lowest rank with such an array.
        rank: usize,
        /// The pencil's strides, in X, Y, Z order.
        expected: [usize; 3],
        /// The array's.
        found: [isize; 3],
    },
    /// A flat buffer cannot hold a pencil.
    #[error("the buffer has {found} elements on rank {rank}, where its pencil needs {needed}")]
    BufferTooShort {
        /// The lowest rank with such a buffer.
        rank: usize,
        /// The length of the pencil.
        needed: usize,
        /// That of the buffer.
        found: usize,
    },
    /// A halo would reach past the adjacent part.
    #[error("a halo of {width} layers in {direction:?} is wider than a part of {length}")]
    HaloTooWide {
        /// The direction of the update.
        direction: Axis,
        /// The halo's width.
        width: usize,
        /// The length of the shortest part that is not empty.
        length: usize,
    },
    /// The request is valid, but cannot be met.
    #[error("not supported: {0}")]
    NotSupported(Unsupported),
}

/// What makes a valid request [not supported](GridError::NotSupported).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Unsupported {
    /// A back end can be named, but not used.
    #[error("the back end {name} is not built in")]
    Backend {
        /// As the back end displays itself.
        name: String,
    },
    /// The tuner has no process grid to try.
    #[error("no process grid of {ranks} ranks cuts {dims:?} {}", if *allows_uneven_parts { "without empty pencils" } else { "into equal parts" })]
    NoProcessGrid {
        /// The size of the communicator.
        ranks: usize,
        /// What is to be cut.
        dims: [usize; 3],
        /// The tuning's setting.
        allows_uneven_parts: bool,
    },
}

impl GridError {
    pub(crate) fn invalid(what: &str, why: impl Into<String>) -> crate::Error {
        let (what, why) = (what.into(), why.into());
        Self::Invalid { what, why }.into()
    }
}
