use serde::{Deserialize, Serialize};

use super::IoError;

/// Why a checkpoint cannot be saved or restored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// The system refused to write it. An earlier file of that name is as it was.
    #[error("cannot write the checkpoint {path}: {cause}")]
    #[non_exhaustive]
    Write {
        /// The file.
        path: String,
        /// What the system said.
        cause: IoError,
    },
    /// The system refused to read it.
    #[error("cannot read the checkpoint {path}: {cause}")]
    #[non_exhaustive]
    Read {
        /// The file.
        path: String,
        /// What the system said.
        cause: IoError,
    },
    /// The file can be read, but not used.
    #[error("cannot restore {path}: {reason}")]
    Refused {
        /// The file.
        path: String,
        /// What is wrong with it.
        reason: Refusal,
    },
}

/// What is wrong with a file that was given as a checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// It does not start as checkpoints do.
    #[error("it is not a checkpoint")]
    NotACheckpoint,
    /// Its end is missing.
    #[error("it is truncated, after {length} bytes")]
    Truncated {
        /// The number of bytes that are left.
        length: u64,
    },
    /// A checksum fails, or the contents break the format's rules.
    #[error("it is damaged: {0}")]
    Damaged(String),
    /// A later version of halofem wrote it, in a later format.
    #[error("it has format {0}, which needs a newer halofem")]
    NewerFormat(u32),
    /// A later version of halofem wrote it, with a kind of record that may not be skipped.
    #[error("it has a record \"{0}\", which needs a newer halofem")]
    UnknownRecord(String),
    /// The ids, cells or coordinates differ.
    #[error("it belongs to another mesh: {0}")]
    OtherMesh(String),
    /// The fields, history, parameters, materials, loads or constraints differ.
    #[error("it belongs to another model: {0}")]
    OtherModel(String),
}
