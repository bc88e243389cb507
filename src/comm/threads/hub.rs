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
use crate::comm::backend::{Filter, Ticket};
use crate::comm::element::Kind;
use crate::comm::pieces::Buffer;
use crate::comm::signature::Signature;
use crate::comm::{SendMode, Status};
use crate::error::CommError;

pub(super) struct Hub {
    state: Mutex<State>,
    wakers: Vec<Condvar>,
}

/// The messages of one communicator that a filter takes.
#[derive(Clone, Copy)]
pub(super) struct Pattern {
    pub context: u64,
    pub filter: Filter,
}

impl Pattern {
    fn takes(&self, message: &Message) -> bool {
        let Filter { from, tag } = self.filter;
        self.context == message.context
            && from.is_none_or(|from| from == message.from)
            && tag.is_none_or(|tag| tag == message.tag)
    }

    fn describe(&self) -> String {
        let from = self
            .filter
            .from
            .map_or_else(|| "any rank".into(), |rank| format!("rank {rank}"));
        let tag = self
            .filter
            .tag
            .map_or_else(|| "any tag".into(), |tag| format!("tag {tag}"));
        format!("a message from {from} with {tag}")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Look,
    Block,
}

/// What a wait found: at most one of the two.
#[derive(Default)]
pub(super) struct Found {
    pub done: Option<Status>,
    pub probed: Option<Status>,
}

struct Message {
    context: u64,
    from: usize,
    tag: i32,
    kind: &'static Kind,
    bytes: Vec<u8>,
    /// The thread and ticket of a synchronous send.
    awaited_by: Option<(usize, u64)>,
}

struct Receive {
    pattern: Pattern,
    data: Buffer,
    /// The receiver's rank in the communicator.
    rank: usize,
    ticket: u64,
}

enum Progress {
    Sending { to: usize },
    Receiving(Pattern),
    Meeting(String),
    Done(Result<Status>),
}

/// A rank that has entered a collective, its ticket, its call and what it says of that.
type Attendee = (usize, u64, Call, Signature);

#[derive(Default)]
struct Rank {
    inbox: VecDeque<Message>,
    receives: VecDeque<Receive>,
    tickets: FxHashMap<u64, Progress>,
    /// What each of its blocked threads waits for: a ticket, or else a message.
    blocked: Vec<(Option<u64>, Option<Pattern>)>,
    wakings: u64,
    traffic: Traffic,
}

#[derive(Default)]
struct State {
    ranks: Vec<Rank>,
    /// By context and sequence number.
    meetings: FxHashMap<(u64, u64), Vec<Attendee>>,
    next_ticket: u64,
    /// Threads that have not ended and are not blocked.
    running: isize,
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
            running: size as isize,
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
        Seat { group, rank }: &Seat,
        to: usize,
        tag: i32,
        data: Buffer,
        mode: SendMode,
    ) -> Result<Ticket> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { data.bytes() }.to_vec();
        let (thread, to, mut state) = (group.threads[*rank], group.threads[to], self.lock_alive()?);
        state.count(thread, bytes.len());
        let synchronous = mode == SendMode::Synchronous;
        let ticket = state.issue(
            thread,
            if synchronous {
                Progress::Sending { to }
            } else {
                Progress::Done(Ok(Status::default()))
            },
        );
        let message = Message {
            context: group.context,
            from: *rank,
            tag,
            kind: data.kind,
            bytes,
            awaited_by: synchronous.then_some((thread, ticket)),
        };
        let receives = &mut state.ranks[to].receives;
        let position = receives
            .iter()
            .position(|receive| receive.pattern.takes(&message));
        match position.and_then(|position| receives.remove(position)) {
            Some(receive) => self.deliver(&mut state, to, &message, &receive),
            None => {
                state.ranks[to].inbox.push_back(message);
                self.wake(&mut state, to);
            }
        }
        Ok(Ticket::new(ticket))
    }

    /// # Safety
    /// `data` must stay writable until the ticket completes or fails.
    pub unsafe fn receive(
        &self,
        Seat { group, rank }: &Seat,
        pattern: Pattern,
        data: Buffer,
    ) -> Result<Ticket> {
        let (thread, mut state) = (group.threads[*rank], self.lock_alive()?);
        let ticket = state.issue(thread, Progress::Receiving(pattern));
        let receive = Receive {
            pattern,
            data,
            rank: *rank,
            ticket,
        };
        let inbox = &mut state.ranks[thread].inbox;
        let position = inbox.iter().position(|message| pattern.takes(message));
        match position.and_then(|position| inbox.remove(position)) {
            Some(message) => self.deliver(&mut state, thread, &message, &receive),
            None => state.ranks[thread].receives.push_back(receive),
        }
        Ok(Ticket::new(ticket))
    }

    fn deliver(
        &self,
        state: &mut State,
        to: usize,
        message: &Message,
        Receive {
            data, rank, ticket, ..
        }: &Receive,
    ) {
        let Message {
            from,
            tag,
            kind,
            ref bytes,
            ..
        } = *message;
        let outcome = if kind != data.kind {
            let calls = [
                format!("send of {}", kind.name),
                format!("receive of {}", data.kind.name),
            ];
            Err(CommError::Mismatch {
                ranks: [from, *rank],
                calls,
            }
            .into())
        } else if bytes.len() > data.byte_count() {
            Err(CommError::Truncated {
                from,
                capacity: data.count,
            }
            .into())
        } else {
            // SAFETY: the receive's ticket is open, so its buffer is valid.
            unsafe { data.write(bytes) };
            Ok(Status {
                source: from,
                tag,
                count: bytes.len() / kind.bytes,
            })
        };
        self.complete(state, to, *ticket, outcome);
        if let Some((sender, ticket)) = message.awaited_by {
            self.complete(state, sender, ticket, Ok(Status::default()));
        }
    }

    pub fn cancel(&self, thread: usize, ticket: &Ticket) {
        let mut state = self.lock();
        let receives = &mut state.ranks[thread].receives;
        if let Some(position) = receives
            .iter()
            .position(|receive| receive.ticket == ticket.id)
        {
            receives.remove(position);
            self.complete(&mut state, thread, ticket.id, Ok(Status::default()));
        }
    }

    /// Enters a collective.
    ///
    /// # Safety
    /// Its buffers stay valid until the ticket completes or fails.
    pub unsafe fn join(
        &self,
        seat: &Seat,
        sequence: u64,
        call: Call,
        signature: Signature,
    ) -> Result<Ticket> {
        let (threads, key) = (&seat.group.threads, (seat.group.context, sequence));
        let mut state = self.lock_alive()?;
        state.count(threads[seat.rank], call.bytes());
        let name = signature.fault.as_ref().map_or_else(
            || signature.call.clone(),
            |fault| format!("failed call ({fault})"),
        );
        let ticket = state.issue(threads[seat.rank], Progress::Meeting(name));
        let attendees = state.meetings.entry(key).or_default();
        attendees.push((seat.rank, ticket, call, signature));
        if attendees.len() == threads.len() {
            let mut attendees = state.meetings.remove(&key).unwrap_or_default();
            attendees.sort_unstable_by_key(|(rank, ..)| *rank);
            let (tickets, calls, signatures): (Vec<_>, Vec<_>, Vec<_>) = attendees
                .into_iter()
                .map(|(_, ticket, call, signature)| (ticket, call, signature))
                .collect();
            // SAFETY: all the tickets are open, so all the buffers are valid, and the calls match.
            let outcome = Signature::judge(&signatures)
                .and_then(|()| unsafe { meeting::hold(&seat.group, &calls) });
            for (&thread, ticket) in threads.iter().zip(tickets) {
                self.complete(
                    &mut state,
                    thread,
                    ticket,
                    outcome.clone().map(|()| Status::default()),
                );
            }
        }
        Ok(Ticket::new(ticket))
    }

    /// Looks for the ticket's completion, and then for a message.
    pub fn wait(
        &self,
        thread: usize,
        ticket: Option<&Ticket>,
        probe: Option<Pattern>,
        patience: Patience,
    ) -> Result<Found> {
        let (ticket, mut state) = (ticket.map(|ticket| ticket.id), self.lock());
        loop {
            let tickets = &mut state.ranks[thread].tickets;
            if let Some((id, Progress::Done(outcome))) =
                ticket.and_then(|id| Some((id, tickets.get(&id)?)))
            {
                let outcome = outcome.clone();
                tickets.remove(&id);
                return outcome.map(|status| Found {
                    done: Some(status),
                    probed: None,
                });
            }
            if let Some(deadlock) = &state.deadlock {
                return Err(deadlock.clone().into());
            }
            let rank = &mut state.ranks[thread];
            if let Some(message) =
                probe.and_then(|pattern| rank.inbox.iter().find(|message| pattern.takes(message)))
            {
                return Ok(Found {
                    done: None,
                    probed: Some(Status {
                        source: message.from,
                        tag: message.tag,
                        count: message.bytes.len(),
                    }),
                });
            }
            if patience == Patience::Look {
                drop(state);
                // The caller is probably polling, and there may be more ranks than cores.
                std::thread::yield_now();
                return Ok(Found::default());
            }
            rank.blocked.push((ticket, probe));
            let wakings = rank.wakings;
            self.stop_running(&mut state);
            state = (self.wakers[thread]
                .wait_while(state, |state| state.ranks[thread].wakings == wakings))
            .unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Counts one more thread as running.
    pub fn enter(&self) {
        self.lock().running += 1;
    }

    /// Notes that a thread has ended its work.
    pub fn leave(&self) {
        self.stop_running(&mut self.lock());
    }

    fn stop_running(&self, state: &mut State) {
        state.running -= 1;
        if state.running > 0 {
            return;
        }
        let mut waiting = Vec::new();
        for (thread, rank) in state.ranks.iter().enumerate() {
            waiting.extend(rank.blocked.iter().filter_map(|&(ticket, probe)| {
                let what = match ticket.and_then(|id| rank.tickets.get(&id)) {
                    Some(Progress::Sending { to }) => format!("rank {to} to receive"),
                    Some(Progress::Receiving(pattern)) => pattern.describe(),
                    Some(Progress::Meeting(name)) => format!("the others to join its {name}"),
                    Some(Progress::Done(_)) | None => probe?.describe(),
                };
                Some((thread, what))
            }));
        }
        if !waiting.is_empty() {
            state.deadlock = Some(CommError::Deadlock { waiting });
            (0..self.wakers.len()).for_each(|thread| self.wake(state, thread));
        }
    }

    fn complete(&self, state: &mut State, thread: usize, ticket: u64, outcome: Result<Status>) {
        state.ranks[thread]
            .tickets
            .insert(ticket, Progress::Done(outcome));
        self.wake(state, thread);
    }

    fn wake(&self, state: &mut State, thread: usize) {
        let rank = &mut state.ranks[thread];
        if !rank.blocked.is_empty() {
            state.running += rank.blocked.drain(..).count() as isize;
            rank.wakings += 1;
            self.wakers[thread].notify_all();
        }
    }
}
