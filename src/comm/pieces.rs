//! Untyped contiguous memory, whole or with a piece for each rank.

use std::ops::Range;
use std::sync::Arc;

use super::element::{Element, Kind};
use super::memory::Memory;

/// Contiguous elements that an operation reads or writes until it completes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub address: *mut u8,
    pub count: usize,
    pub kind: &'static Kind,
    /// For the copies around a call. Back ends do not read it.
    pub memory: Memory,
}

// SAFETY: only an address. Whoever starts an operation promises exclusive use until it completes.
unsafe impl Send for Buffer {}

impl Buffer {
    /// A buffer that is only read.
    pub fn source<T: Element>(data: &[T]) -> Self {
        Self::raw(data)
    }

    pub fn target<T: Element>(data: &mut [T]) -> Self {
        Self::raw(std::ptr::from_mut(data))
    }

    pub fn raw<T: Element>(data: *const [T]) -> Self {
        Self {
            address: data.cast_mut().cast(),
            count: data.len(),
            kind: T::KIND,
            memory: Memory::Host,
        }
    }

    /// The front of an allocation.
    #[cfg(feature = "cuda")]
    pub fn on_device(
        allocation: &crate::cuda::Allocation,
        kind: &'static Kind,
        count: usize,
    ) -> Self {
        Self {
            address: std::ptr::with_exposed_provenance_mut(allocation.address() as usize),
            count,
            kind,
            memory: Memory::Device(allocation),
        }
    }

    pub fn byte_count(self) -> usize {
        self.count * self.kind.bytes
    }

    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.count);
        Self {
            address: self.address.wrapping_add(range.start * self.kind.bytes),
            count: range.len(),
            ..self
        }
    }

    /// # Safety
    /// The buffer must be readable, and unchanged while the slice lives.
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.address, self.byte_count()) }
    }

    /// Fills the front.
    ///
    /// # Safety
    /// The buffer must be writable, and apart from `bytes`.
    pub unsafe fn write(self, bytes: &[u8]) {
        assert!(bytes.len() <= self.byte_count());
        // SAFETY: the caller's promise, and the bytes fit.
        unsafe {
            self.address
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
    }
}

/// A buffer with one piece for each rank. What lies between the pieces is not touched.
#[derive(Clone, Debug)]
pub(super) struct Pieces {
    pub buffer: Buffer,
    pub ranges: Arc<Ranges>,
}

#[derive(Debug)]
pub(crate) struct Ranges {
    pub(super) list: Vec<Range<usize>>,
    /// Counts and starts as MPI takes them, kept for a caller who uses the same ranges again. That
    /// must be with one element type.
    #[cfg(feature = "mpi")]
    pub(super) narrow: std::sync::OnceLock<[Vec<i32>; 2]>,
}

impl Ranges {
    pub(super) fn new(list: Vec<Range<usize>>) -> Arc<Self> {
        Arc::new(Self {
            list,
            #[cfg(feature = "mpi")]
            narrow: std::sync::OnceLock::new(),
        })
    }

    /// Pieces of these lengths, one after another.
    pub fn consecutive(lengths: impl IntoIterator<Item = usize>) -> Arc<Self> {
        Self::new(
            lengths
                .into_iter()
                .scan(0, |end, len| Some(std::mem::replace(end, *end + len)..*end))
                .collect(),
        )
    }

    pub fn of(&self, rank: usize) -> Range<usize> {
        self.list[rank].clone()
    }

    /// The rank whose piece holds a position. The pieces must be consecutive.
    pub fn holder(&self, position: usize) -> usize {
        self.list.partition_point(|range| range.end <= position)
    }

    /// The end of the last piece.
    pub fn end(&self) -> usize {
        self.list.last().map_or(0, |range| range.end)
    }

    pub fn counts(&self) -> Vec<usize> {
        self.list.iter().map(ExactSizeIterator::len).collect()
    }
}

impl Pieces {
    pub fn piece(&self, rank: usize) -> Buffer {
        self.buffer.part(self.ranges.list[rank].clone())
    }
}
