//! Errors, and the places that they point to.

use crate::error::MeshError;

pub(super) type Parsed<T> = Result<T, Fault>;

/// A line of the main file, which is file 0, or of an included one.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub file: u32,
    pub line: u32,
}

pub(super) struct Fault {
    /// `None` blames the main file as a whole.
    pub place: Option<Place>,
    pub error: MeshError,
}

impl From<MeshError> for Fault {
    fn from(error: MeshError) -> Self {
        Self { place: None, error }
    }
}

impl Place {
    pub fn fault(self, error: MeshError) -> Fault {
        let place = Some(self);
        Fault { place, error }
    }

    pub fn malformed(self, expected: impl Into<String>, found: impl Into<String>) -> Fault {
        let (expected, found) = (expected.into(), found.into());
        self.fault(MeshError::Malformed { expected, found })
    }

    pub fn truncated(self, expected: impl Into<String>) -> Fault {
        let expected = expected.into();
        self.fault(MeshError::Truncated { expected })
    }

    pub fn undefined(self, kind: &str, name: impl ToString) -> Fault {
        let (kind, name) = (kind.to_owned(), name.to_string());
        self.fault(MeshError::Undefined { kind, name })
    }

    pub fn unsupported(self, feature: impl Into<String>, cure: &str) -> Fault {
        let (feature, cure) = (feature.into(), cure.to_owned());
        self.fault(MeshError::UnsupportedFeature { feature, cure })
    }

    pub fn over_limit(self, what: impl Into<String>, limit: u64) -> Fault {
        let what = what.into();
        self.fault(MeshError::LimitExceeded { what, limit })
    }
}
