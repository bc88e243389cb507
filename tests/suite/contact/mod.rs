//! Solves with contact and with cracks, against closed forms.

mod beam;
mod friction;
mod hertz;
mod surfaces;

use halofem::comm::Comm;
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

/// Named boxes with nodes of their own, from their grid lines along each axis. Their sides are
/// groups such as "lower ymax".
fn boxes<const D: usize>(all: &[(&str, [Vec<f64>; D])]) -> halofem::Result<MeshData> {
    let (cell_type, facet_type) = [
        (CellType::Quad4, CellType::Line2),
        (CellType::Hex8, CellType::Quad4),
    ][D - 2];
    let (mut positions, mut cells, mut groups, mut sides) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (name, lines) in all {
        let counts = [0, 1, 2].map(|axis| lines.get(axis).map_or(1, Vec::len));
        let triples =
            |[x, y, z]: [usize; 3]| (0..x * y * z).map(move |at| [at % x, at / x % y, at / x / y]);
        let (first_node, first_cell) = (positions.len(), cells.len() / cell_type.node_count());
        positions.extend(
            triples(counts)
                .map(|at| [0, 1, 2].map(|axis| lines.get(axis).map_or(0.0, |x| x[at[axis]]))),
        );
        for at in triples(counts.map(|count| (count - 1).max(1))) {
            let node = |xi: &[f64; 3]| {
                let [i, j, k] = [0, 1, 2].map(|axis| at[axis] + usize::from(xi[axis] > 0.0));
                (first_node + i + counts[0] * (j + counts[1] * k)) as u32
            };
            cells.extend(cell_type.reference_nodes().iter().map(node));
            for (axis, (end, sign)) in
                (0..D).flat_map(|axis| [(axis, ("min", -1.0)), (axis, ("max", 1.0))])
            {
                if at[axis] == if sign < 0.0 { 0 } else { counts[axis] - 2 } {
                    let corner = |flat: &[f64; 3]| {
                        let mut xi = [0.0; 3];
                        (xi[(axis + 1) % D], xi[(axis + 2) % D]) = (flat[0], flat[1]);
                        xi[axis] = sign;
                        node(&xi)
                    };
                    let nodes: Vec<_> = facet_type.reference_nodes().iter().map(corner).collect();
                    sides.push((format!("{name} {}{end}", ["x", "y", "z"][axis]), nodes));
                }
            }
        }
        groups.push((name, first_cell..cells.len() / cell_type.node_count()));
    }
    let mut data = MeshData::new(positions).with_cells(cell_type, &cells)?;
    for (name, cells) in groups {
        data = data.with_cell_group(name, cells)?;
    }
    sides.iter().try_fold(data, |data, (name, nodes)| {
        data.with_facet_group(name, facet_type, nodes)
    })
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
