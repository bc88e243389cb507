//! Solves with contact and with cracks, against closed forms.

mod beam;
mod combined;
mod edges;
mod faults;
mod friction;
mod hertz;
mod newton;
mod rejection;
mod seal;
pub mod surfaces;

use halofem::comm::Comm;
use halofem::expr::Scalar;
use halofem::fem::{Model, Parameter, Region};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::PlanKind;

use crate::launch::{on_mpi, quick_or_full};
use crate::plan::PLANS;

/// On one and three ranks with a plan each, or in full on all of 1, 2 and 3 with both.
fn in_parallel(body: impl Fn(&Comm, PlanKind) -> halofem::Result<()>) {
    on_mpi(quick_or_full(&[1, 3], &[1, 2, 3]), |comm| {
        for &plan in quick_or_full(&PLANS[usize::from(comm.size() == 1)..][..1], &PLANS) {
            body(comm, plan).unwrap();
        }
    });
}

/// The same, but only on two ranks with one plan unless in full.
fn sparingly(body: impl Fn(&Comm, PlanKind) -> halofem::Result<()>) {
    on_mpi(quick_or_full(&[2], &[1, 2, 3]), |comm| {
        for &plan in quick_or_full(&PLANS[..1], &PLANS) {
            body(comm, plan).unwrap();
        }
    });
}

fn evenly(from: f64, to: f64, cells: usize) -> Vec<f64> {
    (0..=cells)
        .map(|at| from + (to - from) * at as f64 / cells as f64)
        .collect()
}

/// From 0: cells of one size up to `fine`, and then cells that grow by `growth` to reach about 40.
fn graded(size: f64, fine: f64, growth: f64) -> Vec<f64> {
    let (mut lines, mut step) = (evenly(0.0, fine, (fine / size).round() as usize), size);
    while lines[lines.len() - 1] < 40.0 {
        step *= growth;
        lines.push(lines[lines.len() - 1] + step);
    }
    lines
}

fn mirrored(lines: &[f64]) -> Vec<f64> {
    lines.iter().rev().map(|x| 0.0 - x).collect()
}

/// Named boxes of quadrilaterals or hexahedra, from their grid lines along each axis. Their sides are
/// groups such as "lower ymax".
fn boxes<const D: usize>(all: &[(&str, [Vec<f64>; D])]) -> halofem::Result<MeshData> {
    boxes_of([CellType::Quad4, CellType::Hex8][D - 2], all)
}

/// The same of any linear cells.
fn boxes_of<const D: usize>(
    cell_type: CellType,
    all: &[(&str, [Vec<f64>; D])],
) -> halofem::Result<MeshData> {
    let bodies = all.iter().map(|(name, lines)| {
        let divisions = lines.each_ref().map(|lines| lines.len() - 1);
        let grid = MeshData::grid(cell_type, &divisions, &divisions.map(|count| count as f64))?;
        let place = |node: [f64; 3]| {
            [0, 1, 2].map(|axis| {
                lines
                    .get(axis)
                    .map_or(0.0, |x| x[node[axis].round() as usize])
            })
        };
        Ok((name, grid.map_coordinates(place)))
    });
    MeshData::join(bodies.collect::<halofem::Result<Vec<_>>>()?)
}

/// In stripes of this width along x, which cut through any contact zone.
fn in_stripes(
    comm: &Comm,
    data: impl FnOnce() -> halofem::Result<MeshData>,
    width: f64,
) -> halofem::Result<Mesh> {
    let rank =
        |[x, y, _]: [f64; 3]| ((x.abs() / width) as usize + usize::from(y > 0.0)) % comm.size();
    Mesh::distribute(comm, data, Partition::by_centre(rank))
}

/// Each node's position and value on all ranks, for this rank's nodes of a group.
fn gathered(
    mesh: &Mesh,
    group: &str,
    value: impl Fn(usize) -> f64,
) -> halofem::Result<Vec<([f64; 3], f64)>> {
    let nodes = mesh.group(group)?.nodes().iter().map(|&node| node as usize);
    let own = nodes
        .filter(|&node| node < mesh.owned_node_count())
        .flat_map(|node| {
            let [x, y, z] = mesh.coordinates()[node];
            [x, y, z, value(node)]
        });
    let all = mesh.comm().all_gather_vec(&Vec::from_iter(own))?;
    Ok(all
        .chunks(4)
        .map(|row| ([row[0], row[1], row[2]], row[3]))
        .collect())
}

/// A parameter that rejects a step after it has converged, if it is positive: a history's update is then
/// not finite.
fn add_veto<const D: usize>(model: &mut Model<D>) -> halofem::Result<Parameter> {
    let veto = model.parameter("veto");
    let guard = model.history("guard", Region::GLOBAL, |_| Scalar::from(0.0))?;
    model.update(guard, |p| (-p.parameter(veto)).sqrt())?;
    Ok(veto)
}
