//! How the time and memory of a layout, a pattern and a plan grow with the unknowns.

use halofem::Result;
use halofem::comm::Op;
use halofem::plan::{ExchangePlan, Pattern, Plan};
use serde_json::{Value, json};

use crate::allocator;
use crate::slab::{Ids, Order, Slab};
use crate::timing::{Timer, rounded};

const FIGURES: [&str; 7] = [
    "unknowns",
    "layout_ms",
    "plan_ms",
    "total_ms",
    "peak_bytes",
    "kept_bytes",
    "allocations",
];

type Figures = [f64; FIGURES.len()];

/// From a tenth of `unknowns` to `unknowns`, and from there to ten times as many.
pub fn growth(timer: &Timer, unknowns: usize, ids: Ids) -> Result<[Value; 2]> {
    let slabs = [unknowns / 10, unknowns, unknowns * 10]
        .map(|nodes| Slab::new(&timer.comm, nodes, Order::Contiguous, ids));
    let mut best = [[f64::INFINITY; FIGURES.len()]; 3];
    for _ in 0..timer.turns {
        for (slab, best) in slabs.iter().zip(&mut best) {
            for (best, figure) in best.iter_mut().zip(measure(timer, slab)?) {
                *best = best.min(figure);
            }
        }
    }
    let named = |figures: Figures| Value::from_iter(FIGURES.into_iter().zip(figures.map(rounded)));
    Ok([0, 1].map(|step| {
        let (from, to) = (best[step], best[step + 1]);
        let growth = std::array::from_fn(|figure| to[figure] / from[figure]);
        json!({ "from": named(from), "to": named(to), "growth": named(growth) })
    }))
}

fn measure(timer: &Timer, slab: &Slab) -> Result<Figures> {
    let comm = &timer.comm;
    release_free_pages();
    let (built, usage) = allocator::measure(|| -> Result<_> {
        let (layout, layout_seconds) = timer.time(|| slab.layout(comm, 1))?;
        let (plan, plan_seconds) = timer.time(|| {
            let pattern = Pattern::from_elements(&slab.cells(&layout));
            ExchangePlan::new(&layout, Some(&pattern))
        })?;
        Ok((plan, 1e3 * layout_seconds, 1e3 * plan_seconds))
    });
    let (plan, layout_ms, plan_ms) = built?;
    let largest = |figure: f64| comm.all_reduce_value(figure, Op::Max);
    Ok([
        plan.global_size() as f64,
        layout_ms,
        plan_ms,
        layout_ms + plan_ms,
        largest(usage.peak as f64)?,
        largest(usage.kept as f64)?,
        largest(usage.allocations as f64)?,
    ])
}

/// A program sets up once, on fresh pages. Without this, small problems would reuse the pages of
/// the last turn, while large ones would always get new ones.
fn release_free_pages() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
