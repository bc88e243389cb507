//! Numbers that come with a mesh's nodes or cells.

use serde::{Deserialize, Serialize};

/// A named array with the same number of values for each node, or for each cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataArray {
    pub(super) name: String,
    pub(super) components: usize,
    pub(super) values: Vec<f64>,
}

impl DataArray {
    /// Its name in the input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of values for each node or cell.
    pub fn components(&self) -> usize {
        self.components
    }

    /// Node after node, or cell after cell.
    pub fn values(&self) -> &[f64] {
        &self.values
    }
}
