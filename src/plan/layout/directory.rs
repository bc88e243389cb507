//! Finding owners by rendezvous: all ranks that hold an id tell one rank, chosen from the id alone.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::comm::{Comm, Op};
use crate::error::PlanError;

/// The name of one field's node on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Key {
    pub field: u64,
    pub id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Mine,
    Indifferent,
    NotMine,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    id: u64,
    field: u32,
    claim: u32,
}

/// A key's owner, and in the lowest bit whether another rank holds it too.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Verdict(u32);

impl Verdict {
    pub fn owner(self) -> usize {
        (self.0 >> 1) as usize
    }

    pub fn is_shared(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Collective.
pub(super) fn find_owners(comm: &Comm, nodes: &[(Key, Claim)]) -> Result<Vec<Verdict>> {
    // Runs of ids share a clerk, so that a rank writes to hundreds of them and not to all ranks,
    // while each clerk still gets enough runs for the load to even out.
    let mean = comm.all_reduce_value(nodes.len(), Op::Sum)? / comm.size();
    let run_bits = (mean / 256).max(1).ilog2();
    let clerk = |node: usize| {
        let scattered = (nodes[node].0.id >> run_bits).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((u128::from(scattered) * comm.size() as u128) >> 64) as usize
    };
    let mut order: Vec<_> = (0..nodes.len()).collect();
    order.sort_by_key(|&node| clerk(node));
    let entry = |&node: &usize| {
        let (Key { field, id }, claim) = nodes[node];
        Entry {
            id,
            field: field as u32,
            claim: claim as u32,
        }
    };
    let outgoing = (order.chunk_by(|&a, &b| clerk(a) == clerk(b)))
        .map(|group| (clerk(group[0]), group.iter().map(entry).collect()));
    let replies = comm.agree(decide(&comm.sparse_exchange(outgoing)?))?;
    let mut verdicts = vec![Verdict::default(); nodes.len()];
    for (node, verdict) in order.into_iter().zip(
        comm.sparse_exchange(replies)?
            .into_iter()
            .flat_map(|(_, list)| list),
    ) {
        verdicts[node] = verdict;
    }
    Ok(verdicts)
}

/// Answers each rank's entries in the order they came. The lists are by ascending rank.
fn decide(lists: &[(usize, Vec<Entry>)]) -> Result<Vec<(usize, Vec<Verdict>)>> {
    let mut holders = Vec::with_capacity(lists.iter().map(|(_, entries)| entries.len()).sum());
    for (list, (_, entries)) in lists.iter().enumerate() {
        holders.extend(
            entries
                .iter()
                .enumerate()
                .map(|(at, entry)| ((entry.field, entry.id), list as u32, at as u32)),
        );
    }
    holders.sort_unstable_by_key(|&((field, id), list, _)| {
        (u128::from(field) << 96) | (u128::from(id) << 32) | u128::from(list)
    });
    let mut replies: Vec<_> = lists
        .iter()
        .map(|(rank, entries)| (*rank, vec![Verdict::default(); entries.len()]))
        .collect();
    for holders in holders.chunk_by(|a, b| a.0 == b.0) {
        let (id, rank) = (holders[0].0.1, |list: u32| lists[list as usize].0);
        if let Some(twice) = holders.windows(2).find(|pair| pair[0].1 == pair[1].1) {
            return Err(PlanError::RepeatedId {
                id,
                rank: rank(twice[0].1),
            }
            .into());
        }
        let claiming = |claim: Claim| {
            let claims = move |&&(_, list, at): &&(_, u32, u32)| {
                lists[list as usize].1[at as usize].claim == claim as u32
            };
            holders
                .iter()
                .filter(claims)
                .map(|&(_, list, _)| rank(list))
        };
        let mut claimants = claiming(Claim::Mine);
        let owner = match (claimants.next(), claimants.next()) {
            (Some(first), Some(second)) => {
                return Err(PlanError::OwnedTwice {
                    id,
                    ranks: [first, second],
                }
                .into());
            }
            (Some(owner), None) => owner,
            _ => claiming(Claim::Indifferent)
                .next()
                .ok_or(PlanError::Unowned {
                    id,
                    holder: rank(holders[0].1),
                })?,
        };
        for &(_, list, at) in holders {
            replies[list as usize].1[at as usize] =
                Verdict((owner as u32) << 1 | u32::from(holders.len() > 1));
        }
    }
    Ok(replies)
}
