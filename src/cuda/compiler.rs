//! From CUDA source to an image that the driver loads.

use std::ffi::{CStr, CString};

use cudarc::nvrtc::{result, sys};

use crate::Result;
use crate::error::CudaError;

/// Fails unless NVRTC is there, and a driver of this major version of CUDA loads what it makes.
pub(super) fn check_usable(driver: i32) -> Result<()> {
    let (mut compiler, mut minor) = (0, 0);
    // SAFETY: this loads NVRTC's library, which the caller needs, and calls it only if it is there.
    unsafe {
        if !sys::is_culib_present() {
            return Err(CudaError::NoCompiler.into());
        }
        sys::nvrtcVersion(&mut compiler, &mut minor)
            .result()
            .map_err(failure)?;
    }
    match compiler <= driver {
        true => Ok(()),
        false => Err(CudaError::OldDriver { driver, compiler }.into()),
    }
}

/// Machine code, which needs no driver of the same minor version. For a GPU that is newer than NVRTC, it is PTX.
pub(super) fn compile(source: &str, architecture: i32) -> Result<Vec<u8>> {
    let known = architectures()?
        .into_iter()
        .filter(|&known| known <= architecture)
        .max();
    let known = known.ok_or_else(|| {
        CudaError::Compiler(format!("it is too new for a GPU of sm_{architecture}"))
    })?;
    let is_exact = known == architecture;
    let target = format!(
        "--gpu-architecture={}_{known}",
        if is_exact { "sm" } else { "compute" }
    );
    let source = CString::new(source).map_err(failure)?;
    let program = result::create_program(&source, Some(c"halofem.cu")).map_err(failure)?;
    // SAFETY: the program is alive until the last call, and its source for longer.
    unsafe {
        let image = match result::compile_program(program, &[&target, "--std=c++17"]) {
            Ok(()) if is_exact => machine_code(program),
            Ok(()) => result::get_ptx(program)
                .map(bytemuck::cast_vec)
                .map_err(failure),
            Err(cause) => {
                let log: Vec<u8> =
                    bytemuck::cast_vec(result::get_program_log(program).unwrap_or_default());
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
                Err(failure(format!("{cause}: {}", log.to_string_lossy())))
            }
        };
        result::destroy_program(program).map_err(failure).and(image)
    }
}

fn architectures() -> Result<Vec<i32>> {
    let mut count = 0;
    // SAFETY: the library is there, and the list has the length that it asks for.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count)
            .result()
            .map_err(failure)?;
        let mut list = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(list.as_mut_ptr())
            .result()
            .map_err(failure)?;
        Ok(list)
    }
}

/// # Safety
/// The program has been compiled.
unsafe fn machine_code(program: sys::nvrtcProgram) -> Result<Vec<u8>> {
    let mut len = 0;
    // SAFETY: the caller's promise, and the image has the length that NVRTC asks for.
    unsafe {
        sys::nvrtcGetCUBINSize(program, &mut len)
            .result()
            .map_err(failure)?;
        let mut image = vec![0_u8; len];
        sys::nvrtcGetCUBIN(program, image.as_mut_ptr().cast())
            .result()
            .map_err(failure)?;
        Ok(image)
    }
}

fn failure(cause: impl std::fmt::Display) -> crate::Error {
    CudaError::Compiler(cause.to_string()).into()
}
