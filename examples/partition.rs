//! Reads a mesh, cuts it into parts, and says what it holds and how good the cut is.
//!
//!     partition --mesh part.inp --parts 8 --output parts.vtu

#[path = "common/launch.rs"]
mod launch;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use halofem::Result;
use halofem::comm::{Comm, Op, Threads};
use halofem::mesh::{CellBlock, Group, Mesh};
use serde_json::{Map, Value, json};

/// Describes a mesh and its partition. Runs alone or under mpirun.
#[derive(Parser)]
struct Arguments {
    /// A Gmsh .msh, Abaqus or CalculiX .inp, or VTK .vtu or .pvtu file
    #[arg(long, value_name = "FILE")]
    mesh: PathBuf,
    /// The number of parts, up to 4096 [default: the number of ranks]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    parts: Option<u16>,
    /// Refine the parts so many times
    #[arg(long, value_name = "N", default_value_t = 0)]
    refine: u8,
    /// Write the mesh to this .vtu or .pvtu file. Its cell array "rank" is the part
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Makes one part for each of these ranks.
fn describe(comm: &Comm, arguments: &Arguments) -> Result<Value> {
    let mut mesh = Mesh::read(comm, &arguments.mesh)?;
    for _ in 0..arguments.refine {
        mesh = mesh.refine()?;
    }
    if let Some(path) = &arguments.output {
        mesh.vtu().write(path)?;
    }
    let mut cells = Map::new();
    for block in mesh.blocks() {
        let count = comm.all_reduce_value(block.len(), Op::Sum)?;
        cells.insert(block.cell_type().to_string(), count.into());
    }
    let mut uses = HashMap::<_, usize>::new();
    for group in mesh.groups() {
        *uses.entry(group.name()).or_default() += 1;
    }
    let count_of = |group: &Group| {
        let is_unique = uses[group.name()] == 1;
        let suffix = if is_unique {
            String::new()
        } else {
            format!(":{}d", group.dim())
        };
        let count = group.global_member_count() + group.detached_member_count();
        (format!("{}{suffix}", group.name()), count.into())
    };
    let own_cells: usize = mesh.blocks().iter().map(CellBlock::len).sum();
    let mean = mesh.global_cell_count() as f64 / comm.size() as f64;
    let ghosts = mesh.node_ids().len() - mesh.owned_node_count();
    Ok(json!({
        "dim": mesh.dim(),
        "nodes": mesh.global_node_count(),
        "cells": cells,
        "measure": mesh.measure()?,
        "bbox": mesh.bounding_box()?,
        "groups": mesh.groups().iter().map(count_of).collect::<Map<_, _>>(),
        "parts": comm.size(),
        "imbalance": comm.all_reduce_value(own_cells, Op::Max)? as f64 / mean,
        "cut_facets": mesh.cut_facet_count(),
        "ghost_nodes": comm.all_reduce_value(ghosts, Op::Sum)?,
    }))
}

fn program(world: &Comm, arguments: &Arguments) -> Result<()> {
    let report = match arguments.parts.map(usize::from) {
        // Threads of rank 0 stand in for another number of ranks.
        Some(parts) if parts != world.size() => world.agree(match world.rank() {
            0 => Threads::new(parts)
                .run(|comm| describe(comm, arguments))
                .swap_remove(0),
            _ => Ok(Value::Null),
        })?,
        _ => describe(world, arguments)?,
    };
    match report.as_object().filter(|_| world.rank() == 0) {
        Some(_) if arguments.json => println!("{report}"),
        Some(fields) => fields
            .iter()
            .for_each(|(name, value)| println!("{name:>11}  {value}")),
        None => {}
    }
    Ok(())
}

fn main() -> ExitCode {
    launch::run(|world, arguments| program(world, &arguments))
}
