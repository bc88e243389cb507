//! Large arrays on huge pages, since faulting in small ones takes half the time of reading a mesh.

use std::io::{self, Read};
use std::path::Path;

pub(super) const SIZE: usize = 2 << 20;

/// [`Vec::reserve`], for room that is about to be filled.
pub(super) fn reserve<T>(list: &mut Vec<T>, additional: usize) {
    if list.capacity() - list.len() < additional {
        list.reserve(additional);
        advise(list);
    }
}

/// [`std::fs::read`], for a file of about this size.
pub(super) fn read(path: &Path, size: u64) -> io::Result<Vec<u8>> {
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
