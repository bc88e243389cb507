//! Device buffers as the regions of a call.

use bytemuck::Pod;

use crate::Result;
use crate::comm::buffers::{Plain, sealed};
use crate::comm::memory::Memory;
use crate::comm::pieces::Buffer;
use crate::comm::region::Region;
use crate::comm::{Element, Source, Target};
use crate::cuda::{Allocation, DeviceBuffer, Sweep};

impl<T: Element + Pod> Source for DeviceBuffer<T> {
    type Element = T;
}

impl<T: Element + Pod> Target for DeviceBuffer<T> {}

impl<T: Element + Pod> sealed::Source for DeviceBuffer<T> {
    fn region(&self) -> Region {
        let buffer = Buffer::on_device(&self.memory, T::KIND, self.len());
        Region::new(
            buffer.address,
            T::KIND,
            self.shape(),
            &vec![0; self.shape().len()],
        )
        .dense_in(buffer)
    }

    fn plain(&self) -> Option<Plain<'_>> {
        None
    }
}

impl<T: Element + Pod> sealed::Target for DeviceBuffer<T> {
    fn region_mut(&mut self) -> Region {
        sealed::Source::region(self)
    }

    fn plain_mut(&mut self) -> Option<Plain<'_>> {
        None
    }
}

/// Copies between regions of which at least one is on a device, and waits for that. Strided
/// regions are packed and unpacked where they are, so that one run crosses the bus.
///
/// # Safety
/// As for [`Region::copy_to`].
pub(in crate::comm) unsafe fn copy(from: &Region, to: &Region) -> Result<()> {
    let allocation = |region: &Region| match region.memory {
        // SAFETY: a region's allocation is valid for as long as the region is.
        Memory::Device(allocation) => Some(unsafe { &*allocation }),
        Memory::Host => None,
    };
    let address = |region: &Region| region.address.expose_provenance() as u64;
    let bytes = from.count() * from.kind.bytes;
    let strided = [from, to]
        .into_iter()
        .find(|region| region.contiguous().is_none());
    // SAFETY: the caller's promise, rooms have the regions' size, and each copy is finished here.
    unsafe {
        match (allocation(from), allocation(to), strided) {
            (Some(source), Some(target), _) => {
                let queue = target.device.queue();
                source.on(&queue)?;
                target.on(&queue)?;
                let axes = (0..from.shape.len()).map(|axis| Sweep {
                    len: from.shape[axis],
                    steps: [from.strides[axis], to.strides[axis]],
                });
                queue.copy_box([address(from), address(to)], from.kind.bytes, axes)?;
                queue.finish()
            }
            (Some(source), None, None) => {
                let queue = source.device.queue();
                source.on(&queue)?;
                queue.download(address(from), to.address, bytes)?;
                queue.finish()
            }
            (None, Some(target), None) => {
                let queue = target.device.queue();
                target.on(&queue)?;
                queue.upload(from.address, address(to), bytes)?;
                queue.finish()
            }
            (.., strided) => {
                let (on_device, mut on_host);
                let room = match strided.and_then(allocation) {
                    Some(beside) => {
                        on_device = Allocation::new(&beside.device, bytes)?;
                        Buffer::on_device(&on_device, from.kind, from.count())
                    }
                    None => {
                        on_host = vec![0_u8; bytes];
                        Buffer::target(&mut on_host)
                    }
                };
                from.copy_to(&from.dense_in(room))?;
                from.dense_in(room).copy_to(to)
            }
        }
    }
}
