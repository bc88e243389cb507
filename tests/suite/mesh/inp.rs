//! Abaqus and CalculiX files that are read.

use approx::assert_relative_eq;
use halofem::Result;
use halofem::comm::Threads;
use halofem::mesh::CellType::{self, *};
use halofem::mesh::{Mesh, MeshData};
use nalgebra::Vector3;

use super::support::*;
use crate::launch::on_threads;

/// Seven lines.
pub const SQUARE: &str =
    "*Node\n1, 0, 0\n2, 1, 0\n3, 1, 1\n4, 0, 1\n*Element, type=CPS4, elset=E\n7, 1, 2, 3, 4\n";

pub fn parse_inp(contents: impl AsRef<[u8]>) -> Result<MeshData> {
    MeshData::parse("job.inp", contents.as_ref())
}

pub fn text(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

fn with_mesh(contents: impl AsRef<[u8]>, check: impl Fn(&Mesh) + Sync) {
    let data = parse_inp(contents).unwrap();
    Threads::new(1).run(|comm| check(&spread(comm, || Ok(data.clone())).unwrap()));
}

fn sorted(ids: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids
}

fn node_ids(mesh: &Mesh, group: &str) -> Vec<u64> {
    let nodes = mesh.group(group).unwrap().nodes().iter();
    sorted(nodes.map(|&node| mesh.node_ids()[node as usize]))
}

fn member_ids(mesh: &Mesh, group: &str) -> Vec<u64> {
    let blocks = mesh.group(group).unwrap().blocks().iter();
    sorted(blocks.flat_map(|block| block.ids().to_vec()))
}

fn position(mesh: &Mesh, id: u64) -> Vector3<f64> {
    let node = mesh.node_ids().iter().position(|&other| other == id);
    point(mesh, node.unwrap() as u32)
}

/// The name, dimension and size of each group.
fn groups(mesh: &Mesh) -> Vec<(&str, usize, u64)> {
    let groups = mesh.groups().iter();
    groups
        .map(|x| (x.name(), x.dim(), x.global_member_count()))
        .collect()
}

#[test]
fn an_assembly_has_its_instances_and_their_sets() {
    on_threads(&[1, 3], |comm| {
        let mesh = Mesh::read(comm, fixture("assembly.inp")).unwrap();
        assert_eq!(
            (mesh.global_node_count(), mesh.global_cell_count()),
            (28, 5)
        );
        assert_relative_eq!(measure(&mesh, mesh.blocks()), 5.0, epsilon = 1e-12);
        for (name, area) in [("Left.Skin", 10.0), ("Right arm.Skin", 10.0), ("End", 2.0)] {
            assert_relative_eq!(group_measure(&mesh, name), area, epsilon = 1e-12);
        }
        assert_relative_eq!(
            flux_of_position(&mesh, "Right arm.Skin"),
            6.0,
            epsilon = 1e-12
        );
        for (name, dim, count) in [
            ("Clamp", 0, 9),
            ("Weight", 0, 1),
            ("Spring", 1, 1),
            ("Spike", 3, 1),
            ("Left.Steel", 3, 2),
            ("_End_S4", 3, 1),
        ] {
            assert!(groups(&mesh).contains(&(name, dim, count)), "{name}");
        }
        assert!(mesh.group("Steel").is_err());
        assert!(mesh.group("Reference").unwrap().check_complete().is_err());
    });
}

#[test]
fn an_instance_is_translated_and_then_rotated() {
    with_mesh(text("assembly.inp"), |mesh| {
        // (2, 0, 1) moves to (12, 0, 1), and makes a quarter turn about x = 10, y = 1.
        assert!((position(mesh, 109) - Vector3::new(11.0, 3.0, 1.0)).norm() < 1e-12);
        assert_eq!(position(mesh, 9).as_slice(), [2.0, 0.0, 1.0]);
        assert_eq!(position(mesh, 204).as_slice(), [0.0, 0.0, 8.0]);
    });
}

#[test]
fn ids_get_offsets_only_where_they_clash() {
    with_mesh(text("assembly.inp"), |mesh| {
        assert_eq!(
            member_ids(mesh, "Clamp"),
            [1, 4, 7, 10, 101, 104, 107, 110, 201]
        );
        let cells = mesh.blocks().iter().flat_map(|block| block.ids().to_vec());
        assert_eq!(sorted(cells), [1, 2, 11, 12, 21]);
        assert_eq!(member_ids(mesh, "End"), [1024, 1124]);
    });
    let other = "*Node,nset=N\n5,2,0\n6,3,0\n8,2,1\n*Element,type=CPS3\n7,5,6,8\n";
    let parts = format!("*Part,name=A\n{SQUARE}*End Part\n*Part,name=B\n{other}*End Part");
    with_mesh(parts, |mesh| {
        assert_eq!(node_ids(mesh, "N"), [5, 6, 8]);
        let cells = mesh.blocks().iter().flat_map(|block| block.ids().to_vec());
        assert_eq!(sorted(cells), [7, 17]);
    });
}

#[test]
fn a_flat_file_may_refer_forwards_and_mix_dimensions() {
    with_mesh(text("calculix.inp"), |mesh| {
        assert_relative_eq!(measure(mesh, mesh.blocks()), 27.0, epsilon = 1e-12);
        #[rustfmt::skip]
        assert_eq!(groups(mesh), [
            ("nall", 0, 23), ("top", 0, 3), ("top:surface", 0, 4), ("under", 0, 8),
            ("beam", 1, 1), ("everything", 1, 1), ("rim", 1, 2),
            ("everything", 2, 1), ("floor", 2, 1), ("shell", 2, 1), ("top", 2, 1),
            ("everything", 3, 2), ("solids", 3, 2),
        ]);
        assert_eq!(node_ids(mesh, "rim"), [1, 2, 3, 9, 10]);
        for (name, size) in [("beam", 4.0), ("rim", 5.0), ("floor", 6.0), ("top:2d", 3.0)] {
            assert_relative_eq!(group_measure(mesh, name), size, epsilon = 1e-12);
        }
    });
}

#[test]
fn the_way_a_file_was_saved_does_not_matter() {
    let plain = text("plane.inp").replace('œ', "oe");
    let variants = [
        plain.clone().into_bytes(),
        plain.replace('\n', "\r\n").into(),
        plain.replace('\n', "\r").into(),
        plain.replace('\n', " \t\n\n** note\n\t").into(),
        plain.replace('\n', ",\n").into(),
        plain.replace("0, ", "0\t,\t").replace('=', " = ").into(),
        plain
            .replace(", TYPE", ",\n** note\n type")
            .replace("*N", "* n")
            .into(),
        plain
            .replace("2.5", "25.D-1")
            .replace("1.0", "0.1+001")
            .into(),
        plain
            .replace("1, 0.0, 0.0", "1, , 0.0, 0.0, 0., 0., 1.")
            .into(),
        format!("\u{feff}{}", plain.trim_end()).into(),
        plain.chars().map(|letter| letter as u8).collect(),
    ];
    for variant in variants {
        with_mesh(variant, |mesh| {
            assert_relative_eq!(measure(mesh, mesh.blocks()), 1.75, epsilon = 1e-12);
            #[rustfmt::skip]
            assert_eq!(groups(mesh), [
                ("Gauche", 0, 2), ("Tous les noeuds", 0, 5), ("Bas", 1, 2), ("Bord", 1, 5),
                ("Carré", 2, 1), ("Coin, droit", 2, 1), ("Tout", 2, 2),
            ]);
            assert_eq!(node_ids(mesh, "Bas"), [1, 2, 7]);
            assert_relative_eq!(flux_of_position(mesh, "Bord"), 3.5, epsilon = 1e-12);
        });
    }
}

/// Each node of an element lies at the mean of these corners, in the order of Abaqus.
#[rustfmt::skip]
fn layout(shape: CellType) -> Vec<&'static str> {
    let of_shape = match shape {
        Line2 => "1 2",
        Line3 => "1 12 2",
        Tri3 | Tri6 => "1 2 3 12 23 31",
        Quad4 | Quad8 | Quad9 => "1 2 3 4 12 23 34 41 1234",
        Tet4 | Tet10 => "1 2 3 4 12 23 31 14 24 34",
        _ => "1 2 3 4 5 6 7 8 12 23 34 41 56 67 78 85 15 26 37 48 \
              12345678 1234 5876 1562 2673 3784 4851",
    };
    of_shape.split(' ').take(shape.node_count()).collect()
}

