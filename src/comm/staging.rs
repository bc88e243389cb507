//! Turns regions into the contiguous buffers that back ends take, copying only where it must.

use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::Comm;
use super::element::Wire;
use super::memory::Memory;
use super::pieces::{Buffer, Pieces, Ranges};
use super::region::Region;
use crate::Result;
use crate::error::CommError;

/// Memory that is aligned for every element type.
type Block = Vec<u128>;

/// A communicator's idle blocks. Fresh memory would cost a page fault for every 4 KiB.
#[derive(Default)]
pub(super) struct Pool(Mutex<Vec<Block>>);

impl Pool {
    /// One for each side of a call.
    const KEPT: usize = 2;

    fn take(&self, bytes: usize) -> Option<Block> {
        let (len, mut idle) = (
            bytes.div_ceil(size_of::<u128>()),
            self.0.lock().unwrap_or_else(PoisonError::into_inner),
        );
        match idle.iter().position(|block| block.len() >= len) {
            Some(position) => Some(idle.remove(position)),
            None => bytemuck::try_zeroed_vec(len).ok(),
        }
    }

    fn put(&self, block: Block) {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let position = idle.partition_point(|other| other.len() < block.len());
        idle.insert(position, block);
        if idle.len() > Self::KEPT {
            idle.remove(0);
        }
    }
}

/// The copies that surround one call.
///
/// Every region given to it must stay valid until it is finished or dropped: readable if it is sent,
/// and writable and used by nobody else if it is received into.
#[derive(Default)]
pub(super) struct Staging {
    blocks: SmallVec<[Block; 2]>,
    /// From and to, once the call has succeeded.
    unpacking: Vec<[Region; 2]>,
    /// Runs on a staged output before it is unpacked.
    before_unpacking: Option<(unsafe fn(Buffer), Buffer)>,
    /// Whether this call cannot take a device's buffers, even on a GPU-aware back end.
    pub needs_host: bool,
    #[cfg(feature = "cuda")]
    #[expect(clippy::vec_box, reason = "buffers point at them")]
    device_blocks: Vec<Box<crate::cuda::Allocation>>,
}

/// Whether pieces may lie anywhere in a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spacing {
    Consecutive,
    Any,
}

impl Staging {
    /// Whether the back end may be given this memory.
    #[inline]
    fn can_pass(&self, comm: &Comm, memory: Memory) -> bool {
        memory == Memory::Host || (!self.needs_host && comm.backend.takes_device_memory())
    }

    /// The region as it lies, if the back end can take it so.
    #[inline]
    fn as_it_lies(&self, comm: &Comm, region: &Region) -> Result<Option<Buffer>> {
        let buffer = region
            .contiguous()
            .filter(|_| self.can_pass(comm, region.memory));
        // SAFETY: the region is valid.
        buffer
            .map(|buffer| unsafe { buffer.memory.settle() }.map(|()| buffer))
            .transpose()
    }

    /// The same for pieces.
    fn as_they_lie(
        &self,
        comm: &Comm,
        pieces: &[Region],
        spacing: Spacing,
    ) -> Result<Option<Pieces>> {
        let memory = pieces[0].memory;
        let pieces = in_place(pieces, spacing).filter(|_| self.can_pass(comm, memory));
        // SAFETY: the regions are valid.
        pieces
            .map(|pieces| unsafe { memory.settle() }.map(|()| pieces))
            .transpose()
    }

    /// Room for this many elements like those of `like`, and beside those if the back end can reach them.
    pub fn scratch(&mut self, comm: &Comm, like: &Region, count: usize) -> Result<Buffer> {
        let bytes = count.checked_mul(like.kind.bytes);
        #[cfg(feature = "cuda")]
        if let (Memory::Device(beside), true) = (like.memory, self.can_pass(comm, like.memory)) {
            // SAFETY: the region is valid, and so its allocation is.
            let device = unsafe { &(*beside).device };
            let block =
                crate::cuda::Allocation::new(device, bytes.ok_or(CommError::TooLarge { count })?)?;
            let block = self.device_blocks.push_mut(Box::new(block));
            return Ok(Buffer::on_device(block, like.kind, count));
        }
        let mut block = bytes
            .and_then(|bytes| comm.shared.pool.take(bytes))
            .ok_or(CommError::TooLarge { count })?;
        let address = block.as_mut_ptr().cast();
        self.blocks.push(block);
        Ok(Buffer {
            address,
            count,
            kind: like.kind,
            memory: Memory::Host,
        })
    }

    /// A copy, which the call may change.
    pub fn packed(&mut self, comm: &Comm, region: &Region) -> Result<Buffer> {
        let buffer = self.scratch(comm, region, region.count())?;
        // SAFETY: the region is readable, and the block is ours and large enough.
        unsafe { region.copy_to(&region.dense_in(buffer)) }?;
        Ok(buffer)
    }

    #[inline]
    pub fn outgoing(&mut self, comm: &Comm, region: &Region) -> Result<Buffer> {
        self.as_it_lies(comm, region)?
            .map_or_else(|| self.packed(comm, region), Ok)
    }

    #[inline]
    pub fn incoming(&mut self, comm: &Comm, region: &Region) -> Result<Buffer> {
        self.writable(comm, region, |staging| {
            staging.scratch(comm, region, region.count())
        })
    }

