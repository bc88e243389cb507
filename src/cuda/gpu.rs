//! What a process keeps of each card: its primary context, which other CUDA libraries share.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use rustc_hash::FxHashMap;

use super::{Module, Pinned};
use crate::Result;
use crate::error::CudaError;

/// Calls a function of the driver, and gives its failure as an error.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::gpu::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use driver;

pub(super) fn check(call: &str, status: CUresult) -> Result<()> {
    status.result().map_err(|failure| {
        let message = failure.error_string().unwrap_or_default();
        CudaError::Driver {
            call: call.into(),
            code: status as u32,
            message: message.to_string_lossy().into(),
        }
        .into()
    })
}

#[derive(Debug)]
pub(super) struct Gpu {
    pub ordinal: usize,
    pub name: String,
    /// 90 for compute capability 9.0.
    pub architecture: i32,
    context: sys::CUcontext,
    /// By their source. Each is unloaded with its last user.
    pub modules: Mutex<FxHashMap<String, Weak<Module>>>,
    /// The library's own, which stay.
    pub lasting: Mutex<Vec<(&'static str, Arc<Module>)>>,
    pub idle_pinned: Mutex<Vec<Pinned>>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

impl Gpu {
    /// How many there are. None is an error, which says why.
    pub fn count() -> Result<usize> {
        // SAFETY: this loads the driver's library, which is what the caller asked for.
        if !unsafe { sys::is_culib_present() } {
            return Err(
                CudaError::NoGpu("NVIDIA's driver (libcuda.so) was not found".into()).into(),
            );
        }
        let mut count = 0;
        // SAFETY: the library is there.
        match unsafe { driver!(cuInit(0)).and_then(|()| driver!(cuDeviceGetCount(&mut count))) } {
            Ok(()) if count > 0 => Ok(count as usize),
            Ok(()) => Err(CudaError::NoGpu("the driver shows none".into()).into()),
            Err(cause) => Err(CudaError::NoGpu(cause.to_string()).into()),
        }
    }

    pub fn get(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&Gpu>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        if let Some(gpu) = open.iter().find(|gpu| gpu.ordinal == ordinal) {
            return Ok(gpu);
        }
        let gpu = Box::leak(Box::new(Self::open(ordinal)?));
        open.push(gpu);
        Ok(gpu)
    }

    fn open(ordinal: usize) -> Result<Self> {
        use CUdevice_attribute::*;
        let count = Self::count()?;
        if ordinal >= count {
            return Err(CudaError::NoSuchGpu { ordinal, count }.into());
        }

        let (mut card, mut context, mut name) = (0, std::ptr::null_mut(), [0_u8; 256]);
        let (mut major, mut minor, mut version) = (0, 0, 0);
        // SAFETY: the driver has started, and each call writes to a variable of its type.
        unsafe {
            driver!(cuDriverGetVersion(&mut version))?;
            super::compiler::check_usable(version / 1000)?;
            driver!(cuDeviceGet(&mut card, ordinal as i32))?;
            driver!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, card))?;
            driver!(cuDeviceGetAttribute(
                &mut major,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                card
            ))?;
            driver!(cuDeviceGetAttribute(
                &mut minor,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                card
            ))?;
            driver!(cuDevicePrimaryCtxRetain(&mut context, card))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        Ok(Self {
            ordinal,
            name: name.to_string_lossy().into(),
            architecture: 10 * major + minor,
            context,
            modules: Mutex::default(),
            lasting: Mutex::default(),
            idle_pinned: Mutex::default(),
        })
    }

    /// Makes it the one that this thread's calls of the driver mean.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { driver!(cuCtxSetCurrent(self.context)) }
    }

    /// Checks the status of an allocation.
    pub fn allocated(&self, call: &str, status: CUresult, bytes: usize) -> Result<()> {
        let ordinal = self.ordinal;
        match status {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                Err(CudaError::OutOfMemory { ordinal, bytes }.into())
            }
            _ => check(call, status),
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
