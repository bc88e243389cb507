//! Decides which rank gets which cell.

#[cfg(feature = "metis")]
mod graph;
mod stretches;

use std::fmt;

use super::assemble::Draft;
use super::patch::Patch;
use crate::comm::{Comm, Op};
use crate::error::MeshError;
use crate::{Error, Result};

/// A way to give each cell to a rank. Each gives the same parts on every run. All ranks must choose
/// the same way.
///
/// The default is METIS for a mesh that comes from one rank, and otherwise, or without the `metis`
/// feature, [`Partition::curve`]. Lists are for the cells that this rank gives, in their order.
///
/// ```
/// use halofem::mesh::{CellType, Mesh, MeshData, Partition};
///
/// let nodes = halofem::comm::Threads::new(2).run(|comm| {
///     let strip = || MeshData::grid(CellType::Quad4, &[3, 1], &[3.0, 1.0]);
///     let halves = Partition::by_centre(|[x, _, _]| usize::from(x > 1.0));
///     Mesh::distribute(comm, strip, halves).map(|mesh| mesh.node_ids().len())
/// });
/// assert_eq!(nodes, [Ok(4), Ok(6)]);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Default)]
pub struct Partition<'a> {
    method: Method<'a>,
    weights: Option<Vec<u32>>,
}

#[derive(Default)]
enum Method<'a> {
    #[default]
    Automatic,
    #[cfg(feature = "metis")]
    Graph,
    Curve,
    Keep,
    Parts(Vec<usize>),
    ByCentre(Box<dyn Fn([f64; 3]) -> usize + 'a>),
}

impl<'a> Partition<'a> {
    fn of(method: Method<'a>) -> Self {
        Self {
            method,
            weights: None,
        }
    }

    /// METIS on the graph of cells that share a facet. It runs on one rank, which must have room
    /// for the whole mesh. With fewer than 16 cells for each rank, the curve takes over.
    #[cfg(feature = "metis")]
    pub fn metis() -> Self {
        Self::of(Method::Graph)
    }

    /// Equal stretches of a Hilbert curve through the centres of the cells, found by a distributed
    /// sort. This is faster than METIS and cuts more facets.
    pub fn curve() -> Self {
        Self::of(Method::Curve)
    }

    /// Every cell stays on the rank that gives it.
    pub fn keep() -> Self {
        Self::of(Method::Keep)
    }

    /// The rank of each cell. A rank that gives no cells may give any list.
    pub fn from_parts(parts: impl IntoIterator<Item = usize>) -> Self {
        Self::of(Method::Parts(parts.into_iter().collect()))
    }

    /// The rank of each cell as a function of the mean of its corners.
    pub fn by_centre(part: impl Fn([f64; 3]) -> usize + 'a) -> Self {
        Self::of(Method::ByCentre(Box::new(part)))
    }

    /// The cost of each cell, whose sums METIS and the curve then balance in place of the counts.
    #[must_use]
    pub fn with_weights(mut self, weights: impl IntoIterator<Item = u32>) -> Self {
        self.weights = Some(weights.into_iter().collect());
        self
    }

    /// Moves the cells to their ranks. Collective.
    pub(super) fn apply(&self, comm: &Comm, mut draft: Draft) -> Result<Draft> {
        comm.confirm(&format!("a distribution by {self:?}"), Ok(()))?;
        let weights = self.weights(comm, &draft.patch)?;
        #[cfg(feature = "metis")]
        let weights = match self.apply_metis(comm, &mut draft, weights)? {
            Some(weights) => weights,
            None => return Ok(draft),
        };
        let patch = &draft.patch;
        let ranks = match &self.method {
            Method::Keep => return Ok(draft),
            Method::Parts(parts) => comm.agree(checked(comm, patch, parts))?,
            Method::ByCentre(part) => comm.agree(Error::catch(comm.rank(), || {
                checked(
                    comm,
                    patch,
                    &Vec::from_iter(patch.centres().into_iter().map(part)),
                )
            }))?,
            _ if !comm.is_distributed() => return Ok(draft),
            _ => stretches::partition(comm, patch, &weights, draft.catalogue.space_dim)?,
        };
        draft.patch = draft.patch.migrate(comm, &draft.catalogue, &ranks)?;
        Ok(draft)
    }

    /// Moves the cells if METIS is wanted and can cut them. Otherwise returns the weights of the
    /// cells as they now lie. Collective.
    #[cfg(feature = "metis")]
    fn apply_metis(
        &self,
        comm: &Comm,
        draft: &mut Draft,
        mut weights: Vec<u32>,
    ) -> Result<Option<Vec<u32>>> {
        let Draft {
            patch, catalogue, ..
        } = draft;
        let holders = comm.all_reduce_value(usize::from(patch.cells.len() > 0), Op::Sum)?;
        match self.method {
            _ if !comm.is_distributed() => return Ok(Some(weights)),
            Method::Automatic | Method::Graph if holders == 1 => {}
            Method::Graph => {
                let all_to_root = vec![0; patch.cells.len()];
                *patch = std::mem::take(patch).migrate(comm, catalogue, &all_to_root)?;
                weights = comm
                    .deliver(weights.into_iter().map(|weight| (0, weight)))?
                    .collect();
            }
            _ => return Ok(Some(weights)),
        }
        let ranks = graph::partition(patch, &weights, catalogue.space_dim, comm.size());
        let ranks = comm.agree(ranks.map_err(Into::into))?;
        if !comm.any(ranks.is_some())? {
            return Ok(Some(weights));
        }
        *patch = std::mem::take(patch).migrate(comm, catalogue, &ranks.unwrap_or_default())?;
        Ok(None)
    }

    /// One for each cell, and not all zero. Collective.
    fn weights(&self, comm: &Comm, patch: &Patch) -> Result<Vec<u32>> {
        let count = patch.cells.len();
        let weights = comm.agree(match &self.weights {
            Some(weights) if count > 0 => {
                check_length("weights", count, weights.len()).map(|()| weights.clone())
            }
            _ => Ok(vec![1; count]),
        })?;
        match comm.all_reduce_value(weights.iter().copied().map(u64::from).sum::<u64>(), Op::Sum)? {
            0 => Err(MeshError::invalid("the weights of all cells are zero").into()),
            _ => Ok(weights),
        }
    }
}

fn check_length(items: &str, expected: usize, found: usize) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let array = format!("the list of {items}");
    Err(MeshError::Length {
        what: array,
        expected,
        found,
    }
    .into())
}

fn checked(comm: &Comm, patch: &Patch, parts: &[usize]) -> Result<Vec<u32>> {
    if patch.cells.len() > 0 {
        check_length("parts", patch.cells.len(), parts.len())?;
    }
    let ranks = comm.size();
    let check = |(&cell, &part)| match part < ranks {
        true => Ok(part as u32),
        false => Err(MeshError::PartOutOfRange { cell, part, ranks }.into()),
    };
    patch.cells.ids().iter().zip(parts).map(check).collect()
}

impl fmt::Debug for Partition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.method {
            Method::Automatic => "Partition::default()",
            #[cfg(feature = "metis")]
            Method::Graph => "Partition::metis()",
            Method::Curve => "Partition::curve()",
            Method::Keep => "Partition::keep()",
            Method::Parts(_) => "Partition::from_parts(..)",
            Method::ByCentre(_) => "Partition::by_centre(..)",
        })
    }
}
