//! Reading all of a checkpoint, and only then changing the solver.

use std::path::Path;

use super::pages::Pages;
use super::reader::Record;
use super::{kind, mesh_record, model_record, progress_record};
use crate::comm::Op;
use crate::error::{ModelError, Refusal};
use crate::fem::{Signs, Table};
use crate::mesh::Mesh;
use crate::solve::Solver;
use crate::solve::progress::Progress;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Resume,
    Restore,
    /// Into a model that may differ.
    Transfer,
}

/// A solver's own values, which those of the file replace as they come.
struct Draft {
    purpose: Purpose,
    mesh: Mesh,
    tables: Vec<Table>,
    is_filled: Vec<bool>,
    parameters: Vec<(String, f64)>,
    /// The names of what the file has and the model lacks.
    left_out: Vec<String>,
}

/// The rest of the file.
struct Run {
    was_reached: bool,
    /// The parameters for the next solve, where they are not the state's.
    wanted: Option<Vec<f64>>,
    signs: Signs,
    progress: Progress,
    work: f64,
}

impl Solver {
    /// Returns the names of what the file has and the model lacks. Collective.
    pub(super) fn load(&mut self, path: &Path, purpose: Purpose) -> Result<Vec<String>> {
        if self.is_replaying() && purpose != Purpose::Resume {
            return Ok(Vec::new());
        }
        let mesh = self.assembler.mesh().clone();
        let mut pages = Pages::open(mesh.comm(), path)?;
        let own_tables = self.state()?.tables();
        self.assembler.use_parameters(&self.wanted);
        let mut draft = Draft {
            purpose,
            mesh: mesh.clone(),
            tables: own_tables.clone(),
            is_filled: vec![false; own_tables.len()],
            parameters: self.assembler.named_parameters(),
            left_out: Vec::new(),
        };
        let run = draft.read(&mut pages)?;

        let parameters: Vec<_> = draft.parameters.iter().map(|(_, value)| *value).collect();
        let before = (
            self.accepted.clone(),
            self.reached.clone(),
            self.wanted.clone(),
        );
        self.accepted = self.assembler.restore(&draft.tables)?;
        self.trail.clear();
        self.reached = run.was_reached.then(|| parameters.clone());
        self.wanted = parameters;
        if purpose != Purpose::Transfer
            && let Err(error) = self.check_model(&run.signs, &pages)
        {
            (self.accepted, self.reached, self.wanted) = before;
            self.assembler.restore(&own_tables)?;
            return Err(error);
        }
        (self.guess, self.has_sought_mechanism) = (None, false);
        (self.work, self.effort) = (run.work, None);
        if purpose == Purpose::Resume {
            self.progress.resume(run.progress);
            self.wanted = run.wanted.unwrap_or(std::mem::take(&mut self.wanted));
        } else {
            self.progress.time = run.progress.time;
        }
        Ok(draft.left_out)
    }

    fn check_model(&mut self, saved: &Signs, pages: &Pages<'_>) -> Result<()> {
        let difference = match self.difference_from(saved) {
            Err(Error::Model(cause @ ModelError::BadCell { .. })) => {
                Some(format!("in the saved state, {cause}"))
            }
            outcome => outcome?,
        };
        difference.map_or(Ok(()), |what| Err(pages.refuse(Refusal::OtherModel(what))))
    }
}

