//! VTK's XML format for unstructured grids, with zlib-compressed arrays in base64.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytemuck::Pod;
use flate2::Compression;
use flate2::write::ZlibEncoder;

use crate::mesh::CellType;

/// The bytes of an array that are compressed together.
const BLOCK_SIZE: usize = 1 << 18;

/// The point array by which VTK knows the copies of a node in different pieces.
pub(super) const GLOBAL_IDS: &str = "GlobalNodeIds";
/// The array that marks the copies that another piece owns. VTK goes by its name.
pub(super) const GHOST_TYPE: &str = "vtkGhostType";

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
    is_global_ids: bool,
    values: Box<dyn Values>,
}

impl Array {
    pub fn new<T: Scalar>(name: &str, components: usize, values: Vec<T>) -> Self {
        Self {
            escaped_name: escape(name),
            components,
            is_global_ids: false,
            values: Box::new(values),
        }
    }

    pub fn global_ids(ids: Vec<i64>) -> Self {
        Self {
            is_global_ids: true,
            ..Self::new(GLOBAL_IDS, 1, ids)
        }
    }

    fn attributes(&self) -> String {
        let (kind, name) = (self.values.vtk_name(), &self.escaped_name);
        let mut attributes = format!(r#"type="{kind}" Name="{name}""#);
        if self.components > 1 {
            attributes += &format!(r#" NumberOfComponents="{}""#, self.components);
        }
        if self.is_global_ids {
            attributes += r#" IdType="1""#;
        }
        attributes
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

        writeln!(out, r#"<DataArray {} format="binary">"#, self.attributes())?;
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
        start_file(out, "UnstructuredGrid")?;
        writeln!(out, "<UnstructuredGrid>")?;
        writeln!(
            out,
            r#"<Piece NumberOfPoints="{}" NumberOfCells="{}">"#,
            self.point_count, self.cell_count
        )?;
        for (tag, roles, arrays) in self.sections() {
            write_section(out, tag, &roles, arrays)?;
        }
        write_section(out, "Cells", "", &self.cells)?;
        writeln!(out, "</Piece>\n</UnstructuredGrid>\n</VTKFile>")
    }

    /// Writes the index of pieces that have the same arrays as this one.
    pub fn write_index(
        &self,
        out: &mut dyn Write,
        sources: impl Iterator<Item = String>,
    ) -> io::Result<()> {
        start_file(out, "PUnstructuredGrid")?;
        writeln!(out, r#"<PUnstructuredGrid GhostLevel="0">"#)?;
        for (tag, roles, arrays) in self.sections() {
            writeln!(out, "<P{tag}{roles}>")?;
            for array in arrays {
                writeln!(out, "<PDataArray {}/>", array.attributes())?;
            }
            writeln!(out, "</P{tag}>")?;
        }
        for source in sources {
            writeln!(out, r#"<Piece Source="{}"/>"#, escape(&source))?;
        }
        writeln!(out, "</PUnstructuredGrid>\n</VTKFile>")
    }

    /// The sections that a piece and its index both have.
    fn sections(&self) -> [(&str, String, &[Array]); 3] {
        [
            ("PointData", roles(&self.point_data), &self.point_data),
            ("CellData", roles(&self.cell_data), &self.cell_data),
            ("Points", String::new(), std::slice::from_ref(&self.points)),
        ]
    }
}

pub(super) fn start_file(out: &mut dyn Write, kind: &str) -> io::Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    write!(
        out,
        r#"<VTKFile type="{kind}" version="1.0" byte_order="{BYTE_ORDER}""#
    )?;
    writeln!(
        out,
        r#" header_type="UInt64" compressor="vtkZLibDataCompressor">"#
    )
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

/// The attributes of a section that name its active vector and its global ids.
fn roles(arrays: &[Array]) -> String {
    let vector = arrays.iter().find(|array| array.components == 3);
    let ids = arrays.iter().find(|array| array.is_global_ids);
    [("Vectors", vector), ("GlobalIds", ids)]
        .into_iter()
        .filter_map(|(role, array)| Some(format!(r#" {role}="{}""#, array?.escaped_name)))
        .collect()
}

/// Whether XML has any way to write this character.
pub(super) fn can_carry(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

pub(super) fn escape(text: &str) -> String {
    const CONTROL_PICTURES: u32 = 0x2400;
    let escaped = |character: char| match character {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '"' => "&quot;".to_owned(),
        '\t' | '\n' | '\r' => format!("&#{};", u32::from(character)),
        plain if can_carry(plain) => plain.to_string(),
        '\0'..' ' => char::from_u32(CONTROL_PICTURES + u32::from(character))
            .into_iter()
            .collect(),
        _ => char::REPLACEMENT_CHARACTER.to_string(),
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
