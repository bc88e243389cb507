//! The plan that sends messages between neighbours only.

use std::sync::{Arc, Mutex};

use super::interface::Sealed;
use super::numbering::{ABSENT, Numbering};
use super::shared::{Scratch, Shared, Transport};
use super::spans::Spans;
use super::sparsity::Incoming;
use super::{Layout, Pattern, Plan, Sparsity, check};
use crate::Result;
use crate::comm::{Comm, Segment, Side};

/// Sends point-to-point messages between the ranks that share unknowns, and nothing else.
///
/// No rank holds anything that grows with the global problem. Sums take the rank's own part first,
/// then its neighbours' by ascending rank, so that they repeat bit for bit. The methods are those
/// of [`Plan`].
#[derive(Clone, Debug)]
pub struct ExchangePlan {
    shared: Arc<Shared>,
    layout: Layout,
}

impl ExchangePlan {
    /// Works out all routes. Without a pattern, the plan moves vectors only. Collective.
    pub fn new(layout: &Layout, pattern: Option<&Pattern>) -> Result<Self> {
        // Set-up uses the layout's communicator, whose channel for discovery already exists.
        let (comm, numbering) = (layout.comm(), &layout.numbering);
        check::same_everywhere(comm, "whether there is a pattern", pattern.is_some())?;
        let mut routes = Neighbours::new(comm, numbering)?;
        let sparsity = pattern
            .map(|pattern| Sparsity::new(comm, numbering, pattern))
            .transpose()?;
        let sparsity = sparsity.map(|(sparsity, incoming)| {
            routes.add_matrix(&sparsity, &incoming);
            sparsity
        });
        let shared = Shared {
            comm: comm.duplicate()?,
            global_size: numbering.global_size,
            owned: numbering.owned.clone(),
            local_len: layout.local_len(),
            block_size: numbering.block_size,
            sparsity,
            scratch: Mutex::new(vec![routes.scratch()]),
            transport: Transport::Neighbours(routes),
        };
        Ok(Self {
            shared: Arc::new(shared),
            layout: layout.clone(),
        })
    }

    /// The layout that the plan was built from, with its ghost map.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }
}

impl Sealed for ExchangePlan {
    fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }
}

impl Plan for ExchangePlan {}

/// A message buffer: whom each part is for, and how it maps to the array behind it.
#[derive(Debug, Default)]
struct Mailbox {
    segments: Vec<Segment>,
    spans: Spans,
}

impl Mailbox {
    /// A buffer on the left of its spans, made of runs of (position, length) for each rank.
    fn of_runs<R: IntoIterator<Item = [usize; 2]>>(
        ranks: impl Iterator<Item = (usize, R)>,
    ) -> Self {
        let (mut mailbox, mut end) = (Self::default(), 0);
        for (rank, runs) in ranks {
            let start = end;
            for [position, len] in runs {
                mailbox.spans.push(end, position, len);
                end += len;
            }
            mailbox.segments.push(Segment {
                rank,
                range: start..end,
            });
        }
        mailbox
    }

    fn len(&self) -> usize {
        self.segments.last().map_or(0, |segment| segment.range.end)
    }
}

#[derive(Debug)]
pub(super) struct Neighbours {
    /// From the local vector to the owned one.
    own: Spans,
    fixed: Spans,
    /// From the local vector to the ghosts' buffer.
    ghosts: Mailbox,
    /// From the buffer of rows that others hold as ghosts to the owned vector.
    lent: Mailbox,
    ghost_rows: Vec<Segment>,
    /// From the buffer of others' ghost rows to the matrix values.
    lent_rows: Mailbox,
}

