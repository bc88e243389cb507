//! The global allocator: the system's, with counters for each thread.
//!
//! It sees Rust's allocations only, not those that MPI and PETSc make with `malloc`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// What one thread did with the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// The number of blocks that were allocated or resized.
    pub allocations: u64,
    /// Bytes allocated less bytes freed.
    pub kept: i64,
    /// The most that `kept` has been.
    pub peak: i64,
}

impl Usage {
    const NONE: Self = Self {
        allocations: 0,
        kept: 0,
        peak: 0,
    };
}

thread_local! {
    // Constant and without a destructor, so that using it neither allocates nor fails.
    static USAGE: Cell<Usage> = const { Cell::new(Usage::NONE) };
}

/// Runs `job`, and counts what it does on this thread. Calls must not be nested.
pub fn measure<R>(job: impl FnOnce() -> R) -> (R, Usage) {
    USAGE.set(Usage::NONE);
    let result = job();
    (result, USAGE.get())
}

fn record(old_size: usize, new_size: usize) {
    let mut usage = USAGE.get();
    usage.allocations += u64::from(new_size > 0);
    usage.kept = usage.kept.saturating_add(new_size as i64 - old_size as i64);
    usage.peak = usage.peak.max(usage.kept);
    USAGE.set(usage);
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        record(layout.size(), new_size);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(layout.size(), 0);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn every_way_of_allocating_is_counted() {
    use std::hint::black_box;

    let (_list, usage) = measure(|| {
        let zeroed = black_box(vec![0_u8; 1000]);
        let mut list = black_box(Vec::<u8>::with_capacity(10));
        list.reserve_exact(300);
        drop(zeroed);
        black_box(list)
    });
    assert_eq!((usage.allocations, usage.kept, usage.peak), (3, 300, 1300));
}
