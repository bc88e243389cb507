//! A state as a file for ParaView.

use std::path::Path;

use super::add_weighted;
use crate::Result;
use crate::fem::evaluate::Step;
use crate::fem::formula::Formula;
use crate::fem::model::Output;
use crate::fem::{Assembler, State};
use crate::mesh::{Series, Vtu};

impl State<'_> {
    /// Writes the mesh, every field, every [output](crate::fem::Model::output) and each cell's rank to
    /// a `.vtu` or `.pvtu` file, which appears whole or not at all. Collective.
    pub fn write_vtu(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.with_vtu(|file| file.write(path))
    }

    /// Adds what [`write_vtu`](Self::write_vtu) writes to a series, as its frame at `time`. Collective.
    pub fn write_frame(&self, series: &mut Series, time: f64) -> Result<()> {
        self.with_vtu(|frame| series.add(time, frame))
    }

    /// Hands `write` the mesh with every field and output. Collective.
    fn with_vtu(&self, write: impl FnOnce(Vtu) -> Result<()>) -> Result<()> {
        let assembler = &mut **self.assembler.borrow_mut();
        let (outputs, mut arrays) = (assembler.outputs.clone(), Vec::new());
        for same in outputs.chunk_by(Output::shares_array_with) {
            let formulas: Vec<_> = same.iter().map(|output| &output.formula).collect();
            let values = match same[0].is_nodal {
                true => assembler.at_nodes(self.step, &formulas)?,
                false => assembler.cell_means(self.step, &formulas)?,
            };
            arrays.push((&same[0], values));
        }
        let (context, mut file) = (&assembler.context, assembler.mesh().vtu());
        for (field, layout) in context.names.fields.iter().zip(&context.layouts) {
            if !field.is_global() {
                file = file.point_data(
                    &field.name,
                    field.components,
                    &assembler.unknowns[layout.range()],
                );
            }
        }
        for (output, values) in &arrays {
            file = match output.is_nodal {
                true => file.point_data(&output.name, output.formula.width(), values),
                false => file.cell_data(&output.name, output.formula.width(), values),
            };
        }
        write(file)
    }
}

impl Assembler {
    /// For this rank's cells, block after block. Collective.
    fn cell_means(&mut self, step: Step, formulas: &[&Formula]) -> Result<Vec<f64>> {
        let cell_count: usize = self.mesh().blocks().iter().map(|block| block.len()).sum();
        let width = formulas[0].width();
        let mut means = vec![0.0; cell_count * width];
        self.for_each_piece(step, formulas, |sampler| {
            let piece = sampler.piece;
            sampler.at_own_points(&piece.all(), |cell, points| {
                let means = &mut means[piece.position_in_mesh(cell) * width..][..width];
                means.fill(0.0);
                add_weighted(points, means);
                let volume: f64 = points.iter().skip(width).step_by(width + 1).sum();
                means.iter_mut().for_each(|mean| *mean /= volume);
            })
        })?;
        Ok(means)
    }
}
