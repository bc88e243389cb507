//! How the pieces of `.vtu` and `.pvtu` files join.

use halofem::error::MeshError;
use halofem::mesh::MeshData;

use super::support::*;
use super::vtk_reader::{array, check_plate, edit, ids, names, read, text};

/// Lines along x, with these arrays of point data.
fn piece(x: &[f64], lines: &str, point_data: &str) -> String {
    let count = lines.split_whitespace().count() / 2;
    let points: String = x.iter().map(|x| format!("{x} 0 0 ")).collect();
    let offsets: String = (1..=count).map(|line| format!("{} ", 2 * line)).collect();
    format!(
        "<Piece NumberOfPoints='{}' NumberOfCells='{count}'><PointData>{point_data}</PointData>\
         <Points>{}</Points><Cells>{}{}{}</Cells></Piece>\n",
        x.len(),
        edit(
            &array("Float64", "x", &points),
            "Name",
            "NumberOfComponents='3' Name"
        ),
        array("Int32", "connectivity", lines),
        array("Int32", "offsets", &offsets),
        array("UInt8", "types", &"3 ".repeat(count)),
    )
}

/// Piece k, counted from 0, is on line k + 2.
fn join(pieces: &[String]) -> halofem::Result<MeshData> {
    read(format!(
        "<VTKFile type='UnstructuredGrid'><UnstructuredGrid>\n{}</UnstructuredGrid></VTKFile>",
        pieces.concat()
    ))
}

fn node_ids(values: &str) -> String {
    array("Int64", "node_id", values)
}

#[test]
fn vtks_pieces_join_without_their_ghosts() {
    check_plate(&MeshData::read(fixture("plate-pieces.vtu")).unwrap());
    let data = MeshData::read(fixture("plate.pvtu")).unwrap();
    check_plate(&data);
    let nodes = Vec::from_iter((0..6).map(|node| (1 << 60) + node));
    assert_eq!(ids(&data), [nodes, vec![101, 103, 104]]);
}

#[test]
fn pieces_without_ids_join_where_their_points_meet() {
    let empty = "<Piece NumberOfPoints='0' NumberOfCells='0'/>".to_owned();
    // The last pair lies on both sides of a multiple of the tolerance.
    for (left, right) in [(0.0, -0.0), (0.1 + 0.2, 0.3), (4.9999e-5, 5.0001e-5)] {
        let [a, b] = [[left - 1.0, left], [right, right + 2.0]].map(|x| piece(&x, "0 1", ""));
        let data = join(&[empty.clone(), a, empty.clone(), b]).unwrap();
        assert_eq!(ids(&data), [vec![0, 1, 3], vec![0, 1]]);
    }
    let apart = [[0.0, 1.0], [1.001, 2.0]].map(|x| piece(&x, "0 1", ""));
    assert_eq!(ids(&join(&apart).unwrap())[0], [0, 1, 2, 3]);
}

#[test]
fn a_crack_stays_open_or_is_refused() {
    let cracked = piece(&[0.0, 1.0, 1.0, 2.0], "0 1 2 3", "");
    let data = join(&[cracked.clone(), piece(&[2.0, 3.0], "0 1", "")]).unwrap();
    assert_eq!(ids(&data)[0], [0, 1, 2, 3, 5]);

    let at_crack = piece(&[1.0, 3.0], "0 1", "");
    for pieces in [[cracked.clone(), at_crack.clone()], [at_crack, cracked]] {
        let message = mesh_error(join(&pieces)).to_string();
        assert!(
            message.starts_with("mesh.vtu, line 3: joining pieces without ids at node 4"),
            "{message}"
        );
    }

    let left = piece(&[0.0, 1.0], "0 1", &node_ids("5 6"));
    let right = piece(&[1.0, 2.0], "0 1", &node_ids("7 8"));
    assert_eq!(ids(&join(&[left, right]).unwrap())[0], [5, 6, 7, 8]);
}

