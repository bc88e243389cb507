//! Chains of updates of random problems, each against a plan and a map that are built anew.

use halofem::plan::{AnyPlan, Batch, ElementMap, Elements, Layout, Pattern, Plan};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::PLANS;
use super::oracle::{Problem, entry};
use super::random::{Part, seeded};
use crate::launch::{on_both, quick_or_full};

/// What one rank does differently from one update to the next.
#[derive(Debug)]
struct Change {
    /// Which of the even and the odd elements there are.
    has_set: [bool; 2],
    /// Two nodes for each of up to two links. Equal sets of links then mean different nodes.
    far: Vec<[Index; 2]>,
    couplings: Vec<[Index; 2]>,
}

fn changes() -> impl Strategy<Value = Change> {
    let pairs = || vec(any::<[Index; 2]>(), 0..3);
    let often = || proptest::bool::weighted(0.85);
    ([often(), often()], pairs(), pairs()).prop_map(|(has_set, far, couplings)| Change {
        has_set,
        far,
        couplings,
    })
}

/// Adds a long chain of elements, most of whose rows no update touches.
fn with_chain(mut problem: Problem, len: u64) -> Problem {
    let (ranks, nodes) = (problem.ranks as u64, problem.elements[0].1.len() as u64);
    let link = |at: u64| ((at * ranks / len) as usize, Vec::from_iter(at..at + nodes));
    problem.elements.extend((0..len).map(link));
    problem
}

struct Wiring {
    layout: Layout,
    sets: Vec<Elements>,
    /// The unknowns of an element of each set.
    sizes: Vec<usize>,
    pattern: Pattern,
    entries: Vec<f64>,
}

impl Wiring {
    fn new(part: &Part<'_>, problem: &Problem, change: &Change) -> Self {
        let node = |at: &Index| at.get(&problem.elements).1[0];
        let ids: Vec<_> = change.far.iter().flatten().map(node).collect();
        let (layout, far) = part
            .narrow
            .with_ghosts(part.narrow.fields()[0], &ids)
            .unwrap();
        let cells = (0..2)
            .filter(|&parity| change.has_set[parity])
            .map(|parity| {
                let size = part.numbers[parity]
                    .first()
                    .map_or(0, |&e| problem.unknowns(e).len());
                (part.sets[parity].clone(), size)
            });
        let links = Elements::new(far, 2, Vec::from_iter(0..ids.len() as u32));
        let (sets, sizes): (Vec<_>, _) = cells.chain([(links, 2 * far.components())]).unzip();
        let len = layout.local_len();
        let couplings = change.couplings.iter().filter(|_| len > 0);
        let couplings = couplings.map(|pair| pair.map(|at| at.index(len) as u32));
        Self {
            entries: couplings
                .clone()
                .map(|[row, _]| f64::from(row).sqrt())
                .collect(),
            pattern: Pattern::from_elements(&sets).with_couplings(couplings),
            layout,
            sets,
            sizes,
        }
    }

    /// The rows, and sums of numbers that round, so that their order shows.
    fn assemble(&self, plan: &AnyPlan, map: &mut ElementMap) -> (sprs::CsMat<f64>, [Vec<f64>; 3]) {
        let terms = |batch: Batch<'_>, at: usize, power: u32| {
            let number = batch.elements()[at] as usize + batch.set();
            Vec::from_iter(
                (0..self.sizes[batch.set()].pow(power)).map(|k| entry(number, k, 0).sqrt()),
            )
        };
        let [mut local, mut owned, mut values] = [
            plan.local_len(),
            plan.owned_len(),
            plan.sparsity().unwrap().value_count(),
        ]
        .map(|len| vec![f64::NAN; len]);
        map.assemble_vector(&mut local, &mut owned, &mut [()], |(), batch, sink| {
            (0..batch.elements().len()).for_each(|at| sink.add(at, &terms(batch, at, 1)));
        })
        .unwrap();
        map.assemble_matrix_with_entries(
            &mut values,
            &self.entries,
            &mut [()],
            |(), batch, sink| {
                (0..batch.elements().len()).for_each(|at| sink.add(at, &terms(batch, at, 2)));
            },
        )
        .unwrap();
        plan.scatter_forward(&owned, &mut local).unwrap();
        (plan.owned_csr().unwrap(), [local, owned, values])
    }
}

#[test]
fn an_update_gives_the_rows_and_the_bits_of_a_new_plan() {
    on_both(quick_or_full(&[1, 3], &[1, 2, 3, 5]), |comm| {
        let mut runner = TestRunner::deterministic();
        for (case, problem) in seeded(comm.size(), quick_or_full(8, 100)).enumerate() {
            let problem = with_chain(problem, [0, 30, 30, 400][case % 4]);
            let part = Part::new(comm, &problem);
            let rounds = vec(vec(changes(), comm.size()), 5);
            let rounds = rounds.new_tree(&mut runner).unwrap().current();
            let wirings: Vec<_> = (rounds.iter())
                .map(|changes| Wiring::new(&part, &problem, &changes[comm.rank()]))
                .collect();
            for kind in PLANS {
                // A matrix makes blocks of single rows, none of which an update can keep.
                let empty = Pattern::from_csr(&vec![0; part.narrow.local_len() + 1], &[0; 0]);
                let first = empty.with_elements(&part.sets[..2]);
                let mut plan = AnyPlan::new(kind, &part.narrow, Some(&first)).unwrap();
                let mut map = ElementMap::new(&plan, &part.sets[..2]).unwrap();
                for wiring @ Wiring {
                    layout,
                    sets,
                    pattern,
                    ..
                } in &wirings
                {
                    plan = plan.update(layout, Some(pattern)).unwrap();
                    map = map.update(&plan, sets).unwrap();
                    let new = AnyPlan::new(kind, layout, Some(pattern)).unwrap();
                    assert_eq!(
                        wiring.assemble(&plan, &mut map),
                        wiring.assemble(&new, &mut ElementMap::new(&new, sets).unwrap()),
                        "case {case} on the {kind} plan"
                    );
                }
            }
        }
    });
}