/// One element in the shape of the reference cell.
fn reference_element(name: &str, shape: CellType) -> String {
    let mut file = "*Node\n".to_owned();
    for (corners, id) in layout(shape).into_iter().zip(1..) {
        let points = || {
            corners
                .bytes()
                .map(|c| shape.reference_nodes()[usize::from(c - b'1')])
        };
        let [x, y, z] =
            [0, 1, 2].map(|k| points().map(|x| x[k]).sum::<f64>() / corners.len() as f64);
        file += &format!("{id}, {x}, {y}, {z}\n");
    }
    let nodes: String = (1..=shape.node_count())
        .map(|id| format!(",\n{id}"))
        .collect();
    file + &format!("*Element, type={name}\n1{nodes}\n")
}

#[test]
fn element_types_count_by_shape_and_get_the_order_of_vtk() {
    for (shape, names) in [
        (Line2, "T2D2 T3D2H B21 B23 B31OS B33 DC1D2 PIPE31 SAX1 R2D2"),
        (Line3, "T2D3 T3D3 B22 B32 B32R DC1D3 SAX2"),
        (Tri3, "CPS3 CPE3H CAX3 S3 S3RS STRI3 M3D3 DC2D3 R3D3"),
        (Tri6, "CPS6M CPE6MH CAX6 S6 STRI65 DS6"),
        (Quad4, "CPS4R CPEG4 CAX4RH S4 S4R5 SFM3D4R DCAX4 COH2D4"),
        (Quad8, "CPS8 CPE8RP CGAX8 S8R5 M3D8R"),
        (Quad9, "S9R5 M3D9"),
        (Tet4, "C3D4 C3D4H DC3D4"),
        (Tet10, "C3D10 C3D10MT C3D10HS AC3D10"),
        (Wedge6, "C3D6 SC6R"),
        (Hex8, "C3D8 C3D8I c3d8rt SC8R DC3D8"),
        (Hex20, "C3D20 C3D20RH"),
        (Hex27, "C3D27 C3D27R"),
    ] {
        for name in names.split(' ') {
            with_mesh(reference_element(name, shape), |mesh| {
                let block = &mesh.blocks()[0];
                assert_eq!(block.cell_type(), shape, "{name}");
                let nodes = block.connectivity().iter();
                let points: Vec<_> = nodes.map(|&k| mesh.coordinates()[k as usize]).collect();
                assert_eq!(points, shape.reference_nodes(), "{name}");
            });
        }
    }
}

