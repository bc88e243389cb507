//! Which ranks hold each id. It is spread over all ranks: each id has a clerk.

use bytemuck::Pod;

use crate::Result;
use crate::comm::{Clerks, Comm, map_lists};

pub(super) struct Directory<'a> {
    pub comm: &'a Comm,
    pub clerks: Clerks,
    /// This clerk's ids, each with a rank that holds it, in ascending order.
    entries: Vec<(u64, u32)>,
}

/// Who else holds one of this rank's ids.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holding {
    Alone,
    /// This rank is the lowest of several.
    First,
    Later,
}

impl<'a> Directory<'a> {
    /// Collective.
    pub fn new(comm: &'a Comm, ids: &[u64]) -> Result<(Self, Vec<Holding>)> {
        const HOLDINGS: [Holding; 3] = [Holding::Alone, Holding::First, Holding::Later];
        let (clerks, mut entries) = (Clerks::new(comm, ids.len())?, Vec::new());
        let answers = comm.ask_together(ids.iter().map(|&id| (clerks.of(id), id)), |lists| {
            let (mut filed, mut replies) =
                (Vec::new(), map_lists(&lists, |_| Holding::Alone as u8));
            for ((_, ids), list) in lists.iter().zip(0_u32..) {
                filed.extend(
                    ids.iter()
                        .zip(0_u32..)
                        .map(|(&id, position)| (id, list, position)),
                );
            }
            filed.sort_unstable();
            for holders in filed
                .chunk_by(|a, b| a.0 == b.0)
                .filter(|holders| holders.len() > 1)
            {
                for (order, &(_, list, position)) in holders.iter().enumerate() {
                    let holding = if order == 0 {
                        Holding::First
                    } else {
                        Holding::Later
                    };
                    replies[list as usize].1[position as usize] = holding as u8;
                }
            }
            entries = filed
                .into_iter()
                .map(|(id, list, _)| (id, lists[list as usize].0 as u32))
                .collect();
            Ok(replies)
        })?;
        let holdings = answers.into_iter().map(|code| HOLDINGS[usize::from(code)]);
        Ok((
            Self {
                comm,
                clerks,
                entries,
            },
            holdings.collect(),
        ))
    }

    /// The ranks that hold one of this clerk's ids.
    pub fn holders(&self, id: u64) -> impl ExactSizeIterator<Item = usize> {
        let rest = &self.entries[self.entries.partition_point(|entry| entry.0 < id)..];
        let count = rest.iter().take_while(|entry| entry.0 == id).count();
        rest[..count].iter().map(|&(_, rank)| rank as usize)
    }

    /// Sends each item to all ranks that hold its id. Returns those that came here, and those of
    /// this clerk's that no rank holds. Collective.
    pub fn tell_holders<T: Pod + Ord>(
        &self,
        mut items: Vec<T>,
        id: impl Fn(&T) -> u64,
    ) -> Result<[Vec<T>; 2]> {
        items.sort_unstable();
        items.dedup();
        let to_clerks = items
            .into_iter()
            .map(|item| (self.clerks.of(id(&item)), item));
        let mut filed: Vec<_> = self.comm.deliver(to_clerks)?.collect();
        filed.sort();
        filed.dedup();
        let copies = filed
            .iter()
            .flat_map(|item| self.holders(id(item)).map(|rank| (rank, *item)));
        let arrived = self.comm.deliver(copies)?.collect();
        filed.retain(|item| self.holders(id(item)).len() == 0);
        Ok([arrived, filed])
    }
}
