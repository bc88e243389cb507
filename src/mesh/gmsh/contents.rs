//! Collects the nodes, elements and physical groups of a file of either version.

use std::collections::{BTreeMap, BTreeSet};

use super::element_type::node_order;
use super::plain;
use super::scanner::{Scan, Scanner};
use crate::error::MeshError;
use crate::huge_pages;
use crate::mesh::cell_type::MAX_NODES;
use crate::mesh::data::{GroupData, check_count};
use crate::mesh::elements::Elements;
use crate::mesh::id_index::IdIndex;
use crate::mesh::{CellType, MeshData};

/// A dimension and a tag, which together identify an entity or a physical group.
pub(super) type DimTag = (usize, u64);

#[derive(Default)]
pub(super) struct Contents {
    coordinates: Vec<[f64; 3]>,
    node_ids: Vec<u64>,
    pub elements: [Elements; 4],
    names: BTreeMap<DimTag, String>,
    pub members: BTreeMap<DimTag, Vec<u32>>,
    offsets: Option<Offsets>,
}

/// Where the id of each node and element stands in the file.
#[derive(Default)]
struct Offsets {
    nodes: Vec<usize>,
    elements: [Vec<usize>; 4],
}

impl Contents {
    /// Contents that can say where a repeated node or a bad cell stands.
    pub fn with_offsets() -> Self {
        Self {
            offsets: Some(Offsets::default()),
            ..Self::default()
        }
    }

    pub fn read_physical_names(&mut self, scanner: &mut Scanner) -> Scan<()> {
        for _ in 0..scanner.text_size("the number of physical names")? {
            let dim = scanner.text_int("a dimension")?;
            let dim = dimension(scanner, dim)?;
            let tag = scanner.text_int("a physical tag")?.unsigned_abs();
            let name = match scanner.rest_of_line() {
                [b'"', name @ .., b'"'] => name,
                [b'"', ..] => return Err(scanner.unexpected("a name in quotes")),
                bare => bare,
            };
            // Gmsh copies the bytes of the .geo file, which on Windows are often Latin-1.
            let latin1 = |_| name.iter().copied().map(char::from).collect();
            if !name.is_empty() {
                self.names.insert(
                    (dim, tag),
                    String::from_utf8(name.to_vec()).unwrap_or_else(latin1),
                );
            }
        }
        Ok(())
    }

    pub fn node_count(&self) -> usize {
        self.node_ids.len()
    }

    pub fn reserve_nodes(&mut self, count: usize) {
        huge_pages::reserve(&mut self.node_ids, count);
        huge_pages::reserve(&mut self.coordinates, count);
    }

    /// Reads a block of nodes without parameters, unless it needs the scanner's care.
    pub fn read_plain_nodes(&mut self, scanner: &mut Scanner, count: usize) -> bool {
        self.offsets.is_none()
            && plain::read_nodes(scanner, count, &mut self.node_ids, &mut self.coordinates)
    }

    #[inline]
    pub fn read_node_id(&mut self, scanner: &mut Scanner) -> Scan<()> {
        self.node_ids.push(scanner.size("a node id")?);
        if let Some(offsets) = &mut self.offsets {
            offsets.nodes.push(scanner.item_start());
        }
        Ok(())
    }

    /// Reads the position of the first node that has an id but no position yet, and returns where
    /// it starts in the file.
    #[inline]
    pub fn read_coordinates(&mut self, scanner: &mut Scanner) -> Scan<usize> {
        let x = scanner.real("a coordinate")?;
        let start = scanner.item_start();
        let point = [
            x,
            scanner.real("a coordinate")?,
            scanner.real("a coordinate")?,
        ];
        if !point.iter().all(|x| x.is_finite()) {
            let node = self.node_ids[self.coordinates.len()];
            return Err(scanner.error_at(Some(start), MeshError::NonFiniteCoordinate { node }));
        }
        self.coordinates.push(point);
        Ok(start)
    }

    pub fn index_nodes(&self, scanner: &Scanner) -> Scan<IdIndex> {
        check_count(self.node_count(), "nodes").map_err(|fault| scanner.error(fault))?;
        IdIndex::new(&self.node_ids).map_err(|repeat| {
            scanner.error_at(
                self.offsets.as_ref().map(|offsets| offsets.nodes[repeat]),
                MeshError::DuplicateNode {
                    node: self.node_ids[repeat],
                },
            )
        })
    }

