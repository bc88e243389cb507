//! Applying a plan on MPI, with checking off and one thread, allocates nothing.

use halofem::Result;
use halofem::comm::Comm;
use halofem::fem::Assembler;
use halofem::plan::{
    AllreducePlan, AnyPlan, ElementLoop, ElementMap, Elements, Ghosted, Layout, Pattern, Plan,
    PlanKind,
};

use super::block::{Block, CELL_UNKNOWNS};
use super::blocks::{Blocks, Pose, model};
use crate::allocator;
use crate::launch::on_mpi;

/// Local unknowns: a whole node and a single component.
const FIXED: [u32; 4] = [0, 1, 2, 100];
/// A local unknown on a vertical edge of the block.
const SHARED: u32 = 75;

/// One way of applying a plan, with all that it needs made beforehand.
type Application = Box<dyn FnMut(&mut Arrays) -> Result<()>>;

type Prepare = fn(AnyPlan, &[Elements]) -> Application;

const WAYS: &[(&str, Prepare)] = &[
    ("scatter_forward", |plan, _| {
        Box::new(move |a| plan.scatter_forward(&a.owned, &mut a.local))
    }),
    ("reverse_add", |plan, _| {
        Box::new(move |a| plan.reverse_add(&a.local, &mut a.result))
    }),
    ("take_owned", |plan, _| {
        Box::new(move |a| plan.take_owned(&a.local, &mut a.result))
    }),
    ("reverse_add_matrix", |plan, _| {
        Box::new(move |a| plan.reverse_add_matrix(&a.entries, &mut a.values))
    }),
    ("make_scatter_fwd_set", |plan, _| {
        let gather = plan.make_scatter_fwd_set();
        Box::new(move |a| gather(&a.owned, &mut a.local))
    }),
    ("make_scatter_rev_add", |plan, _| {
        let mut residual = plan.make_scatter_rev_add(copy);
        Box::new(move |a| residual(&a.local, &mut a.result))
    }),
    ("make_scatter_rev_add_matrix", |plan, _| {
        let mut jacobian = plan.make_scatter_rev_add_matrix(copy);
        Box::new(move |a| jacobian(&a.entries, &mut a.values))
    }),
    ("ElementMap::sum", |plan, cells| {
        let mut map = ElementMap::new(&plan, cells).unwrap();
        Box::new(move |_| map.sum(&mut [()], |(), _| 1.0).map(drop))
    }),
    ("ElementMap::assemble_vector", |plan, cells| {
        let mut map = ElementMap::new(&plan, cells).unwrap();
        Box::new(move |a| {
            map.assemble_vector(&mut a.local, &mut a.result, &mut [()], |(), batch, sink| {
                (0..batch.elements().len()).for_each(|cell| sink.add(cell, &[1.0; CELL_UNKNOWNS]));
            })
        })
    }),
    ("ElementMap::assemble_matrix", |plan, cells| {
        let mut map = ElementMap::new(&plan, cells).unwrap();
        let ones = [1.0; CELL_UNKNOWNS * CELL_UNKNOWNS];
        Box::new(move |a| {
            map.assemble_matrix(&mut a.values, &mut [()], |(), batch, sink| {
                (0..batch.elements().len()).for_each(|cell| sink.add(cell, &ones));
            })
        })
    }),
    ("ElementLoop::residual", |plan, cells| {
        let elements = ElementLoop::new(&plan, cells).unwrap();
        Box::new(move |a| {
            elements.residual(&a.owned, &mut a.result, |_, u, r| r.copy_from_slice(u))
        })
    }),
    ("ElementLoop::jacobian", |plan, cells| {
        let elements = ElementLoop::new(&plan, cells).unwrap();
        Box::new(move |a| elements.jacobian(&a.owned, &mut a.values, |_, u, k| k.fill(u[0])))
    }),
    ("Ghosted, in whole exchanges", |plan, _| {
        let mut vector = Ghosted::new(&plan).unwrap();
        Box::new(move |_| {
            let value = vector.update_ghosts()?[SHARED];
            let mut sum = vector.start_add();
            sum.add(SHARED, value);
            sum.finish().map(drop)
        })
    }),
    ("Ghosted, with two split exchanges in flight", |plan, _| {
        let [mut u, mut force] = [(); 2].map(|()| Ghosted::new(&plan).unwrap());
        Box::new(move |_| {
            let updating = u.start_ghost_update()?;
            let mut sum = force.start_sum();
            sum.add(SHARED, 1.0);
            let mut sending = sum.send()?;
            sending.add(FIXED[0], 1.0)?;
            updating.finish()?;
            sending.finish().map(drop)
        })
    }),
];

fn copy(source: &[f64], target: &mut [f64]) -> Result<()> {
    target.copy_from_slice(source);
    Ok(())
}

