//! Computing a batch of the element map, whose elements are a term's own or a contact's stencils.

use super::contact::{Member, Pairing};
use super::derivatives::Programs;
use super::kernel::{Job, Pass, Program};
use super::term::{Code, Term, Worker};
use crate::plan::{Batch, MatrixSink, VectorSink};

#[derive(Clone, Copy)]
pub(super) struct Sets<'a> {
    pub terms: &'a [Term],
    pub members: &'a [Member],
    pub pairings: &'a [Pairing],
    /// For energies and vectors.
    pub skips_loads: bool,
}

impl Sets<'_> {
    fn skips(&self, term: usize) -> bool {
        let term = &self.terms[term];
        term.is_on_device || (self.skips_loads && term.is_load)
    }

    pub fn energy(&self, worker: &mut Worker, pass: Pass<'_>, batch: Batch<'_>) -> f64 {
        let Member { term, stencils } = self.members[batch.set()];
        if self.skips(term) {
            return 0.0;
        }
        let Some((pairing, bucket)) = stencils else {
            return self.terms[term].energy(worker, pass, batch.elements());
        };
        let mut points = std::mem::take(&mut worker.points);
        points.clear();
        points.extend(self.pairings[pairing].points_of(bucket, batch.elements()));
        let energy = self.terms[term].energy(worker, pass, &points);
        worker.points = points;
        energy
    }

    pub fn vector(
        &self,
        worker: &mut Worker,
        pass: Pass<'_>,
        batch: Batch<'_>,
        sink: &mut VectorSink<'_>,
    ) {
        let Member { term, stencils } = self.members[batch.set()];
        if self.skips(term) {
            return;
        } else if stencils.is_none() {
            return self.terms[term].vector(worker, pass, batch.elements(), sink);
        }
        self.at_points(
            worker,
            pass,
            batch,
            |all| all.vector(&pass),
            |pairing, point, outputs, scratch| pairing.spread_force(point, outputs, scratch, sink),
        );
    }

    pub fn matrix(
        &self,
        worker: &mut Worker,
        pass: Pass<'_>,
        batch: Batch<'_>,
        sink: &mut MatrixSink<'_>,
    ) {
        let Member { term, stencils } = self.members[batch.set()];
        if self.terms[term].is_on_device {
            return;
        } else if stencils.is_none() {
            return self.terms[term].matrix(worker, pass, batch.elements(), sink);
        }
        self.at_points(
            worker,
            pass,
            batch,
            |all| &all.tangent,
            |pairing, point, outputs, scratch| {
                pairing.spread_tangent(point, outputs, scratch, sink)
            },
        );
    }

    /// Hands `spread` each contact point's place in the batch and number, and a program's outputs there.
    fn at_points(
        &self,
        worker: &mut Worker,
        pass: Pass<'_>,
        batch: Batch<'_>,
        program: impl FnOnce(&Programs) -> &Program,
        mut spread: impl FnMut(&Pairing, (usize, u32), &[f64], &mut Vec<f64>),
    ) {
        let Member { term, stencils } = self.members[batch.set()];
        let (Code::Traced(set, programs), Some((pairing, bucket))) =
            (&self.terms[term].code, stencils)
        else {
            return;
        };
        let (mut points, mut element) = (
            std::mem::take(&mut worker.points),
            std::mem::take(&mut worker.element),
        );
        let (pairing, mut at) = (&self.pairings[pairing], 0);
        points.clear();
        points.extend(pairing.points_of(bucket, batch.elements()));
        let mut take = |point, outputs: &[f64]| {
            spread(pairing, (at, point), outputs, &mut element);
            at += 1;
        };
        worker.run(
            set,
            program(programs),
            pass,
            &points,
            Job::Points(&mut take),
        );
        (worker.points, worker.element) = (points, element);
    }
}
