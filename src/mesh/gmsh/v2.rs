//! The sections of version 2.2, where each element carries one physical tag.

use super::contents::{Contents, dimension};
use super::element_type::supported;
use super::scanner::{Encoding, Scan, Scanner};
use crate::mesh::id_index::IdIndex;

pub(super) fn read_nodes(
    scanner: &mut Scanner,
    contents: &mut Contents,
    is_parametric: bool,
) -> Scan<()> {
    let count = read_count(scanner, "nodes")?;
    contents.reserve_nodes(count);
    for _ in 0..count {
        contents.read_node_id(scanner)?;
        let start = scanner.item_start();
        contents.read_coordinates(scanner)?;
        if is_parametric {
            let dim = scanner.int("a dimension")?;
            let dim = dimension(scanner, dim)?;
            scanner.int("an entity tag")?;
            // Only curves and surfaces have parameters.
            for _ in 0..dim % 3 {
                scanner.real("a parametric coordinate")?;
            }
        }
        scanner.end_record(start)?;
    }
    Ok(())
}

pub(super) fn read_elements(
    scanner: &mut Scanner,
    contents: &mut Contents,
    index: &IdIndex,
) -> Scan<()> {
    let mut remaining = read_count(scanner, "elements")? as u64;
    while remaining > 0 {
        // A binary file gives the type and the number of tags once for a run of elements.
        let (mut run, mut header) = (1, None);
        if scanner.encoding != Encoding::Text {
            let code = scanner.int("an element type")?;
            run = scanner.size("a count")?;
            if run > remaining {
                return Err(scanner.malformed(&format!("at most {remaining} more elements"), run));
            }
            header = Some((code, scanner.size("the number of tags")?));
        }
        for _ in 0..run {
            let id = scanner.size("an element id")?;
            let start = scanner.item_start();
            let (code, tag_count) = match header {
                Some(header) => header,
                None => (
                    scanner.int("an element type")?,
                    scanner.size("the number of tags")?,
                ),
            };
            let cell_type = supported(scanner, code, id)?;
            for place in 0..scanner.bounded(tag_count, 1, "tags")? {
                let tag = scanner.int("a tag")?.unsigned_abs();
                if place == 0 && tag != 0 {
                    let position = contents.elements[cell_type.dim()].len() as u32;
                    contents
                        .members
                        .entry((cell_type.dim(), tag))
                        .or_default()
                        .push(position);
                }
            }
            contents.read_element(scanner, index, cell_type, id, start)?;
        }
        remaining -= run;
    }

    // An element in several groups is written once for each, under a new id every time.
    for dim in 0..=3 {
        if contents.members.range((dim, 0)..=(dim, u64::MAX)).count() > 1 {
            contents.merge_copies(dim);
        }
    }
    Ok(())
}

/// The count at the head of a section is text even in a binary file.
fn read_count(scanner: &mut Scanner, items: &str) -> Scan<usize> {
    let count = scanner.text_size("a count")?;
    scanner.end_line()?;
    scanner.bounded(count, 2, items)
}
