//! Patch tests on meshes of several cell types, tilted in space.

use approx::assert_abs_diff_eq;
use halofem::comm::Comm;
use halofem::fem::{Assembler, Model, Region};
use halofem::mesh::{CellType, MeshData};
use halofem::plan::{Plan, PlanKind};

use super::embedded::{TILTED, dot, mapped, rotate};
use crate::launch::on_threads;

/// A 3 × 2 rectangle on a lattice of 4 × 3 nodes.
const QUADS: [u32; 8] = [0, 1, 5, 4, 4, 5, 9, 8];
#[rustfmt::skip]
const TRIANGLES: [u32; 24] = [
    1, 2, 6,  1, 6, 5,  2, 3, 7,  2, 7, 6,  5, 6, 10,  5, 10, 9,  6, 7, 11,  6, 11, 10,
];

/// Layers of that lattice, with the inner nodes moved by a multiple of `shift`.
fn lattice(layers: u32, inner: &[u32], shift: [f64; 3]) -> Vec<[f64; 3]> {
    let place = |node: u32| {
        let amount = f64::from(inner.contains(&node)) * f64::from(node).sin();
        let steps = [node % 4, node / 4 % 3, node / 12];
        std::array::from_fn(|axis| f64::from(steps[axis]) + amount * shift[axis])
    };
    (0..12 * layers).map(place).collect()
}

fn with_rim(data: MeshData, node_count: u32, inner: &[u32]) -> halofem::Result<MeshData> {
    let rim: Vec<_> = (0..node_count)
        .filter(|node| !inner.contains(node))
        .collect();
    data.with_node_group("rim", &rim)
}

fn sheet() -> halofem::Result<MeshData> {
    let inner = [5, 6];
    let data = MeshData::new(lattice(1, &inner, [0.2, -0.1, 0.0]))
        .with_cells(CellType::Quad4, &QUADS)?
        .with_cells(CellType::Tri3, &TRIANGLES)?;
    with_rim(data, 12, &inner)
}

/// The sheet extruded twice, with a pyramid of tetrahedra on its wedges.
fn house() -> halofem::Result<MeshData> {
    let (inner, apex) = ([17, 18, 30], 36);
    let extrude = |faces: &[u32], corners: usize| {
        let mut cells = Vec::new();
        for face in faces.chunks(corners) {
            for first in [0, 12, 12, 24] {
                cells.extend(face.iter().map(|node| first + node));
            }
        }
        cells
    };
    let roof = TRIANGLES
        .chunks(3)
        .flat_map(|t| [24 + t[0], 24 + t[1], 24 + t[2], apex]);
    let mut nodes = lattice(3, &inner, [0.2, -0.1, 0.15]);
    nodes.push([2.0, 1.0, 3.0]);
    let data = MeshData::new(nodes)
        .with_cells(CellType::Wedge6, &extrude(&TRIANGLES, 3))?
        .with_cells(CellType::Tet4, &roof.collect::<Vec<_>>())?
        .with_cells(CellType::Hex8, &extrude(&QUADS, 4))?;
    with_rim(data, 37, &inner)
}

/// Stretching by 1.5 along the first axis changes the squared norm of the deformation gradient by
/// 1.25, and leaves the inner nodes in equilibrium.
fn patch(comm: &Comm, data: fn() -> halofem::Result<MeshData>, measure: f64, inner_nodes: usize) {
    let mesh = mapped(comm, data, |x| rotate(TILTED, x));
    let mut model = Model::<3>::new(&mesh).unwrap();
    let (u, along) = (
        model.vector_field("u"),
        halofem::expr::Vector::from(TILTED[0]),
    );
    let dim = mesh.dim() as f64;
    model
        .energy(Region::ALL, |p| {
            ((p.tangent_projector() + p.grad(u)).norm_squared() - dim).powi(2)
        })
        .unwrap();
    model
        .fix_with(u, "rim", |p| 0.5 * along.dot(p.position()) * along)
        .unwrap();
    let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
    let mut x = vec![0.0; assembler.plan().owned_len()];
    let stretch = |x| TILTED[0].map(|t| 0.5 * dot(TILTED[0], x) * t);
    assembler.interpolate(u, stretch, &mut x).unwrap();
    let state = assembler.at(&x).unwrap();
    assert_abs_diff_eq!(
        state.energy().unwrap(),
        1.25 * 1.25 * measure,
        epsilon = 1e-12
    );
    state.residual(&mut x).unwrap();
    let forces = comm.all_gather_vec(&x).unwrap();
    assert_abs_diff_eq!(
        &forces[..],
        &vec![0.0; 3 * inner_nodes][..],
        epsilon = 1e-12
    );
}

#[test]
fn triangles_and_quadrilaterals_make_one_surface() {
    on_threads(&[1, 2, 5], |comm| patch(comm, sheet, 6.0, 2));
}

#[test]
fn tetrahedra_wedges_and_hexahedra_make_one_solid() {
    on_threads(&[1, 2, 5], |comm| patch(comm, house, 12.0 + 4.0 / 3.0, 3));
}
