use serde::{Deserialize, Serialize};

/// Why a call into `model` failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {}