impl Draft {
    /// Collective.
    fn read(&mut self, pages: &mut Pages<'_>) -> Result<Run> {
        pages.expect(kind::MESH, |record| mesh_record::check(record, &self.mesh))?;
        let (was_reached, count) =
            pages.expect(kind::PARAMETERS, |record| self.read_parameters(record))?;
        let (mut signs, mut progress, mut wanted, mut work) = (None, None, None, 0.0);
        while !pages.is_at_end() {
            pages.record(|record| {
                match record.kind.as_str() {
                    kind::TABLE => self.read_table(record)?,
                    kind::NEXT_PARAMETERS => {
                        wanted = Some(progress_record::decode_parameters(record, count)?)
                    }
                    kind::WORK => work = record.number()?,
                    kind::MODEL => signs = Some(model_record::decode(record)?),
                    kind::PROGRESS => progress = Some(progress_record::decode(record, count)?),
                    _ => record.skip_unknown()?,
                }
                Ok(())
            })?;
        }
        let run = Run {
            was_reached,
            wanted,
            work,
            signs: signs.ok_or_else(|| pages.lacks(kind::MODEL))?,
            progress: progress.ok_or_else(|| pages.lacks(kind::PROGRESS))?,
        };
        let unfilled = self.is_filled.iter().position(|is_filled| !is_filled);
        if let Some(index) = unfilled.filter(|_| self.purpose != Purpose::Transfer) {
            let what = format!("it has no {}", self.tables[index].name);
            return Err(pages.refuse(Refusal::OtherModel(what)));
        }
        Ok(run)
    }

    /// Returns whether the state was solved for them, and how many the file has.
    fn read_parameters(&mut self, record: &mut Record<'_, '_>) -> Result<(bool, usize)> {
        let (was_reached, mut saved) = (record.integer()? == 1, record.named_numbers()?);
        if !saved.iter().all(|(_, value)| value.is_finite()) {
            return Err(record.malformed("has a value that is not finite"));
        }
        let names =
            |list: &[(String, f64)]| Vec::from_iter(list.iter().map(|(name, _)| name.clone()));
        let (count, is_in_order) = (saved.len(), names(&saved) == names(&self.parameters));
        for index in 0..self.parameters.len() {
            let name = &self.parameters[index].0;
            match saved.iter().position(|(other, _)| other == name) {
                Some(found) => self.parameters[index] = saved.remove(found),
                None => self.differ(record, format!("it has no parameter \"{name}\""))?,
            }
        }
        for (name, _) in saved {
            self.leave_out(record, format!("parameter \"{name}\""))?;
        }
        // Load paths know parameters by their positions.
        if self.purpose == Purpose::Resume && !is_in_order {
            self.differ(
                record,
                "its parameters were declared in another order".into(),
            )?;
        }
        Ok((was_reached, count))
    }

    fn read_table(&mut self, record: &mut Record<'_, '_>) -> Result<()> {
        let (name, [width, count]) = (record.text()?, record.shape()?);
        let is_wanted = |&index: &usize| self.tables[index].name == name && !self.is_filled[index];
        let Some(index) = (0..self.tables.len()).find(is_wanted) else {
            self.leave_out(record, name)?;
            return record.skip();
        };
        self.is_filled[index] = true;
        let table = &mut self.tables[index];
        if width != table.width as u64 {
            let own = table.width;
            let what =
                format!("its {name} has rows of {width} numbers, but this model's have {own}");
            return Err(record.refuse(Refusal::OtherModel(what)));
        }
        let own = self
            .mesh
            .comm()
            .all_reduce_value(table.owned as u64, Op::Sum)?;
        match record.rows(table.width, &table.ids, &mut table.values)? {
            Some(id) => self.differ(record, format!("its {name} has no row for id {id}")),
            None if own != count => self.differ(
                record,
                format!("its {name} has {count} rows, but this model's has {own}"),
            ),
            None => Ok(()),
        }
    }

    fn leave_out(&mut self, record: &Record<'_, '_>, name: String) -> Result<()> {
        self.differ(record, format!("this model has no {name}"))?;
        self.left_out.push(name);
        Ok(())
    }

    /// Fails unless the model is allowed to differ.
    fn differ(&self, record: &Record<'_, '_>, what: String) -> Result<()> {
        match self.purpose {
            Purpose::Transfer => Ok(()),
            _ => Err(record.refuse(Refusal::OtherModel(what))),
        }
    }
}