#[test]
fn face_labels_select_the_nodes_that_abaqus_lists() {
    let hexahedron = "S1=1234 S2=5876 S3=1562 S4=2673 S5=3784 S6=4851";
    for (name, shape, faces) in [
        ("C3D4", Tet4, "S1=123 S2=142 S3=243 S4=341"),
        ("C3D10", Tet10, "S1=123 S2=142 S3=243 S4=341"),
        ("C3D6", Wedge6, "S1=123 S2=465 S3=1254 S4=2365 S5=3146"),
        ("C3D8", Hex8, hexahedron),
        ("C3D20", Hex20, hexahedron),
        ("C3D27", Hex27, hexahedron),
        ("CPS6", Tri6, "S1=12 S2=23 S3=31"),
        ("CAX8", Quad8, "S1=12 S2=23 S3=34 S4=41"),
        (
            "S4R",
            Quad4,
            "E1=12 E2=23 E3=34 E4=41 SPOS=1234 SNEG=1234 EDGE=1234 =1234",
        ),
        ("S6", Tri6, "S1=123 S2=123 S3=12 S4=23 S5=31"),
        ("B32", Line3, "END1=1 END2=2"),
    ] {
        for (label, corners) in faces.split(' ').map(|face| face.split_once('=').unwrap()) {
            let is_on_face = |node: &str| node.chars().all(|corner| corners.contains(corner));
            let nodes = layout(shape).into_iter().zip(1..);
            let expected: Vec<_> = nodes.filter(|x| is_on_face(x.0)).map(|x| x.1).collect();
            let file = reference_element(name, shape) + "*Surface, name=F\n1, " + label;
            with_mesh(file, |mesh| {
                assert_eq!(node_ids(mesh, "F"), expected, "{name} {label}")
            });
        }
        if shape.dim() == 3 {
            with_mesh(
                reference_element(name, shape) + "*Surface, name=F\n,",
                |mesh| {
                    let volume = measure(mesh, mesh.blocks());
                    assert_relative_eq!(flux_of_position(mesh, "F"), 3.0 * volume, epsilon = 1e-12);
                },
            );
        }
    }
}

#[test]
fn a_face_inside_the_model_is_not_free_even_if_the_set_ends_there() {
    with_mesh(text("plane.inp") + "*Surface, name=F\n5", |mesh| {
        assert_eq!(member_ids(mesh, "F"), [151, 153, 154]);
    });
}

#[test]
fn a_beam_may_name_a_node_for_its_orientation() {
    with_mesh(
        "*Node\n1,0.\n2,3.\n3,0.,1.\n*Element,type=B31\n1,1,2,3",
        |mesh| {
            assert_eq!(mesh.global_node_count(), 2);
            assert_relative_eq!(measure(mesh, mesh.blocks()), 3.0, epsilon = 1e-12);
        },
    );
}

