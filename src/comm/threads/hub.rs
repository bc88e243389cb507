//! The state that thread ranks share: mailboxes, open collectives, and who waits for what.
//!
//! Whichever thread completes a match copies the data, under the one lock. After a deadlock nothing
//! is matched any more, so no buffer is touched once its owner has been given an error.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::Traffic;
use super::meeting::{self, Call, Seat};
use crate::Result;
use crate::comm::backend::{Arrival, Buffer, SendMode, Ticket};
use crate::error::CommError;

pub(super) struct Hub {
    state: Mutex<State>,
    wakers: Vec<Condvar>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Envelope {
    pub context: u64,
    pub from: usize,
    pub tag: i32,
}

struct Message {
    envelope: Envelope,
    bytes: Vec<u8>,
    /// The thread and ticket of a synchronous send.
    awaited_by: Option<(usize, u64)>,
}

struct Receive {
    envelope: Envelope,
    data: Buffer,
    ticket: u64,
}

enum Progress {
    Sending { thread: usize },
    Receiving(Envelope),
    Meeting(&'static str),
    Done(Result<()>),
}

/// A rank that has entered a collective, its ticket and its call.
type Attendee = (usize, u64, Call);

#[derive(Default)]
struct Rank {
    inbox: VecDeque<Message>,
    receives: VecDeque<Receive>,
    tickets: FxHashMap<u64, Progress>,
    blocked_on: Option<u64>,
    traffic: Traffic,
}

#[derive(Default)]
struct State {
    ranks: Vec<Rank>,
    /// By context and sequence number.
    meetings: FxHashMap<(u64, u64), Vec<Attendee>>,
    next_ticket: u64,
    /// Threads that have not ended and are not blocked.
    running: usize,
    deadlock: Option<CommError>,
}

impl State {
    fn issue(&mut self, thread: usize, progress: Progress) -> u64 {
        self.next_ticket += 1;
        self.ranks[thread]
            .tickets
            .insert(self.next_ticket, progress);
        self.next_ticket
    }

