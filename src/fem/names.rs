//! What a model has declared, against which handles are checked.

use std::ops::Range;
use std::sync::Arc;

use super::field::Handle;
use super::region::{Place, Quadrature};
use super::{Field, Parameter, Region, ScalarField};
use crate::Result;
use crate::error::ModelError;
use crate::mesh::Mesh;

#[derive(Clone, Debug)]
pub(super) struct Names {
    pub model: u64,
    pub mesh: Mesh,
    /// Of the model's space.
    pub dim: usize,
    /// In an axisymmetric model, the radius up to which a point is on the axis.
    pub axis_width: Option<f64>,
    pub touches_axis: bool,
    /// That of all histories whose regions choose none. It rises if a term that reads one needs that.
    pub history_quadrature: Quadrature,
    pub fields: Vec<FieldInfo>,
    pub parameters: Vec<String>,
    pub histories: Vec<HistoryInfo>,
    /// Each has a row for each of this rank's cells, block after block.
    pub cell_arrays: Vec<Arc<[f64]>>,
}

#[derive(Clone, Debug)]
pub(super) struct FieldInfo {
    pub name: String,
    pub components: usize,
    pub place: Place,
}

impl FieldInfo {
    pub fn is_global(&self) -> bool {
        self.place == Place::Global
    }

    pub fn component_name(&self, component: usize) -> String {
        match self.components {
            1 => self.name.clone(),
            _ => format!("{}[{component}]", self.name),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct HistoryInfo {
    pub name: String,
    pub region: Region,
}

impl HistoryInfo {
    pub fn quadrature(&self, names: &Names) -> Quadrature {
        self.region.quadrature.unwrap_or(names.history_quadrature)
    }
}

/// Some components of one field.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    pub field: usize,
    pub components: Range<usize>,
}

impl Names {
    /// The handle of the last of `count` things.
    pub fn last_of(&self, count: usize) -> Handle {
        Handle {
            model: self.model,
            index: count - 1,
        }
    }

    /// The position that a handle has in a list of `count`.
    pub fn index(&self, handle: Handle, count: usize) -> Result<usize> {
        if handle.model == self.model && handle.index < count {
            Ok(handle.index)
        } else {
            Err(ModelError::ForeignHandle.into())
        }
    }

    pub fn parameter(&self, parameter: Parameter) -> Result<usize> {
        self.index(parameter.0, self.parameters.len())
    }

    pub fn add_field(&mut self, name: &str, components: usize, place: Place) -> ScalarField {
        self.fields.push(FieldInfo {
            name: name.into(),
            components,
            place,
        });
        ScalarField {
            field: self.last_of(self.fields.len()),
            component: 0,
        }
    }

    pub fn select<F: Field>(&self, field: F) -> Result<Selection> {
        self.select_from(field.first(), F::WIDTH)
    }

    pub fn select_from(&self, first: ScalarField, width: usize) -> Result<Selection> {
        let (field, component) = (self.index(first.field, self.fields.len())?, first.component);
        if component.saturating_add(width) > self.fields[field].components {
            let field = self.fields[field].name.clone();
            return Err(ModelError::NoSuchComponent { field, component }.into());
        }
        Ok(Selection {
            field,
            components: component..component + width,
        })
    }

    /// Fails unless the field is a global unknown, or unless it is not.
    pub fn expect_global(&self, field: usize, is_expected: bool) -> Result<()> {
        let FieldInfo { name, .. } = &self.fields[field];
        match (self.fields[field].is_global(), is_expected) {
            (true, false) => Err(ModelError::invalid(format!(
                "\"{name}\" is a global unknown, but a field on nodes is needed"
            ))),
            (false, true) => Err(ModelError::invalid(format!(
                "\"{name}\" is a field on nodes, but a global unknown is needed"
            ))),
            _ => Ok(()),
        }
    }
}
