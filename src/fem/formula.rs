//! A traced function of a point, with the meaning of its inputs.

use std::ops::Range;

use super::Region;
use super::names::Names;
use super::region::Quadrature;
use crate::Result;
use crate::error::ModelError;
use crate::expr::Function;

/// What fills a run of inputs. The position comes before them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// For each component, its value and then its gradient. On an interface, the same for the second
    /// side follow, and on a contact the jump takes the place of the value.
    Field(usize),
    /// Row by row, of which the upper triangle is used.
    Projector,
    Normal,
    /// A part of a contact point's row.
    Paired(usize),
    CellArray(usize),
    Previous(usize),
    Updated(usize),
    /// One input: the mean over the cell of one of the function's last outputs.
    Mean,
}

#[derive(Clone, Debug)]
pub(super) struct Formula {
    pub region: Region,
    /// The formula's own outputs, and then the integrand of each mean.
    pub function: Function,
    /// Those that the function uses, and all means.
    pub sources: Vec<(Source, Range<usize>)>,
    pub input_count: usize,
    /// Whether its region is of facets, edges or nodes, and it reads what only cells have.
    pub needs_cell: bool,
    pub reads_parameter: bool,
}

impl Formula {
    /// The number of its own outputs.
    pub fn width(&self) -> usize {
        self.function.output_count() - self.mean_inputs().len()
    }

    pub fn mean_inputs(&self) -> Vec<usize> {
        let means = self
            .sources
            .iter()
            .filter(|(source, _)| *source == Source::Mean);
        means.map(|(_, inputs)| inputs.start).collect()
    }

    /// The fields that it uses, in the model's order, each with its inputs.
    pub fn fields(&self) -> Vec<(usize, Range<usize>)> {
        let mut fields: Vec<_> = (self.sources.iter())
            .filter_map(|(source, inputs)| match source {
                Source::Field(field) => Some((*field, inputs.clone())),
                _ => None,
            })
            .collect();
        fields.sort_by_key(|(field, _)| *field);
        fields
    }

    pub fn uses(&self, is_wanted: impl Fn(Source) -> bool) -> bool {
        self.sources.iter().any(|&(source, _)| is_wanted(source))
    }

    pub fn uses_position(&self, dim: usize) -> bool {
        (0..dim).any(|axis| self.function.uses_input(axis))
    }

    /// Whether it uses more of any field than the gradient.
    pub fn uses_values(&self, dim: usize) -> bool {
        let mut values =
            (self.fields().into_iter()).flat_map(|(_, inputs)| inputs.step_by(1 + dim));
        values.any(|input| self.function.uses_input(input))
    }

    /// Whether it has a value only at the points of its quadrature rule.
    pub fn is_bound_to_points(&self) -> bool {
        self.uses(|source| {
            matches!(
                source,
                Source::Previous(_) | Source::Updated(_) | Source::Mean
            )
        })
    }

    pub fn histories(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().filter_map(|(source, _)| match source {
            Source::Previous(history) | Source::Updated(history) => Some(*history),
            _ => None,
        })
    }

    /// That of its history if it has any, or the region's, or else one that suits it.
    pub fn quadrature(&self, names: &Names) -> Result<Quadrature> {
        let mut chosen = self.region.quadrature;
        for history in self.histories() {
            let kept = &names.histories[history];
            let quadrature = kept.quadrature(names);
            if chosen
                .replace(quadrature)
                .is_some_and(|other| other != quadrature)
            {
                return Err(ModelError::invalid(format!(
                    "history \"{}\" is kept at other quadrature points than those of a formula on {} that reads it",
                    kept.name, self.region
                )));
            }
        }
        let needs_more = names.axis_width.is_some()
            || self.uses_position(names.dim)
            || self.uses_values(names.dim);
        Ok(chosen.unwrap_or(if needs_more {
            Quadrature::Mass
        } else {
            Quadrature::Stiffness
        }))
    }
}
