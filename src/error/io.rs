use std::io::ErrorKind::{self, *};

use serde::{Deserialize, Serialize};

/// The kinds that travel between ranks, each as its position here.
const KINDS: [ErrorKind; 18] = [
    Other,
    AlreadyExists,
    BrokenPipe,
    FileTooLarge,
    InvalidData,
    InvalidFilename,
    InvalidInput,
    IsADirectory,
    NotADirectory,
    NotFound,
    OutOfMemory,
    PermissionDenied,
    QuotaExceeded,
    ReadOnlyFilesystem,
    StaleNetworkFileHandle,
    StorageFull,
    TimedOut,
    UnexpectedEof,
];

/// What the system said about a file: a [`std::io::Error`] as plain data.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct IoError {
    kind: usize,
    message: String,
}

impl IoError {
    /// Tells a full disk from a locked folder, say. Kinds that are rare for files come as `Other`.
    pub fn kind(&self) -> ErrorKind {
        KINDS.get(self.kind).copied().unwrap_or(Other)
    }

    /// The same failure, of a part of what was read or written.
    pub(crate) fn of_part(part: &str, cause: std::io::Error) -> Self {
        std::io::Error::new(cause.kind(), format!("{part}: {cause}")).into()
    }

    pub(crate) fn bad_path(why: &str) -> Self {
        std::io::Error::new(InvalidInput, why).into()
    }
}

impl From<std::io::Error> for IoError {
    fn from(cause: std::io::Error) -> Self {
        let kind = KINDS.iter().position(|&kind| kind == cause.kind());
        Self {
            kind: kind.unwrap_or(0),
            message: cause.to_string(),
        }
    }
}

impl std::fmt::Debug for IoError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}({:?})", self.kind(), self.message)
    }
}
