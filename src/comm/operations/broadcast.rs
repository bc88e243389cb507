//! Barriers and broadcasts.

use crate::Result;
use crate::comm::backend::Collective;
use crate::comm::call::sealed::Prepare;
use crate::comm::call::{Preparation, Transfer};
use crate::comm::region::Region;
use crate::comm::signature::Signature;
use crate::comm::{Call, Comm, Operation, Request, Status, Target};

/// See [`Comm::start_barrier`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Barrier;

/// See [`Comm::broadcast`].
#[derive(Debug)]
pub struct Broadcast<B> {
    buffer: B,
    root: usize,
}

impl Comm {
    /// Returns once every rank has called it. Collective.
    pub fn barrier(&self) -> Result<()> {
        self.call(Barrier).run()
    }

    /// Starts a barrier, which is done once every rank has started it. Collective.
    pub fn start_barrier(&self) -> Result<Request<Barrier>> {
        self.call(Barrier).start()
    }

    /// Gives every rank the root's data. Collective.
    pub fn broadcast<B: Target>(&self, buffer: B) -> Call<'_, Broadcast<B>> {
        self.call(Broadcast { buffer, root: 0 })
    }
}

impl<B> Call<'_, Broadcast<B>> {
    /// The rank that has the data. The default is 0.
    pub fn root(mut self, root: usize) -> Self {
        self.operation.root = root;
        self
    }
}

impl Prepare for Barrier {
    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        preparation.sign(|| Signature::new("barrier".into()));
        Ok(Collective::Barrier.into())
    }
}

impl Operation for Barrier {
    type Output = ();
    type Report = ();

    fn into_output(self, _: Status) {}
}

impl<B: Target> Prepare for Broadcast<B> {
    fn prepare(&mut self, preparation: &mut Preparation<'_>) -> Result<Transfer> {
        broadcast(preparation, &self.buffer.region_mut(), self.root)
    }
}

fn broadcast(preparation: &mut Preparation<'_>, region: &Region, root: usize) -> Result<Transfer> {
    preparation.sign(|| {
        Signature::new(format!(
            "broadcast of {:?} {} from rank {root}",
            region.shape, region.kind.name
        ))
    });
    let Preparation { comm, staging, .. } = preparation;
    comm.check_rank(root)?;
    let data = if comm.rank() == root {
        staging.outgoing(comm, region)
    } else {
        staging.incoming(comm, region)
    }?;
    Ok(Collective::Broadcast { data, root }.into())
}

impl<B: Target> Operation for Broadcast<B> {
    type Output = B;
    type Report = ();

    fn into_output(self, _: Status) -> B {
        self.buffer
    }
}
