//! What VTK's own readers find in our files. `HALOFEM_VTK_PYTHON` names a Python with the package `vtk`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use approx::assert_relative_eq;
use halofem::mesh::CellType::{self, *};
use halofem::mesh::{Mesh, MeshData, Partition, Series, Vtu};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::arrays::mixed_strip;
use super::support::*;
use crate::launch::on_threads;

/// The class of each of [`CELL_TYPES`].
const CLASSES: [&str; 13] = [
    "vtkLine",
    "vtkQuadraticEdge",
    "vtkTriangle",
    "vtkQuadraticTriangle",
    "vtkQuad",
    "vtkQuadraticQuad",
    "vtkBiQuadraticQuad",
    "vtkTetra",
    "vtkQuadraticTetra",
    "vtkHexahedron",
    "vtkQuadraticHexahedron",
    "vtkTriQuadraticHexahedron",
    "vtkWedge",
];
const QUADRATIC: [CellType; 7] = [Line3, Tri6, Quad8, Quad9, Tet10, Hex20, Hex27];
const TIMES: [f64; 2] = [-1e-300, 0.1 + 0.2];

/// What `vtk_report.py` says about a grid.
#[derive(Debug, Deserialize)]
struct Found {
    time: Option<f64>,
    classes: Vec<String>,
    measure: f64,
    smallest_term: f64,
    cell_sizes: Vec<f64>,
    misplacement: f64,
    points: Vec<f64>,
    point_data: BTreeMap<String, Vec<f64>>,
    cell_data: BTreeMap<String, Vec<f64>>,
    vectors: String,
    global_ids: Option<String>,
}

fn python() -> Option<PathBuf> {
    let python = std::env::var_os("HALOFEM_VTK_PYTHON").filter(|path| !path.is_empty());
    if python.is_none() {
        // The test harness would hide what `eprintln!` says.
        let notice = b"a test with VTK's reader is skipped: HALOFEM_VTK_PYTHON is not set\n";
        std::io::stderr().write_all(notice).unwrap();
    }
    python.map(PathBuf::from)
}

/// Fails if VTK gives any warning.
fn open<T: DeserializeOwned>(python: &Path, files: impl IntoIterator<Item = PathBuf>) -> Vec<T> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/mesh/vtk_report.py");
    let mut command = Command::new(python);
    let output = command
        .env("PYTHONUTF8", "1")
        .arg(script)
        .args(files)
        .output()
        .unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && messages.is_empty(), "{messages}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Writes `STEM.vtu`, `STEM.PVTU` and a series of each kind.
fn write_all<'a>(mesh: &Mesh, folder: &Path, stem: &str, frame: impl Fn(usize) -> Vtu<'a>) {
    let ([single, pieces], [of_singles, of_pieces]) = paths(folder, stem);
    frame(0).write(single).unwrap();
    frame(0).write(pieces).unwrap();
    let create = |path| Series::create(mesh.comm(), path).unwrap();
    for mut series in [create(of_singles), create(of_pieces).in_pieces()] {
        for (number, time) in TIMES.into_iter().enumerate() {
            series.add(time, frame(number)).unwrap();
        }
    }
}

fn paths(folder: &Path, stem: &str) -> ([PathBuf; 2], [PathBuf; 2]) {
    let path = |ending| folder.join(format!("{stem}{ending}"));
    ([".vtu", ".PVTU"].map(path), [".pvd", "-p.Pvd"].map(path))
}

/// Calls `check` with the position of the stem, the number of the frame and whether it is in pieces.
fn check_all(
    python: &Path,
    folder: &Path,
    stems: &[String],
    check: impl Fn(usize, usize, bool, &Found),
) {
    let grids: Vec<Found> = open(python, stems.iter().flat_map(|stem| paths(folder, stem).0));
    let series: Vec<Vec<Found>> = open(python, stems.iter().flat_map(|stem| paths(folder, stem).1));
    assert_eq!([grids.len(), series.len()], [2 * stems.len(); 2]);
    for (place, (grid, frames)) in grids.iter().zip(&series).enumerate() {
        assert_eq!(frames.len(), TIMES.len());
        check(place / 2, 0, place % 2 == 1, grid);
        for (number, frame) in frames.iter().enumerate() {
            assert_relative_eq!(
                frame.time.unwrap(),
                TIMES[number],
                epsilon = 0.0,
                max_relative = 1e-15
            );
            check(place / 2, number, place % 2 == 1, frame);
        }
    }
}

struct Case {
    types: Vec<CellType>,
    data: MeshData,
    is_bent: bool,
    measure: f64,
}

/// Quadratic, so that quadratic cells follow it exactly. Its Jacobian is 1 + x / 2.
fn bend([x, y, z]: [f64; 3]) -> [f64; 3] {
    [x, y * (1.0 + x / 2.0) + x * x / 4.0, z]
}

