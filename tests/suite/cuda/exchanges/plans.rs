//! A plan's exchanges on a device against the same on the host.

use halofem::comm::Comm;
use halofem::cuda::DeviceBuffer;
use halofem::plan::{AnyPlan, DevicePlan, Layout, Pattern, Plan, PlanKind};

use crate::cuda::{bytes_crossing, card, upload};
use crate::launch::on_both;
use crate::plan::PLANS;

/// A chain of nodes on each rank but the second, which shares some with all others, and has a fixed unknown.
fn chain(comm: &Comm, kind: PlanKind) -> (AnyPlan, usize) {
    let own = (0..20).map(|at| 100 * (1 + comm.rank() as u64) + at);
    let ids = Vec::from_iter(
        own.zip([7, 3, 5, 1].map(Some).into_iter().chain([None; 16]))
            .flat_map(|(id, shared)| shared.into_iter().chain([id])),
    );
    let ids = if comm.rank() == 1 { &[] } else { &ids[..] };
    let layout = Layout::from_ids(comm, ids)
        .unwrap()
        .with_fixed(&[9][..ids.len().min(1)])
        .unwrap();
    let pairs = (1..ids.len() as u32)
        .flat_map(|at| [[at, at], [at - 1, at], [at, at - 1], [at - 1, at - 1]]);
    let pairs = Vec::from_iter(pairs);
    (
        AnyPlan::new(
            kind,
            &layout,
            Some(&Pattern::default().with_couplings(pairs.clone())),
        )
        .unwrap(),
        pairs.len(),
    )
}

#[test]
#[ignore = "needs a device"]
fn exchanges_give_the_hosts_bits() {
    on_both(&[1, 4], |comm| {
        for kind in PLANS {
            let (comm, device) = (comm.with_checking(false).unwrap(), comm.device().unwrap());
            let (plan, entry_count) = chain(&comm, kind);
            let mut on_device = DevicePlan::new(&plan, &device).unwrap();
            let wave = |len| {
                Vec::from_iter(
                    (0..len).map(|at| (1.0 + at as f64 + 0.3 * comm.rank() as f64).sin()),
                )
            };
            type OnHost<'a> = &'a dyn Fn(&[f64], &mut [f64]) -> halofem::Result<()>;
            type OnDevice = fn(
                &mut DevicePlan,
                &DeviceBuffer<f64>,
                &mut DeviceBuffer<f64>,
            ) -> halofem::Result<()>;
            let cases: [([usize; 2], OnHost, OnDevice); 3] = [
                (
                    [plan.owned_len(), plan.local_len()],
                    &|a, b| plan.scatter_forward(a, b),
                    DevicePlan::scatter_forward,
                ),
                (
                    [plan.local_len(), plan.owned_len()],
                    &|a, b| plan.reverse_add(a, b),
                    DevicePlan::reverse_add,
                ),
                (
                    [entry_count, plan.sparsity().unwrap().value_count()],
                    &|a, b| plan.reverse_add_matrix(a, b),
                    DevicePlan::reverse_add_matrix,
                ),
            ];
            for (lens, on_host, exchange) in cases {
                let [input, mut expected] = lens.map(wave);
                let (input_there, mut found) =
                    (upload(&device, &input), upload(&device, &expected));
                on_host(&input, &mut expected).unwrap();
                let crossed =
                    bytes_crossing(|| exchange(&mut on_device, &input_there, &mut found).unwrap());
                assert_eq!(found.to_vec().unwrap(), expected, "{kind}");
                if let (Some(bytes), PlanKind::Exchange) = (crossed, kind) {
                    assert_eq!(
                        bytes == 0,
                        comm.is_gpu_aware() || comm.size() == 1 || comm.rank() == 1
                    );
                }
            }
        }
    });
}

#[test]
#[ignore = "needs a device"]
fn a_wrong_length_on_one_rank_is_an_error_on_all() {
    on_both(&[3], |comm| {
        for kind in PLANS {
            let (plan, device) = (chain(&comm.with_checking(true).unwrap(), kind).0, card());
            let mut on_device = DevicePlan::new(&plan, &device).unwrap();
            let [mut owned, mut local] =
                [plan.owned_len(), plan.local_len() + comm.rank() / 2].map(|len| vec![0.0; len]);
            let [mut owned_there, mut local_there] =
                [&owned, &local].map(|values| upload(&device, values));
            let expected = [
                plan.scatter_forward(&owned, &mut local),
                plan.reverse_add(&local, &mut owned),
            ];
            let found = [
                on_device.scatter_forward(&owned_there, &mut local_there),
                on_device.reverse_add(&local_there, &mut owned_there),
            ];
            assert!(
                found == expected && found.iter().all(Result::is_err),
                "{found:?}"
            );
        }
    });
}