#[test]
fn a_set_takes_another_as_it_is_on_that_line() {
    let sets = "*Nset,nset=Early\nlate\n*Nset,nset=A\n1\n*Nset,nset=B\na\n*Nset,nset=a\n2,A\n\
                *Nset,nset=Late\n3\n*Nset,nset=LATE\n4\n*Nset,nset=None\n*System\n";
    with_mesh(SQUARE.to_owned() + sets, |mesh| {
        assert_eq!(node_ids(mesh, "A"), [1, 2]);
        assert_eq!(node_ids(mesh, "B"), [1]);
        assert_eq!(node_ids(mesh, "Early"), [3, 4]);
        assert!(node_ids(mesh, "None").is_empty());
    });
}

#[test]
fn huge_ranges_and_doubling_sets_cost_nothing() {
    let mut file = format!("{SQUARE}*Nset,nset=S0,generate\n2,{},2\n", u64::MAX);
    for k in 0..200 {
        file += &format!("*Nset,nset=S{}\nS{k},S{k}\n", k + 1);
    }
    with_mesh(file, |mesh| assert_eq!(node_ids(mesh, "S200"), [2, 4]));
}

#[test]
fn included_files_are_found_beside_the_file_that_names_them() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("My mesh")).unwrap();
    let main = "*Amplitude, input=absent.txt\n*INCLUDE,\n INPUT=\"My mesh\\mesh.inp\"\n3\n";
    let mesh = "*Node, input=nodes.txt\n*Element, type=S3\n*Include, input=My mesh/cells.txt\n\
                *Nset, nset=N\n1";
    for (name, contents) in [
        ("JOB.INP", main),
        ("My mesh/mesh.inp", mesh),
        ("My mesh/nodes.txt", "\u{feff}1,0,0\r\n2,4,0\r\n3,0,3"),
        ("My mesh/cells.txt", "1,1,2,3"),
    ] {
        std::fs::write(folder.path().join(name), contents).unwrap();
    }
    on_threads(&[1], |comm| {
        let mesh = Mesh::read(comm, folder.path().join("JOB.INP")).unwrap();
        assert_relative_eq!(measure(&mesh, mesh.blocks()), 6.0, epsilon = 1e-12);
        assert_eq!(node_ids(&mesh, "N"), [1, 3]);
    });
}

#[test]
fn the_third_node_of_meshios_cubic_beam_is_its_middle() {
    let beam = "*Node\n1, 0., 0.\n2, 2., 0.\n3, 1., 0.1\n*Element, type=B33H\n1, 1, 2, 3\n";
    for (heading, nodes) in [
        ("written by meshio v5.3.5", &[1, 2, 3][..]),
        ("A beam", &[1, 2]),
    ] {
        with_mesh(
            format!("*Heading\nVersion 6.14\n{heading}\n{beam}"),
            |mesh| {
                let cell = cells(&mesh.blocks()[0]).next().unwrap().iter();
                assert_eq!(
                    Vec::from_iter(cell.map(|&node| mesh.node_ids()[node as usize])),
                    nodes
                );
            },
        );
    }
}

#[test]
fn a_bare_node_is_the_origin_and_a_side_of_a_beam_is_the_beam() {
    let beam = "*Node\n2, 3.\n1,\n*Element, type=B31\n5, 1, 2\n";
    for side in 1..=6 {
        with_mesh(format!("{beam}*Surface, name=A\n5, S{side}"), |mesh| {
            assert_eq!(position(mesh, 1), Vector3::zeros());
            assert_eq!(groups(mesh), [("A", 1, 1)]);
            assert_eq!(node_ids(mesh, "A"), [1, 2]);
        });
    }
}

#[test]
fn loose_elements_beyond_the_cells_are_dropped_with_a_warning() {
    thread_local!(static WARNINGS: std::cell::RefCell<Vec<String>> = Default::default());
    struct Recorder;
    impl log::Log for Recorder {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            WARNINGS.with_borrow_mut(|all| all.push(record.args().to_string()));
        }
        fn flush(&self) {}
    }
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let trusses = "*Node\n5, 2, 0\n*Element, type=T2D2\n10, 1, 2\n11, 2, 5\n12, 3, 5\n";
    parse_inp(format!("{SQUARE}{trusses}")).unwrap();
    let warnings = WARNINGS.take();
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].starts_with("dropping 2 element(s) of dimension 1, first element 11:"));
}
