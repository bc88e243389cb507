//! One law on elements of one type, traced or not.

use std::sync::Arc;

use super::derivatives::Programs;
use super::history::Store;
use super::kernel::{self, Cells, Job, Pass, Program, Task};
use super::model::Law;
use super::piece::Piece;
use super::plain::{PlainCode, PlainLaw, Request, Scratch};
use super::quadrature::Rule;
use super::support::Context;
use crate::Result;
use crate::plan::{MatrixSink, VectorSink};

#[derive(Debug)]
pub(super) struct Term {
    pub piece: Piece,
    pub fields: Vec<usize>,
    pub code: Code,
    pub is_load: bool,
    /// Whether passes on the CPU leave it out.
    pub is_on_device: bool,
}

#[derive(Debug)]
pub(super) enum Code {
    Traced(Box<Cells>, Arc<Programs>),
    Plain(Box<PlainCode>),
}

/// One thread's scratch space.
#[derive(Debug, Default)]
pub(super) struct Worker {
    pub traced: kernel::Worker,
    pub plain: Scratch,
    /// For contact: some points, and one element's vector or matrix.
    pub points: Vec<u32>,
    pub element: Vec<f64>,
}

impl Term {
    /// One for each of the law's pieces.
    pub fn all_of(law: &Law, context: &Context) -> Result<Vec<Self>> {
        let (formula, programs) = (&law.formula, Arc::new(Programs::new(law)?));
        let term = |piece: Piece| {
            let rule = Rule::new(piece.cell_type, formula.quadrature(&context.names)?);
            let cells = Box::new(context.cells(formula, &piece, rule)?);
            Ok(Self {
                piece,
                fields: formula.fields().iter().map(|(field, _)| *field).collect(),
                code: Code::Traced(cells, programs.clone()),
                is_load: law.is_load,
                is_on_device: false,
            })
        };
        context
            .pieces(&formula.region.place)?
            .into_iter()
            .map(term)
            .collect()
    }

    /// One for each of a kernel's pieces, with room for its history at `history_end`.
    pub fn all_of_plain(
        law: &PlainLaw,
        context: &Context,
        history_end: &mut usize,
    ) -> Result<Vec<Self>> {
        let names = &context.names;
        let term = |piece: Piece| {
            piece.check_has(&law.fields, names)?;
            let layout = |&field: &usize| (context.layouts[field], names.fields[field].is_global());
            let row_len = law.kernel.history_len(piece.cell_type);
            let code = Code::Plain(Box::new(PlainCode {
                law: law.clone(),
                mesh: names.mesh.clone(),
                model: names.model,
                cell_arrays: names.cell_arrays.clone(),
                layouts: law.fields.iter().map(layout).collect(),
                store: Store::new(&law.name, piece.clone(), row_len, history_end),
            }));
            let fields = law.fields.clone();
            Ok(Self {
                piece,
                fields,
                code,
                is_load: false,
                is_on_device: false,
            })
        };
        context.pieces(&law.place)?.into_iter().map(term).collect()
    }

    pub fn energy(&self, worker: &mut Worker, pass: Pass<'_>, cells: &[u32]) -> f64 {
        match &self.code {
            Code::Traced(set, programs) => {
                let mut sum = 0.0;
                let mut integrate = |_, points: &[f64]| {
                    sum += points
                        .chunks_exact(2)
                        .map(|point| point[0] * point[1])
                        .sum::<f64>();
                };
                if let Some(program) = &programs.energy {
                    worker.run(set, program, pass, cells, Job::Points(&mut integrate));
                }
                sum
            }
            Code::Plain(code) => (cells.iter())
                .map(|&cell| code.compute(Request::Energy, cell, &pass, &mut worker.plain)[0])
                .sum(),
        }
    }

    /// The residual, or with a second source vector the Jacobian's product with that.
    pub fn vector(
        &self,
        worker: &mut Worker,
        pass: Pass<'_>,
        cells: &[u32],
        sink: &mut VectorSink<'_>,
    ) {
        match &self.code {
            Code::Traced(set, programs) => {
                let program = programs.vector(&pass);
                worker.run(set, program, pass, cells, Job::Vector(sink));
            }
            Code::Plain(code) => {
                let request = if pass.sources.len() > 1 {
                    Request::Product
                } else {
                    Request::Residual
                };
                for (at, &cell) in cells.iter().enumerate() {
                    sink.add(at, code.compute(request, cell, &pass, &mut worker.plain));
                }
            }
        }
    }

    pub fn matrix(
        &self,
        worker: &mut Worker,
        pass: Pass<'_>,
        cells: &[u32],
        sink: &mut MatrixSink<'_>,
    ) {
        match &self.code {
            Code::Traced(set, programs) => {
                worker.run(set, &programs.tangent, pass, cells, Job::Matrix(sink));
            }
            Code::Plain(code) => {
                for (at, &cell) in cells.iter().enumerate() {
                    sink.add(
                        at,
                        code.compute(Request::Matrix, cell, &pass, &mut worker.plain),
                    );
                }
            }
        }
    }

    /// The local indices, at node 0, of the components whose rows it adds to in the matrix. A dead
    /// load has none.
    #[cfg(feature = "petsc")]
    pub fn stiffened(&self, context: &Context) -> Vec<usize> {
        let all = self.fields.iter().flat_map(|&field| {
            let layout = context.layouts[field];
            (layout.range().start..).take(layout.components())
        });
        match &self.code {
            _ if self.piece.place.is_contact() => Vec::new(),
            Code::Traced(set, programs) if !set.uses_means => {
                let rows = set.channels.iter().zip(programs.tangent.has_rows(set));
                rows.filter_map(|(channel, has_row)| has_row.then_some(channel.first_unknown))
                    .collect()
            }
            _ => all.collect(),
        }
    }

    /// The lowest id among the elements whose energy or residual is not finite.
    pub fn lowest_bad_cell(&self, worker: &mut Worker, pass: Pass<'_>) -> Option<u64> {
        let (cells, mut bad) = (self.piece.all(), Vec::new());
        let mut note = |cell, values: &[f64]| {
            if !values.iter().all(|value| value.is_finite()) {
                bad.push(self.piece.id(cell));
            }
        };
        match &self.code {
            Code::Traced(set, programs) => {
                worker.run(
                    set,
                    &programs.residual,
                    pass,
                    &cells,
                    Job::Points(&mut note),
                );
            }
            Code::Plain(code) => {
                for (cell, request) in cells
                    .iter()
                    .flat_map(|&cell| [(cell, Request::Energy), (cell, Request::Residual)])
                {
                    note(cell, code.compute(request, cell, &pass, &mut worker.plain));
                }
            }
        }
        bad.into_iter().min()
    }
}

impl Worker {
    pub fn run(
        &mut self,
        set: &Cells,
        program: &Program,
        pass: Pass<'_>,
        cells: &[u32],
        job: Job<'_, '_>,
    ) {
        let task = Task {
            cells: set,
            program,
            pass,
        };
        self.traced.run(&task, cells, job);
    }
}
