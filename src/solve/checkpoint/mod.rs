//! Saving a solver's state in one file, and taking it up again on any number of ranks.
//!
//! docs/checkpoints.md defines the format. Files that exist must stay readable.

mod header;
mod load;
mod mesh_record;
mod model_record;
mod pages;
mod progress_record;
mod reader;
mod writer;

use std::path::Path;

use super::progress::Progress;
use super::{Solver, Step};
use crate::Result;
use crate::fem::State;
use crate::plan::Plan;
use load::Purpose;
use writer::{Bytes, Rows, Writer};

/// The contents of every page but the last.
const PAGE_BYTES: usize = 1 << 16;
const WORD_BYTES: usize = 8;

/// The kinds of records.
mod kind {
    pub const MESH: &str = "mesh";
    pub const PARAMETERS: &str = "parameters";
    pub const NEXT_PARAMETERS: &str = "next parameters";
    pub const TABLE: &str = "table";
    pub const WORK: &str = "work";
    pub const MODEL: &str = "model";
    pub const PROGRESS: &str = "progress";
}

impl Step<'_> {
    /// Writes a checkpoint of this step, from which [`Solver::resume`] goes on with the next. It
    /// replaces an earlier file whole or not at all. The path is rank 0's. Collective.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(
            path.as_ref(),
            &self.state,
            true,
            self.wanted,
            (&self.progress(), self.work),
        )
    }
}

impl Solver {
    /// Writes a checkpoint of the last state that was reached, as [`Step::save`] does. While
    /// [replaying](Self::is_replaying) it does nothing. Collective.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        if self.is_replaying() {
            return Ok(());
        }
        let (was_reached, wanted, progress, work) = (
            self.reached.is_some(),
            self.wanted.clone(),
            self.progress.clone(),
            self.work,
        );
        save(
            path.as_ref(),
            &self.state()?,
            was_reached,
            &wanted,
            (&progress, work),
        )
    }

    /// Takes up the run that saved a checkpoint, or returns `false` if there is no such file.
    /// Collective.
    ///
    /// The program then makes the same calls of [`solve`](Self::solve), [`ramp`](Self::ramp) and
    /// [`follow`](Self::follow) as that run. Those that had ended are skipped, and the one that saved
    /// goes on after the saved step. So one program serves for the first run and every restart:
    ///
    /// ```no_run
    /// # use halofem::{fem::Parameter, solve::Solver};
    /// # fn run(solver: &mut Solver, load: Parameter) -> halofem::Result<()> {
    /// solver.resume("job.checkpoint")?;
    /// solver.ramp(load, 0.0..=1.0, 100, |step| step.save("job.checkpoint"))?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// It fails as [`restore`](Self::restore) does.
    pub fn resume(&mut self, path: impl AsRef<Path>) -> Result<bool> {
        let path = path.as_ref();
        let is_there = pages::exists(self.assembler.plan().comm(), path)?;
        if is_there {
            self.load(path, Purpose::Resume)?;
        }
        Ok(is_there)
    }

    /// Takes a checkpoint's unknowns, history and parameters, as the start of any new path. The
    /// ranks, the partition and the plan need not be those that saved it. Collective.
    ///
    /// A file that is damaged, or belongs to another mesh or model, is
    /// [refused](crate::error::Refusal). After any failure the solver is as it was. While
    /// [replaying](Self::is_replaying) it does nothing.
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.load(path.as_ref(), Purpose::Restore).map(drop)
    }

    /// Like [`restore`](Self::restore), for a model on the same mesh that differs on purpose, as in
    /// the constraints of a next stage. Collective.
    ///
    /// Fields, history and parameters are matched by name. Those that the file lacks keep their
    /// values. Returns the names of those that only the file has.
    pub fn restore_into_changed_model(&mut self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        self.load(path.as_ref(), Purpose::Transfer)
    }
}

/// Collective.
fn save(
    path: &Path,
    state: &State<'_>,
    was_reached: bool,
    wanted: &[f64],
    (progress, work): (&Progress, f64),
) -> Result<()> {
    let (mesh, parameters) = state.mesh_and_parameters();
    let signs = state.signs()?;
    // The rows' messages must not meet any of the caller's.
    let comm = mesh.comm().duplicate()?;
    let mut writer = Writer::create(&comm, path)?;
    mesh_record::write(&mut writer, &mesh)?;
    let head = Bytes::default().integer(was_reached.into());
    writer.record(kind::PARAMETERS, head.named_numbers(&parameters));
    if !parameters.iter().map(|(_, value)| value).eq(wanted) {
        let values = Bytes::default().list(wanted, |bytes, &value| bytes.number(value));
        writer.record(kind::NEXT_PARAMETERS, values);
    }
    for table in state.tables() {
        let rows = Rows {
            width: table.width,
            ids: &table.ids[..table.owned],
            values: &table.values,
        };
        writer.record_with_rows(kind::TABLE, Bytes::default().text(&table.name), rows)?;
    }
    writer.record(kind::WORK, Bytes::default().number(work));
    writer.record(kind::MODEL, model_record::encode(&signs));
    writer.record(kind::PROGRESS, progress_record::encode(progress));
    writer.finish()
}
