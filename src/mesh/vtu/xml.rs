//! VTK's XML format for unstructured grids, with zlib-compressed arrays in base64.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytemuck::Pod;
use flate2::Compression;
use flate2::write::ZlibEncoder;

use crate::mesh::CellType;

/// The bytes of an array that are compressed together.
const BLOCK_SIZE: usize = 1 << 18;

const BYTE_ORDER: &str = if cfg!(target_endian = "big") {
    "BigEndian"
} else {
    "LittleEndian"
};

pub(super) trait Scalar: Pod {
    const VTK_NAME: &str;
}

macro_rules! scalars {
    ($($rust:ty => $vtk:literal),*) => {
        $(impl Scalar for $rust {
            const VTK_NAME: &str = $vtk;
        })*
    };
}
scalars!(u8 => "UInt8", i32 => "Int32", i64 => "Int64", u64 => "UInt64", f64 => "Float64");

/// Hides the type of an array's values without copying them.
trait Values {
    fn vtk_name(&self) -> &'static str;
    fn bytes(&self) -> &[u8];
}

impl<T: Scalar> Values for Vec<T> {
    fn vtk_name(&self) -> &'static str {
        T::VTK_NAME
    }

    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

pub(super) struct Array {
    escaped_name: String,
    components: usize,
    values: Box<dyn Values>,
}

impl Array {
    pub fn new<T: Scalar>(name: &str, components: usize, values: Vec<T>) -> Self {
        Self {
            escaped_name: escape(name),
            components,
            values: Box::new(values),
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let bytes = self.values.bytes();
        let mut header = vec![
            bytes.len().div_ceil(BLOCK_SIZE),
            BLOCK_SIZE,
            bytes.len() % BLOCK_SIZE,
        ];
        let mut compressed = Vec::new();
        for block in bytes.chunks(BLOCK_SIZE) {
            let start = compressed.len();
            let mut encoder = ZlibEncoder::new(&mut compressed, Compression::fast());
            encoder.write_all(block)?;
            encoder.finish()?;
            header.push(compressed.len() - start);
        }
        let header: Vec<u8> = header
            .into_iter()
            .flat_map(|size| (size as u64).to_ne_bytes())
            .collect();

        write!(
            out,
            r#"<DataArray type="{}" Name="{}""#,
            self.values.vtk_name(),
            self.escaped_name
        )?;
        if self.components > 1 {
            write!(out, r#" NumberOfComponents="{}""#, self.components)?;
        }
        writeln!(out, r#" format="binary">"#)?;
        // Readers decode the header before they know how much follows, so it is encoded apart.
        writeln!(
            out,
            "{}{}",
            BASE64_STANDARD.encode(header),
            BASE64_STANDARD.encode(compressed)
        )?;
        writeln!(out, "</DataArray>")
    }
}

pub(super) struct Grid {
    point_count: usize,
    cell_count: usize,
    points: Array,
    cells: [Array; 3],
    point_data: Vec<Array>,
    cell_data: Vec<Array>,
}

impl Grid {
    /// Each cell comes with a row that starts with its nodes.
    pub fn new<'a>(
        points: Vec<f64>,
        cells: impl Iterator<Item = (CellType, &'a [i64])>,
        point_data: Vec<Array>,
        cell_data: Vec<Array>,
    ) -> Self {
        let (mut connectivity, mut offsets, mut types) = (Vec::new(), Vec::new(), Vec::new());
        for (cell_type, row) in cells {
            connectivity.extend_from_slice(&row[..cell_type.node_count()]);
            offsets.push(connectivity.len() as i64);
            types.push(vtk_code(cell_type));
        }
        Self {
            point_count: points.len() / 3,
            cell_count: types.len(),
            points: Array::new("Points", 3, points),
            cells: [
                Array::new("connectivity", 1, connectivity),
                Array::new("offsets", 1, offsets),
                Array::new("types", 1, types),
            ],
            point_data,
            cell_data,
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        write!(
            out,
            r#"<VTKFile type="UnstructuredGrid" version="1.0" byte_order="{BYTE_ORDER}""#
        )?;
        writeln!(
            out,
            r#" header_type="UInt64" compressor="vtkZLibDataCompressor">"#
        )?;
        writeln!(out, "<UnstructuredGrid>")?;
        writeln!(
            out,
            r#"<Piece NumberOfPoints="{}" NumberOfCells="{}">"#,
            self.point_count, self.cell_count
        )?;
        write_section(
            out,
            "PointData",
            &active_vector(&self.point_data),
            &self.point_data,
        )?;
        write_section(
            out,
            "CellData",
            &active_vector(&self.cell_data),
            &self.cell_data,
        )?;
        write_section(out, "Points", "", std::slice::from_ref(&self.points))?;
        write_section(out, "Cells", "", &self.cells)?;
        writeln!(out, "</Piece>\n</UnstructuredGrid>\n</VTKFile>")
    }
}

fn write_section(
    out: &mut dyn Write,
    tag: &str,
    attributes: &str,
    arrays: &[Array],
) -> io::Result<()> {
    writeln!(out, "<{tag}{attributes}>")?;
    arrays.iter().try_for_each(|array| array.write(out))?;
    writeln!(out, "</{tag}>")
}

fn active_vector(arrays: &[Array]) -> String {
    let vector = arrays.iter().find(|array| array.components == 3);
    vector.map_or_else(String::new, |array| {
        format!(r#" Vectors="{}""#, array.escaped_name)
    })
}

fn escape(text: &str) -> String {
    let escaped = |character: char| match character {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '"' => "&quot;".to_owned(),
        '\t' | '\n' | '\r' => format!("&#{};", u32::from(character)),
        // XML has no way to write these.
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.to_string(),
        plain => plain.to_string(),
    };
    text.chars().map(escaped).collect()
}

fn vtk_code(cell_type: CellType) -> u8 {
    use CellType::*;
    match cell_type {
        Point1 => 1,
        Line2 => 3,
        Tri3 => 5,
        Quad4 => 9,
        Tet4 => 10,
        Hex8 => 12,
        Wedge6 => 13,
        Line3 => 21,
        Tri6 => 22,
        Quad8 => 23,
        Tet10 => 24,
        Hex20 => 25,
        Quad9 => 28,
        Hex27 => 29,
    }
}