    fn count(&mut self, thread: usize, bytes: usize) {
        self.ranks[thread].traffic.messages += 1;
        self.ranks[thread].traffic.bytes += bytes as u64;
    }
}

impl Hub {
    pub fn new(size: usize) -> Self {
        let ranks = (0..size).map(|_| Rank::default()).collect();
        let state = Mutex::new(State {
            ranks,
            running: size,
            ..State::default()
        });
        Self {
            state,
            wakers: (0..size).map(|_| Condvar::new()).collect(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_alive(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.lock();
        state
            .deadlock
            .clone()
            .map_or(Ok(state), |deadlock| Err(deadlock.into()))
    }

    pub fn traffic(&self, thread: usize) -> Traffic {
        self.lock().ranks[thread].traffic
    }

    /// # Safety
    /// `data` must be readable.
    pub unsafe fn send(
        &self,
        thread: usize,
        to: usize,
        envelope: Envelope,
        data: Buffer,
        mode: SendMode,
    ) -> Result<Ticket> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { meeting::read(data) }.to_vec();
        let mut state = self.lock_alive()?;
        state.count(thread, bytes.len());
        let synchronous = mode == SendMode::Synchronous;
        let progress = if synchronous {
            Progress::Sending { thread: to }
        } else {
            Progress::Done(Ok(()))
        };
        let ticket = state.issue(thread, progress);
        let message = Message {
            envelope,
            bytes,
            awaited_by: synchronous.then_some((thread, ticket)),
        };
        let receives = &mut state.ranks[to].receives;
        let position = receives
            .iter()
            .position(|receive| receive.envelope == envelope);
        match position.and_then(|position| receives.remove(position)) {
            Some(receive) => self.deliver(&mut state, to, &message, &receive),
            None => {
                state.ranks[to].inbox.push_back(message);
                self.wake(&mut state, to);
            }
        }
        Ok(Ticket(ticket))
    }

    /// # Safety
    /// `data` must stay writable until the ticket completes or fails.
    pub unsafe fn receive(
        &self,
        thread: usize,
        envelope: Envelope,
        data: Buffer,
    ) -> Result<Ticket> {
        let mut state = self.lock_alive()?;
        let ticket = state.issue(thread, Progress::Receiving(envelope));
        let receive = Receive {
            envelope,
            data,
            ticket,
        };
        let inbox = &mut state.ranks[thread].inbox;
        let position = inbox
            .iter()
            .position(|message| message.envelope == envelope);
        match position.and_then(|position| inbox.remove(position)) {
            Some(message) => self.deliver(&mut state, thread, &message, &receive),
            None => state.ranks[thread].receives.push_back(receive),
        }
        Ok(Ticket(ticket))
    }

    fn deliver(&self, state: &mut State, to: usize, message: &Message, receive: &Receive) {
        let outcome = if message.bytes.len() <= receive.data.byte_count() {
            // SAFETY: the receive's ticket is open, so its buffer is valid, and the message fits.
            unsafe { meeting::write(receive.data, &message.bytes) };
            Ok(())
        } else {
            let count = message.bytes.len() / receive.data.kind.bytes();
            Err(CommError::Truncated {
                from: message.envelope.from,
                count,
                capacity: receive.data.count,
            }
            .into())
        };
        self.complete(state, to, receive.ticket, outcome);
        if let Some((sender, ticket)) = message.awaited_by {
            self.complete(state, sender, ticket, Ok(()));
        }
    }

    /// Enters a collective, whose buffers must stay valid until the ticket completes or fails.
    pub fn join(&self, seat: &Seat, sequence: u64, call: Call) -> Result<Ticket> {
        let (threads, key) = (&seat.group.threads, (seat.group.context, sequence));
        let mut state = self.lock_alive()?;
        state.count(threads[seat.rank], call.bytes());
        let ticket = state.issue(threads[seat.rank], Progress::Meeting(call.name()));
        let arrivals = state.meetings.entry(key).or_default();
        arrivals.push((seat.rank, ticket, call));
        if arrivals.len() == threads.len() {
            let mut arrivals = state.meetings.remove(&key).unwrap_or_default();
            arrivals.sort_unstable_by_key(|(rank, ..)| *rank);
            let (tickets, calls): (Vec<_>, Vec<_>) =
                arrivals.into_iter().map(|(_, t, call)| (t, call)).unzip();
            // SAFETY: all the tickets are open, so all the buffers are valid.
            let outcome = unsafe { meeting::hold(&seat.group, &calls) };
            for (&thread, ticket) in threads.iter().zip(tickets) {
                self.complete(&mut state, thread, ticket, outcome.clone());
            }
        }
        Ok(Ticket(ticket))
    }

    /// Blocks until the ticket completes, or a message of the given context and tag is there.
    pub fn wait(
        &self,
        thread: usize,
        ticket: &Ticket,
        probe: Option<(u64, i32)>,
    ) -> Result<Option<Arrival>> {
        let mut state = self.lock();
        loop {
            let rank = &mut state.ranks[thread];
            if let Some(Progress::Done(outcome)) = rank.tickets.get(&ticket.0) {
                let outcome = outcome.clone();
                rank.tickets.remove(&ticket.0);
                return outcome.map(|()| None);
            }
            if let Some(deadlock) = &state.deadlock {
                return Err(deadlock.clone().into());
            }
            let rank = &mut state.ranks[thread];
            let probed = |message: &&Message| {
                probe == Some((message.envelope.context, message.envelope.tag))
            };
            if let Some(message) = rank.inbox.iter().find(probed) {
                return Ok(Some(Arrival {
                    from: message.envelope.from,
                    bytes: message.bytes.len(),
                }));
            }
            rank.blocked_on = Some(ticket.0);
            self.stop_running(&mut state);
            state = (self.wakers[thread]
                .wait_while(state, |state| state.ranks[thread].blocked_on.is_some()))
            .unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Notes that a rank's job has returned.
    pub fn finish(&self) {
        self.stop_running(&mut self.lock());
    }

    fn stop_running(&self, state: &mut State) {
        state.running = state.running.saturating_sub(1);
        if state.running > 0 {
            return;
        }
        let describe = |(thread, rank): (usize, &Rank)| {
            let what = match rank.tickets.get(&rank.blocked_on?)? {
                Progress::Sending { thread } => format!("rank {thread} to receive"),
                Progress::Receiving(Envelope { from, tag, .. }) => {
                    format!("a message from rank {from} with tag {tag}")
                }
                Progress::Meeting(name) => format!("the others to join its {name}"),
                Progress::Done(_) => return None,
            };
            Some((thread, what))
        };
        let waiting: Vec<_> = state
            .ranks
            .iter()
            .enumerate()
            .filter_map(describe)
            .collect();
        if !waiting.is_empty() {
            state.deadlock = Some(CommError::Deadlock { waiting });
            (0..self.wakers.len()).for_each(|thread| self.wake(state, thread));
        }
    }

    fn complete(&self, state: &mut State, thread: usize, ticket: u64, outcome: Result<()>) {
        state.ranks[thread]
            .tickets
            .insert(ticket, Progress::Done(outcome));
        self.wake(state, thread);
    }

    fn wake(&self, state: &mut State, thread: usize) {
        if state.ranks[thread].blocked_on.take().is_some() {
            state.running += 1;
            self.wakers[thread].notify_all();
        }
    }
}
