//! Ranks arranged as a grid with named dimensions.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Comm, check_length};
use crate::Result;
use crate::error::CommError;

/// Ids of ranks or devices, arranged as an n-dimensional grid whose dimensions may have names.
///
/// The ids fill the grid in row-major order. Only [`along`](Self::along) needs a communicator.
///
/// ```
/// use halofem::comm::{Op, RankMesh, Threads};
///
/// let mesh = RankMesh::new(&[2, 3])?.with_names(["data", "model"])?;
/// assert_eq!(mesh.coordinates(5)?, [1, 2]);
/// assert_eq!(mesh.id(&[1, 0])?, 3);
///
/// let row_sums = Threads::new(6)
///     .run(|comm| mesh.along(comm, "model")?.all_reduce_value(comm.rank(), Op::Sum));
/// assert_eq!(row_sums, [3, 3, 3, 12, 12, 12].map(Ok));
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankMesh {
    shape: Vec<usize>,
    names: Vec<String>,
    ids: Vec<usize>,
    /// Where an id is in `ids`, unless it is its own position.
    positions: FxHashMap<usize, usize>,
}

impl RankMesh {
    /// A mesh with ids from 0 and no names. No extent may be zero.
    pub fn new(shape: &[usize]) -> Result<Self> {
        let invalid = |why| CommError::invalid("mesh shape", format!("{shape:?} {why}"));
        if shape.contains(&0) {
            return Err(invalid("has an empty dimension"));
        }
        let mut ids = Vec::new();
        let size = (shape.iter())
            .try_fold(1_usize, |size, &extent| size.checked_mul(extent))
            .filter(|&size| ids.try_reserve_exact(size).is_ok())
            .ok_or_else(|| invalid("is too large"))?;
        ids.extend(0..size);
        Ok(Self {
            shape: shape.to_vec(),
            names: Vec::new(),
            ids,
            positions: FxHashMap::default(),
        })
    }

    /// Replaces the ids: one for each place, in row-major order, and no two alike.
    pub fn with_ids(mut self, ids: &[usize]) -> Result<Self> {
        check_length("list of mesh ids", self.size(), ids.len())?;
        self.positions.clear();
        for (position, &id) in ids.iter().enumerate() {
            if self.positions.insert(id, position).is_some() {
                return Err(CommError::invalid("mesh id", format!("{id} is repeated")));
            }
        }
        self.positions.retain(|id, position| id != position);
        self.ids.copy_from_slice(ids);
        Ok(self)
    }

    /// Names the dimensions: one name for each, and no two alike.
    pub fn with_names(mut self, names: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        self.names = names.into_iter().map(Into::into).collect();
        check_length("list of mesh names", self.shape.len(), self.names.len())?;
        for (index, name) in self.names.iter().enumerate() {
            if self.names[..index].contains(name) {
                let why = format!("{name:?} is repeated");
                return Err(CommError::invalid("mesh name", why));
            }
        }
        Ok(self)
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of ids.
    pub fn size(&self) -> usize {
        self.ids.len()
    }

    /// The ids, in row-major order.
    pub fn ids(&self) -> &[usize] {
        &self.ids
    }

    /// The name of each dimension, or nothing if they have none.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The index of a dimension, for use with [`shape`](Self::shape) and coordinates.
    pub fn dimension(&self, name_or_index: impl MeshDimension) -> Result<usize> {
        name_or_index.index_in(self)
    }

    /// Where an id is.
    pub fn coordinates(&self, id: usize) -> Result<Vec<usize>> {
        let position = self.position(id)?;
        let coordinate = |dimension| position / self.stride(dimension) % self.shape[dimension];
        Ok((0..self.shape.len()).map(coordinate).collect())
    }

    /// The id at a place.
    pub fn id(&self, coordinates: &[usize]) -> Result<usize> {
        let shape = &self.shape;
        check_length("list of mesh coordinates", shape.len(), coordinates.len())?;
        let mut position = 0;
        for (&coordinate, &extent) in coordinates.iter().zip(shape) {
            if coordinate >= extent {
                let why = format!("{coordinates:?} is outside a mesh of {shape:?}");
                return Err(CommError::invalid("mesh coordinate", why));
            }
            position = position * extent + coordinate;
        }
        Ok(self.ids[position])
    }

    /// The ranks that differ from this one only along a dimension. Collective.
    ///
    /// A rank's new number is its coordinate along that dimension. The ids must be the ranks of
    /// `comm`, in any order, and all ranks must give the same mesh and dimension.
    pub fn along(&self, comm: &Comm, name_or_index: impl MeshDimension) -> Result<Comm> {
        let local = check_length("rank mesh", comm.size(), self.size())
            .and_then(|()| self.ids.iter().try_for_each(|&id| comm.check_rank(id)))
            .and_then(|()| self.dimension(name_or_index));
        let call = format!(
            "along dimension {} of a mesh of {:?} whose ids hash to {:x}",
            local.as_ref().unwrap_or(&0),
            self.shape,
            FxBuildHasher.hash_one(&self.ids)
        );
        comm.confirm(&call, local.clone().map(drop))?;
        let dimension = local?;
        let (position, stride) = (self.position(comm.rank())?, self.stride(dimension));
        let coordinate = position / stride % self.shape[dimension];
        let start_of_line = position - coordinate * stride;
        // Both are below the size of a communicator, which MPI counts in 31 bits.
        comm.split(start_of_line as u32, coordinate as i32)
    }

    fn position(&self, id: usize) -> Result<usize> {
        let in_place = (self.ids.get(id) == Some(&id)).then_some(id);
        (in_place.or_else(|| self.positions.get(&id).copied()))
            .ok_or_else(|| CommError::invalid("mesh id", format!("{id} is not in the mesh")))
    }

    fn stride(&self, dimension: usize) -> usize {
        self.shape[dimension + 1..].iter().product()
    }
}

/// A dimension of a [`RankMesh`]: its name as a `&str`, or its index as a `usize`.
pub trait MeshDimension: sealed::Lookup {}

impl MeshDimension for usize {}
impl MeshDimension for &str {}

mod sealed {
    use super::{CommError, RankMesh, Result};

    pub trait Lookup {
        fn index_in(self, mesh: &RankMesh) -> Result<usize>;
    }

    impl Lookup for usize {
        fn index_in(self, mesh: &RankMesh) -> Result<usize> {
            let axis = isize::try_from(self).unwrap_or(isize::MAX);
            crate::comm::normalise_axis(axis, mesh.shape.len())
        }
    }

    impl Lookup for &str {
        fn index_in(self, mesh: &RankMesh) -> Result<usize> {
            let names = &mesh.names;
            names.iter().position(|name| name == self).ok_or_else(|| {
                CommError::invalid("mesh name", format!("{self:?} is not among {names:?}"))
            })
        }
    }
}
