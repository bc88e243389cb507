//! One model on the CPU and on a device, side by side.

use halofem::comm::{Comm, Op};
use halofem::cuda::{Device, DeviceBuffer};
use halofem::fem::{Assembler, Model};
use halofem::plan::{Plan, PlanKind};

use super::{card, upload};
use crate::fem::{rough, zeros};

pub struct Twins {
    pub cpu: Assembler,
    pub gpu: Assembler,
    device: Device,
}

/// The energy, the residual, a product and the owned matrix values.
type Answers = [Vec<f64>; 4];

impl Twins {
    pub fn new<const D: usize>(mut model: Model<D>, plan: PlanKind) -> Self {
        let (cpu, device) = (Assembler::new(&model, plan).unwrap(), card());
        model.set_device(&device);
        let gpu = Assembler::new(&model, plan).unwrap();
        Self { cpu, gpu, device }
    }

    pub fn each<T>(
        &mut self,
        mut change: impl FnMut(&mut Assembler) -> halofem::Result<T>,
    ) -> [T; 2] {
        [&mut self.cpu, &mut self.gpu].map(|assembler| change(assembler).unwrap())
    }

    /// At rough unknowns of this size.
    pub fn compare_at_size(&mut self, size: f64, what: &str) {
        self.compare(&rough(&self.cpu, size), what);
    }

    /// Returns the largest difference, relative to the largest entry of its array.
    pub fn compare(&mut self, x: &[f64], what: &str) -> f64 {
        let (comm, direction) = (self.cpu.plan().comm().clone(), rough(&self.cpu, 1.0));
        let expected = on_host(&mut self.cpu, x, &direction);
        let [first, again] = [(); 2].map(|()| self.on_device(x, &direction));
        assert!(first == again, "{what} does not repeat");
        let mut worst = 0.0_f64;
        for (found, place) in [
            (first, "device"),
            (on_host(&mut self.gpu, x, &direction), "host"),
        ] {
            for ((found, expected), name) in found
                .iter()
                .zip(&expected)
                .zip(["energy", "residual", "product", "Hessian"])
            {
                let error = relative_error(&comm, found, expected);
                assert!(
                    error <= 1e-12,
                    "the {name} of {what} on the {place} is off by {error:e}"
                );
                worst = worst.max(error);
            }
        }
        worst
    }

    fn on_device(&mut self, x: &[f64], direction: &[f64]) -> Answers {
        let (plan, device) = (self.gpu.plan().clone(), &self.device);
        let spoilt = |len| upload(device, &vec![f64::NAN; len]);
        let (mut residual, mut product) = (spoilt(x.len()), spoilt(x.len()));
        let mut values = spoilt(plan.sparsity().unwrap().value_count());
        let state = self.gpu.at_device(&upload(device, x)).unwrap();
        state.jacobian(&mut values).unwrap();
        state
            .jacobian_product(&upload(device, direction), &mut product)
            .unwrap();
        state.residual(&mut residual).unwrap();
        let fetch = |buffer: DeviceBuffer<f64>| buffer.to_vec().unwrap();
        let owned = fetch(values)[..plan.owned_nnz().unwrap()].into();
        [
            vec![state.energy().unwrap()],
            fetch(residual),
            fetch(product),
            owned,
        ]
    }
}

fn on_host(assembler: &mut Assembler, x: &[f64], direction: &[f64]) -> Answers {
    let (plan, mut residual, mut product) =
        (assembler.plan().clone(), zeros(assembler), zeros(assembler));
    let mut values = vec![f64::NAN; plan.sparsity().unwrap().value_count()];
    let state = assembler.at(x).unwrap();
    state.residual(&mut residual).unwrap();
    state.jacobian_product(direction, &mut product).unwrap();
    state.jacobian(&mut values).unwrap();
    values.truncate(plan.owned_nnz().unwrap());
    [vec![state.energy().unwrap()], residual, product, values]
}

/// NaN if any entry is.
fn relative_error(comm: &Comm, found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    let largest = |values: &mut dyn Iterator<Item = f64>| {
        let own = values.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0);
        comm.all_reduce_value(own, Op::Max).unwrap()
    };
    let error = largest(
        &mut found
            .iter()
            .zip(expected)
            .map(|(found, expected)| found - expected),
    );
    error / largest(&mut expected.iter().copied()).max(f64::MIN_POSITIVE)
}
