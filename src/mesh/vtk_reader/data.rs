//! The point and cell data of the joined mesh, and the groups that a cell array stands for.

use std::collections::{BTreeMap, HashSet};

use super::array::Array;
use super::piece::{Origin, Piece, Rows};
use crate::mesh::DataArray;
use crate::mesh::data::GroupData;
use crate::mesh::elements::Elements;

/// Where Gmsh's tag is 0, there is no group.
const GMSH_TAGS: &str = "gmsh:physical";
/// The first of these that a file has gives the groups.
const TAG_ARRAYS: [&str; 8] = [
    GMSH_TAGS,
    "MaterialIDs",
    "material",
    "attribute",
    "CellEntityIds",
    "ObjectId",
    "cell_tags",
    "medit:ref",
];

/// The arrays that all pieces with a part in these rows have alike, in the order of the file.
pub(super) fn gather(pieces: &[&Rows], origins: &[Origin]) -> Vec<DataArray> {
    let mut givers: Vec<_> = origins.iter().map(|origin| origin.piece()).collect();
    givers.sort_unstable();
    givers.dedup();
    let mut candidates: Vec<_> = givers
        .iter()
        .take(1)
        .flat_map(|&first| &pieces[first].arrays)
        .collect();
    candidates.sort_by_key(|(_, array)| array.place.tag.start);

    let mut parts = vec![None; pieces.len()];
    let join = |(&name, first): (&&str, &Array)| {
        let components = first.components;
        for &piece in &givers {
            let part = pieces[piece].arrays.get(name);
            parts[piece] = part.filter(|part| part.components == components);
            if parts[piece].is_none() {
                log::warn!("skipping the VTK array {name:?}: not all pieces have it alike");
                return None;
            }
        }
        let mut values = Vec::with_capacity(origins.len() * components);
        for origin in origins {
            let (part, start) = (parts[origin.piece()]?, origin.row() * components);
            values.extend((start..start + components).map(|index| part.real(index)));
        }
        Some(DataArray {
            name: name.to_owned(),
            components,
            values,
        })
    };
    candidates.into_iter().filter_map(join).collect()
}

/// One for each tag and dimension, named by the tag.
pub(super) fn groups(
    pieces: &[Piece],
    elements: &[Elements; 4],
    origins: &[Vec<Origin>; 4],
) -> Vec<GroupData> {
    let is_present = |name: &&str| pieces.iter().any(|piece| tags(piece, name).is_some());
    let Some(name) = TAG_ARRAYS.into_iter().find(is_present) else {
        return Vec::new();
    };
    let tags: Vec<_> = pieces.iter().map(|piece| tags(piece, name)).collect();
    let mesh_dim = elements.iter().rposition(|all| all.len() > 0).unwrap_or(0);

    let mut members: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for (dim, origins) in origins.iter().enumerate() {
        // Both pieces may list a facet that lies between them.
        let first_copies = (dim < mesh_dim).then(|| elements[dim].first_copies());
        let mut seen = HashSet::new();
        for (element, origin) in origins.iter().enumerate() {
            let tag = tags[origin.piece()].map(|tags| tags.integer(origin.row()));
            if let Some(tag) = tag.filter(|&tag| tag != 0 || name != GMSH_TAGS)
                && first_copies
                    .as_ref()
                    .is_none_or(|first| seen.insert((tag, first[element])))
            {
                members.entry((dim, tag)).or_default().push(element as u32);
            }
        }
    }
    let group = |((dim, tag), members): ((usize, i128), _)| GroupData {
        name: tag.to_string(),
        dim,
        members,
        is_node_set: false,
    };
    members.into_iter().map(group).collect()
}

fn tags<'a>(piece: &'a Piece, wanted: &str) -> Option<&'a Array<'a>> {
    let mut arrays = piece.cell_rows.arrays.iter();
    let found = arrays
        .find(|(name, array)| name.eq_ignore_ascii_case(wanted) && array.is_one_integer_a_row());
    found.map(|(_, array)| array)
}
