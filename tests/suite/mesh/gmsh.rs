use std::collections::BTreeSet;
use std::f64::consts::PI;

use approx::assert_relative_eq;
use halofem::mesh::{CellBlock, CellType::*, Mesh};

use super::support::*;
use crate::launch::{on_both, on_threads};

pub const SQUARES: [&str; 7] = [
    "square-41.msh",
    "square-41-binary.msh",
    "square-41-parametric.msh",
    "square-41-partitioned.msh",
    "square-22.msh",
    "square-22-binary.msh",
    "square-22-parametric.msh",
];

#[test]
fn the_reference_meshes_match_their_geometry() {
    let plate = 2.0 - PI * 0.25 * 0.25;
    let fillet = 0.3 * 0.3 * (1.0 - PI / 4.0);
    let bracket = 2.0 * 2.0 - 1.75 * 1.75 + fillet - 2.0 * PI * 0.22 * 0.22 * 0.25;
    let bore = 2.0 * PI * 0.22 * 0.25;
    on_both(&[1, 3], |comm| {
        // Node counts are DOLFINx's. Straight cells cut the corners of the holes.
        for (name, cell_type, nodes, volume, clamp, tolerance) in [
            ("bracket-tet4.msh", Tet4, 1415, bracket, bore, 1e-2),
            ("bracket-tet10.msh", Tet10, 2782, bracket, bore, 1e-3),
            ("plate-hex8.msh", Hex8, 1832, 0.3 * plate, 0.3, 3e-3),
            ("plate-tri6.msh", Tri6, 1540, plate, 1.0, 1e-5),
        ] {
            let mesh = Mesh::read(comm, reference_mesh(name)).unwrap();
            assert_eq!(
                (mesh.blocks()[0].cell_type(), mesh.global_node_count()),
                (cell_type, nodes)
            );
            assert_relative_eq!(
                measure(&mesh, mesh.blocks()),
                volume,
                max_relative = tolerance
            );
            assert_relative_eq!(
                group_measure(&mesh, "clamp"),
                clamp,
                max_relative = tolerance
            );
            assert_eq!(
                mesh.group("solid").unwrap().global_member_count(),
                mesh.global_cell_count()
            );
        }
    });
}

