//! Host memory that a GPU copies to and from at full speed.

use std::ffi::c_void;

use bytemuck::Pod;
use cudarc::driver::sys;
use rayon::prelude::*;

use super::Queue;
use super::gpu::{Gpu, driver, lock};
use crate::Result;

/// A long read takes turns between two pieces of this size.
const PIECE_BYTES: usize = 8 << 20;

/// What one thread merges at a time.
const SHARE_BYTES: usize = 512 << 10;

#[derive(Debug)]
pub(crate) struct Pinned {
    gpu: &'static Gpu,
    address: *mut c_void,
    pub bytes: usize,
}

// SAFETY: it owns plain memory.
unsafe impl Send for Pinned {}

impl Pinned {
    /// It is aligned for every element type.
    pub fn new(queue: &Queue, bytes: usize) -> Result<Self> {
        let (gpu, mut address) = (queue.gpu, std::ptr::null_mut());
        gpu.bind()?;
        // SAFETY: the context is bound.
        let status = unsafe {
            sys::cuMemHostAlloc(&mut address, bytes.max(1), sys::CU_MEMHOSTALLOC_PORTABLE)
        };
        gpu.allocated("cuMemHostAlloc", status, bytes)?;
        Ok(Self {
            gpu,
            address,
            bytes,
        })
    }

    pub fn address(&self) -> *mut u8 {
        self.address.cast()
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: whoever queued work on it has finished that, or has seen it fail.
        let _ = self
            .gpu
            .bind()
            .and_then(|()| unsafe { driver!(cuMemFreeHost(self.address)) });
    }
}

impl Queue {
    /// Merges each piece while the next one travels.
    ///
    /// # Safety
    /// The device has as many bytes as `values` at that address.
    pub unsafe fn read<T: Pod + Send + Sync>(
        &self,
        from: u64,
        values: &mut [T],
        merge: fn(&mut [T], &[T]),
    ) -> Result<()> {
        const { assert!(size_of::<T>() <= 16) };
        if size_of_val(values) == 0 {
            return Ok(());
        }
        let [piece_len, share_len] = [PIECE_BYTES, SHARE_BYTES].map(|bytes| bytes / size_of::<T>());
        let (len, idle) = (values.len(), lock(&self.gpu.idle_pinned).pop());
        let pinned = idle.map_or_else(|| Pinned::new(self, 2 * PIECE_BYTES), Ok)?;
        let room = |piece: usize| {
            pinned
                .address()
                .cast::<T>()
                .wrapping_add(piece % 2 * piece_len)
        };
        let fetch = |piece: usize| {
            let (start, size) = (piece * piece_len, size_of::<T>());
            let count = piece_len.min(len.saturating_sub(start));
            // SAFETY: the caller's promise, and that room has been merged already.
            unsafe {
                self.download(
                    from + (start * size) as u64,
                    room(piece).cast(),
                    count * size,
                )
            }
        };
        fetch(0)?;
        for (piece, values) in values.chunks_mut(piece_len).enumerate() {
            self.finish()?;
            fetch(piece + 1)?;
            // SAFETY: this piece has arrived, and the next goes to the other room.
            let arrived = unsafe { std::slice::from_raw_parts(room(piece), values.len()) };
            (values
                .par_chunks_mut(share_len)
                .zip(arrived.par_chunks(share_len)))
            .for_each(|(values, arrived)| merge(values, arrived));
        }
        lock(&self.gpu.idle_pinned).push(pinned);
        Ok(())
    }
}
