use serde::{Deserialize, Serialize};

/// Why a call into `plan` failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {}
