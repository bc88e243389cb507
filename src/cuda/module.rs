//! Compiled kernels, and their launches.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use cudarc::driver::sys;

use super::gpu::{Gpu, driver, lock};
use super::{Queue, compiler};
use crate::Result;
use crate::error::CudaError;

/// Every source starts with this. All arguments of kernels are pointers, or of the 64-bit types here.
const PRELUDE: &str =
    "typedef unsigned int u32;\ntypedef unsigned long long u64;\ntypedef long long i64;\n";

#[derive(Debug)]
pub(crate) struct Module {
    gpu: &'static Gpu,
    handle: sys::CUmodule,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

#[derive(Debug)]
pub(crate) struct Kernel {
    _module: Arc<Module>,
    handle: sys::CUfunction,
}

// SAFETY: as for its module.
unsafe impl Send for Kernel {}

impl Module {
    /// Compiles a source, unless the same one is loaded.
    pub fn new(queue: &Queue, source: &str) -> Result<Arc<Self>> {
        let (gpu, mut handle) = (queue.gpu, null_mut());
        // The lock is held throughout, so that thread ranks compile a source once between them.
        let mut loaded = lock(&gpu.modules);
        if let Some(module) = loaded.get(source).and_then(Weak::upgrade) {
            return Ok(module);
        }
        let image = compiler::compile(&[PRELUDE, source].concat(), gpu.architecture)?;
        gpu.bind()?;
        // SAFETY: the context is bound, and the image is NVRTC's.
        unsafe { driver!(cuModuleLoadData(&mut handle, image.as_ptr().cast())) }?;
        let module = Arc::new(Self { gpu, handle });
        loaded.retain(|_, module| module.strong_count() > 0);
        loaded.insert(source.into(), Arc::downgrade(&module));
        Ok(module)
    }

    /// The same for a source of this folder, which then stays loaded.
    pub(super) fn lasting(queue: &Queue, source: &'static str) -> Result<Arc<Self>> {
        let mut lasting = lock(&queue.gpu.lasting);
        if let Some((_, module)) = lasting.iter().find(|(known, _)| *known == source) {
            return Ok(Arc::clone(module));
        }
        let module = Self::new(queue, source)?;
        lasting.push((source, Arc::clone(&module)));
        Ok(module)
    }

    pub fn kernel(self: Arc<Self>, name: &CStr) -> Result<Kernel> {
        self.gpu.bind()?;
        let mut handle = null_mut();
        // SAFETY: the module is loaded.
        unsafe { driver!(cuModuleGetFunction(&mut handle, self.handle, name.as_ptr())) }?;
        Ok(Kernel {
            _module: self,
            handle,
        })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: once the context is idle, none of its kernels is running.
        let _ = self.gpu.bind().and_then(|()| unsafe {
            driver!(cuCtxSynchronize()).and(driver!(cuModuleUnload(self.handle)))
        });
    }
}

impl Kernel {
    /// # Safety
    /// The arguments are those that the kernel takes, and it stays within their memory. Each address
    /// comes from `Allocation::on` for this queue, and no other queue has taken that memory since.
    pub unsafe fn launch<const N: usize>(
        &self,
        queue: &Queue,
        [blocks, threads]: [usize; 2],
        mut arguments: [u64; N],
    ) -> Result<()> {
        if blocks > i32::MAX as usize {
            let what = "blocks of threads".into();
            return Err(CudaError::TooLarge {
                what,
                count: blocks,
            }
            .into());
        }
        let mut list = arguments
            .each_mut()
            .map(|argument| std::ptr::from_mut(argument).cast());
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        queue.unless_empty(blocks, || unsafe {
            let (blocks, threads, list) = (blocks as u32, threads as u32, list.as_mut_ptr());
            driver!(cuLaunchKernel(
                self.handle,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                queue.stream,
                list,
                null_mut()
            ))
        })
    }
}
