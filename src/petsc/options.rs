//! PETSc's options database. Our own defaults enter it only for the length of one call.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use super::errors::check;
use super::ffi;
use super::session::check_running;
use super::team::Team;
use crate::Result;
use crate::error::PetscError;

/// Options that nothing reads until PETSc ends.
const READ_AT_THE_END: [&str; 13] = [
    "citations",
    "get_total_flops",
    "log_",
    "malloc_",
    "memory_view",
    "mpidump",
    "nox",
    "objects_dump",
    "options_view",
    "options_left",
    "saw_options",
    "x_virtual",
    "mpi_linear_solver_server",
];

/// Sets a PETSc option, such as `set_option("-pc_type", "gamg")`, for solvers made from now on.
///
/// A switch takes the empty value. This replaces what the command line gave; for a value that the
/// command line may override, see [`Runtime::petsc_option`](crate::Runtime::petsc_option).
/// It sends no message, but all ranks of a solver must set the same options.
pub fn set_option(name: &str, value: &str) -> Result<()> {
    check_running()?;
    let (name, value) = (checked_name(name)?, c_string("option value", value)?);
    // SAFETY: PETSc is running, and copies both strings.
    check(unsafe { ffi::PetscOptionsSetValue(null_mut(), name.as_ptr(), value.as_ptr()) })
}

/// Removes a PETSc option if it is set. Every rank must remove the same options.
pub fn clear_option(name: &str) -> Result<()> {
    check_running()?;
    let name = checked_name(name)?;
    // SAFETY: PETSc is running, and the name is a C string.
    check(unsafe { ffi::PetscOptionsClearValue(null_mut(), name.as_ptr()) })
}

/// Sends what PETSc's monitors and views print to standard error, for a program whose standard
/// output is data. It is refused once a vector or a matrix has been made, since PETSc would close
/// standard output with any viewer that it has opened on it. So call it before your own PETSc prints, too.
pub fn print_to_stderr() -> Result<()> {
    check_running()?;
    // SAFETY: PETSc is running, on this thread alone.
    if unsafe { ffi::PETSC_STDOUT != ffi::PETSC_STDERR } && Team::has_been_made() {
        let why = "it must come before the first vector, matrix or solver";
        return Err(PetscError::invalid("call of `print_to_stderr`", why));
    }
    // SAFETY: PETSc is running, on this thread alone, and lets its callers set this variable.
    unsafe { ffi::PETSC_STDOUT = ffi::PETSC_STDERR };
    Ok(())
}

pub(super) fn c_string(what: &str, text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| PetscError::invalid(what, "it holds a zero byte"))
}

fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && !text.contains(char::is_whitespace)
}

pub(super) fn checked_name(name: &str) -> Result<CString> {
    if !name.strip_prefix('-').is_some_and(is_word) {
        let why = format!("{name:?} is not a hyphen and one word, like \"-pc_type\"");
        return Err(PetscError::invalid("option name", why));
    }
    c_string("option name", name)
}

pub(super) fn checked_prefix(prefix: &str) -> Result<CString> {
    if !prefix.is_empty() && !is_word(prefix) {
        let why = format!("{prefix:?} is not one word without a leading hyphen, like \"heat_\"");
        return Err(PetscError::invalid("options prefix", why));
    }
    c_string("options prefix", prefix)
}

/// The prefix as PETSc wants it: null for none.
pub(super) fn prefix_pointer(prefix: &CStr) -> *const std::ffi::c_char {
    if prefix.is_empty() {
        null()
    } else {
        prefix.as_ptr()
    }
}

/// An option's value, which is empty for a bare switch. This counts as using the option.
pub(super) fn find(prefix: &CStr, name: &CStr) -> Result<Option<String>> {
    check_running()?;
    let (prefix, mut value, mut found) = (prefix_pointer(prefix), null(), ffi::FALSE);
    // SAFETY: PETSc is running, and writes a C string or null.
    unsafe {
        check(ffi::PetscOptionsFindPair(
            null_mut(),
            prefix,
            name.as_ptr(),
            &mut value,
            &mut found,
        ))?;
        Ok((found != ffi::FALSE).then(|| ffi::text(value).unwrap_or_default()))
    }
}

/// Whether any option's name goes on with `stem` after the prefix. This uses none.
pub(super) fn has_family(prefix: &CStr, stem: &str) -> Result<bool> {
    check_running()?;
    let (mut list, place) = (null_mut(), c"halofem".as_ptr());
    // SAFETY: PETSc is running, and writes a C string that is ours to free.
    let all = unsafe {
        check(ffi::PetscOptionsGetAll(null_mut(), &mut list))?;
        let all = ffi::text(list).unwrap_or_default();
        check(ffi::PetscFreeA(1, 0, place, place, (&raw mut list).cast()))?;
        all.to_lowercase()
    };
    let start = format!("-{}{stem}", prefix.to_string_lossy()).to_lowercase();
    Ok(all.split_whitespace().any(|word| word.starts_with(&start)))
}

/// Runs `job` with an option set, unless it has a value already. This is for the settings that
/// PETSc has no function for, or forgets whenever it makes new factors.
pub(super) fn with_default<T>(
    prefix: &CStr,
    name: &str,
    value: &str,
    job: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let name = format!("-{}{name}", prefix.to_string_lossy());
    if find(c"", &checked_name(&name)?)?.is_some() {
        return job();
    }
    set_option(&name, value)?;
    let result = job();
    clear_option(&name).and(result)
}

/// Sets those of the options that have no value yet. Of two with one name, the later counts.
pub(super) fn fill_gaps(options: &[(String, String)]) -> Result<()> {
    for (name, value) in options.iter().rev() {
        if find(c"", &checked_name(name)?)?.is_none() {
            set_option(name, value)?;
        }
    }
    Ok(())
}

/// Whether the options say what PETSc is to do on an error.
pub(super) fn choose_error_handler() -> Result<bool> {
    let names = [
        c"-on_error_abort",
        c"-on_error_mpiabort",
        c"-on_error_attach_debugger",
    ];
    names
        .into_iter()
        .try_fold(false, |any, name| Ok(any | find(c"", name)?.is_some()))
}

/// Lists the options that nothing has read, and stops PETSc from doing so: old versions are silent,
/// and new ones write to standard output. With `-options_left`, the list is left to PETSc.
pub(super) fn take_unused() -> Result<Vec<String>> {
    if find(c"", c"-options_left")?.is_some() {
        return Ok(Vec::new());
    }
    let (mut count, mut names, mut values) = (0, null_mut(), null_mut());
    // SAFETY: PETSc is running, and lends `count` C strings until they are restored.
    let unused: Vec<_> = unsafe {
        check(ffi::PetscOptionsLeftGet(
            null_mut(),
            &mut count,
            &mut names,
            &mut values,
        ))?;
        let unused = (0..count as usize)
            .filter_map(|i| ffi::text(*names.add(i)))
            .collect();
        check(ffi::PetscOptionsLeftRestore(
            null_mut(),
            &mut count,
            &mut names,
            &mut values,
        ))?;
        unused
    };
    set_option("-options_left", "false")?;
    let is_unused = |name: &&String| !READ_AT_THE_END.iter().any(|start| name.starts_with(start));
    Ok(unused
        .iter()
        .filter(is_unused)
        .map(|name| format!("-{name}"))
        .collect())
}
