use halofem::error::MeshError::{self, *};
use halofem::mesh::Mesh;

use super::gmsh::SQUARES;
use super::support::*;
use crate::launch::{on_both, on_threads, quick_or_full};

const NODES: [&str; 4] = ["10 0 0 0", "20 1 0 0", "30 1 1 0", "40 0 1 0"];

fn line_and_fault(contents: impl AsRef<[u8]>) -> (Option<u64>, MeshError) {
    match mesh_error(parse(contents)) {
        InFile {
            line,
            offset: None,
            fault,
            ..
        } => (line, *fault),
        other => panic!("{other:?} names no line"),
    }
}

fn square_41() -> String {
    std::fs::read_to_string(fixture("square-41.msh")).unwrap()
}

#[test]
fn every_rank_hears_of_a_file_that_cannot_be_read() {
    on_both(&[1, 3], |comm| {
        let missing = mesh_error(Mesh::read(comm, "no/such.msh"));
        assert!(matches!(&missing, Read { path, .. } if path == "no/such.msh"));
        assert!(matches!(
            mesh_error(Mesh::read(comm, fixture(""))),
            Read { .. }
        ));

        let script = fixture("square.geo");
        assert_eq!(
            mesh_error(Mesh::read(comm, &script)).to_string(),
            format!(
                r#"{}, line 1: expected a Gmsh mesh of version 4.1 or 2.2, found a file that starts with "//""#,
                script.display()
            )
        );
    });
}

#[test]
fn a_file_cut_at_any_byte_is_called_truncated() {
    assert_eq!(line_and_fault(" \n"), (None, EmptyFile));
    for name in SQUARES {
        let bytes = std::fs::read(fixture(name)).unwrap();
        for length in 1..bytes.trim_ascii_end().len() {
            let error = mesh_error(parse(&bytes[..length]));
            let is_truncated = matches!(error.fault(), Truncated { .. } | CountExceedsFile { .. });
            assert!(is_truncated, "{name} cut at {length}: {error}");
        }
    }
}

#[test]
fn a_damaged_byte_gives_a_mesh_or_an_error_that_names_the_file() {
    on_threads(&[1], |comm| {
        for name in SQUARES {
            let bytes = std::fs::read(fixture(name)).unwrap();
            for (position, byte) in (0..bytes.len())
                .step_by(quick_or_full(7, 1))
                .flat_map(|k| [(k, b'9'), (k, 0xff), (k, bytes[k] ^ 1)])
            {
                let mut damaged = bytes.clone();
                damaged[position] = byte;
                if let result @ Err(_) = spread(comm, || parse(&damaged)) {
                    assert!(
                        matches!(mesh_error(result), InFile { .. }),
                        "{name} at {position}"
                    );
                }
            }
        }
    });
}

#[test]
fn other_versions_are_refused() {
    for version in ["4", "4.0", "3.0", "5.0"] {
        let found = format!("version {version:?}");
        let file = square_41().replacen("4.1", version, 1);
        assert_eq!(
            line_and_fault(file),
            (
                Some(2),
                UnsupportedFormat {
                    expected: "a Gmsh mesh of version 4.1 or 2.2".into(),
                    found
                }
            )
        );
    }
}

#[test]
fn counts_are_checked_before_anything_is_allocated() {
    let file = msh22(&NODES, &["1 3 0 10 20 30 40"]).replace("\n4\n", "\n4000000000000\n");
    let fault = CountExceedsFile {
        count: 4_000_000_000_000,
        items: "nodes".into(),
    };
    assert_eq!(line_and_fault(file), (Some(5), fault));

    let mut binary = std::fs::read(fixture("square-41-binary.msh")).unwrap();
    let header = binary
        .windows(10)
        .position(|word| word == b"$Elements\n")
        .unwrap()
        + 10;
    let count_of_first_block = header + 4 * 8 + 3 * 4;
    binary[count_of_first_block..][..8].fill(0xff);
    let InFile {
        line: None,
        offset,
        fault,
        ..
    } = mesh_error(parse(binary))
    else {
        panic!("no offset")
    };
    assert_eq!(offset, Some(count_of_first_block as u64));
    assert_eq!(
        *fault,
        CountExceedsFile {
            count: u64::MAX,
            items: "elements".into()
        }
    );
}

#[test]
fn a_header_that_disagrees_with_its_blocks_is_refused() {
    let (_, fault) = line_and_fault(square_41().replace("\n9 12 1 12\n", "\n9 13 1 12\n"));
    assert!(matches!(fault, Malformed { found, .. } if found == "12"));
}

#[test]
fn bad_nodes_are_named_with_their_line() {
    for (third, fault) in [
        ("10 1 1 0", DuplicateNode { node: 10 }),
        ("30 1 nan 0", NonFiniteCoordinate { node: 30 }),
        ("30 1 1e999 0", NonFiniteCoordinate { node: 30 }),
        (
            "30 1 0,5 0",
            Malformed {
                expected: "a coordinate".into(),
                found: r#""0,5""#.into(),
            },
        ),
        (
            "30 1 1",
            Malformed {
                expected: "more numbers".into(),
                found: "the end of the line".into(),
            },
        ),
        (
            "30 1 1 0 7",
            Malformed {
                expected: "the end of the line".into(),
                found: r#""7""#.into(),
            },
        ),
    ] {
        let file = msh22(
            &[NODES[0], NODES[1], third, NODES[3]],
            &["1 3 0 10 20 30 40"],
        );
        assert_eq!(line_and_fault(file), (Some(8), fault));
    }
}

#[test]
fn bad_elements_are_named_with_their_line() {
    for (second, fault) in [
        (
            "77 2 0 10 30 35",
            MissingNode {
                element: 77,
                node: 35,
            },
        ),
        (
            "77 7 0 10 20 30 40 40",
            UnsupportedElement {
                element: 77,
                kind: "7 (a pyramid)".into(),
            },
        ),
        ("77 2 0 10 30 30", DegenerateCell { cell: 77 }),
        ("77 3 0 10 20 40 30", FoldedCell { cell: 77 }),
        ("5 2 0 10 30 40", DuplicateCell { cell: 5 }),
    ] {
        let file = msh22(&NODES, &["5 2 0 10 20 30", second]);
        assert_eq!(line_and_fault(&file), (Some(14), fault.clone()));
        on_threads(&[3], |comm| {
            assert_eq!(mesh_error(spread(comm, || parse(&file))).fault(), &fault)
        });
    }
}

#[test]
fn an_unsupported_block_is_refused_even_if_it_holds_no_cells() {
    let (_, fault) = line_and_fault(square_41().replace("\n1 1 1 2\n", "\n1 1 26 2\n"));
    assert!(matches!(fault, UnsupportedElement { element: 2, .. }));
}

#[test]
fn points_alone_are_no_mesh() {
    assert_eq!(
        line_and_fault(msh22(&NODES, &["1 15 0 10"])),
        (None, NoCells)
    );
}
