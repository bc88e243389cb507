use serde::{Deserialize, Serialize};

/// Why a call into `comm` failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum CommError {}
