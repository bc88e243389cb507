//! Refreshing an AIJ matrix from the values of each rank's own CSR matrix, beside PETSc's COO.

use halofem::Result;
use halofem::comm::{Comm, Op};
use halofem::petsc::Mat;
use halofem::plan::{ExchangePlan, Layout, Pattern, Plan};
use serde_json::{Value, json};
use sprs::CsMat;

use crate::peer::CooMatrix;
use crate::slab::{Slab, sample_values};
use crate::timing::Timer;

/// The pattern that a serial code has for this rank's cells.
fn local_csr(slab: &Slab, components: usize) -> Result<CsMat<f64>> {
    let alone = slab.layout(&Comm::serial(), components)?;
    let pattern = Pattern::from_elements(&slab.cells(&alone));
    ExchangePlan::new(&alone, Some(&pattern))?.owned_csr()
}

pub fn refresh(timer: &Timer, slab: &Slab, layout: &Layout) -> Result<Value> {
    let local = local_csr(slab, layout.fields()[0].components())?;
    let plan = ExchangePlan::new(layout, Some(&Pattern::from_sprs(local.view())))?;
    let mut ours = Mat::from_plan(&plan)?;
    let theirs = CooMatrix::new(layout, local.iter().map(|(_, entry)| entry));
    let entries = sample_values(layout.comm(), local.nnz());
    drop(local);

    let mut figures = timer.race(
        &mut || ours.assemble(|values| plan.reverse_add_matrix(&entries, values)),
        &mut [("coo", &mut || {
            theirs.set_values(&entries);
            Ok(())
        })],
    )?;
    let rows = plan.owned_matrix(ours.values())?;
    for (global, row) in plan.owned_range().zip(rows.outer_iterator()) {
        let row = row.iter().map(|(column, &value)| (column, value));
        assert!(theirs.row_equals(global, row), "row {global} differs");
    }
    figures["entries"] = json!(layout.comm().all_reduce_value(entries.len(), Op::Sum)?);
    Ok(figures)
}
