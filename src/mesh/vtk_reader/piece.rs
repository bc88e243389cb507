//! One `<Piece>`: its points, its cells and the arrays that come with them.

use std::collections::BTreeMap;

use super::array::{Array, Decoder, Place, holds_numbers};
use super::cell_code::{FileType, describe};
use super::source::malformed;
use super::xml::Tag;
use crate::error::MeshError;
use crate::mesh::data::check_count;

/// The bit of `vtkGhostType` that marks a copy of another piece's point or cell.
const DUPLICATE: i128 = 1;

/// A point or a cell of some piece.
#[derive(Clone, Copy)]
pub(super) struct Origin(u32, u32);

impl Origin {
    pub fn new(piece: usize, row: usize) -> Self {
        Self(piece as u32, row as u32)
    }

    pub fn piece(self) -> usize {
        self.0 as usize
    }

    pub fn row(self) -> usize {
        self.1 as usize
    }
}

/// What a piece says about each of its points, or each of its cells.
pub(super) struct Rows<'a> {
    pub ids: Vec<u64>,
    /// The array that gave the ids. Without one, they are positions.
    id_array: Option<String>,
    is_ghost: Vec<bool>,
    pub arrays: BTreeMap<&'a str, Array<'a>>,
}

impl<'a> Rows<'a> {
    fn read(
        decoder: &mut Decoder<'a>,
        tags: impl Iterator<Item = &'a Tag>,
        count: usize,
        id_names: [Option<&str>; 3],
    ) -> Result<Self, MeshError> {
        let mut arrays = BTreeMap::new();
        for tag in tags {
            let name = tag.attribute("Name").unwrap_or("");
            if name.is_empty() || arrays.contains_key(name) || !holds_numbers(tag) {
                log::warn!("skipping the VTK array {name:?}: no numbers, or no name of its own");
            } else {
                arrays.insert(name, decoder.read(tag, count)?);
            }
        }
        let mut take = |name: &str| {
            let is_fit = arrays.get(name).is_some_and(Array::is_one_integer_a_row);
            is_fit.then(|| arrays.remove(name)).flatten()
        };
        // All of them leave the data, and the first counts.
        let ids = id_names.map(|name| name.and_then(|name| Some((name.to_owned(), take(name)?))));
        let (id_array, ids) = ids.into_iter().flatten().next().unzip();
        // Before VTK 6.3, any level above 0 marked a ghost.
        let ghosts = [("vtkGhostType", DUPLICATE), ("vtkGhostLevels", !0)]
            .into_iter()
            .find_map(|(name, mask)| Some((take(name)?, mask)));
        Ok(Self {
            id_array,
            ids: ids.map_or(Ok(Vec::new()), Array::into_naturals)?,
            is_ghost: ghosts.map_or(Vec::new(), |(flags, mask)| {
                (0..count)
                    .map(|row| flags.integer(row) & mask != 0)
                    .collect()
            }),
            arrays,
        })
    }

    pub fn has_ids(&self) -> bool {
        self.id_array.is_some()
    }

    /// Filters that copy or cut cells carry the ids along like any other data.
    pub fn repeated_id(&self, row: usize) -> MeshError {
        let (id, array) = (self.ids[row], self.id_array.as_deref().unwrap_or_default());
        MeshError::UnsupportedFeature {
            feature: format!("the repeated id {id} in the array {array:?}"),
            cure: "remove that array and merge the points that coincide, \
                   as ParaView's Pass Arrays and Clean to Grid do"
                .to_owned(),
        }
    }

    pub fn has_ghosts(&self) -> bool {
        self.is_ghost.contains(&true)
    }

    pub fn is_ghost(&self, row: usize) -> bool {
        self.is_ghost.get(row) == Some(&true)
    }
}

pub(super) struct Piece<'a> {
    pub coordinates: Vec<[f64; 3]>,
    pub cell_types: Vec<FileType>,
    pub point_rows: Rows<'a>,
    pub cell_rows: Rows<'a>,
    /// Where each cell's points end in the connectivity.
    ends: Vec<u64>,
    connectivity: Vec<u64>,
    own_place: Place<'a>,
    points_place: Place<'a>,
    point_components: usize,
    connectivity_place: Place<'a>,
}

/// How many points and cells the pieces so far have had.
#[derive(Default)]
pub(super) struct Counts {
    points: usize,
    cells: usize,
}

impl<'a> Piece<'a> {
    /// Without ids of its own, it numbers its points and cells on from `before`.
    pub fn read(
        decoder: &mut Decoder<'a>,
        tag: &'a Tag,
        index_ids: [Option<&str>; 2],
        before: &mut Counts,
    ) -> Result<Self, MeshError> {
        let (document, source) = (decoder.document, decoder.document.source);
        let fail = |fault| source.error(tag.start, fault);
        let own_place = Place { document, tag };
        let point_count = source.count(tag, "NumberOfPoints")?;
        let cell_count = source.count(tag, "NumberOfCells")?;

        // Writers leave out the arrays of an empty piece.
        let mut read = |array: Option<&'a Tag>, what: &str, rows| match array {
            Some(array) => decoder.read(array, rows),
            None if rows == 0 => Ok(Array::empty(own_place)),
            None => Err(fail(malformed(format!("an array of {what}"), "none"))),
        };
        let of_cells = |name| tag.arrays("Cells").find(|a| a.has_value("Name", name));
        let points = read(tag.arrays("Points").next(), "points", point_count)?;
        if point_count > 0 && !matches!(points.components, 2 | 3) {
            let fault = malformed("points of 2 or 3 components", points.components);
            return Err(source.error(points.place.tag.start, fault));
        }
        let mut read_list = |name, rows| {
            let array = read(of_cells(name), name, rows)?;
            if rows > 0 && array.components != 1 {
                let fault = malformed(format!("one component in {name}"), array.components);
                return Err(source.error(array.place.tag.start, fault));
            }
            Ok((array.place, array.into_naturals()?))
        };
        let (codes_place, codes) = read_list("types", cell_count)?;
        let (ends_place, ends) = read_list("offsets", cell_count)?;
        let length = ends.last().map_or(0, |&end| end as usize);
        let (connectivity_place, connectivity) = read_list("connectivity", length)?;

