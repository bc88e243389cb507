//! Finding owners by rendezvous: all ranks that hold an id tell one rank, chosen from the id alone.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::comm::{Clerks, Comm, Lists, map_lists};
use crate::error::PlanError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Mine,
    Indifferent,
    NotMine,
    /// The rank does not hold the node, or has already said that it does.
    Asking,
}

/// What a rank says about one field's node.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    id: u64,
    field: u32,
    claim: u32,
}

impl Entry {
    pub fn new(field: usize, id: u64, claim: Claim) -> Self {
        Self {
            id,
            field: field as u32,
            claim: claim as u32,
        }
    }

    fn is(&self, claim: Claim) -> bool {
        self.claim == claim as u32
    }
}

/// A node's owner, and in the lowest bit whether another rank holds it too.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Verdict(u32);

impl Verdict {
    pub fn new(owner: usize, is_shared: bool) -> Self {
        Self((owner as u32) << 1 | u32::from(is_shared))
    }

    pub fn owner(self) -> usize {
        (self.0 >> 1) as usize
    }

    pub fn is_shared(self) -> bool {
        self.0 & 1 == 1
    }
}

/// A verdict for each entry. Collective.
pub(super) fn find_owners(
    comm: &Comm,
    entries: impl Iterator<Item = Entry> + Clone,
) -> Result<Vec<Verdict>> {
    let clerks = Clerks::new(comm, entries.clone().count())?;
    let questions = entries.map(|entry| (clerks.of(entry.id), entry));
    comm.ask_together(questions, |lists| comm.agree(decide(&lists)))
}

/// An entry at its clerk, with the list that it came in and its position there.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Filed {
    entry: Entry,
    list: u32,
    position: u32,
}

/// Answers each rank's entries in the order they came. The lists are by ascending rank.
fn decide(lists: &Lists<Entry>) -> Result<Lists<Verdict>> {
    let mut replies = map_lists(lists, |_| Verdict::default());
    let filed = file(lists);
    for holders in filed.chunk_by(|a, b| (a.entry.field, a.entry.id) == (b.entry.field, b.entry.id))
    {
        let verdict = judge(holders, |holder| lists[holder.list as usize].0)?;
        for holder in holders {
            replies[holder.list as usize].1[holder.position as usize] = verdict;
        }
    }
    Ok(replies)
}

/// Brings each node's entries together, by ascending rank. Sorting only within drawers that fit
/// the cache keeps the time linear.
fn file(lists: &Lists<Entry>) -> Vec<Filed> {
    let total: usize = lists.iter().map(|(_, entries)| entries.len()).sum();
    let drawer_count = total / 8192 + 1;
    let drawer = |entry: &Entry| {
        // Another multiplier than the clerks', or each would use few of its drawers.
        let scattered = (entry.id >> 10).wrapping_mul(0xD6E8_FEB8_6659_FD93);
        ((u128::from(scattered) * drawer_count as u128) >> 64) as usize
    };
    let mut next = vec![0; drawer_count + 1];
    for entry in lists.iter().flat_map(|(_, entries)| entries) {
        next[drawer(entry) + 1] += 1;
    }
    (1..next.len()).for_each(|drawer| next[drawer] += next[drawer - 1]);
    let (starts, mut filed) = (next.clone(), bytemuck::zeroed_vec::<Filed>(total));
    for ((_, entries), list) in lists.iter().zip(0..) {
        for (&entry, position) in entries.iter().zip(0..) {
            let next = &mut next[drawer(&entry)];
            filed[*next] = Filed {
                entry,
                list,
                position,
            };
            *next += 1;
        }
    }
    for bounds in starts.windows(2) {
        filed[bounds[0]..bounds[1]].sort_by_key(|filed| (filed.entry.field, filed.entry.id));
    }
    filed
}

fn judge(entries: &[Filed], rank: impl Fn(&Filed) -> usize) -> Result<Verdict, PlanError> {
    let Entry { id, field, .. } = entries[0].entry;
    let holders = || {
        entries
            .iter()
            .filter(|filed| !filed.entry.is(Claim::Asking))
    };
    let first = holders().next().ok_or_else(|| PlanError::UnknownId {
        id,
        field: field as usize,
        rank: rank(&entries[0]),
    })?;
    if let Some((twice, _)) = holders()
        .zip(holders().skip(1))
        .find(|(a, b)| a.list == b.list)
    {
        let rank = rank(twice);
        return Err(PlanError::RepeatedId { id, rank });
    }
    let claiming = |claim| {
        holders()
            .filter(move |filed| filed.entry.is(claim))
            .map(&rank)
    };
    let mut claimants = claiming(Claim::Mine);
    let owner = match (claimants.next(), claimants.next()) {
        (Some(first), Some(second)) => {
            let ranks = [first, second];
            return Err(PlanError::OwnedTwice { id, ranks });
        }
        (Some(owner), None) => owner,
        _ => claiming(Claim::Indifferent)
            .next()
            .ok_or_else(|| PlanError::Unowned {
                id,
                holder: rank(first),
            })?,
    };
    Ok(Verdict::new(owner, entries.len() > 1))
}
