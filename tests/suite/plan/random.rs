//! Random fields, constraints and partitions, through every way of assembling.

use std::collections::BTreeMap;

use approx::assert_relative_eq;
use halofem::comm::{Comm, Op, Threads};
use halofem::plan::{
    AnyPlan, Colouring, ElementIndex, ElementLoop, ElementMap, Elements, Ghosted, Layout,
    NaturalId, NaturalOrder, Pattern, Plan, PlanKind,
};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::oracle::{Field, Problem, Serial, entry, problems};
use super::{PLANS, localise};
use crate::launch::{on_both, quick_or_full};

/// One rank's part of a problem.
pub struct Part<'a> {
    problem: &'a Problem,
    layout: Layout,
    /// The layout before the links' ghosts were added.
    pub narrow: Layout,
    names: Vec<NaturalId>,
    /// The even elements, the odd ones and the links, with their numbers in the problem.
    pub sets: Vec<Elements>,
    pub numbers: Vec<Vec<usize>>,
}

impl<'a> Part<'a> {
    pub fn new(comm: &Comm, problem: &'a Problem) -> Self {
        let (rank, elements) = (comm.rank(), &problem.elements);
        let mine = |parity| {
            (parity..elements.len())
                .step_by(2)
                .filter(move |&e| elements[e].0 == rank)
        };
        let mut numbers: Vec<Vec<_>> = vec![mine(0).collect(), mine(1).collect()];
        let nodes_of = |list: &[usize]| {
            list.iter()
                .flat_map(|&e| elements[e].1.clone())
                .collect::<Vec<_>>()
        };
        let (ids, _) = localise(nodes_of(&numbers.concat()).into_iter().rev());
        let (subset_ids, _) = localise(nodes_of(&numbers[0]));
        let position: BTreeMap<_, _> = ids.iter().copied().zip(0..).collect();
        let subset: Vec<_> = subset_ids.iter().map(|id| position[id]).collect();
        let is_last_holder = |id| {
            !elements
                .iter()
                .any(|(other, nodes)| *other > rank && nodes.contains(id))
        };
        let flags: Vec<_> = ids
            .iter()
            .filter(|_| problem.gives_owners)
            .map(is_last_holder)
            .collect();

        let (mut builder, mut node_ids) = (Layout::builder(comm, &ids), Vec::<Vec<u64>>::new());
        if problem.gives_owners {
            builder = builder.owned(&flags);
        }
        for field in &problem.fields {
            let own_count = 1 + rank % 2;
            let nodes;
            (builder, nodes) = match *field {
                Field::Nodal(components) => (builder.field(components), ids.clone()),
                Field::Subset(components) => {
                    (builder.field_on(components, &subset), subset_ids.clone())
                }
                Field::Shared(count) => (builder.shared(count), (0..count as u64).collect()),
                Field::RankLocal => (
                    builder.rank_local(own_count),
                    ((rank as u64) << 32..).take(own_count).collect(),
                ),
            };
            node_ids.push(nodes);
        }
        let mut names: Vec<_> = (0..node_ids.len())
            .flat_map(|f| problem.names_at(f, &node_ids[f]))
            .collect();
        let narrow = Self::constrain(builder.build().unwrap(), problem, &names);

        let set = |parity: usize| {
            let used = (0..node_ids.len())
                .filter(|&f| parity == 0 || !matches!(problem.fields[f], Field::Subset(_)));
            let parts = used.map(|f| {
                let local: BTreeMap<_, _> = node_ids[f].iter().copied().zip(0..).collect();
                let nodes = numbers[parity].iter().flat_map(|&e| problem.nodes(e, f));
                let connectivity: Vec<u32> = nodes.map(|id| local[&id]).collect();
                (narrow.fields()[f], problem.nodes(0, f).len(), connectivity)
            });
            let join = |set: Option<Elements>, (field, each, nodes)| match set {
                None => Some(Elements::new(field, each, nodes)),
                Some(set) => Some(set.and(field, each, nodes)),
            };
            parts.fold(None, join).unwrap()
        };
        let mut sets = vec![set(0), set(1)];

        let links: Vec<_> = (0..problem.links.len())
            .filter(|&l| problem.links[l].0 == rank)
            .collect();
        let (far_ids, ends) = localise(links.iter().flat_map(|&link| problem.links[link].1));
        let (layout, far) = narrow.with_ghosts(narrow.fields()[0], &far_ids).unwrap();
        names.extend(problem.names_at(0, &far_ids));
        sets.push(Elements::new(far, 2, ends));
        numbers.push(links.iter().map(|link| elements.len() + link).collect());
        let found = (0..layout.local_len() as u32).map(|local| layout.natural_id(local).unwrap());
        assert_eq!(found.collect::<Vec<_>>(), names);
        Self {
            problem,
            layout,
            narrow,
            names,
            sets,
            numbers,
        }
    }

