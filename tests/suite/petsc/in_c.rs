//! Handles that pass to C code, compiled against PETSc's own headers.

use std::ffi::{CString, c_int};

use approx::assert_relative_eq;
use halofem::petsc::Vector;

use super::binding::Object;
use super::problems::{Bars, distance, with_both_plans};

type Rayleigh = unsafe extern "C" fn(Object, Object, Object, *mut f64) -> c_int;

fn compile() -> Rayleigh {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("rayleigh.so");
    let includes = std::env::split_paths(env!("PETSC_INCLUDE"));
    let mut compiler = std::process::Command::new("cc");
    compiler.args(["-shared", "-fPIC", "tests/suite/petsc/rayleigh.c", "-o"]);
    compiler.arg(&library);
    compiler.args(includes.map(|folder| format!("-I{}", folder.display())));
    assert!(compiler.status().unwrap().success());
    let name = CString::new(library.to_str().unwrap()).unwrap();
    // SAFETY: the library is the one just built, and its function has this signature.
    unsafe {
        let library = libc::dlopen(name.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        std::mem::transmute::<Object, Option<Rayleigh>>(libc::dlsym(library, c"rayleigh".as_ptr()))
            .unwrap()
    }
}

#[test]
fn c_code_finds_an_eigenvalue_of_our_matrix() {
    let rayleigh = std::sync::LazyLock::new(compile);
    with_both_plans(|comm, kind| {
        let net = Bars::net(comm, kind, 6);
        let (matrix, mut bump) = (net.stiffness(), net.bump());
        let (product, mut quotient) = (Vector::from_plan(&net.plan).unwrap(), 0.0);
        let [x, y] = [&bump, &product].map(|vector| vector.as_raw().unwrap().cast());
        // SAFETY: the three objects are alive, and not otherwise in use.
        let code = unsafe { rayleigh(matrix.as_raw().unwrap().cast(), x, y, &mut quotient) };
        let eigenvalue = 4.0 - 2.0 * 3.0_f64.sqrt();
        assert_eq!(code, 0);
        assert_relative_eq!(quotient, eigenvalue, max_relative = 1e-13);
        bump.scale(eigenvalue).unwrap();
        assert!(distance(comm, &product, &bump) < 1e-14);
    });
}