struct Arrays {
    local: Vec<f64>,
    owned: Vec<f64>,
    result: Vec<f64>,
    entries: Vec<f64>,
    values: Vec<f64>,
}

/// A block with some fixed unknowns, and the pattern of its cells as CSR.
struct Problem {
    layout: Layout,
    cells: [Elements; 1],
    pattern: Pattern,
    entry_count: usize,
}

impl Problem {
    fn new(comm: &Comm) -> Self {
        let block = Block::new(comm.rank(), 2);
        let layout = block.layout(comm).with_fixed(&FIXED).unwrap();

        let alone = block.layout(&Comm::serial());
        let pattern = Pattern::from_elements(&block.cells(&alone));
        let serial = AnyPlan::new(PlanKind::Exchange, &alone, Some(&pattern)).unwrap();
        let couplings = serial.owned_csr().unwrap();
        Self {
            cells: block.cells(&layout),
            layout,
            pattern: Pattern::from_sprs(couplings.view()),
            entry_count: couplings.nnz(),
        }
    }

    /// The allocations of the first application and of the next two.
    fn count(&self, plan: &dyn Plan, mut application: Application) -> [u64; 3] {
        let mut arrays = Arrays {
            local: vec![1.0; plan.local_len()],
            owned: vec![1.0; plan.owned_len()],
            result: vec![0.0; plan.owned_len()],
            entries: vec![1.0; self.entry_count],
            values: vec![0.0; plan.sparsity().unwrap().value_count()],
        };
        [(); 3].map(|()| {
            let (outcome, usage) = allocator::measure(|| application(&mut arrays));
            outcome.unwrap();
            usage.allocations
        })
    }

    /// Each way gets a new plan, so that none gains from buffers that another has left.
    fn count_each_way(&self, kind: PlanKind) -> Vec<(&'static str, [u64; 3])> {
        let count = |&(name, prepare): &(_, Prepare)| {
            let plan = AnyPlan::new(kind, &self.layout, Some(&self.pattern)).unwrap();
            (name, self.count(&plan, prepare(plan.clone(), &self.cells)))
        };
        WAYS.iter().map(count).collect()
    }
}

fn with_one_thread_unchecked(body: impl Fn(&Problem)) {
    on_mpi(&[1, 4], |world| {
        // Work on any other thread would escape the count.
        let builder = rayon::ThreadPoolBuilder::new().num_threads(1);
        let _pool = builder.use_current_thread().build().unwrap();
        assert_eq!(rayon::current_num_threads(), 1);
        body(&Problem::new(&world.with_checking(false).unwrap()));
    });
}

#[test]
fn the_exchange_plan_never_allocates() {
    with_one_thread_unchecked(|problem| {
        let mut ways = problem.count_each_way(PlanKind::Exchange);
        ways.retain(|(_, counts)| *counts != [0; 3]);
        assert_eq!(ways, []);
    });
}

#[test]
fn an_assembler_with_contact_allocates_on_first_use_only() {
    with_one_thread_unchecked(|problem| {
        let comm = problem.layout.comm();
        let blocks = Blocks {
            tiles: [comm.size().div_ceil(2) as u64, 1],
            side: 4,
            layers: 1,
        };
        let (model, u) = model(&blocks.mesh(comm).unwrap(), true).unwrap();
        let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
        let x = Pose::Slid.unknowns(&mut assembler, u).unwrap();
        assert_eq!(assembler.pair_at(&x), Ok(true));
        let plan = assembler.plan().clone();
        let apply = move |a: &mut Arrays| {
            let state = assembler.at(&x)?;
            state.residual(&mut a.result)?;
            state.jacobian_product(&a.owned, &mut a.result)?;
            state.jacobian(&mut a.values)
        };
        assert_eq!(problem.count(&plan, Box::new(apply))[1..], [0; 2]);
    });
}

#[test]
fn the_allreduce_plan_allocates_on_first_use_only() {
    with_one_thread_unchecked(|problem| {
        let mut ways = problem.count_each_way(PlanKind::Allreduce);

        let plan = AllreducePlan::new(&problem.layout, Some(&problem.pattern)).unwrap();
        let mut whole = vec![1.0; plan.global_size() as usize];
        let (mut sum, summand) = (plan.make_allreduce_owned(copy), whole.clone());
        let counts = problem.count(&plan, Box::new(move |a| sum(&summand, &mut a.result)));
        ways.push(("make_allreduce_owned", counts));
        let gather = plan.make_allgather();
        let counts = problem.count(&plan, Box::new(move |a| gather(&a.owned, &mut whole)));
        ways.push(("make_allgather", counts));

        // Its whole vectors show that the counter sees into the library.
        assert!(ways.iter().any(|(_, [first, ..])| *first > 0));
        ways.retain(|(_, [_, later @ ..])| *later != [0; 2]);
        assert_eq!(ways, []);
    });
}