fn straighten([x, y, z]: [f64; 3]) -> [f64; 3] {
    [x, (y - x * x / 4.0) / (1.0 + x / 2.0), z]
}

/// A 2 × 3 × 5 box. Bent, its first edge is the parabola y = x² / 4.
fn box_of(cell_type: CellType, is_bent: bool) -> Case {
    let dim = cell_type.dim();
    let measures = match is_bent {
        false => [2.0, 6.0, 30.0],
        true => [2.0_f64.sqrt() + 1.0_f64.asinh(), 9.0, 45.0],
    };
    Case {
        types: vec![cell_type],
        data: MeshData::grid(cell_type, &[2, 1, 1][..dim], &[2.0, 3.0, 5.0][..dim]).unwrap(),
        is_bent,
        measure: measures[dim - 1],
    }
}

/// One reference cell of each type, side by side and mirrored, so that they must be reoriented.
fn mixture(types: &[CellType], is_bent: bool, measure: f64) -> Case {
    let nodes = types.iter().zip(0..).flat_map(|(cell_type, place)| {
        let nodes = cell_type.reference_nodes().iter();
        nodes.map(move |&[x, y, z]| [x, f64::from(3 * place) - y, z])
    });
    let (mut data, mut numbers) = (MeshData::new(nodes.collect()), 0..);
    for &cell_type in types {
        let nodes: Vec<u32> = numbers.by_ref().take(cell_type.node_count()).collect();
        data = data.with_cells(cell_type, &nodes).unwrap();
    }
    Case {
        types: types.to_vec(),
        data,
        is_bent,
        measure,
    }
}

fn cases() -> Vec<Case> {
    let mut cases = Vec::from(CELL_TYPES.map(|cell_type| box_of(cell_type, false)));
    cases.extend(QUADRATIC.map(|cell_type| box_of(cell_type, true)));
    // Bending multiplies a measure by 1 + x / 2 at the centroid, which is 1/3 or 1/4 in a simplex.
    cases.extend([
        mixture(&[Tri3, Tri6, Quad4, Quad8, Quad9], false, 13.0),
        mixture(
            &[Tet4, Tet10, Hex8, Hex20, Hex27, Wedge6],
            false,
            25.0 + 1.0 / 3.0,
        ),
        mixture(&[Tri6, Quad8, Quad9], true, 8.0 + 7.0 / 12.0),
        mixture(&[Tet10, Hex20, Hex27], true, 16.0 + 3.0 / 16.0),
    ]);
    cases
}

#[test]
fn vtk_finds_the_same_geometry_and_data_for_every_cell_type() {
    let Some(python) = python() else { return };
    let (folder, cases) = (tempfile::tempdir().unwrap(), cases());
    let stems: Vec<_> = (0..cases.len()).map(|place| place.to_string()).collect();
    on_threads(&[3], |comm| {
        for (case, stem) in cases.iter().zip(&stems) {
            let [forth, back]: [fn(_) -> _; 2] = if case.is_bent {
                [bend, straighten]
            } else {
                [|x| x, |x| x]
            };
            // With two cells, rank 0 has none.
            let parts: Vec<_> = (0..case.data.cell_count())
                .map(|cell| 2 - cell % 3)
                .collect();
            let make = || Ok(case.data.clone().map_coordinates(forth));
            let mesh = Mesh::distribute(comm, make, Partition::from_parts(parts)).unwrap();
            let mut straight: Vec<_> = mesh.coordinates().iter().flat_map(|&x| back(x)).collect();
            straight[3 * mesh.owned_node_count()..].fill(-7.0);
            let ids = || mesh.blocks().iter().flat_map(|block| block.ids());
            let rows =
                [0.0, 1.0].map(|frame| Vec::from_iter(ids().flat_map(|&id| [id as f64, frame])));
            write_all(&mesh, folder.path(), stem, |frame| {
                mesh.vtu()
                    .point_data("straight", 3, &straight)
                    .cell_data("row", 2, &rows[frame])
            });
        }
    });
    check_all(
        &python,
        folder.path(),
        &stems,
        |place, frame, in_pieces, found| {
            let case = &cases[place];
            println!(
                "{:?}, bent: {}, in pieces: {in_pieces}",
                case.types, case.is_bent
            );
            check_geometry(case, found);
            check_nodes(found, in_pieces);
            let mut ids = found.cell_data["cell_id"].clone();
            let rows = ids.iter().flat_map(|&id| [id, frame as f64, 0.0]);
            assert_eq!(found.cell_data["row"], Vec::from_iter(rows));
            assert_eq!(
                found.cell_data["rank"],
                Vec::from_iter(ids.iter().map(|id| 2.0 - id % 3.0))
            );
            ids.sort_by(f64::total_cmp);
            assert!(
                ids.into_iter()
                    .eq((0..case.data.cell_count()).map(|id| id as f64))
            );
        },
    );
}

