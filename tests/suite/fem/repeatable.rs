//! The same answer for any threads, delays, ranks and plan.

use std::time::Duration;

use halofem::comm::{Comm, Op, Threads};
use halofem::fem::{Assembler, Model, Region};
use halofem::mesh::CellType;
use halofem::plan::{Plan, PlanKind};

use super::{distorted_box, neo_hookean};
use crate::plan::PLANS;

/// This rank's energy, residual and Hessian values.
fn assemble(comm: &Comm, plan: PlanKind, threads: usize) -> [Vec<f64>; 3] {
    let mut model = Model::<3>::new(&distorted_box(comm, CellType::Tet4, 10)).unwrap();
    let u = model.vector_field("u");
    model
        .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1.0, 1.5))
        .unwrap();
    model.fix(u.component(2), "zmin", 0.0).unwrap();
    let mut assembler = Assembler::new(&model, plan).unwrap();
    let sparsity = assembler.plan().sparsity().unwrap();
    let (mut values, nnz) = (vec![0.0; sparsity.value_count()], sparsity.owned_nnz());
    let mut x = vec![0.0; assembler.plan().owned_len()];
    assembler
        .interpolate(
            u,
            |[x, y, z]| [0.1 * (y * z).sin(), 0.2 * x * x, -0.1 * z * y],
            &mut x,
        )
        .unwrap();
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
        .install(|| {
            let (state, mut residual) = (assembler.at(&x).unwrap(), x.clone());
            state.residual(&mut residual).unwrap();
            state.jacobian(&mut values).unwrap();
            values.truncate(nnz);
            [vec![state.energy().unwrap()], residual, values]
        })
}

#[test]
fn threads_and_delays_change_no_bit() {
    let run =
        |ranks: Threads, threads| ranks.run(|comm| assemble(comm, PlanKind::Exchange, threads));
    let reference = run(Threads::new(3), 1);
    for slow in 0..3 {
        let ranks = Threads::new(3)
            .delay(slow, Duration::from_micros(500))
            .jitter(slow as u64);
        assert!(
            run(ranks, 2 + slow) == reference,
            "with rank {slow} delayed"
        );
    }
}

#[test]
fn ranks_and_plans_agree_to_rounding() {
    let norms = |ranks, plan| {
        let norm = |comm: &Comm, values: Vec<f64>| {
            comm.all_reduce_value(values.iter().map(|v| v * v).sum::<f64>(), Op::Sum)
                .unwrap()
                .sqrt()
        };
        Threads::new(ranks).run(|comm| {
            let [energy, residual, hessian] = assemble(comm, plan, 1);
            [energy[0], norm(comm, residual), norm(comm, hessian)]
        })[0]
    };
    let serial = norms(1, PlanKind::Exchange);
    for plan in PLANS {
        for ranks in [2, 7] {
            approx::assert_relative_eq!(
                norms(ranks, plan).as_slice(),
                serial.as_slice(),
                max_relative = 1e-12
            );
        }
    }
}
