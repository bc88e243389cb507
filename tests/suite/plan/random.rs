//! Random elements on random partitions, against sums taken serially in a map.

use std::collections::BTreeMap;

use halofem::comm::{Comm, Threads};
use halofem::plan::{AnyPlan, ElementMap, Elements, Layout, Pattern, Plan, PlanKind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::PLANS;

/// A field, a node's id and a component.
type Name = (usize, u64, usize);

#[derive(Clone, Debug)]
struct Problem {
    ranks: usize,
    components: Vec<usize>,
    /// Each element's rank and nodes.
    elements: Vec<(usize, Vec<u64>)>,
    fixed: Vec<Name>,
    by_entries: bool,
}

/// Whole numbers, so that sums are exact in any order.
fn entry(element: usize, row: usize, column: usize) -> f64 {
    ((element * 7 + row * 31 + column * 17) % 23) as f64
}

impl Problem {
    fn unknowns(&self, nodes: &[u64]) -> Vec<Name> {
        let of_field = |(field, &count): (usize, &usize)| {
            nodes
                .iter()
                .flat_map(move |&id| (0..count).map(move |c| (field, id, c)))
        };
        self.components
            .iter()
            .enumerate()
            .flat_map(of_field)
            .collect()
    }

    /// The serial matrix. Its diagonal terms of each element also make up the vector.
    fn serial(&self) -> (BTreeMap<Name, f64>, BTreeMap<(Name, Name), f64>) {
        let (mut vector, mut matrix) = (BTreeMap::new(), BTreeMap::new());
        for (element, (_, nodes)) in self.elements.iter().enumerate() {
            let free: Vec<_> = self
                .unknowns(nodes)
                .into_iter()
                .enumerate()
                .filter(|(_, name)| !self.fixed.contains(name))
                .collect();
            for &(i, row) in &free {
                *vector.entry(row).or_default() += entry(element, i, i);
                free.iter().for_each(|&(j, column)| {
                    *matrix.entry((row, column)).or_default() += entry(element, i, j)
                });
            }
        }
        (vector, matrix)
    }

    fn check(&self, comm: &Comm, kind: PlanKind) {
        let mine: Vec<_> = (0..self.elements.len())
            .filter(|&e| self.elements[e].0 % self.ranks == comm.rank())
            .collect();
        let (mut ids, mut local_node) = (Vec::new(), BTreeMap::new());
        let connectivity: Vec<u32> = (mine.iter().flat_map(|&e| &self.elements[e].1))
            .map(|&id| {
                *local_node.entry(id).or_insert_with(|| {
                    ids.push(id);
                    ids.len() as u32 - 1
                })
            })
            .collect();
        let names = self.unknowns(&ids);
        let builder = self
            .components
            .iter()
            .fold(Layout::builder(comm, &ids), |builder, &count| {
                builder.field(count)
            });
        let fixed: Vec<_> = (0..names.len() as u32)
            .filter(|&i| self.fixed.contains(&names[i as usize]))
            .collect();
        let layout = builder.build().unwrap().with_fixed(&fixed).unwrap();

        let nodes_each = self.elements[0].1.len();
        let first = Elements::new(layout.fields()[0], nodes_each, connectivity.clone());
        let sets = [layout.fields()[1..].iter().fold(first, |set, &field| {
            set.and(field, nodes_each, connectivity.clone())
        })];
        let size = self.unknowns(&self.elements[0].1).len();
        let local_matrix = self.by_entries.then(|| {
            let mut triplets = sprs::TriMat::new((names.len(), names.len()));
            for &e in &mine {
                let at: Vec<_> = self
                    .unknowns(&self.elements[e].1)
                    .iter()
                    .map(|name| names.iter().position(|other| other == name).unwrap())
                    .collect();
                (0..size * size).for_each(|k| {
                    triplets.add_triplet(at[k / size], at[k % size], entry(e, k / size, k % size))
                });
            }
            triplets.to_csc::<usize>()
        });
        let pattern = local_matrix.as_ref().map_or_else(
            || Pattern::from_elements(&sets),
            |matrix| Pattern::from_sprs(matrix.view()),
        );
        let plan = AnyPlan::new(kind, &layout, Some(&pattern)).unwrap();

        let mut map = ElementMap::new(&plan, &sets).unwrap();
        let (mut local, mut owned) = (
            vec![f64::NAN; names.len()],
            vec![f64::NAN; plan.owned_len()],
        );
        map.assemble_vector(&mut local, &mut owned, &mut [(); 3], |(), batch, sink| {
            for (at, &element) in batch.elements().iter().enumerate() {
                sink.add(
                    at,
                    &(0..size)
                        .map(|i| entry(mine[element as usize], i, i))
                        .collect::<Vec<_>>(),
                );
            }
        })
        .unwrap();
        let count = map.sum(&mut [(); 3], |(), batch| batch.elements().len() as f64);
        assert_eq!(count, Ok(mine.len() as f64));
        let mut values = vec![f64::NAN; plan.sparsity().unwrap().value_count()];
        map.assemble_matrix(&mut values, &mut [(); 3], |(), batch, sink| {
            for (at, &element) in batch.elements().iter().enumerate() {
                sink.add(
                    at,
                    &(0..size * size)
                        .map(|k| entry(mine[element as usize], k / size, k % size))
                        .collect::<Vec<_>>(),
                );
            }
        })
        .unwrap();
        let rows = plan.owned_matrix(&values).unwrap();
        if let Some(matrix) = local_matrix {
            plan.reverse_add_matrix(matrix.data(), &mut values).unwrap();
            assert_eq!(plan.owned_matrix(&values).unwrap(), rows);
        }

        let owned_names = (0..names.len())
            .filter(|&i| layout.is_owned(i as u32))
            .flat_map(|i| [names[i].0 as u64, names[i].1, names[i].2 as u64]);
        let all_names = comm
            .all_gather_vec(&owned_names.collect::<Vec<_>>())
            .unwrap();
        let all_names: Vec<Name> = all_names
            .chunks(3)
            .map(|name| (name[0] as usize, name[1], name[2] as usize))
            .collect();
        let own_names =
            &all_names[plan.owned_range().start as usize..plan.owned_range().end as usize];
        let (vector, mut matrix) = self.serial();
        assert_eq!(plan.global_size() as usize, vector.len());
        assert_eq!(
            owned,
            own_names
                .iter()
                .map(|name| vector[name])
                .collect::<Vec<_>>()
        );
        let own_set: std::collections::BTreeSet<_> = own_names.iter().collect();
        matrix.retain(|(row, _), _| own_set.contains(row));
        assert_eq!(
            rows.iter()
                .map(|(&value, (i, j))| ((own_names[i], all_names[j]), value))
                .collect::<BTreeMap<_, _>>(),
            matrix
        );

        plan.scatter_forward(&owned, &mut local).unwrap();
        assert_eq!(
            local,
            names
                .iter()
                .map(|name| vector.get(name).copied().unwrap_or(0.0))
                .collect::<Vec<_>>()
        );
        let mut again = vec![f64::NAN; owned.len()];
        plan.take_owned(&local, &mut again).unwrap();
        assert_eq!(again, owned);
    }

    fn check_both_plans(&self) {
        Threads::new(self.ranks).run(|comm| PLANS.map(|kind| self.check(comm, kind)));
    }
}

fn problems() -> impl Strategy<Value = Problem> {
    let id = || (0..24_u64).prop_map(|node| (node * 0x1_2345_6789) ^ 0xff);
    let elements =
        (1..5_usize).prop_flat_map(move |nodes| vec((1..5_usize, vec(id(), nodes)), 1..24));
    (
        1..6_usize,
        vec(1..4_usize, 1..3),
        elements,
        vec((0..2_usize, id(), 0..3_usize), 0..30),
        any::<bool>(),
    )
        .prop_map(|(ranks, components, elements, fixed, by_entries)| Problem {
            ranks,
            components,
            elements,
            fixed,
            by_entries,
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn both_plans_give_the_serial_vector_and_matrix(problem in problems()) {
        problem.check_both_plans();
    }
}

#[test]
fn a_row_too_long_for_short_offsets_is_assembled() {
    let elements = (1..35_000)
        .map(|spoke| (usize::from(spoke % 1000 == 0), vec![0, spoke]))
        .collect();
    let hub = Problem {
        ranks: 2,
        components: vec![2],
        elements,
        fixed: vec![(0, 5, 1)],
        by_entries: false,
    };
    hub.check_both_plans();
}
