//! Sparse exchange: each rank knows whom it sends to, but not who sends to it.
//!
//! This is the non-blocking consensus of Hoefler, Siebert and Lumsdaine. A rank enters a barrier
//! once all its synchronous sends have been matched, and receives until the barrier completes.

use std::sync::{Arc, PoisonError};

use bytemuck::Pod;

use super::backend::{Backend, Collective, Filter, Settings, Ticket};
use super::pieces::Buffer;
use super::{Comm, SendMode};
use crate::Result;

/// A hidden duplicate, made on first use, on which probing sees no message of the caller's.
#[derive(Default)]
pub(super) struct Discovery {
    channel: Option<Arc<dyn Backend>>,
    /// A rank can be one round ahead of another, so rounds alternate between two tags.
    odd_round: bool,
}

impl Comm {
    /// Sends each list to its rank, and returns the lists sent here with their senders, by
    /// ascending sender. Nothing is as long as the number of ranks. Collective.
    pub fn sparse_exchange<T: Pod>(
        &self,
        outgoing: impl IntoIterator<Item = (usize, Vec<T>)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let (mut incoming, outgoing): (Vec<_>, Vec<_>) =
            outgoing.into_iter().partition(|(to, _)| *to == self.rank());
        let ranks_exist = outgoing.iter().try_for_each(|(to, _)| self.check_rank(*to));
        self.confirm(
            &format!("sparse exchange of {}", std::any::type_name::<T>()),
            ranks_exist,
        )?;
        let (channel, tag) = self.next_round()?;

        // Leaked on failure, since a send may then still be reading from it.
        let outgoing = std::mem::ManuallyDrop::new(outgoing);
        let mut sends = Vec::with_capacity(outgoing.len());
        for (to, list) in outgoing.iter() {
            let data = Buffer::source::<u8>(bytemuck::cast_slice(list));
            // SAFETY: the list is freed only after every send has completed.
            sends.push(unsafe { channel.start_send(data, *to, tag, SendMode::Synchronous) }?);
        }
        for send in sends {
            receive_until(&*channel, send, tag, &mut incoming)?;
        }
        drop(std::mem::ManuallyDrop::into_inner(outgoing));
        // SAFETY: there are no buffers.
        let barrier = unsafe { channel.start_collective(Collective::Barrier, None) }?;
        receive_until(&*channel, barrier, tag, &mut incoming)?;
        incoming.sort_by_key(|(from, _)| *from);
        Ok(incoming)
    }

    fn next_round(&self) -> Result<(Arc<dyn Backend>, i32)> {
        let mut discovery = self
            .shared
            .discovery
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let channel = match &discovery.channel {
            Some(channel) => Arc::clone(channel),
            None => Arc::clone(discovery.channel.insert(self.backend.duplicate(Settings {
                is_checking: false,
                ..self.backend.settings()
            })?)),
        };
        discovery.odd_round ^= true;
        Ok((channel, i32::from(discovery.odd_round)))
    }
}

fn receive_until<T: Pod>(
    channel: &dyn Backend,
    mut ticket: Ticket,
    tag: i32,
    incoming: &mut Vec<(usize, Vec<T>)>,
) -> Result<()> {
    while let Some(arrival) = channel.probe(
        Filter {
            from: None,
            tag: Some(tag),
        },
        Some(&mut ticket),
    )? {
        let mut list: Vec<T> = bytemuck::zeroed_vec(arrival.count.div_ceil(size_of::<T>().max(1)));
        let data = Buffer::target::<u8>(bytemuck::cast_slice_mut(&mut list));
        // SAFETY: the list outlives the wait.
        channel.wait(&mut unsafe {
            channel.start_receive(
                data,
                Filter {
                    from: Some(arrival.source),
                    tag: Some(tag),
                },
            )
        }?)?;
        incoming.push((arrival.source, list));
    }
    Ok(())
}
