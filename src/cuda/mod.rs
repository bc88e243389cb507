//! NVIDIA GPUs and their memory: the only place that calls CUDA.
//!
//! The driver and NVRTC are loaded when the first [`Device`] is asked for, so a program builds and
//! starts without them. These take a device or its buffers:
//!
//! | To | Use |
//! |---|---|
//! | assemble or solve a model | [`Model::set_device`](crate::fem::Model::set_device) |
//! | keep its vectors and matrix there too | [`Assembler::at_device`](crate::fem::Assembler::at_device) |
//! | send or reduce | any call of a [`Comm`](crate::comm::Comm) |
//! | exchange ghosts | [`DevicePlan`](crate::plan::DevicePlan) |
//! | transpose pencils, or fill halos | [`Grid::on_device`](crate::grid::Grid::on_device) |
//! | queue work | [`Stream::on_device`](crate::comm::Stream::on_device) |

mod allocation;
mod boxes;
mod buffer;
mod compiler;
mod device;
mod gather;
mod gpu;
mod module;
mod pinned;
mod queue;

pub use buffer::DeviceBuffer;
pub use device::Device;

pub(crate) use allocation::Allocation;
pub(crate) use boxes::Sweep;
pub(crate) use gather::{Gather, Gathers, Mode};
pub(crate) use module::{Kernel, Module};
pub(crate) use pinned::Pinned;
pub(crate) use queue::Queue;

#[cfg(doctest)]
#[doc = include_str!("../../docs/gpu.md")]
struct GpuManual;
