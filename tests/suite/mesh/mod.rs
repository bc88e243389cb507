//! Tests of `halofem::mesh`.

mod arrays;
mod bad_files;
mod contents;
mod distribution;
mod geometry;
mod ghosts;
mod gmsh;
mod grids;
mod groups;
mod inp;
mod inp_errors;
mod joining;
mod mutations;
mod predicates;
mod refinement;
mod shapes;
mod shares;
mod splitting;
pub mod support;
mod vtk_reader;
mod vtk_reader_faults;
mod vtk_reader_pieces;
pub mod vtu;
mod vtu_in_vtk;
mod vtu_pieces;
mod vtu_series;
