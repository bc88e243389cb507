//! Items that each name the rank they are for, and questions that are answered there.

use bytemuck::Pod;
use rustc_hash::FxHashMap;

use super::{Comm, Op};
use crate::Result;

/// One list for each of some ranks.
pub(crate) type Lists<T> = Vec<(usize, Vec<T>)>;

/// Keeps the order within a rank, and tells `note` which list each item joins.
fn group<T>(items: impl IntoIterator<Item = (usize, T)>, mut note: impl FnMut(usize)) -> Lists<T> {
    let (mut lists, mut list_of) = (Lists::new(), FxHashMap::default());
    for (rank, item) in items {
        let list = *list_of.entry(rank).or_insert_with(|| {
            lists.push((rank, Vec::new()));
            lists.len() - 1
        });
        lists[list].1.push(item);
        note(list);
    }
    lists
}

/// Keeps the order within a rank.
pub(crate) fn group_by_rank<T>(items: impl IntoIterator<Item = (usize, T)>) -> Lists<T> {
    group(items, |_| {})
}

/// Gives each id a rank to meet at, from the id alone.
///
/// Runs of ids share a clerk, so that a rank writes to hundreds of them and not to all ranks, while
/// each clerk still gets enough runs for the load to even out.
#[derive(Clone, Copy)]
pub(crate) struct Clerks {
    run_bits: u32,
    count: usize,
}

impl Clerks {
    /// For a rank that is going to name so many ids. Collective.
    pub fn new(comm: &Comm, own_ids: usize) -> Result<Self> {
        let mean = comm.all_reduce_value(own_ids, Op::Sum)? / comm.size();
        Ok(Self {
            run_bits: (mean / 256).max(1).ilog2(),
            count: comm.size(),
        })
    }

    #[inline]
    pub fn of(self, id: u64) -> usize {
        let scattered = (id >> self.run_bits).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((u128::from(scattered) * self.count as u128) >> 64) as usize
    }
}

/// Gives each key a rank, so that higher keys go to higher ranks and all ranks get about as many,
/// however the keys are spread.
pub(crate) struct Splitters {
    samples: Vec<u64>,
    ranks: usize,
}

impl Splitters {
    /// Collective.
    pub fn new(comm: &Comm, own_keys: &[u64]) -> Result<Self> {
        const SAMPLES_PER_RANK: usize = 16;
        let total = comm.all_reduce_value(own_keys.len(), Op::Sum)?;
        let stride = (total / (SAMPLES_PER_RANK * comm.size())).max(1);
        // Ranks start at different places, or sorted keys would give the same samples on each.
        let first = comm.rank() * stride / comm.size();
        let own: Vec<_> = own_keys
            .iter()
            .copied()
            .skip(first)
            .step_by(stride)
            .collect();
        let mut samples = comm.all_gather_vec(&own)?;
        samples.sort_unstable();
        let ranks = comm.size();
        Ok(Self { samples, ranks })
    }

    pub fn rank_of(&self, key: u64) -> usize {
        self.samples.partition_point(|&sample| sample < key) * self.ranks / (self.samples.len() + 1)
    }
}

impl Comm {
    /// Sends each item to its rank. Returns what came here, by ascending sender. Collective.
    pub(crate) fn deliver<T: Pod>(
        &self,
        items: impl IntoIterator<Item = (usize, T)>,
    ) -> Result<impl Iterator<Item = T>> {
        let lists = self.sparse_exchange(group_by_rank(items))?;
        Ok(lists.into_iter().flat_map(|(_, list)| list))
    }

    /// The answers to questions that are each put to one rank, in their order. A rank answers by
    /// ascending asker. Collective.
    pub(crate) fn ask<Q: Pod, A: Pod>(
        &self,
        questions: impl IntoIterator<Item = (usize, Q)>,
        mut answer: impl FnMut(Q) -> A,
    ) -> Result<Vec<A>> {
        self.ask_together(questions, |lists| Ok(map_lists(&lists, &mut answer)))
    }

    /// Like [`Self::ask`], for answers that depend on all the questions that a rank gets. `answer`
    /// returns lists of the same shape, and fails on all ranks or none. Collective.
    pub(crate) fn ask_together<Q: Pod, A: Pod>(
        &self,
        questions: impl IntoIterator<Item = (usize, Q)>,
        answer: impl FnOnce(Lists<Q>) -> Result<Lists<A>>,
    ) -> Result<Vec<A>> {
        let questions = questions.into_iter();
        let mut list_of = Vec::with_capacity(questions.size_hint().0);
        let lists = group(questions, |list| list_of.push(list as u32));
        let ranks: Vec<_> = lists.iter().map(|(rank, _)| *rank).collect();
        let replies = self.sparse_exchange(answer(self.sparse_exchange(lists)?)?)?;
        let reply_of = |rank| &replies[replies.partition_point(|(from, _)| from < rank)].1;
        let mut unread: Vec<_> = ranks.iter().map(|rank| reply_of(rank).iter()).collect();
        let mut answers = Vec::with_capacity(list_of.len());
        answers.extend(
            list_of
                .iter()
                .filter_map(|&list| unread[list as usize].next()),
        );
        Ok(answers)
    }

    /// Whether the flag is set on any rank. Collective.
    pub(crate) fn any(&self, flag: bool) -> Result<bool> {
        Ok(self.all_reduce_value(i32::from(flag), Op::Max)? == 1)
    }
}

/// Lists of the same shape.
pub(crate) fn map_lists<Q: Copy, A>(lists: &Lists<Q>, mut map: impl FnMut(Q) -> A) -> Lists<A> {
    let lists = lists.iter();
    lists
        .map(|(rank, list)| (*rank, list.iter().copied().map(&mut map).collect()))
        .collect()
}
