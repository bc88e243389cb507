//! What goes wrong on one rank is the same error on all ranks.

use halofem::Error;
use halofem::comm::Comm;
use halofem::cuda::Device;
use halofem::error::{CudaError, ModelError, PlanError};
use halofem::fem::{Assembler, Model, Region};
use halofem::grid::{Axis, Grid, GridConfig, Margins};
use halofem::mesh::CellType;
use halofem::plan::{Plan, PlanKind};

use super::comparison::Twins;
use super::{card, upload, when_full};
use crate::fem::{assembler, distorted_box, neo_hookean, rough, zeros};
use crate::launch::on_threads;

fn square(comm: &Comm) -> Model<2> {
    let mut model = Model::new(&distorted_box(comm, CellType::Quad4, 6)).unwrap();
    let u = model.vector_field("u");
    model
        .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1.0, 1.5))
        .unwrap();
    model
}

#[test]
#[ignore = "needs a device"]
fn an_inverted_cell_is_named_and_spoils_the_same_rows() {
    on_threads(&[1, 3], |comm| {
        let mut twins = Twins::new(square(comm), PlanKind::Exchange);
        let (x, calm) = (rough(&twins.cpu, 0.09), zeros(&twins.cpu));
        let [expected, on_host] = twins.each(|assembler| {
            let (mut residual, state) = (calm.clone(), assembler.at(&x)?);
            state.residual(&mut residual)?;
            Ok((
                state.energy(),
                Vec::from_iter(residual.iter().map(|force| force.is_nan())),
            ))
        });
        assert!(
            matches!(expected.0, Err(Error::Model(ModelError::BadCell { .. }))),
            "{expected:?}"
        );
        assert_eq!(on_host, expected);
        twins.gpu.at(&calm).unwrap();
        assert_eq!(
            twins.gpu.at_device(&upload(&card(), &x)).unwrap().energy(),
            expected.0
        );
    });
}

#[test]
#[ignore = "needs a device"]
fn wrong_arrays_on_one_rank_leave_the_assembler_usable() {
    on_threads(&[3], |comm| {
        let (mut twins, device) = (Twins::new(square(comm), PlanKind::Exchange), card());
        let (plan, extra) = (twins.gpu.plan().clone(), usize::from(comm.rank() == 1));
        let x = zeros(&twins.gpu);
        let [mut vector, mut values] =
            [x.len(), plan.sparsity().unwrap().value_count()].map(|len| vec![0.0; len + extra]);
        let [x_there, mut vector_there, mut values_there] =
            [&x, &vector, &values].map(|values| upload(&device, values));
        let mut outcomes = vec![twins.gpu.at_device(&vector_there).map(drop)];
        let state = twins.gpu.at_device(&x_there).unwrap();
        outcomes.push(state.residual(&mut vector_there));
        outcomes.push(state.jacobian(&mut values_there));
        outcomes.push(state.jacobian_product(&vector_there, &mut upload(&device, &x)));
        let state = twins.gpu.at(&x).unwrap();
        outcomes.extend([state.residual(&mut vector), state.jacobian(&mut values)]);
        for outcome in outcomes {
            assert!(
                matches!(outcome, Err(Error::Plan(PlanError::Length { rank: 1, .. }))),
                "{outcome:?}"
            );
        }
        if let Ok(other) = Device::new(1) {
            let elsewhere = upload(if extra == 1 { &other } else { &device }, &x);
            assert_eq!(
                twins.gpu.at_device(&elsewhere).map(drop),
                Err(CudaError::OtherGpu {
                    expected: 0,
                    found: 1
                }
                .into())
            );
        }
        twins.compare_at_size(0.005, "a square after errors");
    });
}

#[test]
#[ignore = "needs a device"]
fn a_device_on_some_ranks_or_on_none_is_refused() {
    on_threads(&[2], |comm| {
        let mut model = square(comm);
        let mut on_cpu = assembler(&model);
        let refusal = on_cpu
            .at_device(&upload(&card(), &zeros(&on_cpu)))
            .unwrap_err();
        assert!(refusal.to_string().contains("set_device"), "{refusal}");
        if comm.rank() == 1 {
            model.set_device(&card());
        }
        let refusal = Assembler::new(&model, PlanKind::Exchange).unwrap_err();
        assert!(refusal.to_string().contains("a GPU"), "{refusal}");
    });
}

#[test]
#[ignore = "needs a device"]
fn a_gpu_that_is_full_on_one_rank_is_an_error_on_all_until_it_has_room() {
    on_threads(&[2], |comm| {
        let check = |job: &mut dyn FnMut() -> halofem::Result<()>| {
            let outcome = when_full(comm.rank() == 1, &mut *job);
            assert!(
                matches!(
                    outcome,
                    None | Some(Err(Error::Cuda(CudaError::OutOfMemory { .. })))
                ),
                "{outcome:?}"
            );
            job().unwrap();
        };
        let mut model = square(comm);
        model.set_device(&card());
        check(&mut || Assembler::new(&model, PlanKind::Exchange).map(drop));
        let mut assembler = assembler(&model);
        let (x, mut values) = (
            zeros(&assembler),
            vec![0.0; assembler.plan().sparsity().unwrap().value_count()],
        );
        check(&mut || assembler.at(&x)?.energy().map(drop));
        check(&mut || assembler.at(&x)?.residual(&mut x.clone()));
        check(&mut || assembler.at(&x)?.jacobian(&mut values));

        let grid = Grid::new(comm, GridConfig::new([8; 3]).with_process_grid([2, 1])).unwrap();
        let (from, to) = (
            grid.pencil(Axis::X)
                .with_margins(Margins::halo([0, 1, 0]))
                .unwrap(),
            grid.pencil(Axis::Y),
        );
        let mut buffer = upload(&card(), &vec![0.0_f64; from.size()]);
        check(&mut || grid.on_device().update_halos(&from, &mut buffer, [true; 3]));
        check(&mut || grid.on_device().transpose_in_place(&from, &to, &mut buffer));
    });
}
