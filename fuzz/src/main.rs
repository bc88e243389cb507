//! Reads each input as a mesh file, and distributes what is accepted.
//!
//! `HALOFEM_FUZZ_FILE` is the path that the inputs pretend to have. Its extension chooses the
//! reader, and its folder holds the files that they may include.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use halofem::Error;
use halofem::comm::Comm;
use halofem::error::MeshError;
use halofem::mesh::{Mesh, MeshData, Partition};
use libfuzzer_sys::{Corpus, fuzz_target};

static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = std::env::var_os("HALOFEM_FUZZ_FILE");
    path.expect("start this through scripts/fuzz").into()
});

fn may_leave_folder(bytes: &[u8]) -> bool {
    match PATH.extension().and_then(|extension| extension.to_str()) {
        Some("msh") => false,
        // XML needs its slashes, and names other files only in this attribute.
        Some("vtu") => bytes.windows(6).any(|word| word == b"Source"),
        _ => bytes.contains(&b'/') || bytes.contains(&b'\\'),
    }
}

fuzz_target!(|bytes: &[u8]| -> Corpus {
    if may_leave_folder(bytes) {
        return Corpus::Reject;
    }
    match MeshData::parse(&*PATH, bytes) {
        Ok(data) => match Mesh::distribute(&Comm::serial(), || Ok(data), Partition::default()) {
            // Some tangles show only in distribution.
            Ok(_) | Err(Error::Mesh(MeshError::Tangled { .. })) => {}
            Err(error) => panic!("it was read, but not distributed: {error}"),
        },
        Err(Error::Mesh(error @ MeshError::InFile { .. })) => drop(error.to_string()),
        Err(other) => panic!("this error names no file: {other}"),
    }
    Corpus::Keep
});
