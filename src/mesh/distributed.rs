//! One rank's part of a mesh, and how it gets there.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::piece::{Nodes, Piece, Totals};
use super::split::split;
use super::{CellBlock, Group, MeshData, Partition, Vtu, group};
use crate::comm::Comm;
use crate::{Error, Result};

/// This rank's cells, the nodes that they use, and its share of every group.
///
/// There are no ghost cells. Cells follow a Hilbert curve and have a positive Jacobian. Nodes are
/// in the order in which the cells first touch them, the owned ones first. Clones share their data.
#[derive(Clone)]
pub struct Mesh(Arc<Inner>);

struct Inner {
    comm: Comm,
    totals: Totals,
    nodes: Nodes,
    blocks: Vec<CellBlock>,
    groups: Vec<Group>,
}

impl Mesh {
    /// Reads a file on rank 0, as [`MeshData::read`] does, and distributes it with the default
    /// [`Partition`].
    ///
    /// Collective.
    pub fn read(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::distribute(comm, || MeshData::read(path), Partition::default())
    }

    /// Calls `make` on rank 0 only, checks and orients the cells, drops the nodes that no cell
    /// uses, and gives each rank its part. A rank may get no cells.
    ///
    /// Collective.
    pub fn distribute(
        comm: &Comm,
        make: impl FnOnce() -> Result<MeshData>,
        partition: Partition<'_>,
    ) -> Result<Self> {
        let (own, outgoing) = comm.agree(match comm.rank() {
            0 => Error::catch(0, || {
                let mut pieces = split(make()?, &partition, comm.size())?.into_iter();
                let own = pieces.next();
                let pack =
                    |(rank, piece)| Ok((rank, postcard::to_stdvec(&piece).map_err(Error::other)?));
                Ok((
                    own,
                    (1..).zip(pieces).map(pack).collect::<Result<Vec<_>>>()?,
                ))
            }),
            _ => Ok((None, Vec::new())),
        })?;
        let message = comm.sparse_exchange(outgoing)?.pop().unwrap_or_default().1;
        let piece = own.map_or_else(|| postcard::from_bytes(&message).map_err(Error::other), Ok);
        Ok(Self::from_piece(comm, comm.agree(piece)?))
    }

    fn from_piece(comm: &Comm, piece: Piece) -> Self {
        Self(Arc::new(Inner {
            comm: comm.clone(),
            totals: piece.totals,
            nodes: piece.nodes,
            blocks: piece.blocks.into_iter().map(CellBlock::new).collect(),
            groups: piece.groups.into_iter().map(Group::new).collect(),
        }))
    }

    /// The ranks that share the mesh.
    pub fn comm(&self) -> &Comm {
        &self.0.comm
    }

    /// The dimension of the cells.
    pub fn dim(&self) -> usize {
        self.0.totals.dim
    }

    /// 2 if the whole mesh lies in a plane of constant z, otherwise 3.
    pub fn space_dim(&self) -> usize {
        self.0.totals.space_dim
    }

    /// The position of each local node.
    pub fn coordinates(&self) -> &[[f64; 3]] {
        &self.0.nodes.coordinates
    }

    /// The input id of each local node.
    pub fn node_ids(&self) -> &[u64] {
        &self.0.nodes.ids
    }

    /// The number of leading local nodes that no lower rank holds.
    pub fn owned_node_count(&self) -> usize {
        self.0.nodes.owned_count
    }

    /// The number of distinct nodes on all ranks together.
    pub fn global_node_count(&self) -> u64 {
        self.0.totals.node_count
    }

    /// The number of cells on all ranks together.
    pub fn global_cell_count(&self) -> u64 {
        self.0.totals.cell_count
    }

    /// One block for each cell type of the whole mesh, in the same order on every rank.
    pub fn blocks(&self) -> &[CellBlock] {
        &self.0.blocks
    }

    /// All groups of the whole mesh, in the same order on every rank.
    pub fn groups(&self) -> &[Group] {
        &self.0.groups
    }

    /// The group of this name. All ranks get the same error without communication.
    ///
    /// A name that is used in several dimensions is an error. Add the dimension to choose one, as
    /// in `"boundary:1d"`.
    pub fn group(&self, name: &str) -> Result<&Group> {
        Ok(group::find(self.groups(), name)?)
    }

    /// Starts a file for ParaView.
    pub fn vtu(&self) -> Vtu<'_> {
        Vtu::new(self)
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mesh")
            .field("dim", &self.dim())
            .field("global_node_count", &self.global_node_count())
            .field("global_cell_count", &self.global_cell_count())
            .finish_non_exhaustive()
    }
}
