//! Tests of `halofem::mesh`.

mod arrays;
mod bad_files;
mod distribution;
mod geometry;
mod gmsh;
mod grids;
mod groups;
mod shapes;
pub mod support;
pub mod vtu;
mod vtu_in_vtk;
mod vtu_pieces;
mod vtu_series;