    fn constrain(layout: Layout, problem: &Problem, names: &[NaturalId]) -> Layout {
        let tie = |layout: Layout, ties: &[(usize, [NaturalId; 2])]| {
            let given = ties
                .iter()
                .filter(|(rank, _)| *rank == layout.comm().rank());
            layout
                .with_ties(&given.map(|(_, pair)| *pair).collect::<Vec<_>>())
                .unwrap()
        };
        let (early, late) = problem.ties.split_at(problem.early_ties);
        let fixed = (0..names.len() as u32).filter(|&i| problem.fixed.contains(&names[i as usize]));
        tie(
            tie(layout, early)
                .with_fixed(&fixed.collect::<Vec<_>>())
                .unwrap(),
            late,
        )
    }

    fn plan(&self, kind: PlanKind, pattern: &Pattern) -> AnyPlan {
        let before = AnyPlan::new(kind, &self.narrow, None).unwrap();
        let plan = before.update(&self.layout, Some(pattern)).unwrap();
        assert_eq!(plan.owned_range(), before.owned_range());
        plan
    }

    /// The serial row of each global index. Unknowns share an index if and only if they are tied.
    fn rows(&self, serial: &Serial) -> Vec<NaturalId> {
        let all: Vec<_> = serial.vector.keys().copied().collect();
        let mut pairs = Vec::new();
        for (name, global) in self.names.iter().zip(self.layout.local_to_global()) {
            assert_eq!(global.is_some(), serial.row_of.contains_key(name));
            global.inspect(|&global| {
                pairs.extend([
                    global,
                    all.binary_search(&serial.row_of[name]).unwrap() as u64,
                ])
            });
        }
        let pairs = self.layout.comm().all_gather_vec(&pairs).unwrap();
        let mut pairs: Vec<_> = pairs.chunks(2).collect();
        pairs.sort();
        pairs.dedup();
        assert!(pairs.iter().map(|pair| pair[0]).eq(0..all.len() as u64));
        assert_eq!(self.layout.global_size(), all.len() as u64);
        pairs.iter().map(|pair| all[pair[1] as usize]).collect()
    }

    fn matrix_kernel(&self, element: ElementIndex, u: &[f64], k: &mut [f64]) {
        let number = self.numbers[element.set][element.index];
        for (at, k) in k.iter_mut().enumerate() {
            *k += entry(number, at / u.len(), at % u.len());
        }
    }

    /// The entries of all element matrices, in no order and with repeats. Of two copies of an
    /// unknown, they use the last.
    fn triplets(&self) -> Vec<([u32; 2], f64)> {
        let local: BTreeMap<_, _> = self.names.iter().copied().zip(0..).collect();
        let mut triplets = Vec::new();
        for &element in self.numbers.iter().flatten() {
            let at: Vec<_> = self
                .problem
                .unknowns(element)
                .iter()
                .map(|name| local[name])
                .collect();
            let pairs = (0..at.len()).flat_map(|j| (0..at.len()).map(move |i| (i, j)));
            triplets.extend(pairs.map(|(i, j)| ([at[i], at[j]], entry(element, i, j))));
        }
        triplets
    }

