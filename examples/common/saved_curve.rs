//! A checkpoint holds one state, so the curve that led to it is kept beside it, in `CHECKPOINT.json`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use halofem::Result;
use halofem::comm::Comm;

use super::with_file;

/// Replaces the file whole or not at all. Collective.
pub fn write(world: &Comm, checkpoint: &Path, curve: &[[f64; 2]]) -> Result<()> {
    let [path, draft] = ["json", "json.new"].map(|end| checkpoint.with_added_extension(end));
    with_file(world, &path, || {
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(curve)?)?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    })
}

/// Returns at least the start and one step, on all ranks. Collective.
pub fn read(world: &Comm, checkpoint: &Path) -> Result<Vec<[f64; 2]>> {
    let (path, mut curve) = (checkpoint.with_added_extension("json"), Vec::new());
    with_file(world, &path, || {
        curve = serde_json::from_slice::<Vec<[f64; 2]>>(&fs::read(&path)?)?;
        match curve.len() {
            0 | 1 => Err(io::Error::other("the curve has no steps")),
            _ => Ok(()),
        }
    })?;
    let numbers = world.all_gather_vec(curve.as_flattened())?;
    Ok(numbers.as_chunks().0.to_vec())
}
