//! Numbers that come with a mesh's nodes or cells.

use crate::error::MeshError;

/// A named array with the same number of values for each node, or for each cell.
#[derive(Clone, Debug, PartialEq)]
pub struct DataArray {
    pub(super) name: String,
    pub(super) components: usize,
    pub(super) values: Vec<f64>,
}

impl DataArray {
    /// An array to give to a mesh.
    pub fn new(name: &str, components: usize, values: Vec<f64>) -> Self {
        let name = name.to_owned();
        Self {
            name,
            components,
            values,
        }
    }

    /// Whether each of the arrays has a row for each of `count` items.
    pub(super) fn check_all(arrays: &[Self], count: usize) -> Result<(), MeshError> {
        arrays.iter().try_for_each(
            |Self {
                 name,
                 components,
                 values,
             }| {
                let (array, expected) = (
                    format!("the array {name:?}"),
                    count.saturating_mul(*components),
                );
                match values.len() {
                    _ if *components == 0 => {
                        Err(MeshError::invalid(format!("{array} has no components")))
                    }
                    found if found != expected => Err(MeshError::Length {
                        what: array,
                        expected,
                        found,
                    }),
                    _ => Ok(()),
                }
            },
        )
    }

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
