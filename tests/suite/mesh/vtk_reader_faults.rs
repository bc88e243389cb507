//! Damaged `.vtu` files, and those of other kinds.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::ZlibEncoder};
use halofem::error::MeshError;

use super::support::*;
use super::vtk_reader::{PLATES, array, edit, read, text};
use crate::allocator;

/// Also checks that the refusal took little memory.
fn refusal(contents: impl AsRef<[u8]>) -> MeshError {
    let (result, usage) = allocator::measure(|| read(contents));
    assert!(usage.peak < 1 << 20, "{usage:?}");
    mesh_error(result)
}

fn assert_says(error: MeshError, part: &str) {
    assert!(error.to_string().contains(part), "{error} lacks {part}");
}

#[test]
fn a_fault_is_named_with_its_line_and_id() {
    let plate = text("plate-ascii.vtu");
    let node_ids = |ids| format!("<PointData>{}", array("Int8", "node_id", ids));
    let cell_ids = |ids| format!("<CellData>{}", array("Int8", "cell_id", ids));
    #[rustfmt::skip]
    let cases = [
        ("1 1 0 2 1 0", "1 1 0 2 nan 0", "26: node 5 has a coordinate that is not a finite number"),
        ("1 1 0 2 1 0", "1 1 0 2 1,0 0", "26: expected a number of type Float32 in the array \"Points\", found \"1,0\""),
        ("5 1 2 5 1 5", "5 1 2 6 1 5", "40: element 3 refers to node 6, which does not exist"),
        ("5 1 2 5 1 5", "5 1 2 -1 1 5", "40: expected a whole number from 0 as value 9 of"),
        ("5 1 2 5 1 5", "5 1 2 0 1 5", "40: cell 3 has no volume"),
        ("3 9 1 5 5 3", "3 9 1 5 7 3", "47: element 4 has the unsupported type 7 (polygon)"),
        ("3 9 1 5 5 3", "4 9 1 5 5 3", "47: element 0 has the unsupported type 4 (polyline)"),
        ("3 9 1 5 5 3", "3 5 1 5 5 3", "44: expected the offset 5 after cell 1, a tri3, found 6"),
        ("Points=\"6\"", "Points=\"5\"", "23: the array \"Points\" has 18 values instead of 15"),
        ("Points=\"6\"", "Points=\"4000000000\"", "23: the array \"Points\" has 18 values instead of"),
        ("Points=\"6\"", "Points=\"-6\"", "8: expected a count as NumberOfPoints, found \"-6\""),
        ("Cells=\"6\"", "Cells=\"0\"", "46: the array \"types\" has 6 values instead of 0"),
        ("7 1 9 2 2 8", "7 1 9 2 2", "18: the array \"MaterialIDs\" has 5 values instead of 6"),
        ("\"offsets\"", "\"ends\"", "8: expected an array of offsets, found none"),
        ("<PointData>", &node_ids("1 2 3 2 5 6"), "25: the repeated id 2 in the array \"node_id\""),
        ("<CellData>", &cell_ids("1 2 3 4 4 6"), "40: the repeated id 4 in the array \"cell_id\""),
        ("</Points>", "</Cells>", "36: expected well-formed XML"),
        ("LittleEndian", "Middle", "1: expected LittleEndian or BigEndian as byte_order"),
        ("UnstructuredGrid", "PolyData", "1: expected a VTK dataset of type UnstructuredGrid, found one of type \"PolyData\""),
        ("</VTKFile>", "</VTKFile><VTKFile/>", "52: expected nothing after </VTKFile>"),
    ];
    for (old, new, message) in cases {
        for line_end in ["\n", "\r\n", "\r"] {
            let file = format!("\u{feff}{}", edit(&plate, old, new).replace('\n', line_end));
            assert_says(refusal(file), &format!("mesh.vtu, line {message}"));
        }
    }
}

