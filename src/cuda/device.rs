//! The handle by which a program names a GPU.

use std::ffi::c_void;
use std::sync::Arc;

use super::Queue;
use super::gpu::Gpu;
use crate::Result;

/// A GPU, with a CUDA stream of its own that clones share. [`Comm::device`](crate::comm::Comm::device)
/// picks one for each rank.
///
/// Calls that leave their results on the device may return before those are computed. Later calls on
/// the same buffers see them all the same.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Queue>);

impl Device {
    /// The GPU of this number, among those that `CUDA_VISIBLE_DEVICES` leaves.
    pub fn new(ordinal: usize) -> Result<Self> {
        Queue::new(Gpu::get(ordinal)?).map(Self)
    }

    /// How many GPUs this process sees. Where there is none, the error says why.
    pub fn count() -> Result<usize> {
        Gpu::count()
    }

    /// Its number.
    pub fn ordinal(&self) -> usize {
        self.0.gpu.ordinal
    }

    /// The card's name, such as `NVIDIA H100`.
    pub fn name(&self) -> &str {
        &self.0.gpu.name
    }

    /// Blocks until the work on [its stream](Self::raw_stream) is done.
    pub fn synchronise(&self) -> Result<()> {
        self.queue().finish()
    }

    /// The `CUstream` for kernels of your own, in the GPU's primary context. Inside a job of a
    /// [stream on this GPU](crate::comm::Stream::on_device), it is that stream's.
    pub fn raw_stream(&self) -> *mut c_void {
        self.queue().stream.cast()
    }

    /// Where this thread's work goes.
    pub(crate) fn queue(&self) -> Arc<Queue> {
        self.0.or_that_of_job()
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Device")
            .field(&self.ordinal())
            .field(&self.name())
            .finish()
    }
}