    fn check_matrices(&self, kind: PlanKind, serial: &Serial, rows: &[NaturalId]) {
        let check =
            |plan: &AnyPlan,
             is_exact: bool,
             assemble: &mut dyn FnMut(&mut [f64]) -> halofem::Result<()>| {
                let own = &rows[plan.owned_range().start as usize..plan.owned_range().end as usize];
                let own_set: std::collections::BTreeSet<_> = own.iter().collect();
                let mut expected = serial.matrix.clone();
                expected.retain(|(row, _), _| own_set.contains(row));
                let mut values = vec![f64::NAN; plan.sparsity().unwrap().value_count()];
                assemble(&mut values).unwrap();
                let matrix = plan.owned_matrix(&values).unwrap();
                let found = matrix
                    .iter()
                    .filter(|(value, _)| is_exact || **value != 0.0);
                let found: BTreeMap<_, _> = found
                    .map(|(&value, (i, j))| ((own[i], rows[j]), value))
                    .collect();
                assert_eq!(found, expected);
            };
        let (mut triplets, size) = (self.triplets(), self.names.len());
        let product = |triplets: &[([u32; 2], f64)], x: &[f64], y: &mut [f64]| {
            triplets
                .iter()
                .for_each(|&([i, j], value)| y[i as usize] += value * x[j as usize]);
            Ok(())
        };
        let check_elements_and_colours = |plan: &AnyPlan, is_exact, triplets: &[_]| {
            let (elements, x) = (
                ElementLoop::new(plan, &self.sets).unwrap(),
                vec![0.0; plan.owned_len()],
            );
            check(plan, is_exact, &mut |values| {
                elements.jacobian(&x, values, |e, u, k| self.matrix_kernel(e, u, k))
            });
            // The long row would take as many products as it has entries.
            if self.problem.elements.len() < 1000 {
                let mut colouring = Colouring::new(plan).unwrap();
                check(plan, is_exact, &mut |values| {
                    colouring.jacobian_by_products(values, |x, y| product(triplets, x, y))
                });
            }
        };
        let plan = self.plan(kind, &Pattern::from_elements(&self.sets));
        check_elements_and_colours(&plan, false, &triplets);

        // The elements of all sets but the first, as extra couplings.
        let count = |&element: &usize| self.problem.unknowns(element).len().pow(2);
        let extra = &triplets[self.numbers[0].iter().map(count).sum()..];
        let (pairs, entries): (Vec<_>, Vec<_>) = extra.iter().copied().unzip();
        let plan = plan
            .with_pattern(&Pattern::from_elements(&self.sets[..1]).with_couplings(pairs))
            .unwrap();
        let mut map = ElementMap::new(&plan, &self.sets[..1]).unwrap();
        check(&plan, false, &mut |values| {
            map.assemble_matrix_with_entries(values, &entries, &mut [(); 3], |(), batch, sink| {
                for (at, &element) in batch.elements().iter().enumerate() {
                    let number = self.numbers[0][element as usize];
                    let n = self.problem.unknowns(number).len();
                    sink.add(
                        at,
                        &(0..n * n)
                            .map(|k| entry(number, k / n, k % n))
                            .collect::<Vec<_>>(),
                    );
                }
            })
        });

        let mut matrix = sprs::TriMat::new((size, size));
        triplets
            .iter()
            .for_each(|&([i, j], value)| matrix.add_triplet(i as usize, j as usize, value));
        let matrix = matrix.to_csc::<usize>();
        let plan = self.plan(kind, &Pattern::from_sprs(matrix.view()));
        check(&plan, true, &mut |values| {
            plan.reverse_add_matrix(matrix.data(), values)
        });
        check_elements_and_colours(&plan, true, &triplets);

        triplets.sort_by_key(|([row, _], _)| *row);
        let pointers: Vec<_> = (0..=size as u32)
            .map(|row| triplets.partition_point(|([i, _], _)| *i < row))
            .collect();
        let (columns, entries): (Vec<_>, Vec<_>) =
            triplets.iter().map(|&([_, j], value)| (j, value)).unzip();
        let plan = self.plan(kind, &Pattern::from_csr(&pointers, &columns));
        check(&plan, true, &mut |values| {
            plan.reverse_add_matrix(&entries, values)
        });
    }

