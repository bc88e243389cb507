//! GPUs for ranks, and their buffers in messages.

mod messages;
mod regions;

pub(crate) use messages::{DeviceMessages, DeviceRun};
pub(super) use regions::copy;

use super::Comm;
use crate::Result;
use crate::cuda::Device;

impl Comm {
    /// A GPU for this rank. The ranks on each machine take its GPUs in turn, and share them if they
    /// are more. If any rank gets none, all get its error. Collective.
    pub fn device(&self) -> Result<Device> {
        let place = self.backend.place_on_machine()?;
        self.agree(Device::count().and_then(|count| Device::new(place % count)))
    }

    /// Whether device buffers go to MPI as they are, and not through the host.
    ///
    /// That takes several ranks, and an MPI that says that it is GPU-aware. `HALOFEM_GPU_AWARE_MPI`, as
    /// 0 or 1, overrides what MPI says. Reductions, non-blocking collectives, buffered sends and, on Open MPI,
    /// [`receive`](Self::receive) always go through the host.
    pub fn is_gpu_aware(&self) -> bool {
        self.backend.takes_device_memory()
    }
}