fn check_geometry(case: &Case, found: &Found) {
    let classes = CELL_TYPES
        .iter()
        .zip(CLASSES)
        .filter(|(of, _)| case.types.contains(of));
    let mut classes: Vec<_> = classes.map(|(_, class)| class).collect();
    classes.sort_unstable();
    assert_eq!(found.classes, classes);
    assert_relative_eq!(found.measure, case.measure, max_relative = 1e-11);
    assert!(found.smallest_term > 0.0 && found.cell_sizes.iter().all(|&size| size > 0.0));
    assert!(found.misplacement < 1e-12, "{}", found.misplacement);
    if !case.is_bent {
        assert_relative_eq!(
            found.cell_sizes.iter().sum::<f64>(),
            case.measure,
            max_relative = 1e-11
        );
    }
    assert_eq!(found.vectors, "straight");
    let straight = found.point_data["straight"].as_chunks::<3>().0;
    assert_eq!(3 * straight.len(), found.points.len());
    for (&straight, point) in straight.iter().zip(found.points.chunks(3)) {
        let expected = if case.is_bent {
            bend(straight)
        } else {
            straight
        };
        assert_relative_eq!(expected[..], point, epsilon = 1e-12);
    }
}

/// Every node has one copy that is no ghost, and all its copies have its global id.
fn check_nodes(found: &Found, in_pieces: bool) {
    let ids = &found.point_data["node_id"];
    assert_eq!(found.global_ids.is_some(), in_pieces);
    let Some(name) = &found.global_ids else {
        return assert!(ids.is_sorted_by(|a, b| a < b));
    };
    let (global, ghost) = (&found.point_data[name], &found.point_data["vtkGhostType"]);
    for node in 0..ids.len() {
        let alike =
            |values: &[f64]| Vec::from_iter((0..ids.len()).filter(|&k| values[k] == values[node]));
        assert_eq!(alike(global), alike(ids));
        let mut flags: Vec<_> = alike(ids).into_iter().map(|copy| ghost[copy]).collect();
        flags.retain(|&flag| flag != 1.0);
        assert_eq!(flags, [0.0]);
    }
}

#[cfg(unix)]
#[test]
fn vtk_reads_names_as_the_text_that_they_were() {
    let Some(python) = python() else { return };
    let unchanged = [
        "\"a\" 'b'",
        "<a>&amp;]]>&",
        "two\nlines\r\n",
        "\ttab",
        "  spaced  ",
        "Température σ 応力 𝜀",
        "a\\b %41 {0}",
        "\u{7f}\u{85}\u{2028}",
    ];
    let pictured = [
        ("a\u{1}", "a␁"),
        ("a\u{1b}", "a␛"),
        ("\u{ffff}", "\u{fffd}"),
    ];
    let mut names = Vec::from(unchanged.map(|name| (name, name)));
    names.extend(pictured);
    let stems: Vec<_> = names.iter().map(|name| name.0.to_owned()).collect();
    names.push(("a\0b/", "a␀b/"));

    let folder = tempfile::tempdir().unwrap();
    on_threads(&[3], |comm| {
        let mesh = Mesh::distribute(comm, mixed_strip, Partition::from_parts([0, 1, 2])).unwrap();
        let values: Vec<_> = (0..names.len()).map(|place| [place as f64; 12]).collect();
        let frame = |_| {
            let mut vtu = mesh.vtu();
            for ((name, _), values) in names.iter().zip(&values) {
                let at_nodes = &values[..3 * mesh.coordinates().len()];
                vtu = vtu
                    .point_data(name, 3, at_nodes)
                    .cell_data(name, 1, &values[..1]);
            }
            vtu.point_data("straight", 3, mesh.coordinates().as_flattened())
        };
        // The second round must recognise the files of the first by their names, to remove them.
        for stem in stems.iter().chain(&stems) {
            write_all(&mesh, folder.path(), stem, frame);
        }
    });
    assert_eq!(super::vtu::names_in(folder.path()).len(), 7 * stems.len());
    check_all(&python, folder.path(), &stems, |_, _, _, found| {
        assert_relative_eq!(found.measure, 2.0, max_relative = 1e-12);
        assert_eq!(found.vectors, names[0].1);
        for (place, &(_, name)) in names.iter().enumerate() {
            let values = |count| Some(vec![place as f64; count]);
            assert_eq!(
                found.point_data.get(name).cloned(),
                values(found.points.len()),
                "{name:?}"
            );
            assert_eq!(found.cell_data.get(name).cloned(), values(3), "{name:?}");
        }
    });
}