    fn check_vectors(&self, kind: PlanKind, serial: &Serial, rows: &[NaturalId]) {
        let plan = self.plan(kind, &Pattern::from_elements(&self.sets));
        let own = &rows[plan.owned_range().start as usize..plan.owned_range().end as usize];
        let (x, mut owned) = (vec![0.0; own.len()], vec![f64::NAN; own.len()]);
        let kernel = |element: ElementIndex, _: &[f64], r: &mut [f64]| {
            let number = self.numbers[element.set][element.index];
            r.iter_mut()
                .enumerate()
                .for_each(|(i, r)| *r += entry(number, i, i));
        };
        ElementLoop::new(&plan, &self.sets)
            .unwrap()
            .residual(&x, &mut owned, kernel)
            .unwrap();
        assert_eq!(
            owned,
            own.iter().map(|row| serial.vector[row]).collect::<Vec<_>>()
        );

        let value = |name: &NaturalId| {
            serial
                .row_of
                .get(name)
                .map_or(0.0, |row| serial.vector[row])
        };
        let mut local = vec![f64::NAN; self.names.len()];
        plan.scatter_forward(&owned, &mut local).unwrap();
        assert_eq!(local, self.names.iter().map(value).collect::<Vec<_>>());
        let mut again = vec![f64::NAN; own.len()];
        plan.take_owned(&local, &mut again).unwrap();
        assert_eq!(again, owned);

        let mut ghosted = Ghosted::new(&plan).unwrap();
        ghosted.owned_mut().copy_from_slice(&owned);
        let fresh = ghosted.update_ghosts().unwrap();
        assert_eq!(
            local,
            (0..local.len() as u32)
                .map(|i| fresh[i])
                .collect::<Vec<_>>()
        );

        // <forward(x), y> = <x, reverse(y)>, in both forms of the reverse add.
        let rank = plan.comm().rank();
        let y: Vec<_> = (0..local.len()).map(|i| entry(rank, i, 0) - 12.0).collect();
        plan.reverse_add(&y, &mut again).unwrap();
        let dot = |a: &[f64], b: &[f64]| {
            let own: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
            plan.comm().all_reduce_value(own, Op::Sum).unwrap()
        };
        assert_eq!(dot(&local, &y), dot(&owned, &again));
        let mut sum = ghosted.start_sum();
        y.iter().zip(0..).for_each(|(&y, i)| sum.add(i, y));
        assert_eq!(sum.finish().unwrap(), again);

        let free = self.layout.free_only();
        let (short_plan, mut short) = (
            AnyPlan::new(kind, &free, None).unwrap(),
            vec![f64::NAN; free.local_len()],
        );
        short_plan.scatter_forward(&owned, &mut short).unwrap();
        let free_names = self
            .names
            .iter()
            .filter(|name| serial.row_of.contains_key(name));
        assert_eq!(short, free_names.map(value).collect::<Vec<_>>());
        for (layout, local) in [(&self.layout, &local), (&free, &short)] {
            let field = self.problem.fields.len() - 1;
            let expected = self
                .problem
                .names()
                .into_iter()
                .filter(|name| name.field == field);
            let order = NaturalOrder::distributed(layout, layout.fields()[field]).unwrap();
            let fetched = plan
                .comm()
                .all_gather_vec(&order.fetch(local).unwrap())
                .unwrap();
            assert_eq!(
                fetched,
                expected.map(|name| value(&name)).collect::<Vec<_>>()
            );
        }
    }

    /// Sums of numbers that round, so that their order shows.
    fn inexact_sums(&self, kind: PlanKind) -> Vec<f64> {
        let plan = self.plan(kind, &Pattern::from_elements(&self.sets));
        let elements = ElementLoop::new(&plan, &self.sets).unwrap();
        let kernel = |element: ElementIndex, u: &[f64], out: &mut [f64]| {
            let number = self.numbers[element.set][element.index];
            for (at, out) in out.iter_mut().enumerate() {
                *out = (u[at % u.len()] + entry(number, at, 0)).sqrt();
            }
        };
        let x: Vec<_> = plan.owned_range().map(|row| (row as f64).sqrt()).collect();
        let (mut residual, mut values) =
            (x.clone(), vec![0.0; plan.sparsity().unwrap().value_count()]);
        elements.residual(&x, &mut residual, kernel).unwrap();
        elements.jacobian(&x, &mut values, kernel).unwrap();
        [&residual, plan.owned_matrix(&values).unwrap().data()].concat()
    }
}

