//! Making unknowns equal, through chains that may cross any number of ranks.
//!
//! The rows that ties join form a forest, in which each row's parent is known to its owner. Roots
//! hook onto lower roots and all paths are then halved until they are flat, so the number of rounds
//! grows with the logarithm of the longest chain.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::prescribed::{Recipe, Twin};
use super::renumber::Merge;
use super::{FieldLayout, Layout, NaturalId};
use crate::Result;
use crate::comm::Comm;
use crate::plan::numbering::Place;

impl Layout {
    /// The same local vector, with each pair of unknowns sharing one row. Collective.
    ///
    /// Any rank may give any pair, whether it holds the two or not, and pairs may repeat and chain.
    /// Of the unknowns that a chain names in this call, the one with the lowest natural id keeps its
    /// row. If one of them is fixed, all are.
    pub fn with_ties(&self, pairs: &[[NaturalId; 2]]) -> Result<Self> {
        let (comm, names) = (&self.comm, pairs.as_flattened());
        let rows: Vec<_> = self.look_up(names)?.iter().map(Row::at).collect();
        let forest = Forest::grow(comm, rows.clone())?;

        let candidates = forest
            .parents_of(&rows)?
            .into_iter()
            .zip(names.iter().zip(&rows));
        let candidates = candidates.filter(|(root, _)| *root != Row::FIXED);
        let candidates = candidates.map(|(root, (name, &row))| {
            let name = name.packed();
            (root.owner as usize, Candidate { root, name, row })
        });
        let mut keepers = FxHashMap::default();
        for candidate in comm.deliver(candidates)? {
            let keeper = keepers.entry(candidate.root).or_insert(candidate);
            *keeper = candidate.min(*keeper);
        }

        let roots = keepers.keys().map(|&root| (root, root));
        let members: Vec<_> = forest.parents.clone().into_iter().chain(roots).collect();
        let questions = members
            .iter()
            .map(|&(_, root)| (root.rank_to_ask(comm), root));
        let kept = comm.ask(questions, |root| {
            keepers.get(&root).map_or(Row::FIXED, |keeper| keeper.row)
        })?;

        let owned = self.owned_range();
        let (mut is_removed, mut merges) = (vec![false; self.numbering.owned_len()], Vec::new());
        for ((member, _), kept) in members
            .into_iter()
            .zip(kept)
            .filter(|((member, _), kept)| member != kept)
        {
            let row = (member.index() - owned.start) as u32;
            is_removed[row as usize] = true;
            if kept != Row::FIXED {
                let (into, owner) = (kept.index(), kept.owner as usize);
                merges.push(Merge { row, into, owner });
            }
        }
        let tie = |twin| Twin::new(Recipe::Ties(twin, pairs.to_vec()));
        Ok(Self {
            twin: self.twin.clone().map(tie),
            ..self.renumber(&is_removed, &merges)?
        })
    }

    /// [Ties](Self::with_ties) all components of a field, for pairs of node ids. Collective.
    pub fn with_periodic(&self, field: FieldLayout, node_pairs: &[[u64; 2]]) -> Result<Self> {
        let part = self.agreed_part(field)?;
        let pairs = node_pairs
            .iter()
            .flat_map(|&[a, b]| part.names_at(a).zip(part.names_at(b)));
        self.with_ties(&pairs.map(<[_; 2]>::from).collect::<Vec<_>>())
    }
}

/// A global row. All fixed unknowns count as one, which is the lowest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
struct Row {
    index_plus_one: u64,
    owner: u64,
}

impl Row {
    const FIXED: Self = Self {
        index_plus_one: 0,
        owner: 0,
    };

    fn at(place: &Place) -> Self {
        place.index().map_or(Self::FIXED, |index| Self {
            index_plus_one: index + 1,
            owner: place.owner,
        })
    }

    fn index(self) -> u64 {
        self.index_plus_one - 1
    }

    /// Every rank knows that the fixed row is a root.
    fn rank_to_ask(self, comm: &Comm) -> usize {
        if self == Self::FIXED {
            comm.rank()
        } else {
            self.owner as usize
        }
    }
}

/// A row that may be the one of its tree that stays.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Candidate {
    root: Row,
    name: [u64; 3],
    row: Row,
}

struct Forest<'a> {
    comm: &'a Comm,
    /// Of the owned rows that are not roots.
    parents: FxHashMap<Row, Row>,
}

impl<'a> Forest<'a> {
    /// Joins each pair of consecutive rows. In the result, every parent is a root. Collective.
    fn grow(comm: &'a Comm, mut ends: Vec<Row>) -> Result<Self> {
        let parents = FxHashMap::default();
        let mut forest = Self { comm, parents };
        loop {
            let pairs = ends.chunks_exact(2).filter(|pair| pair[0] != pair[1]);
            let links: Vec<_> = pairs
                .map(|pair| [pair[0].max(pair[1]), pair[0].min(pair[1])])
                .collect();
            if !comm.any(!links.is_empty())? {
                return Ok(forest);
            }
            for [high, low] in
                comm.deliver(links.iter().map(|&link| (link[0].owner as usize, link)))?
            {
                let parent = forest.parents.entry(high).or_insert(low);
                *parent = low.min(*parent);
            }
            forest.flatten()?;
            ends = forest.parents_of(links.as_flattened())?;
        }
    }

    /// Collective.
    fn flatten(&mut self) -> Result<()> {
        loop {
            let parents: Vec<_> = self.parents.values().copied().collect();
            let grandparents = self.parents_of(&parents)?;
            if !self.comm.any(grandparents != parents)? {
                return Ok(());
            }
            for (parent, grandparent) in self.parents.values_mut().zip(grandparents) {
                *parent = grandparent;
            }
        }
    }

    /// A root is its own parent. Collective.
    fn parents_of(&self, rows: &[Row]) -> Result<Vec<Row>> {
        let questions = rows.iter().map(|&row| (row.rank_to_ask(self.comm), row));
        self.comm.ask(questions, |row| {
            self.parents.get(&row).copied().unwrap_or(row)
        })
    }
}
