//! Large arrays on huge pages, since faulting in small ones takes longer than filling them.

use std::io::{self, Read};
use std::path::Path;

pub(crate) const SIZE: usize = 2 << 20;
const SMALLEST_SIZE: usize = 4 << 10;

/// [`Vec::reserve`], for room that is about to be filled.
#[inline]
pub(crate) fn reserve<T>(list: &mut Vec<T>, additional: usize) {
    if list.capacity() - list.len() < additional {
        list.reserve(additional);
        advise(list);
    }
}

/// [`Vec::with_capacity`], for the same.
pub(crate) fn with_capacity<T>(capacity: usize) -> Vec<T> {
    let mut list = Vec::new();
    reserve(&mut list, capacity);
    list
}

/// Zeros whose pages are all there, so that their first use is as fast as any other.
pub(crate) fn zeros<T: bytemuck::Pod>(len: usize) -> Vec<T> {
    let mut list = bytemuck::zeroed_vec::<T>(len);
    advise(&mut list);
    for item in list.iter_mut().step_by(SMALLEST_SIZE / size_of::<T>()) {
        // SAFETY: the pointer comes from a reference. A plain write would be optimised away.
        unsafe { std::ptr::write_volatile(item, T::zeroed()) };
    }
    list
}

/// [`std::fs::read`], for a file of about this size.
pub(crate) fn read(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size.try_into().unwrap_or(usize::MAX))?;
    advise(&mut bytes);
    std::fs::File::open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(target_os = "linux")]
fn advise<T>(list: &mut Vec<T>) {
    let start = list.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(SIZE);
    let length = (list.capacity() * size_of::<T>()).saturating_sub(skipped) / SIZE * SIZE;
    if length > 0 {
        // SAFETY: the range lies in the list's allocation, and this advice changes no contents.
        // If the kernel refuses it, the pages stay small.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise<T>(_: &mut Vec<T>) {}
