use serde::{Deserialize, Serialize};

/// Why a GPU cannot be had, or refused some work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum CudaError {
    /// This machine has no NVIDIA driver, or the driver shows no GPU.
    #[error("there is no CUDA GPU: {0}")]
    NoGpu(String),
    /// There are fewer GPUs.
    #[error("there is no GPU {ordinal}: this process sees {count}")]
    NoSuchGpu {
        /// The one that was asked for.
        ordinal: usize,
        /// How many there are.
        count: usize,
    },
    /// NVRTC, which compiles the kernels, is not installed.
    #[error(
        "NVRTC was not found: install the CUDA toolkit or the Python package nvidia-cuda-nvrtc, \
         and put the folder of libnvrtc.so on LD_LIBRARY_PATH"
    )]
    NoCompiler,
    /// The driver cannot load what this NVRTC makes.
    #[error(
        "the driver is for CUDA {driver}, but NVRTC is of CUDA {compiler}: update the driver, or put only an older NVRTC on LD_LIBRARY_PATH"
    )]
    OldDriver {
        /// The driver's major version of CUDA.
        driver: i32,
        /// NVRTC's.
        compiler: i32,
    },
    /// NVRTC refused a kernel.
    #[error("NVRTC failed: {0}")]
    Compiler(String),
    /// The GPU's memory, or the host's pinned memory, is used up.
    #[error("CUDA cannot allocate {bytes} bytes for GPU {ordinal}")]
    OutOfMemory {
        /// Which GPU.
        ordinal: usize,
        /// The size of the request.
        bytes: usize,
    },
    /// A buffer is on another GPU than the work that it is given to.
    #[error("a buffer on GPU {found} was given to work on GPU {expected}")]
    OtherGpu {
        /// That of the work.
        expected: usize,
        /// That of the buffer.
        found: usize,
    },
    /// A slice or a shape does not fit a buffer.
    #[error("a device buffer of {expected} elements does not fit {found}")]
    Length {
        /// The buffer's length.
        expected: usize,
        /// The other one.
        found: usize,
    },
    /// A rank's share exceeds what the kernels can index.
    #[error("{count} {what} are too many for one GPU: use more ranks")]
    TooLarge {
        /// What is counted.
        what: String,
        /// How many there are.
        count: usize,
    },
    /// A call of the driver failed. A kernel's fault shows in a later call.
    #[error("{call} failed with CUDA error {code}: {message}")]
    Driver {
        /// The driver's function.
        call: String,
        /// Its `CUresult`.
        code: u32,
        /// The driver's words for that.
        message: String,
    },
}
