//! Abaqus and CalculiX files that are refused.

use std::path::Path;

use halofem::error::MeshError::{self, *};
use halofem::mesh::MeshData;

use super::inp::{SQUARE, parse_inp, text};
use super::support::*;

fn fault_of(contents: impl AsRef<[u8]>) -> MeshError {
    mesh_error(parse_inp(contents)).fault().clone()
}

#[track_caller]
fn assert_refused(contents: &str, line: u64, cause: &str) {
    let message = mesh_error(parse_inp(contents)).to_string();
    let is_located = message.starts_with(&format!("job.inp, line {line}: "));
    assert!(is_located && message.contains(cause), "{message}");
}

/// Reads the first file. Returns the name of the one that is blamed, the line and the fault.
fn error_among(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> (String, u64, MeshError) {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        std::fs::write(folder.path().join(name), contents).unwrap();
    }
    match mesh_error(MeshData::read(folder.path().join(&files[0].0))) {
        InFile {
            path,
            line: Some(line),
            fault,
            ..
        } => {
            let name = Path::new(&path).file_name().unwrap();
            (name.display().to_string(), line, *fault)
        }
        other => panic!("{other:?} names no line"),
    }
}

#[test]
fn the_last_line_of_each_of_these_is_named_with_its_fault() {
    #[rustfmt::skip]
    let cases = [
        ("*Node\n3, 5, 5", "node 3 is defined twice"),
        ("*Node\n9, nan, 5", "node 9 has a coordinate that is not"),
        ("*Node\n9, 1D999", "node 9 has a coordinate that is not"),
        ("*Node\n9, 1.0 2.0", "a coordinate of node 9"),
        ("*Node\n9, 1-2", "a coordinate of node 9"),
        ("*Node\n9, 0,5, 1,5", "with decimal points"),
        ("*Node\n9,", "coordinates of node 9"),
        ("*Node\n-9, 1., 2.", "a node id"),
        ("*Node\n10000000000, 1., 2.", "exceeds the limit"),
        ("*Node nset=A", "a comma after the keyword"),
        ("*Node, system=C", "SYSTEM=C is not supported"),
        ("*Node, nset=\"A", "closing quote"),
        ("*Node, nset=A, nset=B", "NSET once"),
        ("*Element, elset=A", "TYPE="),
        ("*Element, type=S4, offset=10", "\"OFFSET\" of *ELEMENT is not supported"),
        ("8, 1, 2, 3, 5", "element 8 refers to node 5"),
        ("8, 1, 2, 3", "4 nodes for element 8 of type CPS4, found 3"),
        ("8, 1, 2, 3, 4, 1", "4 nodes for element 8 of type CPS4, found 5"),
        ("8, 1, 2,", "ends before the last node of element 8"),
        ("8, 1, 2, 3, 4.0", "a node of element 8"),
        ("8, 1, 2, 3, Arm.4", "instance \"Arm\" is not defined"),
        ("8, 1, 2, 2, 1", "cell 8 has no volume"),
        ("8, 1, 2, 4, 3", "cell 8 folds"),
        ("*Element, type=T2D2\n7, 1, 2", "cell 7 is defined twice"),
        ("*Element, type=C3D15\n8, 1, 2,", "element 8 has the unsupported type C3D15"),
        ("*Element, type=C3D5\n8, 1, 2,", "element 8 has the unsupported type C3D5"),
        ("*Element, type=CAXA41\n8, 1, 2,", "element 8 has the unsupported type CAXA41"),
        ("*Element, type=U1\n8, 1, 2", "element 8 has the unsupported type U1"),
        ("*Nset, nset=A\n1\n2, 5", "node \"5\" is not defined"),
        ("*Nset, nset=A\nE", "node set \"E\" is not defined"),
        ("*Nset, nset=A\nA", "node set \"A\" is not defined"),
        ("*Nset, nset=A, elset=F", "element set \"F\" is not defined"),
        ("*Elset, elset=A\n1", "element \"1\" is not defined"),
        ("*Elset, elset=A, generate\n1, 5, 0", "a positive step"),
        ("*Elset, elset=A, generate\n5, 1", "no lower"),
        ("*Surface, name=A\nE, S5", "a face of element 7, a quad4, found S5"),
        ("*Surface, name=A\nE, TOP", "a face such as"),
        ("*Surface, name=A, combine=union", "COMBINE is not supported"),
        ("*Surface, name=A, type=cutting surface", "is not supported"),
        ("*End Part", "*PART first"),
        ("*Part, name=A\n*Assembly", "*END PART first"),
        ("*Part, name=A\n*Node", "ends before *END PART"),
        ("*Instance, name=A, part=B", "*ASSEMBLY first"),
        ("*Assembly\n*Instance, name=A, library=B", "\"LIBRARY\" of *INSTANCE is not supported"),
        ("*Assembly\n*Instance, name=A, part=B\n1,2,3\n1,2,3", "a rotation"),
        ("*Assembly\n*Instance, name=A, part=B\n1,2,3\n1,2,3,1,2,3,90", "distinct points"),
    ];
    for (tail, cause) in cases {
        assert_refused(
            &format!("{SQUARE}{tail}"),
            7 + tail.lines().count() as u64,
            cause,
        );
    }
}

