//! Random problems, and their vectors and matrices summed serially by name.

use std::collections::BTreeMap;

use halofem::plan::NaturalId;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::corners;

#[derive(Clone, Copy, Debug)]
pub enum Field {
    Nodal(usize),
    /// On the nodes of the even elements.
    Subset(usize),
    Shared(usize),
    /// Rank `r` has `1 + r % 2` unknowns.
    RankLocal,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub ranks: usize,
    /// The first is nodal.
    pub fields: Vec<Field>,
    /// Each element's rank and nodes.
    pub elements: Vec<(usize, Vec<u64>)>,
    /// Whether the highest rank that holds a node claims it.
    pub gives_owners: bool,
    pub fixed: Vec<NaturalId>,
    /// Each with the rank that gives it.
    pub ties: Vec<(usize, [NaturalId; 2])>,
    /// How many ties are made before the unknowns are fixed.
    pub early_ties: usize,
    /// Elements on the first field, whose rank need not hold their two nodes.
    pub links: Vec<(usize, [u64; 2])>,
}

/// Whole numbers, so that sums are exact in any order. None is zero.
pub fn entry(element: usize, row: usize, column: usize) -> f64 {
    (1 + (element * 7 + row * 31 + column * 17) % 23) as f64
}

#[derive(Default)]
pub struct Serial {
    /// The unknown whose row each free unknown has.
    pub row_of: BTreeMap<NaturalId, NaturalId>,
    /// Made of the diagonals of the element matrices.
    pub vector: BTreeMap<NaturalId, f64>,
    pub matrix: BTreeMap<(NaturalId, NaturalId), f64>,
}

impl Problem {
    pub fn names_at(&self, field: usize, nodes: &[u64]) -> Vec<NaturalId> {
        let components = match self.fields[field] {
            Field::Nodal(components) | Field::Subset(components) => components,
            Field::Shared(_) | Field::RankLocal => 1,
        };
        let at = |&node| {
            (0..components).map(move |component| NaturalId {
                field,
                node,
                component,
            })
        };
        nodes.iter().flat_map(at).collect()
    }

    /// The nodes at which an element uses a field.
    pub fn nodes(&self, element: usize, field: usize) -> Vec<u64> {
        let (rank, nodes) = &self.elements[element];
        match self.fields[field] {
            Field::Subset(_) if element % 2 == 1 => Vec::new(),
            Field::Nodal(_) | Field::Subset(_) => nodes.clone(),
            Field::Shared(count) => vec![(element % count) as u64],
            Field::RankLocal => vec![((*rank as u64) << 32) + (element % (1 + rank % 2)) as u64],
        }
    }

    /// Links are numbered after the elements.
    pub fn unknowns(&self, element: usize) -> Vec<NaturalId> {
        match element.checked_sub(self.elements.len()) {
            Some(link) => self.names_at(0, &self.links[link].1),
            None => (0..self.fields.len())
                .flat_map(|field| self.names_at(field, &self.nodes(element, field)))
                .collect(),
        }
    }

    /// Every unknown, in order.
    pub fn names(&self) -> Vec<NaturalId> {
        let mut names: Vec<_> = (0..self.elements.len())
            .flat_map(|e| self.unknowns(e))
            .collect();
        for (field, kind) in self.fields.iter().enumerate() {
            let own = |rank: u64| (rank << 32..).take(1 + rank as usize % 2);
            let nodes: Vec<_> = match *kind {
                Field::Shared(count) => (0..count as u64).collect(),
                Field::RankLocal => (0..self.ranks as u64).flat_map(own).collect(),
                _ => continue,
            };
            names.extend(self.names_at(field, &nodes));
        }
        names.sort();
        names.dedup();
        names
    }