fn check(comm: &Comm, problem: &Problem) {
    let (part, serial) = (Part::new(comm, problem), problem.serial());
    let rows = part.rows(&serial);
    for kind in PLANS {
        part.check_vectors(kind, &serial, &rows);
        part.check_matrices(kind, &serial, &rows);
    }
}

/// The same on every rank and in every run.
pub fn seeded(ranks: usize, count: usize) -> impl Iterator<Item = Problem> {
    let (mut runner, problems) = (TestRunner::deterministic(), problems(ranks));
    (0..count).map(move |_| problems.new_tree(&mut runner).unwrap().current())
}

#[test]
fn both_plans_give_the_serial_vector_and_matrix() {
    on_both(quick_or_full(&[1, 2, 3, 5], &[1, 2, 3, 4, 5, 7]), |comm| {
        let unchecked = comm.with_checking(false).unwrap();
        for (case, problem) in seeded(comm.size(), quick_or_full(30, 150)).enumerate() {
            check([comm, &unchecked][case % 2], &problem);
        }
    });
}

#[test]
fn delayed_messages_change_no_bit() {
    for (problem, seed) in seeded(5, quick_or_full(8, 40)).zip(0..) {
        let run = |threads: Threads| {
            threads.run(|comm| {
                let part = Part::new(comm, &problem);
                PLANS.map(|kind| part.inexact_sums(kind))
            })
        };
        let undisturbed = run(Threads::new(5));
        assert_eq!(run(Threads::new(5).jitter(seed)), undisturbed);
        // The plans order their sums differently, but sum the same terms.
        let total = |plan: usize| undisturbed.iter().flat_map(|sums| &sums[plan]).sum::<f64>();
        assert_relative_eq!(total(0), total(1), max_relative = 1e-12);
    }
}

#[test]
fn a_row_too_long_for_short_offsets_is_assembled() {
    let spoke = |spoke| (usize::from(spoke % 1000 == 0), vec![0, spoke]);
    let hub = Problem {
        ranks: 2,
        fields: vec![Field::Nodal(2)],
        elements: (1..35_000).map(spoke).collect(),
        gives_owners: false,
        fixed: vec![NaturalId {
            field: 0,
            node: 5,
            component: 1,
        }],
        ties: Vec::new(),
        early_ties: 0,
        links: Vec::new(),
    };
    Threads::new(2).run(|comm| {
        let (part, serial) = (Part::new(comm, &hub), hub.serial());
        part.check_matrices(PlanKind::Exchange, &serial, &part.rows(&serial));
    });
}

/// Set-up works on runs of elements that have at most 128 nodes between them.
#[test]
fn many_scattered_elements_and_very_large_ones_are_assembled() {
    for (count, nodes_each, components) in [(1000, 4, 2), (1000, 3, 1), (4, 129, 1), (3, 100, 2)] {
        let element = |e: u64| {
            let nodes = (0..nodes_each).map(|a| (e * e + (e % 5 + 1) * a) % 401);
            (e as usize % 3 % 2, nodes.collect())
        };
        let fixed = |node| NaturalId {
            field: 0,
            node,
            component: 0,
        };
        let problem = Problem {
            ranks: 2,
            fields: vec![Field::Nodal(components)],
            elements: (0..count).map(element).collect(),
            gives_owners: false,
            fixed: vec![fixed(1), fixed(4)],
            ties: Vec::new(),
            early_ties: 0,
            links: Vec::new(),
        };
        Threads::new(2).run(|comm| {
            let (part, serial) = (Part::new(comm, &problem), problem.serial());
            part.check_matrices(PlanKind::Exchange, &serial, &part.rows(&serial));
        });
    }
}