#[test]
fn keywords_that_would_change_the_mesh_are_not_skipped() {
    for keyword in [
        "SYSTEM",
        "NGEN",
        "NFILL",
        "NCOPY",
        "NMAP",
        "ELGEN",
        "ELCOPY",
        "IMPERFECTION",
    ] {
        let file = format!("{SQUARE}*{}\n1, 2, 3\n", keyword.to_lowercase());
        assert_refused(&file, 8, &format!("*{keyword} is not supported"));
    }
}

#[test]
fn a_short_element_does_not_swallow_the_next() {
    assert_refused(&format!("{SQUARE}8, 1, 2,\n9, 1, 2, 3, 4"), 8, "element 8");
    assert_refused(&format!("{SQUARE}8, 1, 2,\n*Step"), 8, "element 8");
}

#[test]
fn parts_and_instances_are_defined_once() {
    let file = text("assembly.inp");
    assert_refused(
        &file.replace("part=block", "part=Brick"),
        35,
        "part \"Brick\" is not",
    );
    assert_refused(
        &file.replace("name=Tip", "name=LEFT"),
        39,
        "one instance named",
    );
    assert_refused(
        &file.replace("name=Empty", "name=Block"),
        29,
        "one part named",
    );
    assert_refused(
        &file.replace("Left.Root", "Left.Top"),
        58,
        "\"Left.Top\" is not",
    );
}

#[test]
fn a_spring_does_not_pass_for_a_beam() {
    let file = "*Node\n1,0.\n2,1.\n*Element,type=B21\n1,1,2\n*Element,type=SPRINGA\n2,1,2";
    assert_refused(file, 7, "element 2 has the unsupported type");
}

#[test]
fn every_kind_of_line_end_counts_as_one_line() {
    for end in ["\n", "\r\n", "\r"] {
        assert_refused(
            &format!("\n**\n{SQUARE}x").replace('\n', end),
            10,
            "an element id",
        );
    }
}

#[test]
fn other_files_are_refused() {
    assert_eq!(fault_of("\u{feff} \r\n"), EmptyFile);
    assert_eq!(fault_of("*Heading\n*Node\n1, 0., 0."), NoCells);
    let utf16 = SQUARE.bytes().flat_map(|byte| [byte, 0]).collect();
    assert_refused(&format!("{SQUARE}*Step\n\0\0\0"), 9, "a zero byte");
    for contents in [text("square-22.msh").into_bytes(), utf16] {
        assert!(matches!(fault_of(contents), UnsupportedFormat { .. }));
    }
}

#[test]
fn a_file_cut_inside_a_part_or_the_assembly_is_refused() {
    let file = text("assembly.inp");
    let at = |words| file.find(words).unwrap();
    let part = 0..at("*End Part") + "*End Par".len();
    for length in part.chain(at("*Instance")..at("*End Assembly") + "*End Assembl".len()) {
        assert!(matches!(
            mesh_error(parse_inp(&file[..length])),
            InFile { .. }
        ));
    }
    let expected = "*END INSTANCE".to_owned();
    assert_eq!(
        fault_of(&file[..at("*End Instance")]),
        Truncated { expected }
    );
}

#[test]
fn an_error_in_an_included_file_names_that_file() {
    let main = format!("{SQUARE}*Include, input=b.inp");
    for (line, fault) in [
        (
            "8, 1, 2, 3, 5",
            MissingNode {
                element: 8,
                node: 5,
            },
        ),
        ("8, 1, 2, 2, 1", DegenerateCell { cell: 8 }),
    ] {
        let error = error_among(&[("a.inp", &main), ("b.inp", &format!("**\n{line}"))]);
        assert_eq!(error, ("b.inp".into(), 2, fault));
    }
}

#[test]
fn an_include_that_is_missing_circular_or_no_file_is_refused() {
    for name in ["absent.inp", "."] {
        let error = error_among(&[("a.inp", format!("**\n*Node, input={name}"))]);
        assert!(matches!(error, (_, 2, Read { .. })), "{error:?}");
    }
    let (file, line, fault) = error_among(&[
        ("a.inp", "*Include, input=b.inp"),
        ("b.inp", "*Heading\n*Include, input=./a.inp"),
    ]);
    assert_eq!((&*file, line), ("b.inp", 2));
    assert!(matches!(fault, CircularInclude { path } if path.ends_with("a.inp")));
}

#[test]
fn includes_neither_nest_nor_multiply_without_limit() {
    for (depth, cause) in [(40, "depth"), (30, "repeated includes")] {
        let file = |k| {
            let line = format!("*Include, input={}.inp\n", k + 1);
            (
                format!("{k}.inp"),
                line.repeat(if k < depth { 2 } else { 0 }),
            )
        };
        let (.., fault) = error_among(&(0..=depth).map(file).collect::<Vec<_>>());
        assert!(
            matches!(&fault, LimitExceeded { what, .. } if what.contains(cause)),
            "{fault}"
        );
    }
}

#[test]
fn a_small_file_cannot_ask_for_a_huge_mesh() {
    let nodes: String = (1..=6000).map(|id| format!("{id},0\n")).collect();
    let instance = |k| format!("*Instance,name=I{k},part=P\n*End Instance\n");
    let instances: String = (0..6000).map(instance).collect();
    let file =
        format!("*Part,name=P\n*Node\n{nodes}*End Part\n*Assembly\n{instances}*End Assembly");
    assert!(matches!(fault_of(file), LimitExceeded { what, .. } if what.contains("instances")));
}
