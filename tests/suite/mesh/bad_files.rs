use halofem::error::MeshError::{self, *};
use halofem::mesh::{Mesh, MeshData};

use super::gmsh::SQUARES;
use super::support::*;
use crate::allocator;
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
                // Some tangles show only in distribution, where `Mesh::read` would add the file.
                if let result @ Err(_) = spread(comm, || parse(&damaged)) {
                    assert!(
                        matches!(mesh_error(result), InFile { .. } | Tangled { .. }),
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

/// The square of `NODES` in version 4.1, with a triangle 5 and then this element. Also gives the
/// line or byte of each record: the third id is record 4, the third point 8 and the element 14.
fn msh41(is_binary: bool, third: (u64, [f64; 3]), code: i32, last: &[u64]) -> (Vec<u8>, Vec<u64>) {
    type Number = (String, Vec<u8>);
    let size = |x: &u64| (x.to_string(), x.to_le_bytes().to_vec());
    let sizes = |all: &[u64]| all.iter().map(size).collect::<Vec<Number>>();
    let point = |all: [f64; 3]| {
        all.map(|x| (x.to_string(), x.to_le_bytes().to_vec()))
            .to_vec()
    };
    let block = |kind: i32, count| {
        let ints = [2, 1, kind].map(|x| (x.to_string(), x.to_le_bytes().to_vec()));
        [&ints[..], &sizes(&[count])].concat()
    };
    let mut nodes = vec![sizes(&[1, 4, 10, 40]), block(0, 4)];
    nodes.extend([10, 20, third.0, 40].map(|id| sizes(&[id])));
    nodes.extend([[0., 0., 0.], [1., 0., 0.], third.1, [0., 1., 0.]].map(point));
    let elements = vec![
        sizes(&[2, 2, 5, 77]),
        block(2, 1),
        sizes(&[5, 10, 20, 30]),
        block(code, 1),
        sizes(last),
    ];

    let mut file = match is_binary {
        true => b"$MeshFormat\n4.1 1 8\n\x01\0\0\0\n$EndMeshFormat\n".to_vec(),
        false => b"$MeshFormat\n4.1 0 8\n$EndMeshFormat\n".to_vec(),
    };
    let mut places = Vec::new();
    for (name, records) in [("Nodes", nodes), ("Elements", elements)] {
        file.extend(format!("${name}\n").bytes());
        for record in records {
            let (words, bytes): (Vec<_>, Vec<_>) = record.into_iter().unzip();
            if is_binary {
                places.push(file.len() as u64);
                file.extend(bytes.concat());
            } else {
                places.push(file.split(|&byte| byte == b'\n').count() as u64);
                file.extend((words.join(" ") + "\n").bytes());
            }
        }
        file.extend(format!("\n$End{name}\n").bytes());
    }
    (file, places)
}

#[test]
fn faults_of_version_4_are_named_with_their_file_and_line_or_byte() {
    let (third, last) = ((30, [1.0, 1.0, 0.0]), &[77, 10, 30, 40][..]);
    let missing = |node| MissingNode { element: 77, node };
    let kind = "21 (of third or higher order)".to_owned();
    for is_binary in [false, true] {
        assert_eq!(
            parse(msh41(is_binary, third, 2, last).0)
                .unwrap()
                .cell_count(),
            2
        );
        for (third, code, last, record, fault) in [
            ((10, third.1), 2, last, 4, DuplicateNode { node: 10 }),
            (
                (30, [1.0, f64::NAN, 0.0]),
                2,
                last,
                8,
                NonFiniteCoordinate { node: 30 },
            ),
            (third, 2, &[77, 10, 30, 35], 14, missing(35)),
            (third, 2, &[77, 10, 30, u64::MAX], 14, missing(u64::MAX)),
            (third, 2, &[77, 10, 30, 30], 14, DegenerateCell { cell: 77 }),
            (third, 3, &[77, 10, 20, 40, 30], 14, FoldedCell { cell: 77 }),
            (third, 2, &[5, 10, 30, 40], 14, DuplicateCell { cell: 5 }),
            (third, 2, &[77, 20, 10, 40], 12, Tangled { cells: [5, 77] }),
            (
                third,
                21,
                last,
                14,
                UnsupportedElement {
                    element: 77,
                    kind: kind.clone(),
                },
            ),
        ] {
            let (file, places) = msh41(is_binary, third, code, last);
            let expected = InFile {
                path: "bad.msh".into(),
                line: (!is_binary).then_some(places[record]),
                offset: is_binary.then_some(places[record]),
                fault: Box::new(fault),
            };
            assert_eq!(mesh_error(MeshData::parse("bad.msh", &file)), expected);
        }
    }
}

/// Two nodes, and a curve of so many lines that is in so many groups.
fn curve_in_groups(group_count: usize, lines: &[String]) -> String {
    let tags: String = (1..=group_count).map(|tag| format!("{tag} ")).collect();
    let count = lines.len();
    format!(
        "$MeshFormat\n4.1 0 8\n$EndMeshFormat\n\
         $Entities\n0 1 0 0\n1 0 0 0 1 0 0 {group_count} {tags}0\n$EndEntities\n\
         $Nodes\n1 2 1 2\n1 1 0 2\n1\n2\n0 0 0\n1 0 0\n$EndNodes\n\
         $Elements\n1 {count} 1 {count}\n1 1 1 {count}\n{}\n$EndElements\n",
        lines.join("\n")
    )
}

#[test]
fn one_odd_record_in_a_long_block_is_found() {
    let malformed = |expected: &str, found: &str| Malformed {
        expected: expected.into(),
        found: found.into(),
    };
    for place in [0, 63, 64, 100] {
        let with = |record: &str| {
            let mut lines: Vec<_> = (1..=150).map(|id| format!("{id} 1 2")).collect();
            lines[place] = record.to_owned();
            curve_in_groups(1, &lines)
        };
        for record in ["777\t+1 2", "\n777 1 00000000000000000000002"] {
            assert_eq!(parse(with(record)).unwrap().cell_count(), 150);
        }
        for (record, fault) in [
            (
                "777 1 3",
                MissingNode {
                    element: 777,
                    node: 3,
                },
            ),
            (
                "777 0 2",
                MissingNode {
                    element: 777,
                    node: 0,
                },
            ),
            ("777 1 1", DegenerateCell { cell: 777 }),
            ("777 1", malformed("more numbers", "the end of the line")),
            ("777 1 2 1", malformed("the end of the line", r#""1""#)),
            ("777 1 2.5", malformed("a node id", r#""2.5""#)),
            // 2⁶⁴ + 2, which must not wrap round to 2.
            (
                "777 1 18446744073709551618",
                malformed("a node id", r#""18446744073709551618""#),
            ),
        ] {
            assert_eq!(
                line_and_fault(with(record)),
                (Some(19 + place as u64), fault)
            );
        }
    }
}

#[test]
fn a_small_file_cannot_ask_for_huge_groups() {
    let lines: Vec<_> = (1..=5000).map(|id| format!("{id} 1 2")).collect();
    let file = curve_in_groups(5000, &lines);
    let ((_, fault), usage) = allocator::measure(|| line_and_fault(&file));
    assert!(matches!(fault, LimitExceeded { limit, .. } if limit == 1 << 20));
    assert!(usage.peak < 1 << 20, "{usage:?}");
    assert_eq!(
        parse(curve_in_groups(200, &lines)).unwrap().cell_count(),
        5000
    );
}

#[test]
fn an_endless_section_name_is_refused_briefly() {
    let file = format!(
        "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n{}\n\n",
        "$End".repeat(1000)
    );
    let (line, fault) = line_and_fault(file);
    assert_eq!(line, Some(4));
    assert!(fault.to_string().len() < 100, "{fault}");
}

#[test]
fn a_flat_simplex_is_found_among_sound_ones_at_any_scale_and_place() {
    for (scale, shift) in [
        (1.0, 0.0),
        (1e-120, 0.0),
        (1e-9, 0.0),
        (1e120, 0.0),
        (1.0, 1e9),
    ] {
        for (height, is_flat) in [
            (1e-3, false),
            (if shift > 0.0 { 5e-7 } else { 5e-13 }, true),
        ] {
            let solid = [
                [0., 0., 0.],
                [1., 0., 0.],
                [0., 1., 0.],
                [0., 0., -1.],
                [0., 0., height],
            ];
            let plane = [[0., 0., 0.], [1., 0., 0.], [0., -1., 0.], [0., height, 0.]];
            for (points, cells) in [
                (&solid[..], ["5 4 0 0 2 1 3", "77 4 0 0 1 2 4"]),
                (&plane[..], ["5 2 0 0 2 1", "77 2 0 0 1 3"]),
            ] {
                let line = |(id, point): (usize, &[f64; 3])| {
                    let [x, y, z] = point.map(|x| scale * x + shift);
                    format!("{id} {x:e} {y:e} {z:e}")
                };
                let nodes: Vec<_> = points.iter().enumerate().map(line).collect();
                let file = msh22(
                    &nodes.iter().map(String::as_str).collect::<Vec<_>>(),
                    &cells,
                );
                if is_flat {
                    assert_eq!(line_and_fault(file).1, DegenerateCell { cell: 77 });
                } else {
                    assert_eq!(parse(file).unwrap().cell_count(), 2);
                }
            }
        }
    }
}