    pub fn serial(&self) -> Serial {
        let mut row_of: BTreeMap<_, _> =
            self.names().into_iter().map(|name| (name, name)).collect();
        for (_, [a, b]) in &self.ties {
            let (kept, gone) = (row_of[a].min(row_of[b]), row_of[a].max(row_of[b]));
            row_of
                .values_mut()
                .filter(|row| **row == gone)
                .for_each(|row| *row = kept);
        }
        let fixed: Vec<_> = self.fixed.iter().map(|name| row_of[name]).collect();
        row_of.retain(|_, row| !fixed.contains(row));
        let mut serial = Serial {
            vector: row_of.values().map(|&row| (row, 0.0)).collect(),
            ..Serial::default()
        };
        for element in 0..self.elements.len() + self.links.len() {
            let names = self.unknowns(element);
            let free = || {
                names
                    .iter()
                    .enumerate()
                    .filter_map(|(i, name)| Some((i, *row_of.get(name)?)))
            };
            for (i, row) in free() {
                *serial.vector.get_mut(&row).unwrap() += entry(element, i, i);
                for (j, column) in free() {
                    *serial.matrix.entry((row, column)).or_default() += entry(element, i, j);
                }
            }
        }
        Serial { row_of, ..serial }
    }
}

/// Sparse, unordered and far above 2^32.
fn id(node: u64) -> u64 {
    node.wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ u64::MAX
}

/// Scattered elements on any ranks or on all but rank 0, or a grid cut like a checkerboard.
fn elements(ranks: usize) -> impl Strategy<Value = Vec<(usize, Vec<u64>)>> {
    let scattered = move |first_rank: usize| {
        let element = move |nodes| {
            (
                first_rank.min(ranks - 1)..ranks,
                vec((0..24_u64).prop_map(id), nodes),
            )
        };
        (1..5_usize).prop_flat_map(move |nodes| vec(element(nodes), 1..20))
    };
    let checkerboard = (1..5_u64).prop_map(move |n| {
        let rank = |cell| (cell / n + cell % n) as usize % ranks;
        (0..n * n)
            .map(|cell| (rank(cell), corners(n, cell).map(id).to_vec()))
            .collect()
    });
    prop_oneof![scattered(0), scattered(1), checkerboard]
}

pub fn problems(ranks: usize) -> impl Strategy<Value = Problem> {
    let field = prop_oneof![
        (1..4_usize).prop_map(Field::Nodal),
        (1..4_usize).prop_map(Field::Subset),
        (1..3_usize).prop_map(Field::Shared),
        Just(Field::RankLocal),
    ];
    let pairs = move |most| vec((0..ranks, any::<[Index; 2]>()), 0..most);
    let shape = (1..4_usize, vec(field, 0..3), elements(ranks), any::<bool>());
    let constraints = (
        vec(any::<Index>(), 0..8),
        pairs(8),
        pairs(4),
        any::<Index>(),
        pairs(5),
    );
    (shape, constraints).prop_map(move |(shape, (fixed, ties, periodic, early, links))| {
        let (components, more_fields, elements, gives_owners) = shape;
        let nodes: Vec<_> = elements
            .iter()
            .flat_map(|(_, nodes)| nodes.clone())
            .collect();
        let pick_nodes = |(rank, pair): (usize, [Index; 2])| (rank, pair.map(|at| *at.get(&nodes)));
        let mut problem = Problem {
            ranks,
            fields: [vec![Field::Nodal(components)], more_fields].concat(),
            elements,
            gives_owners,
            fixed: Vec::new(),
            ties: Vec::new(),
            early_ties: 0,
            links: links.into_iter().map(pick_nodes).collect(),
        };
        let names = problem.names();
        problem.fixed = fixed.iter().map(|at| *at.get(&names)).collect();
        for (rank, pair) in periodic.into_iter().map(pick_nodes) {
            let [a, b] = pair.map(|node| problem.names_at(0, &[node]));
            problem
                .ties
                .extend(a.into_iter().zip(b).map(|pair| (rank, pair.into())));
        }
        let pick = |(rank, pair): (usize, [Index; 2])| (rank, pair.map(|at| *at.get(&names)));
        problem.ties.extend(ties.into_iter().map(pick));
        problem.early_ties = early.index(problem.ties.len() + 1);
        problem
    })
}