#[test]
fn an_entity_is_in_all_its_groups_and_counts_once() {
    on_threads(&[1, 2, 3, 7], |comm| {
        for name in SQUARES {
            let mesh = Mesh::read(comm, fixture(name)).unwrap();
            assert_relative_eq!(measure(&mesh, mesh.blocks()), 1.0, max_relative = 1e-14);
            for (group, length) in [
                ("corner", 1.0),
                ("clamp", 1.0),
                ("outline", 4.0),
                ("7", 1.0),
            ] {
                assert_relative_eq!(group_measure(&mesh, group), length, max_relative = 1e-14);
            }
            for group in ["plate", "steel, grade 2"] {
                let all: Vec<_> = (0..mesh.blocks()[0].len() as u32).collect();
                assert_eq!(mesh.group(group).unwrap().cells(0), all, "{name}");
            }
            let message = mesh.group("Clamp").unwrap_err().to_string();
            let known = r#""corner", "7", "clamp", "outline", "plate", "steel, grade 2""#;
            assert_eq!(
                message,
                format!(r#"there is no group "Clamp"; the mesh has {known}"#)
            );
        }
    });
}

/// The cells and each group's facets, by the positions of their nodes. Gmsh renumbers elements and
/// nodes for some encodings.
fn outline(mesh: &Mesh) -> Vec<BTreeSet<String>> {
    let describe = |nodes: &[u32]| {
        format!(
            "{:.12?}",
            nodes.iter().map(|&n| point(mesh, n)).collect::<Vec<_>>()
        )
    };
    let elements = |blocks: &[CellBlock]| blocks.iter().flat_map(cells).map(describe).collect();
    let groups = mesh.groups().iter().map(|group| elements(group.blocks()));
    groups.chain([elements(mesh.blocks())]).collect()
}

#[test]
fn all_encodings_give_the_same_mesh() {
    on_threads(&[1], |comm| {
        let expected = outline(&Mesh::read(comm, fixture(SQUARES[0])).unwrap());
        for name in &SQUARES[1..] {
            assert_eq!(
                outline(&Mesh::read(comm, fixture(name)).unwrap()),
                expected,
                "{name}"
            );
        }
    });
}

#[test]
fn the_habits_of_editors_and_other_writers_change_nothing() {
    on_threads(&[1], |comm| {
        for name in ["square-41.msh", "square-22.msh"] {
            let expected = outline(&Mesh::read(comm, fixture(name)).unwrap());
            let text = std::fs::read_to_string(fixture(name)).unwrap();
            for variant in [
                text.replace('\n', "\r\n"),
                text.replace('\n', " \n\n  "),
                text.replace('\n', "\r"),
                text.replace(' ', "\t"),
                text.replace("0.4999999999986942", "+4.999999999986942D-01"),
                text.replace("Nodes", "NODES"),
                text.trim_end().to_owned(),
                format!("\u{feff}{text}"),
                format!("$Comments\n$Nodes\n$EndComments\n{text}$NodeData\n1\n$EndNodeData\n"),
            ] {
                assert_eq!(
                    outline(&spread(comm, || parse(&variant)).unwrap()),
                    expected
                );
            }
        }
    });
}

#[test]
fn names_may_be_utf8_or_latin1() {
    let text = std::fs::read_to_string(fixture("square-41.msh"))
        .unwrap()
        .replace("clamp", "côté");
    let latin1: Vec<u8> = text.chars().map(|character| character as u8).collect();
    on_threads(&[1], |comm| {
        for bytes in [text.as_bytes(), &latin1] {
            assert_eq!(
                spread(comm, || parse(bytes))
                    .unwrap()
                    .group("côté")
                    .unwrap()
                    .dim(),
                1
            );
        }
    });
}

#[test]
fn big_endian_files_with_four_byte_counts_are_read() {
    let ints = |values: &[i32]| {
        values
            .iter()
            .flat_map(|x| x.to_be_bytes())
            .collect::<Vec<_>>()
    };
    let file = [
        &b"$MeshFormat\n4.1 1 4\n"[..],
        &ints(&[1]),
        b"\n$EndMeshFormat\n$Nodes\n",
        &ints(&[1, 3, 7, 9, 2, 1, 0, 3, 7, 8, 9]),
        [0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 3.0, 0.0]
            .map(f64::to_be_bytes)
            .as_flattened(),
        b"\n$EndNodes\n$Elements\n",
        &ints(&[1, 1, 5, 5, 2, 1, 2, 1, 5, 7, 8, 9]),
        b"\n$EndElements\n",
    ]
    .concat();
    on_threads(&[1], |comm| {
        let mesh = spread(comm, || parse(&file)).unwrap();
        assert_eq!(
            (mesh.node_ids(), mesh.blocks()[0].ids()),
            (&[7, 8, 9][..], &[5][..])
        );
        assert_relative_eq!(measure(&mesh, mesh.blocks()), 3.0, max_relative = 1e-14);
    });
}

#[test]
fn second_order_facets_and_edges_have_the_right_node_order() {
    on_threads(&[1, 2], |comm| {
        for name in ["brick-hex20.msh", "brick-hex27.msh"] {
            let mesh = Mesh::read(comm, fixture(name)).unwrap();
            assert_relative_eq!(measure(&mesh, mesh.blocks()), 6.0, max_relative = 1e-10);
            assert_relative_eq!(
                flux_of_position(&mesh, "skin"),
                3.0 * 6.0,
                max_relative = 1e-10
            );
            assert_relative_eq!(
                group_measure(&mesh, "edges"),
                4.0 * 6.0,
                max_relative = 1e-10
            );
        }
    });
}
