//! The times, memory and answers of one model on the CPU, with PETSc.

use std::hash::{DefaultHasher, Hasher};

use halofem::Result;
use halofem::comm::{Comm, Op};
use halofem::fem::{Assembler, Field, Model};
use halofem::mesh::Mesh;
use halofem::petsc::{Mat, Vector};
use halofem::plan::{Plan, PlanKind};
use serde_json::{Value, json};

use crate::allocator;
use crate::models::EARLIER_SHARE;
use crate::timing::seconds;

/// A number that changes with any bit of these arrays, on any rank.
fn fingerprint(comm: &Comm, arrays: [&[f64]; 2]) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    for array in arrays {
        hasher.write(bytemuck::cast_slice(array));
    }
    // Small enough for a sum over the ranks, and for JSON.
    comm.all_reduce_value(hasher.finish() >> 24, Op::Sum)
}

pub fn measure<F: Field>(
    mesh: &Mesh,
    plan: PlanKind,
    model: impl Fn(&Mesh) -> Result<(Model<3>, F)>,
    state: impl Fn([f64; 3]) -> F::Numbers,
) -> Result<Value> {
    let comm = mesh.comm();
    let set_up = || {
        let (model, u) = model(mesh)?;
        let assembler = Assembler::new(&model, plan)?;
        Result::Ok((Mat::from_plan(assembler.plan())?, assembler, u))
    };
    let setup_s = seconds(comm, 2, || set_up().map(drop))?;
    let (ready, memory) = allocator::measure(set_up);
    let (mut matrix, mut assembler, u) = ready?;
    let mut x = Vector::from_plan(assembler.plan())?;
    let (mut residual, mut product, mut by_matrix) =
        (x.duplicate()?, x.duplicate()?, x.duplicate()?);
    let mut native = vec![0.0; assembler.plan().sparsity()?.value_count()];

    let (figures, later_memory) = allocator::measure(|| -> Result<_> {
        assembler.interpolate(u, state, x.as_mut_slice())?;
        let x = x.as_slice();
        assembler.commit(&Vec::from_iter(x.iter().map(|x| EARLIER_SHARE * x)))?;
        let mut hessian = || matrix.assemble(|values| assembler.at(x)?.jacobian(values));
        let first_hessian_s = seconds(comm, 1, &mut hessian)?;
        let hessian_s = seconds(comm, 3, &mut hessian)?;
        Ok(json!({
            "ranks": comm.size(),
            "threads": rayon::current_num_threads(),
            "cells": mesh.global_cell_count(),
            "nodes": mesh.global_node_count(),
            "dofs": assembler.plan().global_size(),
            "setup_s": setup_s,
            "residual_s": seconds(comm, 5, || assembler.at(x)?.residual(residual.as_mut_slice()))?,
            "hessian_s": hessian_s,
            "first_hessian_s": first_hessian_s,
            "hessian_native_csr_s": seconds(comm, 3, || assembler.at(x)?.jacobian(&mut native))?,
            "hvp_s": seconds(comm, 5, || assembler.at(x)?.jacobian_product(residual.as_slice(), product.as_mut_slice()))?,
            "matmult_s": seconds(comm, 5, || matrix.multiply(&residual, &mut by_matrix))?,
            "hvp_norm": product.norm()?,
            "matmult_norm": by_matrix.norm()?,
            "nnz": matrix.global_nnz(),
            "energy": assembler.at(x)?.energy()?,
            "residual_norm": residual.norm()?,
            "hessian_norm": matrix.frobenius_norm()?,
        }))
    });
    let mut figures = figures?;
    let owned_values = &matrix.values()[..assembler.plan().sparsity()?.owned_nnz()];
    figures["bits"] = fingerprint(comm, [residual.as_slice(), owned_values])?.into();
    // The least that an AIJ matrix can take: its values, and 32-bit columns and row pointers.
    let matrix_bytes = (12 * matrix.global_nnz() + 4 * matrix.global_size()) as i64;
    let beyond = |bytes: i64| {
        comm.all_reduce_value(bytes, Op::Sum)
            .map(|sum| sum - matrix_bytes)
    };
    figures["matrix_bytes"] = matrix_bytes.into();
    figures["other_bytes"] = beyond(memory.kept + later_memory.kept)?.into();
    figures["other_peak_bytes"] = beyond(memory.peak.max(memory.kept + later_memory.peak))?.into();
    Ok(figures)
}
