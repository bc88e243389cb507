//! The sections of version 4.1, where elements get their physical tags from geometric entities.

use std::collections::BTreeMap;
use std::ops::Range;

use super::contents::{Contents, DimTag, dimension};
use super::element_type::{from_code, supported};
use super::scanner::{Scan, Scanner};
use crate::error::MeshError;
use crate::mesh::id_index::IdIndex;

/// Elements are decoded so many at a time, which keeps the cost of a failed attempt small.
const BATCH: usize = 64;

/// An entity's elements are listed in each of its groups, so a small file could ask for any amount
/// of memory. It may have this many members for each of its bytes, and at least the second number.
const MEMBERS_PER_BYTE: u64 = 4;
const MEMBERS_OF_ANY_FILE: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Entities {
    physical_tags: BTreeMap<DimTag, Vec<u64>>,
    /// The positions of each entity's elements.
    elements: BTreeMap<DimTag, Vec<Range<u32>>>,
}

impl Entities {
    pub fn read(&mut self, scanner: &mut Scanner, is_partitioned: bool) -> Scan<()> {
        if is_partitioned {
            scanner.size("the number of partitions")?;
            for _ in 0..2 * scanner.count(2, "ghost entities")? {
                scanner.int("a ghost entity")?;
            }
        }
        let mut counts = [0; 4];
        for count in &mut counts {
            *count = scanner.count(5, "entities")?;
        }
        for (dim, count) in counts.into_iter().enumerate() {
            for _ in 0..count {
                self.read_entity(scanner, dim, is_partitioned)?;
            }
        }
        Ok(())
    }

    fn read_entity(&mut self, scanner: &mut Scanner, dim: usize, is_partitioned: bool) -> Scan<()> {
        let tag = scanner.int("an entity tag")?.unsigned_abs();
        let mut parent_dim = dim as i64;
        if is_partitioned {
            parent_dim = scanner.int("a dimension")?;
            scanner.int("an entity tag")?;
            read_tags(scanner)?;
        }
        for _ in 0..if dim == 0 { 3 } else { 6 } {
            scanner.real("a coordinate")?;
        }
        let physical_tags = read_tags(scanner)?;
        if dim > 0 {
            read_tags(scanner)?;
        }
        // A cut between partitions repeats its parent's tags, which belong to another dimension.
        if parent_dim == dim as i64 {
            self.physical_tags.insert((dim, tag), physical_tags);
        }
        Ok(())
    }

    pub fn read_elements(
        &mut self,
        scanner: &mut Scanner,
        contents: &mut Contents,
        index: &IdIndex,
    ) -> Scan<()> {
        let header = SectionHeader::read(scanner, 2, "elements")?;
        let mut total = 0;
        for _ in 0..header.block_count {
            let dim = scanner.int("a dimension")?;
            let dim = dimension(scanner, dim)?;
            let entity = scanner.int("an entity tag")?.unsigned_abs();
            let code = scanner.int("an element type")?;
            let known_type = from_code(code);
            if let Some(cell_type) = known_type.filter(|cell_type| cell_type.dim() != dim) {
                return Err(scanner.malformed(&format!("elements of dimension {dim}"), cell_type));
            }
            let count = scanner.count(1 + known_type.map_or(1, |t| t.node_count()), "elements")?;
            let first = contents.elements[dim].len();
            if let Some(cell_type) = known_type {
                contents.elements[dim].reserve(cell_type, count);
            }
            let mut remaining = count;
            while remaining > 0 {
                if let Some(cell_type) = known_type {
                    let batch = remaining.min(BATCH);
                    let read = contents.read_plain_elements(scanner, index, cell_type, batch);
                    remaining -= read;
                    if read == batch {
                        continue;
                    }
                }
                remaining -= 1;
                let id = scanner.size("an element id")?;
                let cell_type = known_type.map_or_else(|| supported(scanner, code, id), Ok)?;
                contents.read_element(scanner, index, cell_type, id, scanner.item_start())?;
            }
            let ranges = self.elements.entry((dim, entity)).or_default();
            if count > 0 {
                ranges.push(first as u32..(first + count) as u32);
            }
            total += count;
        }
        header.check_total(scanner, total)
    }

    pub fn fill_groups(self, scanner: &Scanner, contents: &mut Contents) -> Scan<()> {
        let tags = |entity| {
            self.physical_tags
                .get(entity)
                .map_or(&[][..], Vec::as_slice)
        };
        let limit = MEMBERS_OF_ANY_FILE.max(MEMBERS_PER_BYTE * scanner.file_size() as u64);
        let mut total = 0_u64;
        for (entity, ranges) in &self.elements {
            let count: u64 = ranges.iter().map(|range| range.len() as u64).sum();
            total = total.saturating_add(count.saturating_mul(tags(entity).len() as u64));
        }
        if total > limit {
            let what = "the number of members of all groups together".to_owned();
            return Err(scanner.error_at(None, MeshError::LimitExceeded { what, limit }));
        }
        for (entity @ &(dim, _), ranges) in &self.elements {
            for &tag in tags(entity) {
                let members = contents.members.entry((dim, tag)).or_default();
                ranges
                    .iter()
                    .for_each(|range| members.extend(range.clone()));
            }
        }
        Ok(())
    }
}

pub(super) fn read_nodes(scanner: &mut Scanner, contents: &mut Contents) -> Scan<()> {
    let header = SectionHeader::read(scanner, 4, "nodes")?;
    contents.reserve_nodes(header.item_count);
    for _ in 0..header.block_count {
        let dim = scanner.int("a dimension")?;
        let dim = dimension(scanner, dim)?;
        scanner.int("an entity tag")?;
        let parameter_count = match scanner.int("0 or 1")? {
            0 => 0,
            1 => dim,
            other => return Err(scanner.malformed("0 or 1", other)),
        };
        let count = scanner.count(4, "nodes")?;
        if parameter_count == 0 && contents.read_plain_nodes(scanner, count) {
            continue;
        }
        for _ in 0..count {
            contents.read_node_id(scanner)?;
        }
        for _ in 0..count {
            let start = contents.read_coordinates(scanner)?;
            for _ in 0..parameter_count {
                scanner.real("a parametric coordinate")?;
            }
            scanner.end_record(start)?;
        }
    }
    header.check_total(scanner, contents.node_count())
}

/// A counted list of tags, without the signs that give orientations.
fn read_tags(scanner: &mut Scanner) -> Scan<Vec<u64>> {
    let count = scanner.count(1, "tags")?;
    (0..count)
        .map(|_| Ok(scanner.int("a tag")?.unsigned_abs()))
        .collect()
}

struct SectionHeader {
    block_count: usize,
    item_count: usize,
    items: &'static str,
    offset: usize,
}

impl SectionHeader {
    fn read(scanner: &mut Scanner, numbers_each: usize, items: &'static str) -> Scan<Self> {
        let block_count = scanner.count(4, "blocks")?;
        let item_count = scanner.count(numbers_each, items)?;
        let offset = scanner.item_start();
        scanner.size("the lowest id")?;
        scanner.size("the highest id")?;
        Ok(Self {
            block_count,
            item_count,
            items,
            offset,
        })
    }

    fn check_total(&self, scanner: &Scanner, total: usize) -> Scan<()> {
        if total == self.item_count {
            return Ok(());
        }
        let expected = format!(
            "the {} {} that this header counts",
            self.item_count, self.items
        );
        let fault = MeshError::Malformed {
            expected,
            found: total.to_string(),
        };
        Err(scanner.error_at(Some(self.offset), fault))
    }
}
