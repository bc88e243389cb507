//! Inputs and measurements that the mesh tests share.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use halofem::comm::{Comm, Op};
use halofem::error::MeshError;
use halofem::mesh::CellType::{self, *};
use halofem::mesh::{CellBlock, Mesh, MeshData, Partition};
use halofem::{Error, Result};
use nalgebra::Vector3;

pub const CELL_TYPES: [CellType; 13] = [
    Line2, Line3, Tri3, Tri6, Quad4, Quad8, Quad9, Tet4, Tet10, Hex8, Hex20, Hex27, Wedge6,
];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/suite/mesh/files")
        .join(name)
}

pub fn reference_mesh(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("meshes")
        .join(name)
}

pub fn parse(contents: impl AsRef<[u8]>) -> Result<MeshData> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, contents)?;
    MeshData::read(&file)
}

/// A file of version 2.2. Node k of the list is on line 5 + k, and the elements start 4 lines after
/// the last node.
pub fn msh22(nodes: &[&str], elements: &[&str]) -> String {
    let section = |name, lines: &[&str]| {
        format!(
            "${name}\n{}\n{}\n$End{name}\n",
            lines.len(),
            lines.join("\n")
        )
    };
    format!(
        "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n{}{}",
        section("Nodes", nodes),
        section("Elements", elements)
    )
}

pub fn spread(comm: &Comm, make: impl FnOnce() -> Result<MeshData>) -> Result<Mesh> {
    Mesh::distribute(comm, make, Partition::default())
}

pub fn mesh_error<T: Debug>(result: Result<T>) -> MeshError {
    match result {
        Err(Error::Mesh(error)) => error,
        other => panic!("expected a mesh error, not {other:?}"),
    }
}

pub fn sum(comm: &Comm, value: f64) -> f64 {
    comm.all_reduce_value(value, Op::Sum).unwrap()
}

/// The lists of all ranks, on every rank.
pub fn from_all_ranks(comm: &Comm, values: &[u64]) -> Vec<Vec<u64>> {
    let mut lists = vec![Vec::new(); comm.size()];
    let outgoing = (0..comm.size()).map(|rank| (rank, values.to_vec()));
    for (rank, list) in comm.sparse_exchange(outgoing).unwrap() {
        lists[rank] = list;
    }
    lists
}

pub fn cells(block: &CellBlock) -> impl Iterator<Item = &[u32]> {
    block.cells()
}

pub fn point(mesh: &Mesh, node: u32) -> Vector3<f64> {
    mesh.coordinates()[node as usize].into()
}

/// Three Gauss points a direction, collapsed onto simplices.
fn quadrature(cell_type: CellType) -> Vec<([f64; 3], f64)> {
    let gauss = [
        (-0.6_f64.sqrt(), 5.0 / 9.0),
        (0.0, 8.0 / 9.0),
        (0.6_f64.sqrt(), 5.0 / 9.0),
    ];
    let simplex_dim = match cell_type {
        Tri3 | Tri6 | Wedge6 => 2,
        Tet4 | Tet10 => 3,
        _ => 0,
    };
    (0..cell_type.dim()).fold(vec![([0.0; 3], 1.0)], |rule, axis| {
        let extend = |(xi, weight): ([f64; 3], f64)| {
            gauss.map(|(x, w)| {
                let (half, mut xi) = ((1.0 - xi.iter().sum::<f64>()) / 2.0, xi);
                xi[axis] = if axis < simplex_dim {
                    half * (x + 1.0)
                } else {
                    x
                };
                (xi, weight * w * if axis < simplex_dim { half } else { 1.0 })
            })
        };
        rule.into_iter().flat_map(extend).collect()
    })
}

/// Integrates a function of the position and the tangents over the reference cells of all ranks.
fn integrate(
    mesh: &Mesh,
    blocks: &[CellBlock],
    integrand: impl Fn(usize, Vector3<f64>, [Vector3<f64>; 3]) -> f64,
) -> f64 {
    let mut total = 0.0;
    for block in blocks {
        let cell_type = block.cell_type();
        for (xi, weight) in quadrature(cell_type) {
            let (values, gradients) = (cell_type.shape_values(xi), cell_type.shape_gradients(xi));
            for nodes in cells(block) {
                let points = || nodes.iter().map(|&node| point(mesh, node));
                let x = points().zip(&values).map(|(x, &value)| x * value).sum();
                let tangents =
                    [0, 1, 2].map(|k| points().zip(&gradients).map(|(x, g)| x * g[k]).sum());
                total += weight * integrand(cell_type.dim(), x, tangents);
            }
        }
    }
    sum(mesh.comm(), total)
}

/// Cells that fill their space count with the sign of their Jacobian.
pub fn measure(mesh: &Mesh, blocks: &[CellBlock]) -> f64 {
    integrate(mesh, blocks, |dim, _, [a, b, c]| {
        match (dim, mesh.space_dim()) {
            (0, _) => 1.0,
            (1, _) => a.norm(),
            (2, 2) => a.cross(&b).z,
            (2, _) => a.cross(&b).norm(),
            _ => a.cross(&b).dot(&c),
        }
    })
}

pub fn group_measure(mesh: &Mesh, name: &str) -> f64 {
    measure(mesh, mesh.group(name).unwrap().blocks())
}

/// The integral of x · n over a group of facets. Over a closed boundary whose normals point
/// outwards, it is the dimension times the volume.
pub fn flux_of_position(mesh: &Mesh, name: &str) -> f64 {
    integrate(
        mesh,
        mesh.group(name).unwrap().blocks(),
        |dim, x, [a, b, _]| x.dot(&a.cross(&if dim == 1 { Vector3::z() } else { b })),
    )
}
