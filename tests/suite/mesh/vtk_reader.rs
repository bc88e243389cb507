//! Sound `.vtu` files. VTK and meshio wrote the fixtures, through `files/make_vtu.py`.

use approx::assert_relative_eq;
use halofem::mesh::{DataArray, Mesh, MeshData};

use super::support::*;
use crate::launch::on_threads;

pub const PLATES: [&str; 9] = [
    "plate-ascii.vtu",
    "plate-inline.vtu",
    "plate-inline-zlib-big.vtu",
    "plate-raw-big.vtu",
    "plate-raw-zlib.vtu",
    "plate-base64.vtu",
    "plate-base64-zlib.vtu",
    "plate-meshio.vtu",
    "plate-meshio-zlib.vtu",
];

pub fn text(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

/// Replaces what must be there.
pub fn edit(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old} is not in {text}");
    text.replace(old, new)
}

pub fn read(contents: impl AsRef<[u8]>) -> halofem::Result<MeshData> {
    MeshData::parse("mesh.vtu", contents.as_ref())
}

pub fn names(arrays: &[DataArray]) -> Vec<&str> {
    arrays.iter().map(DataArray::name).collect()
}

pub fn array(kind: &str, name: &str, values: &str) -> String {
    format!(r#"<DataArray type="{kind}" Name="{name}" format="ascii">{values}</DataArray>"#)
}

/// The sorted ids of the nodes and of the cells.
pub fn ids(data: &MeshData) -> [Vec<u64>; 2] {
    let ids = std::sync::OnceLock::new();
    on_threads(&[1], |comm| {
        let mesh = spread(comm, || Ok(data.clone())).unwrap();
        let cells = mesh.blocks().iter().flat_map(|block| block.ids().to_vec());
        let mut lists = [mesh.node_ids().to_vec(), cells.collect()];
        lists.iter_mut().for_each(|ids| ids.sort_unstable());
        ids.get_or_init(|| lists);
    });
    ids.into_inner().unwrap()
}

pub fn check_plate(data: &MeshData) {
    on_threads(&[1, 2], |comm| {
        let mesh = spread(comm, || Ok(data.clone())).unwrap();
        assert_eq!((mesh.global_node_count(), mesh.global_cell_count()), (6, 3));
        assert_relative_eq!(measure(&mesh, mesh.blocks()), 2.0, epsilon = 1e-14);
        let mut groups: Vec<_> = (mesh.groups().iter())
            .map(|group| (group.name(), group.dim(), group.global_member_count()))
            .collect();
        groups.sort_unstable();
        let expected = [
            ("1", 2, 1),
            ("2", 2, 2),
            ("7", 1, 1),
            ("8", 1, 1),
            ("9", 0, 1),
        ];
        assert_eq!(groups, expected);
        assert_relative_eq!(flux_of_position(&mesh, "8"), 2.0, epsilon = 1e-14);
    });
    let mut temperatures = data.point_data()[0].values().to_vec();
    temperatures.sort_by(f64::total_cmp);
    assert_eq!(temperatures, [0.5, 1.5, 2.5, 10.5, 11.5, 12.5]);
    assert_eq!(data.cell_data()[0].values(), [1.0, 2.0, 2.0]);
    assert_eq!((data.point_data().len(), data.cell_data().len()), (1, 1));
}

#[test]
fn every_encoding_gives_the_same_plate() {
    for name in PLATES {
        let data = MeshData::read(fixture(name)).unwrap();
        check_plate(&data);
        assert_eq!(
            data.point_data()[0].values(),
            [0.5, 1.5, 2.5, 10.5, 11.5, 12.5]
        );
        assert_eq!(
            ids(&data),
            [vec![0, 1, 2, 3, 4, 5], vec![1, 3, 4]],
            "{name}"
        );
    }
}

#[test]
fn base64_may_be_wrapped_and_its_header_encoded_apart() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let together = BASE64_STANDARD.encode([6, 0, 0, 0, 3, 9, 1, 5, 5, 3]);
    let apart = [&[6, 0, 0, 0][..], &[3, 9, 1, 5, 5, 3]].map(|run| BASE64_STANDARD.encode(run));
    let wrapped = format!("{}\r\n\t{}", &together[..5], &together[5..]);
    for types in [apart.concat(), apart.join("\n"), wrapped] {
        check_plate(&read(edit(&text("plate-inline.vtu"), &together, &types)).unwrap());
    }
}

#[test]
fn every_type_of_number_keeps_its_extremes() {
    for file in ["numbers-ascii.vtu", "numbers-little.vtu", "numbers-big.vtu"] {
        let data = MeshData::read(fixture(file)).unwrap();
        let [integers @ .., single, double] = data.point_data() else {
            panic!("{file} has no data");
        };
        let expected = [8, 16, 32, 64].map(|bits| {
            let half = 2.0_f64.powi(bits - 1);
            [[-half, half - 1.0], [1.0, 2.0 * half - 1.0]]
        });
        let found: Vec<_> = integers.iter().map(DataArray::values).collect();
        assert_eq!(found, expected.as_flattened(), "{file}");
        assert_eq!(single.values()[0], f64::from(-0.1_f32));
        assert_eq!(double.values()[0], -0.1);
        assert!(single.values()[1].is_nan() && double.values()[1].is_nan());
    }
}

