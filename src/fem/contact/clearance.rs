//! Whether a surface starts outside an obstacle.

use nalgebra::Vector3;

use super::shape::Shape;
use crate::Result;
use crate::error::ModelError;
use crate::expr::{LANES, Register, Scalar, Tape};
use crate::fem::{Model, Point, Region, agree_by_id};
use crate::mesh::{CellType, Mesh};

/// A gap below this share of a facet is rounding.
const TOUCHING: f64 = 1e-9;

/// A facet has its back to an obstacle if the gap falls this steeply into the facet's own body.
const BACKWARDS: f64 = 0.9;

impl<const D: usize> Model<D> {
    /// Fails if a group of facets starts deep inside an obstacle, whose signed distance is `gap`, with all
    /// unknowns and parameters 0. Collective.
    ///
    /// That is so if a corner is further inside than its facet is long, or if a facet touches the obstacle
    /// with its back. Points have neither length nor back, and pass.
    pub fn check_clearance(
        &self,
        facets: &str,
        gap: impl FnOnce(&Point<'_, D>) -> Scalar,
    ) -> Result<()> {
        let mesh = self.mesh();
        let formula = Point::trace(&self.names, Region::group(facets), |p| vec![gap(p)])?;
        let tape = Tape::compile(&formula.function, formula.input_count)?;
        let mut frame = vec![Register([0.0; LANES]); tape.frame_len()];
        tape.prepare(&mut frame, &vec![0.0; self.names.parameters.len()]);
        let mut gaps_at = |points: &[Vector3<f64>]| {
            frame[..formula.input_count].fill(Register([0.0; LANES]));
            for (lane, point) in points.iter().enumerate() {
                (0..D).for_each(|axis| frame[axis].0[lane] = point[axis]);
            }
            tape.run(pulp::Scalar::new(), &mut frame);
            frame[tape.output(0)].0
        };

        let (mut deep, mut backwards) = (Vec::new(), Vec::new());
        for corners in corners_of(mesh, facets)?.filter(|corners| corners.len() > 1) {
            let position = |&node: &u32| Vector3::from(mesh.coordinates()[node as usize]);
            let shape = Shape(corners.iter().map(position).collect());
            let (size, gaps) = (shape.size(), gaps_at(&shape.0));
            let nodes = || {
                let ids = corners.iter().map(|&node| mesh.node_ids()[node as usize]);
                ids.zip(gaps)
            };
            deep.extend(nodes().filter(|&(_, gap)| -gap > size));
            // A shell has no back.
            if mesh.dim() == D && nodes().all(|(_, gap)| gap <= TOUCHING * size) {
                let step = 0.01 * size;
                let behind = shape.centre() - step * shape.normal();
                let [here, behind, ..] = gaps_at(&[shape.centre(), behind]);
                backwards.extend(nodes().filter(|_| here - behind > BACKWARDS * step));
            }
        }
        let refuse = |nodes: Vec<(u64, f64)>, words: &dyn Fn(u64, f64) -> String| {
            let lowest = nodes.into_iter().min_by_key(|&(node, _)| node);
            let fault = lowest.map(|(node, gap)| (node, ModelError::invalid(words(node, -gap))));
            agree_by_id(mesh.comm(), fault)
        };
        refuse(deep, &|node, depth| {
            format!(
                "\"{facets}\" starts {depth:.3e} deep inside an obstacle at node {node}, which is more than its facets are long"
            )
        })?;
        refuse(backwards, &|node, _| {
            format!(
                "the body behind \"{facets}\" starts inside an obstacle at node {node}: a plane's normal must point out of the obstacle, and a distance be negative inside it"
            )
        })
    }
}

/// Of this rank's members of a group, which in a mesh of shells are cells.
fn corners_of<'a>(
    mesh: &'a Mesh,
    group: &str,
) -> Result<impl Iterator<Item = &'a [u32]> + use<'a>> {
    let group = mesh.group(group)?;
    let corners = |cell_type: CellType, nodes: &'a [u32]| &nodes[..cell_type.linear().node_count()];
    let facets = group.blocks().iter().flat_map(move |block| {
        let all = block.cells();
        all.map(move |nodes| corners(block.cell_type(), nodes))
    });
    let cells = mesh
        .blocks()
        .iter()
        .enumerate()
        .flat_map(move |(at, block)| {
            let (cell_type, nodes) = (block.cell_type(), block.connectivity());
            let start = move |cell: u32| cell as usize * cell_type.node_count();
            let members = group.cells(at).iter();
            members.map(move |&cell| corners(cell_type, &nodes[start(cell)..]))
        });
    Ok(facets.chain(cells))
}
