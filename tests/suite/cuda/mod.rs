//! Tests of the GPU code. Those that need a device are ignored: `scripts/test-cuda` runs them on an
//! emulator, and `scripts/check-gpu` on a card.

mod assembly;
mod buffers;
mod comparison;
mod exchanges;
mod faults;
#[cfg(feature = "petsc")]
mod solves;
mod workloads;

use halofem::cuda::{Device, DeviceBuffer};

/// The one that all ranks share.
fn card() -> Device {
    Device::new(0).unwrap()
}

fn upload<T: bytemuck::Pod + Send + Sync>(device: &Device, values: &[T]) -> DeviceBuffer<T> {
    // The copy is still queued, so whatever reads the buffer must wait for it.
    let mut buffer = DeviceBuffer::zeros(device, values.len()).unwrap();
    let original = DeviceBuffer::from_slice(device, values).unwrap();
    buffer.copy_from(&original).unwrap();
    LAST_ORIGINALS.with_borrow_mut(|originals| {
        originals.drain(..originals.len().saturating_sub(3));
        originals.push(Box::new(original));
    });
    buffer
}

thread_local! {
    /// Dropping one would wait for the work on it.
    static LAST_ORIGINALS: std::cell::RefCell<Vec<Box<dyn std::any::Any>>> = Default::default();
}

/// A function of the emulator, or null on a real GPU.
fn of_emulator(name: &std::ffi::CStr) -> *mut std::ffi::c_void {
    // SAFETY: both names end in a zero, and the driver is safe to load.
    unsafe {
        libc::dlsym(
            libc::dlopen(c"libcuda.so".as_ptr(), libc::RTLD_LAZY),
            name.as_ptr(),
        )
    }
}

/// How many bytes a job copies between the host and a device. Only the emulator counts.
fn bytes_crossing(job: impl FnOnce()) -> Option<usize> {
    // SAFETY: the function has this type.
    let count: Option<extern "C" fn() -> usize> =
        unsafe { std::mem::transmute(of_emulator(c"emulator_bytes_crossed")) };
    let before = count.map(|count| count());
    job();
    Some(count?() - before?)
}

/// Runs a job for which the GPU may be full. Only the emulator can pretend that.
fn when_full<T>(is_full: bool, job: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: the function has this type.
    let set: Option<extern "C" fn(bool)> =
        unsafe { std::mem::transmute(of_emulator(c"emulator_set_full")) };
    set?(is_full);
    let outcome = job();
    set?(false);
    Some(outcome)
}
