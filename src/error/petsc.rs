use serde::{Deserialize, Serialize};

/// Why a call into `petsc` failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum PetscError {}
