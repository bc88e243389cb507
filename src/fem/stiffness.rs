//! How stiff a body is just under a surface, by which penalties are scaled.

use nalgebra::Vector3;

use super::assembler::{compile, whole_layout};
use super::evaluate::Step;
use super::interface::Interfaces;
use super::kernel::{Job, Pass};
use super::term::{Code, Worker};
use super::{Model, Region, VectorField};
use crate::Result;
use crate::comm::Op;

impl<const D: usize> Model<D> {
    /// The largest elastic modulus over cell size, among the cells at a group's nodes: a pressure per
    /// displacement. Collective.
    ///
    /// The modulus is the mean diagonal entry of the tangent, at rest and with all parameters 0, of the
    /// traced terms that the model has so far. Without any, the result is 0.
    pub fn stiffness_at(&self, displacement: VectorField<D>, group: &str) -> Result<f64> {
        let (mesh, field) = (self.mesh(), self.names.select(displacement)?.field);
        let is_near = Region::group(group).place.node_flags(mesh)?;
        let (interfaces, whole) = Interfaces::new(self, whole_layout(self)?)?;
        let (context, terms, history) = mesh
            .comm()
            .agree(compile(self, &whole, interfaces, false))?;
        let pass = Pass {
            epoch: 0,
            parameters: &vec![0.0; self.names.parameters.len()],
            sources: &[&vec![0.0; whole.local_len()]],
            previous: history.around(Step::Trial)[0],
            updated: &[],
            paired: &[],
        };
        let (mut worker, mut stiffest, unknowns) =
            (Worker::default(), 0.0_f64, context.layouts[field].range());
        for term in terms.iter().filter(|term| term.piece.is_of_cells()) {
            let (Code::Traced(set, programs), piece) = (&term.code, &term.piece) else {
                continue;
            };
            let mut cells = piece.all();
            cells.retain(|&cell| piece.nodes(cell).iter().any(|&node| is_near[node as usize]));
            let channels = (0..set.channels.len())
                .filter(|&at| unknowns.contains(&set.channels[at].first_unknown));
            let diagonal =
                channels.flat_map(|channel| (1..=D).map(move |axis| channel * (1 + D) + axis));
            let mut take = |cell, first_point: &[f64]| {
                let entries = diagonal
                    .clone()
                    .map(|input| first_point[input * (set.channels.len() * (1 + D) + 1)]);
                let corners = &piece.nodes(cell)[..piece.cell_type.linear().node_count()];
                let position = |node: &u32| Vector3::from(mesh.coordinates()[*node as usize]);
                let distances = corners[1..]
                    .iter()
                    .map(|node| (position(node) - position(&corners[0])).norm());
                let size = distances
                    .filter(|&distance| distance > 0.0)
                    .fold(f64::MAX, f64::min);
                stiffest = stiffest.max(entries.sum::<f64>() / (D * D) as f64 / size);
            };
            worker.run(set, &programs.tangent, pass, &cells, Job::Points(&mut take));
        }
        mesh.comm().all_reduce_value(stiffest, Op::Max)
    }
}
