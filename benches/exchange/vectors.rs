//! A forward scatter and a reverse add, beside PETSc's.

use halofem::Result;
use halofem::plan::{ExchangePlan, Ghosted, Layout, Plan};
use serde_json::Value;

use crate::peer::{GhostedVector, Scatter, Vector};
use crate::slab::{Slab, sample_values};
use crate::timing::Timer;

pub fn in_place(timer: &Timer, _: &Slab, layout: &Layout) -> Result<Value> {
    let plan = ExchangePlan::new(layout, None)?;
    let input = sample_values(layout.comm(), plan.owned_len());
    let mut ours = Ghosted::new(&plan)?;
    ours.owned_mut().copy_from_slice(&input);
    // Our reverse add starts from ghosts of zero, and PETSc's from those that the forward one left.
    let fresh = ours.update_ghosts()?;
    let ghosts: Vec<_> = (0..plan.local_len() as u32)
        .filter(|&unknown| !layout.is_owned(unknown))
        .map(|unknown| (unknown, fresh[unknown]))
        .collect();
    let mut sum = ours.start_add();
    for (unknown, value) in ghosts {
        sum.add(unknown, value);
    }
    sum.finish()?;

    // PETSc's shared rows double with each call, and would overflow unless they were zero.
    let zeros = vec![0.0; input.len()];
    let [by_unknown, by_node] = [1, plan.block_size()].map(|block| {
        let theirs = GhostedVector::new(layout, block);
        theirs.owned.set(&input);
        theirs.forward_and_reverse();
        assert!(theirs.owned.to_vec() == ours.owned(), "the sums differ");
        theirs.owned.set(&zeros);
        theirs
    });
    ours.owned_mut().fill(0.0);

    let update = |vector: &GhostedVector| {
        vector.forward_and_reverse();
        Ok(())
    };
    timer.race(
        &mut || {
            ours.update_ghosts()?;
            ours.start_add().finish().map(drop)
        },
        &mut [
            ("ghosts_by_unknown", &mut || update(&by_unknown)),
            ("ghosts_by_node", &mut || update(&by_node)),
            // Ours zeroes the ghosts, as a sum must. The two ways above are spared that.
            ("zeroing_ghosts", &mut || {
                by_unknown.forward_zero_and_reverse();
                Ok(())
            }),
        ],
    )
}

pub fn between_arrays(timer: &Timer, _: &Slab, layout: &Layout) -> Result<Value> {
    let plan = ExchangePlan::new(layout, None)?;
    let input = sample_values(layout.comm(), plan.owned_len());
    let (mut local, mut output) = (vec![0.0; plan.local_len()], vec![0.0; plan.owned_len()]);

    let [their_input, scattered, copied] = [(); 3].map(|()| Vector::owned(layout));
    their_input.set(&input);
    let their_local = Vector::local(layout);
    let scatter = Scatter::new(layout, &their_input, &their_local);
    // This way is spared the caller's order: its local array has the ghosts at the end.
    let ghosted = GhostedVector::new(layout, plan.block_size());

    let figures = timer.race(
        &mut || {
            plan.scatter_forward(&input, &mut local)?;
            plan.reverse_add(&local, &mut output)
        },
        &mut [
            ("scatter", &mut || {
                scatter.forward(&their_input, &their_local);
                scatter.reverse(&their_local, &scattered);
                Ok(())
            }),
            ("copy_and_ghosts", &mut || {
                ghosted.owned.copy_from(&their_input);
                ghosted.forward_and_reverse();
                copied.copy_from(&ghosted.owned);
                Ok(())
            }),
        ],
    )?;
    assert!(their_local.to_vec() == local, "the local vectors differ");
    for theirs in [scattered, copied] {
        assert!(theirs.to_vec() == output, "the sums differ");
    }
    Ok(figures)
}
