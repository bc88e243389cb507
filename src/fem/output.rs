//! A state as a file for ParaView.

use std::path::Path;

use super::kernel::{Job, Program, Task};
use super::model::Formula;
use super::term::Support;
use super::{Assembler, State};
use crate::Result;
use crate::mesh::{Series, Vtu};

impl State<'_> {
    /// Adds what [`write_vtu`](Self::write_vtu) writes to a series, as its frame at `time`. Collective.
    pub fn write_frame(&self, series: &mut Series, time: f64) -> Result<()> {
        let mut assembler = self.assembler.borrow_mut();
        assembler.with_vtu(|frame| series.add(time, frame))
    }
}

impl Assembler {
    /// Collective.
    pub(super) fn write_vtu(&mut self, path: &Path) -> Result<()> {
        self.with_vtu(|file| file.write(path))
    }

    /// Hands `write` the mesh with every field and output. Collective.
    fn with_vtu(&mut self, write: impl FnOnce(Vtu) -> Result<()>) -> Result<()> {
        let mesh = self.mesh.clone();
        let cell_count: usize = mesh.blocks().iter().map(|block| block.len()).sum();
        let mut arrays: Vec<(String, usize, Vec<f64>)> = Vec::new();
        for (name, formula) in self.outputs.clone() {
            let width = formula.function.output_count();
            let index = arrays
                .iter()
                .position(|array| (&array.0, array.1) == (&name, width))
                .unwrap_or_else(|| {
                    arrays.push((name, width, vec![0.0; cell_count * width]));
                    arrays.len() - 1
                });
            self.set_cell_means(&formula, &mut arrays[index].2)?;
        }
        let Self {
            names,
            whole,
            unknowns,
            ..
        } = &*self;
        let mut file = mesh.vtu();
        for (field, layout) in names.fields.iter().zip(whole.layout().fields()) {
            file = file.point_data(&field.name, layout.components(), &unknowns[layout.range()]);
        }
        for (name, width, values) in &arrays {
            file = file.cell_data(name, *width, values);
        }
        write(file)
    }

    /// `means` covers this rank's cells, block after block.
    fn set_cell_means(&mut self, formula: &Formula, means: &mut [f64]) -> Result<()> {
        let epoch = self.begin_pass();
        let Self {
            mesh,
            names,
            whole,
            workers,
            parameters,
            unknowns,
            ..
        } = self;
        let program = Program::new(&formula.function, names.input_count())?;
        let (width, mut first) = (program.output_count(), 0);
        for support in Support::of(formula, mesh, names, whole.layout().fields())? {
            let task = Task {
                key: (epoch, support.block),
                cells: &support.cells,
                program: &program,
                parameters,
                sources: &[unknowns],
            };
            let mut take = |cell, integrals: &[f64]| {
                let means = &mut means[(first + support.position(cell)) * width..][..width];
                means
                    .iter_mut()
                    .zip(integrals)
                    .for_each(|(mean, integral)| *mean = integral / integrals[width]);
            };
            workers[0].run(task, &support.all(), Job::Integrals(&mut take));
            first += mesh.blocks()[support.block].len();
        }
        Ok(())
    }
}
