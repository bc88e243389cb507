//! Device memory, which keeps the work of different streams on it in order.

use std::cell::RefCell;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::sys;

use super::gpu::driver;
use super::{Device, Queue};
use crate::Result;
use crate::error::CudaError;

#[derive(Debug)]
pub(crate) struct Allocation {
    pub device: Device,
    /// Null if there are no bytes.
    address: u64,
    bytes: usize,
    last_user: RefCell<Arc<Queue>>,
}

impl Allocation {
    /// With whatever the memory last held.
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        let (queue, mut address) = (device.queue(), 0);
        queue.unless_empty(bytes, || {
            // SAFETY: the context is bound.
            let status = unsafe { sys::cuMemAlloc_v2(&mut address, bytes) };
            queue.gpu.allocated("cuMemAlloc", status, bytes)
        })?;
        Ok(Self {
            device: device.clone(),
            address,
            bytes,
            last_user: RefCell::new(queue),
        })
    }

    pub fn of<T: Pod>(device: &Device, values: &[T]) -> Result<Self> {
        let allocation = Self::new(device, size_of_val(values))?;
        allocation.write(values).map(|()| allocation)
    }

    /// Makes it at least so long. If it grows, it loses its contents.
    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        if self.bytes < bytes {
            // The old memory goes first.
            *self = Self::new(&self.device, 0)?;
            *self = Self::new(&self.device, bytes)?;
        }
        Ok(())
    }

    /// Its address, for work on this queue, which will come after all earlier work on it.
    pub fn on(&self, queue: &Arc<Queue>) -> Result<u64> {
        let mut last_user = self.last_user.borrow_mut();
        let (expected, found) = (queue.gpu.ordinal, last_user.gpu.ordinal);
        if expected != found {
            return Err(CudaError::OtherGpu { expected, found }.into());
        }
        if !Arc::ptr_eq(queue, &last_user) {
            queue.follow(&last_user)?;
            *last_user = Arc::clone(queue);
        }
        Ok(self.address)
    }

    /// Its address, to compute others from. Work on them needs [`on`](Self::on) first.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Blocks until all work on it is done.
    pub fn settle(&self) -> Result<()> {
        self.last_user.borrow().finish()
    }

    /// Fills the front.
    pub fn write<T: Pod>(&self, values: &[T]) -> Result<()> {
        let (queue, bytes) = (self.device.queue(), size_of_val(values));
        assert!(bytes <= self.bytes);
        // SAFETY: the bytes fit, and stay borrowed until the work is finished.
        unsafe { queue.upload(values.as_ptr().cast(), self.on(&queue)?, bytes) }?;
        queue.finish()
    }

    /// Lets `merge` bring the front into `values`, piece by piece and on several threads.
    pub fn read<T: Pod + Send + Sync>(
        &self,
        values: &mut [T],
        merge: fn(&mut [T], &[T]),
    ) -> Result<()> {
        let queue = self.device.queue();
        assert!(size_of_val(values) <= self.bytes);
        // SAFETY: there are so many bytes.
        unsafe { queue.read(self.on(&queue)?, values, merge) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // A failure here has spoilt the context, and shows in the next call.
            let _ = self.settle();
            // SAFETY: no work uses the memory any more, and settling has bound the context.
            let _ = unsafe { driver!(cuMemFree_v2(self.address)) };
        }
    }
}