#[test]
fn vtks_reference_cells_are_ours() {
    let mut types = Vec::new();
    for (file, total) in [
        ("cells-1d.vtu", 2.0),
        ("cells-2d.vtu", 4.0 + 2.0 / 2.0),
        ("cells-3d.vtu", 4.0 + 2.0 / 6.0 + 0.5),
    ] {
        let seen = std::sync::OnceLock::new();
        on_threads(&[1], |comm| {
            let mesh = Mesh::read(comm, fixture(file)).unwrap();
            assert_relative_eq!(measure(&mesh, mesh.blocks()), total, epsilon = 1e-12);
            for block in mesh.blocks() {
                let cell_type = block.cell_type();
                let reference = cell_type.reference_nodes();
                for nodes in cells(block) {
                    for (&node, xi) in nodes.iter().zip(reference) {
                        // VTK's cells span [0, 1] in every direction.
                        let low = reference[0];
                        let expected = [0, 1, 2].map(|k| (xi[k] - low[k]) / (1.0 - low[k]));
                        let found = point(&mesh, node) - point(&mesh, nodes[0]);
                        assert_eq!(<[f64; 3]>::from(found), expected, "{cell_type}");
                    }
                }
            }
            seen.get_or_init(|| Vec::from_iter(mesh.blocks().iter().map(|b| b.cell_type())));
        });
        types.extend(seen.into_inner().unwrap());
    }
    types.sort_unstable();
    assert_eq!(types, CELL_TYPES);
}

#[test]
fn the_ways_of_typing_a_file_do_not_change_it() {
    let plate = text("plate-ascii.vtu");
    let latin1: Vec<_> = plate.chars().map(|character| character as u8).collect();
    let variants = [
        format!("\u{feff}<?xml version='1.0'?>\n<!-- <Piece> -->{plate}\n\n"),
        edit(&plate, "\n", "\r\n"),
        edit(&plate, "\n", "\r"),
        edit(&plate, "\n", ""),
        edit(&plate, "  ", "\t"),
        edit(&plate, "\"", "'"),
        edit(&plate, "é", "&#xe9;"),
        edit(&edit(&plate, "Piece", "PIECE"), "ascii", "ASCII"),
        edit(
            &plate,
            "2 0 0 0 1 0",
            "0.2D+01 +0 -0. <!-- 9 --> 0&#10;<![CDATA[1]]> .0",
        ),
        edit(&plate, "\"Int64\"", "\"Float64\""),
    ];
    for variant in variants.map(String::into_bytes).into_iter().chain([latin1]) {
        let data = MeshData::parse("PLATE.Vtu", &variant).unwrap();
        check_plate(&data);
        assert_eq!(names(data.point_data()), ["température (°C)"]);
    }
    // VTK escapes nothing in names.
    for name in ["a&lt;b &amp; c", "a<b & c"] {
        let data = read(edit(&plate, "température (°C)", name)).unwrap();
        assert_eq!(names(data.point_data()), ["a<b & c"]);
    }
}

#[test]
fn integer_arrays_give_exact_ids() {
    let plate = text("plate-ascii.vtu");
    let highest = Vec::from_iter(u64::MAX - 5..=u64::MAX);
    let list = highest
        .iter()
        .map(|id| format!("{id} "))
        .collect::<String>();
    let global = array("Int32", "g", "10 11 12 13 14 15");
    let plate = edit(
        &plate,
        "<CellData>",
        &format!("<CellData GlobalIds='g'>{global}"),
    );
    let with_own = |kind| {
        let own = array(kind, "node_id", &list);
        read(edit(
            &plate,
            "<PointData>",
            &format!("<PointData GlobalIds='g'>{own}{global}"),
        ))
        .unwrap()
    };
    assert_eq!(ids(&with_own("UInt64")), [highest, vec![11, 13, 14]]);
    assert_eq!(names(with_own("UInt64").point_data()), ["température (°C)"]);
    assert_eq!(names(with_own("UInt64").cell_data()), ["MaterialIDs"]);
    assert_eq!(ids(&with_own("Float64"))[0], [10, 11, 12, 13, 14, 15]);
}

#[test]
fn only_integer_tags_make_groups() {
    let plate = edit(&text("plate-ascii.vtu"), "7 1 9 2 2 8", "0 0 0 -2 -2 0");
    for (old, new, expected) in [
        ("MaterialIDs", "material", &["-2", "0", "0", "0"][..]),
        ("MaterialIDs", "gmsh:physical", &["-2"]),
        ("MaterialIDs", "count", &[]),
        ("\"Int32\"", "\"Float32\"", &[]),
    ] {
        on_threads(&[1], |comm| {
            let mesh = spread(comm, || read(edit(&plate, old, new))).unwrap();
            let mut names: Vec<_> = mesh.groups().iter().map(|group| group.name()).collect();
            names.sort_unstable();
            assert_eq!(names, expected);
        });
    }
}

#[test]
fn what_we_write_is_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let files = ["grid.vtu", "grid.pvtu"].into_iter().cycle();
    for (cell_type, file) in CELL_TYPES.into_iter().zip(files) {
        let path = folder.path().join(file);
        let dim = cell_type.dim();
        let grid = || MeshData::grid(cell_type, &[3, 2, 2][..dim], &[3.0, 1.0, 2.0][..dim]);
        on_threads(&[2], |comm| {
            let mesh = spread(comm, grid).unwrap();
            let x = mesh.coordinates().as_flattened();
            mesh.vtu()
                .point_data("x <&> \"é\"", 3, x)
                .write(&path)
                .unwrap();
            let again = Mesh::read(comm, &path).unwrap();
            let expected = [3.0, 3.0, 6.0][dim - 1];
            assert_relative_eq!(measure(&again, again.blocks()), expected, epsilon = 1e-12);
        });
        let data = MeshData::read(&path).unwrap();
        assert_eq!(ids(&data), ids(&grid().unwrap()));
        assert_eq!(names(data.point_data()), ["x <&> \"é\""]);
        let mut x = Vec::new();
        let _ = data.clone().map_coordinates(|point| {
            x.extend(point);
            point
        });
        assert_eq!(data.point_data()[0].values(), x);
    }
}
