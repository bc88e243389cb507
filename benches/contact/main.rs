//! Times the contact search, assembly and plan updates, counts their bytes, and prints JSON lines.
//! See `docs/performance.md` and `docs/scaling.md`.
//!
//!     cargo bench --bench contact -- [--layers N] [--ranks N] [--plan KIND] [SIDE ...]
//!     cargo bench --bench contact -- --tiles 4x1 --tiles 32x1

mod blocks;
mod traffic;

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::Instant;

use clap::{Parser, value_parser};
use halofem::Result;
use halofem::comm::{Comm, Op, Threads};
use halofem::fem::Assembler;
use halofem::mesh::Mesh;
use halofem::plan::{AnyPlan, ElementMap, Elements, Layout, Pattern, Plan, PlanKind};
use serde_json::{Value, json};

use blocks::{Blocks, Pose, model};

#[derive(Parser)]
struct Arguments {
    /// Facets along the lower block's side, for timings
    #[arg(value_parser = value_parser!(u64).range(2..50_000))]
    sides: Vec<u64>,
    /// Cells through each block, for timings
    #[arg(long, default_value = "1", value_parser = value_parser!(u64).range(1..50_000))]
    layers: u64,
    /// Thread ranks for timings: one, or one for each block
    #[arg(long, default_value = "1", value_parser = value_parser!(u64).range(1..=2))]
    ranks: u64,
    /// Count bytes on a grid of tiles such as 4x2, with two thread ranks for each tile
    #[arg(long, value_parser = parse_tiles)]
    tiles: Vec<[u64; 2]>,
    /// `exchange` or `allreduce`
    #[arg(long, default_value_t)]
    plan: PlanKind,
    /// Calls of which the best counts
    #[arg(long, default_value = "3")]
    repeats: NonZeroUsize,
    /// Accepted for symmetry with the examples: the output is always JSON
    #[arg(long)]
    json: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn parse_tiles(text: &str) -> Result<[u64; 2], &'static str> {
    let count = |text: &str| text.parse().ok().filter(|count| (1..1000).contains(count));
    let counts = text
        .split_once('x')
        .and_then(|(x, y)| Some([count(x)?, count(y)?]));
    counts.ok_or("expected two counts from 1 to 999, such as 4x2")
}

struct Timings<'a> {
    comm: &'a Comm,
    arguments: &'a Arguments,
    line: Value,
}

