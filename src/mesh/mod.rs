//! Cells, groups, file formats and partitioning.
//!
//! A [`MeshData`] is a whole mesh on one rank: read from a file, generated, or built from arrays.
//! [`Mesh::distribute`] cuts it by a [`Partition`] and gives each rank its [`Mesh`]. With
//! [`Mesh::from_shares`], [`Mesh::grid`] and [`Mesh::refine`], no rank ever holds the whole mesh.
//!
//! ```
//! use halofem::comm::Threads;
//! use halofem::mesh::{CellType, Mesh, MeshData, Partition};
//!
//! Threads::new(3).run(|comm| {
//!     let plate = || MeshData::grid(CellType::Quad4, &[8, 4], &[2.0, 1.0]);
//!     let mesh = Mesh::distribute(&comm, plate, Partition::default()).unwrap();
//!     assert_eq!(mesh.global_node_count(), 9 * 5);
//!     for &node in mesh.group("xmax").unwrap().nodes() {
//!         assert_eq!(mesh.coordinates()[node as usize][0], 2.0);
//!     }
//! });
//! ```

mod assemble;
mod block;
mod brick;
mod catalogue;
mod cell_type;
mod check;
mod curve;
mod data;
mod data_array;
mod directory;
mod distribute;
mod distributed;
mod elements;
mod facets;
mod gmsh;
mod grid;
mod group;
mod id_index;
mod inp;
mod jacobian;
mod join;
mod lists;
mod measure;
mod partition;
mod patch;
mod read;
mod refine;
mod select;
mod shape;
mod share;
mod split;
mod vtk_reader;
mod vtu;
pub(crate) mod whole_file;

pub use block::CellBlock;
pub use cell_type::CellType;
pub use data::MeshData;
pub use data_array::DataArray;
pub use distributed::Mesh;
pub use group::Group;
pub use partition::Partition;
pub use select::Entities;
pub use share::MeshShare;
pub use vtu::{Series, Vtu};