#[test]
fn a_shared_node_has_its_owners_data() {
    let data = |ids, ghosts, u| {
        node_ids(ids) + &array("UInt8", "vtkGhostType", ghosts) + &array("Float64", "u", u)
    };
    let only_left = array("Float64", "v", "0 0");
    let left = piece(
        &[0.0, 1.0],
        "0 1",
        &(data("5 6", "0 1", "10 -1") + &only_left),
    );
    let right = piece(&[2.0, 1.0], "1 0", &data("7 6", "0 0", "12 11"));
    let data = join(&[left, right]).unwrap();
    assert_eq!(names(data.point_data()), ["u"]);
    assert_eq!(data.point_data()[0].values(), [10.0, 11.0, 12.0]);
}

#[test]
fn pieces_that_contradict_each_other_are_refused() {
    let left = |ids: &str| piece(&[0.0, 1.0], "0 1", ids);
    let right = |ids: &str| piece(&[1.0, 2.0], "0 1", ids);
    for (pieces, message) in [
        (
            [left(&node_ids("0 1")), right(&node_ids("0 1"))],
            "the repeated id 0 in the array \"node_id\" is not supported: remove that array and \
             merge the points that coincide, as ParaView's Pass Arrays and Clean to Grid do",
        ),
        ([left(""), left("")], "cell 0 is defined twice"),
        (
            [left(&node_ids("0 1")), right("")],
            "expected ids in all pieces or in none, found them in some",
        ),
    ] {
        let error = mesh_error(join(&pieces));
        assert_eq!(error.to_string(), format!("mesh.vtu, line 3: {message}"));
    }
}

#[test]
fn a_fault_in_a_listed_file_names_that_file() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("plate_0.vtu", &text("plate_0.vtu"));
    write("index.pvtu", &text("plate.pvtu"));
    write("empty.vtu", "");
    let with_second = |name| {
        let index = edit(&text("plate.pvtu"), "plate_1.vtu", name);
        mesh_error(MeshData::parse(
            folder.path().join("a.PVTU"),
            index.as_bytes(),
        ))
    };
    assert!(
        matches!(with_second("gone.vtu").fault(), MeshError::Read { path, .. } if path.ends_with("gone.vtu"))
    );
    for (name, part) in [
        (".", "it is not a regular file"),
        (".\\plate_0.vtu", "expected each piece once"),
        ("empty.vtu", "empty.vtu: the file is empty"),
        (
            "index.pvtu",
            "index.pvtu, line 2: expected a VTK dataset of type UnstructuredGrid",
        ),
    ] {
        let message = with_second(name).to_string();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_ghost_point_of_a_lone_piece_is_the_unmarked_point_in_its_place() {
    let lone = |ghosts| {
        let data = array("UInt8", "vtkGhostType", ghosts) + &array("Float64", "u", "0 1 2 3 4 5");
        join(&[piece(&[0.0, 1.0, 1.0, 2.0, 1.0, 3.0], "0 1 2 3 4 5", &data)])
    };
    let data = lone("0 1 0 0 1 1").unwrap();
    assert_eq!(ids(&data)[0], [0, 2, 3, 5]);
    assert_eq!(data.point_data()[0].values(), [0.0, 2.0, 3.0, 5.0]);
    let message = mesh_error(lone("0 0 0 0 1 0")).to_string();
    assert!(message.contains("joining ghost point 4"), "{message}");
}

#[test]
fn the_tags_of_other_writers_give_groups() {
    for name in ["CellEntityIds", "ObjectId", "cell_tags", "medit:ref"] {
        let tags = format!(
            "<CellData>{}</CellData><Points>",
            array("Int32", name, "4 9")
        );
        let data = join(&[edit(
            &piece(&[0.0, 1.0, 3.0], "0 1 1 2", ""),
            "<Points>",
            &tags,
        )])
        .unwrap();
        crate::launch::on_threads(&[1], |comm| {
            let mesh = spread(comm, || Ok(data.clone())).unwrap();
            let cells = mesh.group("9").unwrap().cells(0).iter();
            let ids = cells.map(|&cell| mesh.blocks()[0].ids()[cell as usize]);
            assert_eq!(Vec::from_iter(ids), [1]);
        });
    }
}
