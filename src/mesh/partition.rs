//! Decides which rank gets which cell.

use std::fmt;

use super::MeshData;
use super::curve::hilbert_order;
use super::elements::Elements;
use crate::error::MeshError;

/// A way to give each cell to a rank. Each gives the same parts on every run.
///
/// The default is METIS on the graph of cells that share a facet. It falls back on
/// [`Partition::curve`] without the `metis` feature, or with fewer than 16 cells for each rank.
#[derive(Default)]
pub struct Partition<'a>(Method<'a>);

#[derive(Default)]
enum Method<'a> {
    #[default]
    Graph,
    Curve,
    Parts(Vec<usize>),
    ByCentre(Box<dyn Fn([f64; 3]) -> usize + 'a>),
}

/// The cells in the order of the curve, each with its rank.
pub(super) struct Assignment {
    pub cells: Elements,
    pub input_positions: Vec<u32>,
    pub ranks: Vec<u32>,
}

impl<'a> Partition<'a> {
    /// Equal stretches of a Hilbert curve through the centres of the cells. This is faster than
    /// METIS and cuts more facets.
    pub fn curve() -> Self {
        Self(Method::Curve)
    }

    /// The rank of each cell, in input order. Only rank 0's list is used.
    pub fn from_parts(parts: impl IntoIterator<Item = usize>) -> Self {
        Self(Method::Parts(parts.into_iter().collect()))
    }

    /// The rank of each cell as a function of the mean of its corners. It runs on rank 0.
    pub fn by_centre(part: impl Fn([f64; 3]) -> usize + 'a) -> Self {
        Self(Method::ByCentre(Box::new(part)))
    }

    pub(super) fn assign(
        &self,
        data: &MeshData,
        space_dim: usize,
        rank_count: usize,
    ) -> Result<Assignment, MeshError> {
        let input = data.cells();
        let count = input.len();
        let centres: Vec<_> = (0..count)
            .map(|cell| input.centre(cell, &data.coordinates))
            .collect();
        let input_positions = hilbert_order(&centres, space_dim);
        let cells = input.select(&input_positions);

        let stretches = || {
            (0..count as u64)
                .map(|k| (k * rank_count as u64 / count as u64) as u32)
                .collect()
        };
        let chosen = |parts: &[usize]| {
            if parts.len() != count {
                let array = "the list of parts".to_owned();
                return Err(MeshError::WrongLength {
                    array,
                    expected: count,
                    found: parts.len(),
                });
            }
            if let Some((&part, &cell)) = parts
                .iter()
                .zip(input.ids())
                .find(|(part, _)| **part >= rank_count)
            {
                return Err(MeshError::PartOutOfRange {
                    cell,
                    part,
                    ranks: rank_count,
                });
            }
            Ok(input_positions
                .iter()
                .map(|&cell| parts[cell as usize] as u32)
                .collect())
        };
        let ranks = match &self.0 {
            #[cfg(feature = "metis")]
            Method::Graph => {
                super::dual_graph::partition(&cells, data.coordinates.len(), rank_count)?
                    .unwrap_or_else(stretches)
            }
            #[cfg(not(feature = "metis"))]
            Method::Graph => stretches(),
            Method::Curve => stretches(),
            Method::Parts(parts) => chosen(parts)?,
            Method::ByCentre(part) => chosen(&centres.into_iter().map(part).collect::<Vec<_>>())?,
        };
        Ok(Assignment {
            cells,
            input_positions,
            ranks,
        })
    }
}

impl fmt::Debug for Partition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Method::Graph => "Partition::default()",
            Method::Curve => "Partition::curve()",
            Method::Parts(_) => "Partition::from_parts(..)",
            Method::ByCentre(_) => "Partition::by_centre(..)",
        })
    }
}