impl Neighbours {
    fn new(comm: &Comm, numbering: &Numbering) -> Result<Self> {
        let owned_len = numbering.owned_len();
        let rows = || numbering.rows().map(|(local, row)| (local, row as usize));
        let lent = numbering.notify_owners(comm, |_| true)?.into_iter();
        Ok(Self {
            own: rows().filter(|&(_, row)| row < owned_len).collect(),
            fixed: (0..numbering.row_of.len())
                .filter(|&local| numbering.row_of[local] == ABSENT)
                .map(|local| (local, local))
                .collect(),
            ghosts: Mailbox {
                segments: numbering.owners.clone(),
                spans: rows()
                    .filter_map(|(local, row)| Some((local, row.checked_sub(owned_len)?)))
                    .collect(),
            },
            lent: Mailbox::of_runs(
                lent.map(|(rank, rows)| (rank, rows.into_iter().map(|row| [row as usize, 1]))),
            ),
            ghost_rows: Vec::new(),
            lent_rows: Mailbox::default(),
        })
    }

    fn add_matrix(&mut self, sparsity: &Sparsity, incoming: &[Incoming]) {
        self.ghost_rows = sparsity.outgoing();
        self.lent_rows = Mailbox::of_runs(
            incoming
                .iter()
                .map(|from| (from.rank, from.runs.iter().copied())),
        );
    }

    /// Buffers that are large enough for every transfer.
    fn scratch(&self) -> Scratch {
        let (mut scratch, vector) = (Scratch::default(), self.ghosts.len().max(self.lent.len()));
        let (.., tickets) = scratch.buffers(vector, vector.max(self.lent_rows.len()));
        tickets.reserve(self.ghosts.segments.len() + self.lent.segments.len());
        scratch
    }

    pub fn forward(
        &self,
        comm: &Comm,
        scratch: &mut Scratch,
        owned: &[f64],
        local: &mut [f64],
    ) -> Result<()> {
        let (lent, ghosts, tickets) = scratch.buffers(self.lent.len(), self.ghosts.len());
        self.lent.spans.copy_left(lent, owned);
        let send = Side {
            data: &*lent,
            segments: &self.lent.segments,
        };
        comm.exchange_during(
            send,
            Side {
                data: ghosts,
                segments: &self.ghosts.segments,
            },
            tickets,
            || {
                self.own.copy_left(local, owned);
                self.fixed.zero_left(local);
            },
        )?;
        self.ghosts.spans.copy_left(local, ghosts);
        Ok(())
    }

    pub fn take_owned(&self, local: &[f64], owned: &mut [f64]) {
        self.own.copy_right(local, owned);
    }

    pub fn reverse<L: AsRef<[f64]>>(
        &self,
        comm: &Comm,
        scratch: &mut Scratch,
        mut local: L,
        owned: &mut [f64],
        finish: impl FnOnce(&mut L),
    ) -> Result<()> {
        let (ghosts, lent, tickets) = scratch.buffers(self.ghosts.len(), self.lent.len());
        ghosts.fill(0.0);
        self.ghosts.spans.add_right(local.as_ref(), ghosts);
        let send = Side {
            data: &*ghosts,
            segments: &self.ghosts.segments,
        };
        comm.exchange_during(
            send,
            Side {
                data: lent,
                segments: &self.lent.segments,
            },
            tickets,
            || {
                finish(&mut local);
                self.own.copy_right(local.as_ref(), owned);
            },
        )?;
        self.lent.spans.add_right(lent, owned);
        Ok(())
    }

    pub fn reverse_matrix(
        &self,
        comm: &Comm,
        scratch: &mut Scratch,
        owned: &mut [f64],
        ghosts: &[f64],
        finish: impl FnOnce(&mut [f64]),
    ) -> Result<()> {
        let (_, lent, tickets) = scratch.buffers(0, self.lent_rows.len());
        let send = Side {
            data: ghosts,
            segments: &self.ghost_rows,
        };
        comm.exchange_during(
            send,
            Side {
                data: lent,
                segments: &self.lent_rows.segments,
            },
            tickets,
            || finish(owned),
        )?;
        self.lent_rows.spans.add_right(lent, owned);
        Ok(())
    }
}