    /// A buffer that the call reads and then overwrites.
    pub fn updated(&mut self, comm: &Comm, region: &Region) -> Result<Buffer> {
        self.writable(comm, region, |staging| staging.packed(comm, region))
    }

    #[inline]
    fn writable(
        &mut self,
        comm: &Comm,
        region: &Region,
        stage: impl FnOnce(&mut Self) -> Result<Buffer>,
    ) -> Result<Buffer> {
        if let Some(buffer) = self
            .as_it_lies(comm, region)?
            .filter(|buffer| buffer.kind.wire != Wire::Bool)
        {
            return Ok(buffer);
        }
        let buffer = stage(self)?;
        self.unpack_later(buffer, region);
        Ok(buffer)
    }

    /// Copies a staged buffer to a region once the call has succeeded.
    pub fn unpack_later(&mut self, buffer: Buffer, region: &Region) {
        self.copy_later(region.dense_in(buffer), region.clone());
    }

    #[inline]
    pub fn copy_later(&mut self, from: Region, to: Region) {
        self.unpacking.push([from, to]);
    }

    pub fn before_unpacking(&mut self, action: unsafe fn(Buffer), buffer: Buffer) {
        self.before_unpacking = Some((action, buffer));
    }

    pub fn outgoing_pieces(
        &mut self,
        comm: &Comm,
        pieces: &[Region],
        spacing: Spacing,
    ) -> Result<Pieces> {
        if let Some(pieces) = self.as_they_lie(comm, pieces, spacing)? {
            return Ok(pieces);
        }
        let staged = self.consecutive(comm, pieces)?;
        for (rank, piece) in pieces.iter().enumerate() {
            // SAFETY: the piece is readable, and its part of the block is ours.
            unsafe { piece.copy_to(&piece.dense_in(staged.piece(rank))) }?;
        }
        Ok(staged)
    }

    /// The pieces must not overlap.
    pub fn incoming_pieces(
        &mut self,
        comm: &Comm,
        pieces: &[Region],
        spacing: Spacing,
    ) -> Result<Pieces> {
        if let Some(pieces) = self
            .as_they_lie(comm, pieces, spacing)?
            .filter(|pieces| pieces.buffer.kind.wire != Wire::Bool)
        {
            return Ok(pieces);
        }
        let staged = self.consecutive(comm, pieces)?;
        pieces
            .iter()
            .enumerate()
            .for_each(|(rank, piece)| self.unpack_later(staged.piece(rank), piece));
        Ok(staged)
    }

    fn consecutive(&mut self, comm: &Comm, pieces: &[Region]) -> Result<Pieces> {
        let count = pieces
            .iter()
            .fold(0_usize, |sum, piece| sum.saturating_add(piece.count()));
        Ok(Pieces {
            buffer: self.scratch(comm, &pieces[0], count)?,
            ranges: Ranges::consecutive(pieces.iter().map(Region::count)),
        })
    }

    #[inline]
    pub fn is_unused(&self) -> bool {
        self.blocks.is_empty() && self.unpacking.is_empty()
    }

    /// Unpacks after a call that succeeded, no more than `received` elements of each region.
    pub fn unpack(&mut self, received: usize) -> Result<()> {
        // SAFETY: the regions are still valid, and staged buffers are ours.
        unsafe {
            if let Some((action, buffer)) = self.before_unpacking.take() {
                action(buffer);
            }
            for [from, to] in self.unpacking.drain(..) {
                // A sender of another type could have left bytes that are no `bool`.
                if let Some(staged) = from
                    .contiguous()
                    .filter(|buffer| buffer.kind.wire == Wire::Bool)
                {
                    let bytes = (0..staged.count).map(|index| staged.address.add(index));
                    bytes.filter(|&byte| *byte > 1).for_each(|byte| *byte = 1);
                }
                from.copy_front_to(&to, received)?;
            }
        }
        Ok(())
    }

    /// Call it once nothing is in flight any more.
    pub fn release(&mut self, comm: &Comm) {
        self.blocks
            .drain(..)
            .for_each(|block| comm.shared.pool.put(block));
    }
}

/// The pieces where they lie, if each is contiguous and they are spaced as needed.
fn in_place(pieces: &[Region], spacing: Spacing) -> Option<Pieces> {
    let (kind, filled) = (
        pieces[0].kind,
        pieces.iter().filter(|piece| piece.count() > 0),
    );
    let address = filled
        .map(|piece| piece.address)
        .min()
        .unwrap_or(pieces[0].address);
    let (mut ranges, mut end) = (Vec::with_capacity(pieces.len()), 0);
    for piece in pieces {
        let count = piece.contiguous()?.count;
        let start = if count == 0 {
            end
        } else {
            (piece.address.addr() - address.addr()) / kind.bytes
        };
        if spacing == Spacing::Consecutive && start != end {
            return None;
        }
        ranges.push(start..start + count);
        end = end.max(start + count);
    }
    Some(Pieces {
        buffer: Buffer {
            address,
            count: end,
            kind,
            memory: pieces[0].memory,
        },
        ranges: Ranges::new(ranges),
    })
}