        let mut read_rows = |section, own_ids, index_ids, count, before: &mut usize| {
            let id_names = [Some(own_ids), global_ids(tag, section), index_ids];
            let mut rows = Rows::read(decoder, tag.arrays(section), count, id_names)?;
            check_count(*before + count, "points or cells").map_err(fail)?;
            if !rows.has_ids() {
                rows.ids = (*before as u64..).take(count).collect();
            }
            *before += count;
            Ok::<_, MeshError>(rows)
        };
        let Counts {
            points: points_before,
            cells: cells_before,
        } = before;
        let point_rows = read_rows(
            "PointData",
            "node_id",
            index_ids[0],
            point_count,
            points_before,
        )?;
        let cell_rows = read_rows(
            "CellData",
            "cell_id",
            index_ids[1],
            cell_count,
            cells_before,
        )?;

        let mut cell_types = Vec::with_capacity(cell_count);
        let mut start = 0;
        for (cell, (&code, &end)) in codes.iter().zip(&ends).enumerate() {
            let element = cell_rows.ids[cell];
            let file_type = FileType::new(code).ok_or_else(|| {
                let kind = describe(code);
                codes_place.error(cell, MeshError::UnsupportedElement { element, kind })
            })?;
            let cell_type = file_type.cell_type;
            start += cell_type.node_count() as u64;
            if end != start {
                let expected = format!("the offset {start} after cell {element}, a {cell_type}");
                return Err(ends_place.error(cell, malformed(expected, end)));
            }
            cell_types.push(file_type);
        }

        let coordinate = |point, axis| match points.components {
            width if axis < width => points.real(point * width + axis),
            _ => 0.0,
        };
        let position = |point| [0, 1, 2].map(|axis| coordinate(point, axis));
        let piece = Self {
            coordinates: (0..point_count).map(position).collect(),
            cell_types,
            point_rows,
            cell_rows,
            ends,
            connectivity,
            own_place,
            points_place: points.place,
            point_components: points.components,
            connectivity_place,
        };
        piece.check()?;
        Ok(piece)
    }

    fn check(&self) -> Result<(), MeshError> {
        let is_broken = |x: &[f64; 3]| !x.iter().all(|x| x.is_finite());
        if let Some(point) = self.coordinates.iter().position(is_broken) {
            let node = self.point_rows.ids[point];
            return Err(self.point_error(point, MeshError::NonFiniteCoordinate { node }));
        }
        let point_count = self.coordinates.len() as u64;
        if let Some(at) = self.connectivity.iter().position(|&p| p >= point_count) {
            let cell = self.ends.partition_point(|&end| end <= at as u64);
            let (element, node) = (self.cell_rows.ids[cell], self.connectivity[at]);
            let fault = MeshError::MissingNode { element, node };
            return Err(self.connectivity_place.error(at, fault));
        }
        Ok(())
    }

    /// Those that are no ghosts.
    pub fn own_cells(&self) -> impl Iterator<Item = usize> {
        (0..self.cell_types.len()).filter(|&cell| !self.cell_rows.is_ghost(cell))
    }

    fn start(&self, cell: usize) -> usize {
        self.ends[cell] as usize - self.cell_types[cell].cell_type.node_count()
    }

    pub fn points_of(&self, cell: usize) -> &[u64] {
        &self.connectivity[self.start(cell)..self.ends[cell] as usize]
    }

    pub fn error(&self, fault: MeshError) -> MeshError {
        self.own_place.error(0, fault)
    }

    pub fn point_error(&self, point: usize, fault: MeshError) -> MeshError {
        self.points_place
            .error(point * self.point_components, fault)
    }

    pub fn cell_error(&self, cell: usize, fault: MeshError) -> MeshError {
        self.connectivity_place.error(self.start(cell), fault)
    }
}

/// The name of the array that a section of `tag` declares to hold the global ids.
pub(super) fn global_ids<'a>(tag: &'a Tag, section: &'static str) -> Option<&'a str> {
    tag.children(section).next()?.attribute("GlobalIds")
}

/// Positions would clash with the ids of other pieces.
pub(super) fn check_ids_in_all_or_none(pieces: &[Piece]) -> Result<(), MeshError> {
    let has_ids = |piece: &Piece| [&piece.point_rows, &piece.cell_rows].map(Rows::has_ids);
    match pieces
        .iter()
        .find(|piece| has_ids(piece) != has_ids(&pieces[0]))
    {
        Some(piece) => Err(piece.error(malformed("ids in all pieces or in none", "them in some"))),
        None => Ok(()),
    }
}
