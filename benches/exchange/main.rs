//! Times the exchange plan beside PETSc, and prints one JSON line for each case. See
//! `docs/performance.md`.
//!
//!     cargo bench --bench exchange --config "target.'cfg(all())'.runner = 'timeout 600 mpirun -n 2'"

#[path = "../../tests/suite/allocator.rs"]
mod allocator;
mod matrix;
mod peer;
mod set_up;
mod slab;
mod timing;
mod vectors;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use halofem::comm::{Comm, Op};
use halofem::{Result, Runtime};
use serde_json::{Value, json};

use slab::{Ids, Order, Slab};
use timing::Timer;

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// Forward and reverse in place
    Ghosted,
    /// Forward and reverse between a local and an owned array
    Separate,
    /// Refreshing a matrix from local values
    Matrix,
    /// Layout, pattern and plan, also for a tenth and for ten times the unknowns
    SetUp,
}

#[derive(Parser)]
struct Arguments {
    /// [default: all]
    cases: Vec<Case>,
    /// On all ranks together [default: 1000000 under `cargo bench`, or else 3000]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1000..))]
    unknowns: Option<u32>,
    /// How often each side is timed [default: 101 for vectors, 11 for matrices, 3 for set-up]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    turns: Option<u32>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
    /// Options for PETSc
    #[arg(last = true)]
    petsc_options: Vec<String>,
}

fn run(comm: &Comm, case: Case, arguments: &Arguments) -> Result<()> {
    let default_unknowns = if arguments.bench { 1_000_000 } else { 3000 };
    let unknowns = arguments.unknowns.unwrap_or(default_unknowns) as usize;
    let timer = |turns| Timer::new(comm, arguments.turns.unwrap_or(turns));
    let print = |parts: [Value; 2]| {
        let name = case.to_possible_value().expect("no case is hidden");
        let mut line = json!({ "case": name.get_name(), "ranks": comm.size() });
        for (key, value) in parts.iter().filter_map(Value::as_object).flatten() {
            line[key] = value.clone();
        }
        if comm.rank() == 0 {
            println!("{line}");
        }
    };
    let (compare, timer): (fn(&Timer, &Slab, &_) -> _, _) = match case {
        Case::Ghosted => (vectors::in_place, timer(101)),
        Case::Separate => (vectors::between_arrays, timer(101)),
        Case::Matrix => (matrix::refresh, timer(11)),
        Case::SetUp => {
            for ids in [Ids::Grid, Ids::Scrambled] {
                for figures in set_up::growth(&timer(3), unknowns, ids)? {
                    print([json!({ "ids": ids }), figures]);
                }
            }
            return Ok(());
        }
    };
    for components in [1, 3] {
        for order in [Order::Contiguous, Order::Strided, Order::Shuffled] {
            let slab = Slab::new(comm, unknowns / components, order, Ids::Grid);
            let layout = slab.layout(comm, components)?;
            let problem = json!({
                "order": order,
                "components": components,
                "unknowns": layout.global_size(),
                "ghosts": comm.all_reduce_value(layout.ghosts().count(), Op::Max)?,
            });
            print([problem, compare(&timer, &slab, &layout)?]);
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    Runtime::new().threads(1).run(|world| {
        peer::check_integer_width();
        let comm = world.with_checking(false)?;
        let cases = match arguments.cases.as_slice() {
            [] => Case::value_variants(),
            chosen => chosen,
        };
        cases
            .iter()
            .try_for_each(|&case| run(&comm, case, &arguments))
    })
}