    /// Reads elements of a block until one needs [`Self::read_element`], and returns how many.
    pub fn read_plain_elements(
        &mut self,
        scanner: &mut Scanner,
        index: &IdIndex,
        cell_type: CellType,
        count: usize,
    ) -> usize {
        if self.offsets.is_some() {
            return 0;
        }
        let elements = &mut self.elements[cell_type.dim()];
        plain::read_elements(scanner, index, cell_type, count, elements)
    }

    /// Reads the nodes of an element whose record began at `start`, and ends the record.
    #[inline]
    pub fn read_element(
        &mut self,
        scanner: &mut Scanner,
        index: &IdIndex,
        cell_type: CellType,
        id: u64,
        start: usize,
    ) -> Scan<()> {
        let count = cell_type.node_count();
        let mut node_ids = [0; MAX_NODES];
        for node in &mut node_ids[..count] {
            *node = scanner.size("a node id")?;
        }
        scanner.end_record(start)?;

        let order = node_order(cell_type);
        let mut nodes = [0; MAX_NODES];
        for (place, position) in nodes[..count].iter_mut().enumerate() {
            let node = node_ids[order[place]];
            let missing =
                || scanner.error_at(Some(start), MeshError::MissingNode { element: id, node });
            *position = index.position(node).ok_or_else(missing)?;
        }
        self.elements[cell_type.dim()].push(cell_type, id, &nodes[..count]);
        if let Some(offsets) = &mut self.offsets {
            offsets.elements[cell_type.dim()].push(start);
        }
        Ok(())
    }

    /// Keeps the first of the elements of this dimension that have the same nodes, and gives it the
    /// groups of them all.
    pub fn merge_copies(&mut self, dim: usize) {
        let mut new_positions = self.elements[dim].first_copies();
        let mut kept = Vec::new();
        for element in 0..new_positions.len() {
            let first = new_positions[element] as usize;
            if first == element {
                new_positions[element] = kept.len() as u32;
                kept.push(element as u32);
            } else {
                new_positions[element] = new_positions[first];
            }
        }
        self.elements[dim] = self.elements[dim].select(&kept);
        if let Some(Offsets { elements, .. }) = &mut self.offsets {
            elements[dim] = kept.iter().map(|&k| elements[dim][k as usize]).collect();
        }
        for (_, members) in self.members.range_mut((dim, 0)..=(dim, u64::MAX)) {
            members
                .iter_mut()
                .for_each(|member| *member = new_positions[*member as usize]);
        }
    }

    pub fn into_mesh(self, scanner: &Scanner) -> Scan<MeshData> {
        for elements in &self.elements {
            check_count(elements.len(), "elements")
                .map_err(|fault| scanner.error_at(None, fault))?;
        }
        let mut mesh = MeshData {
            coordinates: self.coordinates,
            node_ids: self.node_ids,
            elements: self.elements,
            groups: name_groups(&self.names, self.members),
            ..MeshData::new(Vec::new())
        };
        let dim = mesh.dim();
        mesh.check_and_orient().map_err(|defect| {
            let place = self.offsets.zip(defect.cell);
            let offset = place.map(|(offsets, cell)| offsets.elements[dim][cell]);
            scanner.error_at(offset, defect.error)
        })?;
        Ok(mesh)
    }
}

/// Groups of one name and dimension become one. They are ordered by dimension, then by name.
fn name_groups(
    names: &BTreeMap<DimTag, String>,
    members: BTreeMap<DimTag, Vec<u32>>,
) -> Vec<GroupData> {
    let taken: BTreeSet<_> = names
        .iter()
        .map(|(&(dim, _), name)| (dim, name.clone()))
        .collect();
    let mut groups: BTreeMap<_, Vec<u32>> =
        taken.iter().map(|key| (key.clone(), Vec::new())).collect();
    for ((dim, tag), mut members) in members {
        let name = names.get(&(dim, tag)).cloned().unwrap_or_else(|| {
            let mut name = tag.to_string();
            while taken.contains(&(dim, name.clone())) {
                name.insert(0, '#');
            }
            name
        });
        match groups.entry((dim, name)).or_default() {
            all if all.is_empty() => *all = members,
            all => all.append(&mut members),
        }
    }
    let group = |((dim, name), mut members): (_, Vec<u32>)| {
        members.sort_unstable();
        members.dedup();
        GroupData {
            name,
            dim,
            members,
            is_node_set: false,
        }
    };
    groups.into_iter().map(group).collect()
}

/// Checks the number that was read last.
pub(super) fn dimension(scanner: &Scanner, dim: i64) -> Scan<usize> {
    match dim {
        0..=3 => Ok(dim as usize),
        _ => Err(scanner.malformed("a dimension from 0 to 3", dim)),
    }
}
