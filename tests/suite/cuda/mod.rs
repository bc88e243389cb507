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

/// How many bytes a job copies between the host and a device. Only the emulator counts.
fn bytes_crossing(job: impl FnOnce()) -> Option<usize> {
    // SAFETY: the emulator's function has this type, and no other library has one of its name.
    let count: Option<extern "C" fn() -> usize> = unsafe {
        let driver = libc::dlopen(c"libcuda.so".as_ptr(), libc::RTLD_LAZY);
        std::mem::transmute(libc::dlsym(driver, c"emulator_bytes_crossed".as_ptr()))
    };
    let before = count.map(|count| count());
    job();
    Some(count?() - before?)
}