#[test]
fn other_formats_are_named() {
    let utf16 = "\u{feff}<VTKFile/>"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    for (contents, part) in [
        (&b" \n"[..], "mesh.vtu: the file is empty"),
        (b"# vtk DataFile Version 3.0\n", "a legacy VTK file"),
        (b"$MeshFormat\n", "a file that starts with \"$MeshFormat\""),
        (b"<html></html>", "XML with the root \"html\""),
        (b"\x1f\x8b\x08", "a gzip archive"),
        (&utf16.collect::<Vec<_>>(), "UTF-16"),
        (
            b"<VTKFile type='UnstructuredGrid'><UnstructuredGrid/></VTKFile>",
            "the mesh has no cells",
        ),
        (
            text("plate-lz4.vtu").as_bytes(),
            "\"vtkLZ4DataCompressor\" is not supported: save the file with zlib",
        ),
    ] {
        assert_says(refusal(contents), part);
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_truncated() {
    for name in PLATES {
        let bytes = std::fs::read(fixture(name)).unwrap();
        for length in 1..bytes.trim_ascii_end().len() {
            let error = refusal(&bytes[..length]);
            let is_truncated = matches!(error.fault(), MeshError::Truncated { .. });
            assert!(is_truncated, "{name} at {length}: {error}");
        }
    }
}

/// A file of `count` points, all in one appended block, with so many arrays that share that block.
fn appended(count: u64, sharers: usize, compressor: &str, block: &[u8]) -> String {
    let tag = |name| {
        format!(
            "<DataArray type='UInt8' Name='{name}' NumberOfComponents='3' format='appended' offset='0'/>"
        )
    };
    format!(
        "<VTKFile type='UnstructuredGrid' header_type='UInt64' compressor='{compressor}'>\
         <UnstructuredGrid><Piece NumberOfPoints='{count}' NumberOfCells='0'>\n\
         <Points>{}</Points><PointData>{}</PointData></Piece></UnstructuredGrid>\
         <AppendedData encoding='base64'>_{}</AppendedData></VTKFile>",
        tag(0),
        (0..sharers).map(tag).collect::<String>(),
        BASE64_STANDARD.encode(block)
    )
}

fn block(header: &[u64], data: &[u8]) -> Vec<u8> {
    let header = header.iter().flat_map(|size| size.to_le_bytes());
    header.chain(data.iter().copied()).collect()
}

fn deflated_zeros(count: usize) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(&vec![0; count]).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn no_header_is_believed() {
    const ZLIB: &str = "vtkZLibDataCompressor";
    let (small, large) = (deflated_zeros(30), deflated_zeros(3_000_000));
    let [small_length, large_length] = [&small, &large].map(|data| data.len() as u64);
    let mut damaged = small.clone();
    *damaged.last_mut().unwrap() ^= 1;
    let huge = 3 << 30;
    #[rustfmt::skip]
    let cases = [
        (1 << 30, "", block(&[huge], &[0; 30]), "cannot hold 3221225472 bytes of data"),
        (10, "", block(&[u64::MAX], &[0; 30]), "cannot hold"),
        (u64::MAX, "", block(&[30], &[0; 30]), "has 30 values instead of"),
        (10, "", block(&[30], &[0; 31]), "expected the end of the array"),
        (10, ZLIB, block(&[u64::MAX, 30, 0], &small), "bytes of header"),
        (10, ZLIB, block(&[1, 30, 0, huge], &small), "bytes of compressed data"),
        (1 << 30, ZLIB, block(&[1, huge, 0, small_length], &small), "cannot hold 3221225472 bytes of data"),
        (10, ZLIB, block(&[1, 3_000_000, 0, large_length], &large), "has 3000000 values instead of 30"),
        (10, ZLIB, block(&[1, 30, 0, large_length], &large), "30 bytes in zlib block 0"),
        (11, ZLIB, block(&[1, 33, 0, small_length], &small), "33 bytes in zlib block 0"),
        (10, ZLIB, block(&[1, 30, 0, small_length], &damaged), "30 bytes in zlib block 0"),
        (1_000_000, ZLIB, block(&[1, 3_000_000, 0, large_length], &large), "exceeds the limit"),
    ];
    for (count, compressor, block, part) in cases {
        let error = refusal(appended(count, 0, compressor, &block));
        assert_says(error.clone(), "mesh.vtu, line 2: ");
        assert_says(error, part);
    }
    let far = edit(
        &appended(10, 0, "", &block(&[30], &[0; 30])),
        "offset='0'",
        "offset='999'",
    );
    assert_says(refusal(far), "cannot hold 999 bytes before the array");
}

#[test]
fn arrays_share_a_block_only_within_a_limit() {
    let file = |sharers| appended(3000, sharers, "", &block(&[9000], &[0; 9000]));
    assert_eq!(*refusal(file(2)).fault(), MeshError::NoCells);
    assert_says(refusal(file(100)), "bytes that arrays share");
}

#[test]
fn deep_nesting_needs_no_stack() {
    let nest = "<a>".repeat(100_000) + &"</a>".repeat(100_000);
    let file = edit(
        &text("plate-ascii.vtu"),
        "<Cells>",
        &format!("<Cells>{nest}"),
    );
    assert_eq!(read(file).unwrap().cell_count(), 3);
}
