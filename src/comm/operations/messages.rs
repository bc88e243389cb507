//! Point-to-point messages.

use crate::Result;
use crate::comm::backend::Filter;
use crate::comm::call::sealed::Prepare;
use crate::comm::call::{Preparation, Steps, Transfer};
use crate::comm::region::Region;
use crate::comm::{Call, Comm, Element, Operation, SendMode, Source, Status, Target};
use crate::error::CommError;

/// The largest tag that every MPI allows.
const LARGEST_TAG: i32 = 32_767;

/// See [`Comm::send`].
#[derive(Debug)]
pub struct Send<S> {
    data: S,
    address: Address,
}

#[derive(Clone, Copy, Debug)]
struct Address {
    to: usize,
    tag: i32,
    mode: SendMode,
}

/// See [`Comm::receive`].
#[derive(Debug)]
pub struct Receive<R> {
    buffer: R,
    filter: Filter,
}

/// See [`Comm::send_receive`].
#[derive(Debug)]
pub struct SendReceive<S, R>(Send<S>, Receive<R>);

impl Comm {
    /// Sends to a rank. Messages between two ranks that match a receive arrive in order.
    pub fn send<S: Source>(&self, data: S, to: usize) -> Call<'_, Send<S>> {
        self.call(Send {
            data,
            address: Address {
                to,
                tag: 0,
                mode: SendMode::Standard,
            },
        })
    }

    /// Receives from any rank, with any tag. A short message fills the front of the buffer, and a
    /// long one is an error.
    pub fn receive<R: Target>(&self, buffer: R) -> Call<'_, Receive<R>> {
        self.call(Receive {
            buffer,
            filter: Filter::default(),
        })
    }

    /// Sends and receives at once, so that ranks in a ring cannot block each other.
    pub fn send_receive<S: Source, R: Target>(
        &self,
        data: S,
        to: usize,
        buffer: R,
        from: usize,
    ) -> Call<'_, SendReceive<S, R>> {
        self.call(SendReceive(
            self.send(data, to).operation,
            self.receive(buffer).from(from).tag(0).operation,
        ))
    }

    /// Waits for a message and describes it, in elements of `T`, without receiving it. `None`
    /// stands for any rank or any tag.
    pub fn probe<T: Element>(&self, from: Option<usize>, tag: Option<i32>) -> Result<Status> {
        let status = self
            .backend
            .probe(self.check_filter(Filter { from, tag })?, None)?;
        Ok(in_elements::<T>(status.unwrap_or_default()))
    }

    /// Like [`probe`](Self::probe), but gives `None` at once if there is no such message yet.
    pub fn try_probe<T: Element>(
        &self,
        from: Option<usize>,
        tag: Option<i32>,
    ) -> Result<Option<Status>> {
        Ok(self
            .backend
            .try_probe(self.check_filter(Filter { from, tag })?)?
            .map(in_elements::<T>))
    }

    fn check_filter(&self, filter: Filter) -> Result<Filter> {
        filter.from.map_or(Ok(()), |rank| self.check_rank(rank))?;
        match filter.tag {
            Some(tag) if !(0..=LARGEST_TAG).contains(&tag) => Err(CommError::invalid(
                "tag",
                format!("{tag} is not between 0 and {LARGEST_TAG}"),
            )),
            _ => Ok(filter),
        }
    }
}

fn in_elements<T: Element>(status: Status) -> Status {
    Status {
        count: status.count.div_ceil(size_of::<T>()),
        ..status
    }
}

impl<S> Call<'_, Send<S>> {
    /// The message's tag, from 0 (the default) to 32,767.
    pub fn tag(mut self, tag: i32) -> Self {
        self.operation.address.tag = tag;
        self
    }

    /// When the send counts as done.
    pub fn mode(mut self, mode: SendMode) -> Self {
        self.operation.address.mode = mode;
        self
    }
}

impl<R> Call<'_, Receive<R>> {
    /// Takes a message from this rank only.
    pub fn from(mut self, rank: usize) -> Self {
        self.operation.filter.from = Some(rank);
        self
    }

    /// Takes a message with this tag only.
    pub fn tag(mut self, tag: i32) -> Self {
        self.operation.filter.tag = Some(tag);
        self
    }
}

impl<S, R> Call<'_, SendReceive<S, R>> {
    /// The tag of both messages. The default is 0.
    pub fn tag(mut self, tag: i32) -> Self {
        (self.operation.0.address.tag, self.operation.1.filter.tag) = (tag, Some(tag));
        self
    }
}

fn messages(
    Preparation { comm, staging, .. }: &mut Preparation<'_>,
    send: Option<(Region, Address)>,
    receive: Option<(Region, Filter)>,
) -> Result<Transfer> {
    let send = send.map(|(data, Address { to, tag, mode })| {
        comm.check_filter(Filter {
            from: Some(to),
            tag: Some(tag),
        })?;
        staging.needs_host = mode == SendMode::Buffered;
        staging
            .outgoing(comm, &data)
            .map(|data| (data, to, tag, mode))
    });
    let receive = receive.map(|(buffer, filter)| {
        staging.needs_host = comm.backend.guards_on_host();
        comm.check_filter(filter)
            .and_then(|filter| Ok((staging.incoming(comm, &buffer)?, filter)))
    });
    Ok(Transfer(Steps::Messages {
        send: send.transpose()?,
        receive: receive.transpose()?,
    }))
}

impl<S: Source> Prepare for Send<S> {
    const IS_COLLECTIVE: bool = false;

    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        messages(preparation, Some((self.data.region(), self.address)), None)
    }
}

impl<R: Target> Prepare for Receive<R> {
    const IS_COLLECTIVE: bool = false;

    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        messages(
            preparation,
            None,
            Some((self.buffer.region_mut(), self.filter)),
        )
    }
}

impl<S: Source, R: Target> Prepare for SendReceive<S, R> {
    const IS_COLLECTIVE: bool = false;

    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        let Self(send, receive) = self;
        messages(
            preparation,
            Some((send.data.region(), send.address)),
            Some((receive.buffer.region_mut(), receive.filter)),
        )
    }
}

impl<S: Source> Operation for Send<S> {
    type Output = S;
    type Report = ();

    fn into_output(self, _: Status) -> S {
        self.data
    }
}

impl<R: Target> Operation for Receive<R> {
    type Output = (R, Status);
    type Report = Status;

    fn into_output(self, status: Status) -> (R, Status) {
        (self.buffer, status)
    }
}

impl<S: Source, R: Target> Operation for SendReceive<S, R> {
    type Output = (S, R, Status);
    type Report = Status;

    fn into_output(self, status: Status) -> (S, R, Status) {
        (self.0.data, self.1.buffer, status)
    }
}
