//! The times and answers of one model on a GPU. Each timing waits until the device is done.

use halofem::Result;
use halofem::comm::Op;
use halofem::cuda::DeviceBuffer;
use halofem::fem::{Assembler, Field, Model};
use halofem::mesh::Mesh;
use halofem::plan::{Plan, PlanKind};
use serde_json::{Value, json};

use crate::models::EARLIER_SHARE;
use crate::timing::seconds;

const REPEATS: usize = 10;

/// The model has a device of its own, with another stream on the same GPU.
pub fn measure<F: Field>(
    mesh: &Mesh,
    plan: PlanKind,
    model: impl Fn(&Mesh) -> Result<(Model<3>, F)>,
    state: impl Fn([f64; 3]) -> F::Numbers,
) -> Result<Value> {
    let (comm, device) = (mesh.comm(), mesh.comm().device()?);
    let mut ready = None;
    let setup_s = seconds(comm, 1, || {
        let (model, u) = model(mesh)?;
        ready = Some((Assembler::new(&model, plan)?, u));
        Ok(())
    })?;
    let (mut assembler, u) = ready.expect("it was just made");
    let plan = assembler.plan().clone();
    let mut on_host = vec![0.0; plan.owned_len()];
    assembler.interpolate(u, state, &mut on_host)?;
    assembler.commit(&Vec::from_iter(on_host.iter().map(|x| EARLIER_SHARE * x)))?;

    let x = DeviceBuffer::from_slice(&device, &on_host)?;
    let zeros = |len| DeviceBuffer::<f64>::zeros(&device, len);
    let (mut residual, mut product) = (zeros(x.len())?, zeros(x.len())?);
    let mut values = zeros(plan.sparsity()?.value_count())?;
    // Asking for a buffer's address makes this stream wait for the work on it.
    let finish = |buffer: &DeviceBuffer<f64>| buffer.as_raw().and_then(|_| device.synchronise());
    let write_s = seconds(comm, REPEATS, || {
        values.fill_zero().and_then(|()| finish(&values))
    })?;
    let mut hessian = || {
        assembler
            .at_device(&x)?
            .jacobian(&mut values)
            .and_then(|()| finish(&values))
    };
    let first_hessian_s = seconds(comm, 1, &mut hessian)?;
    let hessian_s = seconds(comm, REPEATS, &mut hessian)?;
    let residual_s = seconds(comm, REPEATS, || {
        assembler.at_device(&x)?.residual(&mut residual)?;
        finish(&residual)
    })?;
    let hvp_s = seconds(comm, REPEATS, || {
        assembler
            .at_device(&x)?
            .jacobian_product(&residual, &mut product)?;
        finish(&product)
    })?;
    let mut values_on_host = values.to_vec()?;
    let copy_to_host_s = seconds(comm, 3, || values.copy_to_slice(&mut values_on_host))?;

    let norm = |values: &[f64]| {
        let square: f64 = values.iter().map(|value| value * value).sum();
        comm.all_reduce_value(square, Op::Sum).map(f64::sqrt)
    };
    Ok(json!({
        "device": device.name(),
        "ranks": comm.size(),
        "threads": rayon::current_num_threads(),
        "cells": mesh.global_cell_count(),
        "nodes": mesh.global_node_count(),
        "dofs": plan.global_size(),
        "nnz": comm.all_reduce_value(plan.owned_nnz()?, Op::Sum)?,
        "setup_s": setup_s,
        "first_hessian_s": first_hessian_s,
        "residual_s": residual_s,
        "hvp_s": hvp_s,
        "hessian_s": hessian_s,
        "write_values_s": write_s,
        "copy_to_host_s": copy_to_host_s,
        "energy": assembler.at_device(&x)?.energy()?,
        "residual_norm": norm(&residual.to_vec()?)?,
        "hvp_norm": norm(&product.to_vec()?)?,
        "hessian_norm": norm(&values_on_host[..plan.owned_nnz()?])?,
    }))
}