impl Timings<'_> {
    /// Notes the best of the slowest rank's times. The action is told how often it has run.
    fn time<T>(&mut self, name: &str, mut action: impl FnMut(usize) -> Result<T>) -> Result<()> {
        let mut best = f64::MAX;
        for round in 0..self.arguments.repeats.get() {
            self.comm.barrier()?;
            let start = Instant::now();
            let _result = black_box(action(round)?);
            let seconds = start.elapsed().as_secs_f64();
            best = best.min(self.comm.all_reduce_value(seconds, Op::Max)?);
        }
        self.line[format!("{name}_s")] = json!(best);
        Ok(())
    }

    fn assembly(&mut self, prefix: &str, assembler: &mut Assembler, x: &[f64]) -> Result<()> {
        let mut values = vec![0.0; assembler.plan().sparsity()?.value_count()];
        let mut residual = x.to_vec();
        self.time(&format!("{prefix}residual"), |_| {
            assembler.at(x)?.residual(&mut residual)
        })?;
        self.time(&format!("{prefix}hessian"), |_| {
            assembler.at(x)?.jacobian(&mut values)
        })
    }

    fn mortar(&mut self, mesh: &Mesh) -> Result<()> {
        let kind = self.arguments.plan;
        let (bulk, u) = model(mesh, false)?;
        let mut assembler = Assembler::new(&bulk, kind)?;
        let pressed = Pose::Pressed.unknowns(&mut assembler, u)?;
        self.assembly("bulk_", &mut assembler, &pressed)?;

        let (whole, u) = model(mesh, true)?;
        self.time("new_assembler", |_| {
            Assembler::new(&whole, kind).map(|new| assembler = new)
        })?;
        for (name, pose, is_update) in [
            ("keep", Pose::Crept, false),
            ("search", Pose::Lifted, false),
            ("update", Pose::Slid, true),
        ] {
            assembler.pair_at(&pressed)?;
            let ends = [&pose.unknowns(&mut assembler, u)?, &pressed];
            self.time(name, |round| {
                let has_changed = assembler.pair_at(ends[round % 2])?;
                assert_eq!(has_changed, is_update, "in the step \"{name}\"");
                Ok(())
            })?;
        }
        assembler.pair_at(&pressed)?;
        self.assembly("", &mut assembler, &pressed)
    }

    /// As a code with elements of its own would: each node under the upper block has a facet below.
    fn node_to_facet(&mut self, mesh: &Mesh, blocks: Blocks) -> Result<()> {
        let (kind, ids, side) = (self.arguments.plan, mesh.node_ids(), blocks.side);
        let layout = Layout::builder(self.comm, ids).field(3).build()?;
        let (u, nodes) = (layout.fields()[0], mesh.group("upper")?.nodes());
        let far_nodes = 0..if nodes.is_empty() {
            0
        } else {
            (side + 1).pow(2)
        };
        let far_ids = far_nodes.map(|at| Blocks::id(0, [at % (side + 1), at / (side + 1), 0]));
        let far_ids: Vec<_> = far_ids.collect();
        let wire = |slide: f64| -> Result<_> {
            let (wider, far) = layout.with_ghosts(u, &far_ids)?;
            let below = nodes.iter().flat_map(|&node| {
                let [x, y, _] = mesh.coordinates()[node as usize];
                let [x, y] = [x + slide, y].map(|at| (at as u64).min(side - 1));
                [0, 1, side + 2, side + 1].map(|corner| (y * (side + 1) + x + corner) as u32)
            });
            let contacts = Elements::new(u, 1, nodes).and(far, 4, Vec::from_iter(below));
            let cells = mesh.blocks().iter();
            let cells = cells.map(|block| Elements::new(u, 8, block.connectivity().clone()));
            Ok((wider, Vec::from_iter(cells.chain([contacts]))))
        };
        let ((before, old_sets), (after, sets)) = (wire(0.0)?, wire(1.0)?);
        let old = AnyPlan::new(kind, &before, Some(&Pattern::from_elements(&old_sets)))?;
        let (old_map, pattern) = (
            ElementMap::new(&old, &old_sets)?,
            Pattern::from_elements(&sets),
        );
        self.time("with_ghosts", |_| layout.with_ghosts(u, &far_ids))?;
        self.time("new_plan", |_| AnyPlan::new(kind, &after, Some(&pattern)))?;
        self.time("update_plan", |_| old.update(&after, Some(&pattern)))?;
        let plan = old.update(&after, Some(&pattern))?;
        self.time("new_map", |_| ElementMap::new(&plan, &sets))?;
        self.time("update_map", |_| old_map.update(&plan, &sets))
    }
}

fn time_all(comm: &Comm, arguments: &Arguments, side: u64) -> Result<Value> {
    let blocks = Blocks {
        tiles: [1, 1],
        side,
        layers: arguments.layers,
    };
    let mesh = blocks.mesh(comm)?;
    let line = json!({
        "plan": arguments.plan.to_string(),
        "ranks": comm.size(),
        "facets": blocks.sides().map(|side| side * side),
        "cells": mesh.global_cell_count(),
    });
    let mut timings = Timings {
        comm,
        arguments,
        line,
    };
    timings.mortar(&mesh)?;
    timings.node_to_facet(&mesh, blocks)?;
    Ok(timings.line)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = Arguments::parse();
    if arguments.sides.is_empty() && arguments.tiles.is_empty() {
        (arguments.sides, arguments.tiles) = (vec![6], vec![[4, 1]]);
    }
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build_global()?;
    for &side in &arguments.sides {
        let ranks = Threads::new(arguments.ranks as usize);
        println!(
            "{}",
            ranks
                .run(|comm| time_all(comm, &arguments, side))
                .remove(0)?
        );
    }
    for &tiles in &arguments.tiles {
        let line = json!({
            "plan": arguments.plan.to_string(),
            "ranks": 2 * tiles[0] * tiles[1],
            "tiles": tiles,
            "messages_and_bytes": traffic::measure(arguments.plan, tiles)?,
        });
        println!("{line}");
    }
    Ok(())
}
