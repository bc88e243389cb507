//! Decodes blocks of version 4.1 quickly while they look as Gmsh writes them.
//!
//! It stops before any other record, sound or not, and leaves that to the scanner.

use super::element_type::node_order;
use super::scanner::{Encoding, Scanner};
use crate::mesh::CellType;
use crate::mesh::cell_type::MAX_NODES;
use crate::mesh::elements::Elements;
use crate::mesh::id_index::IdIndex;

const USUAL_BINARY: Encoding = Encoding::Binary {
    is_big_endian: false,
    size_bytes: 8,
};

/// Appends all `count` nodes of a block, or else reads nothing.
pub(super) fn read_nodes(
    scanner: &mut Scanner,
    count: usize,
    ids: &mut Vec<u64>,
    coordinates: &mut Vec<[f64; 3]>,
) -> bool {
    let block = scanner.rest().split_at_checked(count.saturating_mul(32));
    let (USUAL_BINARY, Some((block, rest))) = (scanner.encoding, block) else {
        return false;
    };
    let (new_ids, reals) = block.as_chunks().0.split_at(count);
    if !reals.iter().all(|&x| f64::from_le_bytes(x).is_finite()) {
        return false;
    }
    ids.extend(new_ids.iter().copied().map(u64::from_le_bytes));
    let points = reals.as_chunks().0.iter();
    coordinates.extend(points.map(|point| point.map(f64::from_le_bytes)));
    scanner.resume(rest);
    true
}

/// Appends up to `count` elements, and returns how many.
pub(super) fn read_elements(
    scanner: &mut Scanner,
    index: &IdIndex,
    cell_type: CellType,
    count: usize,
    elements: &mut Elements,
) -> usize {
    let order = node_order(cell_type);
    let mut rest = scanner.rest();
    let added = match scanner.encoding {
        Encoding::Text => {
            let record = &mut [0; 1 + MAX_NODES][..=order.len()];
            elements.extend_while(cell_type, count, |nodes| {
                let after = read_line(rest, record)?;
                for (node, &place) in nodes.iter_mut().zip(order) {
                    *node = index.position(record[1 + place])?;
                }
                rest = after;
                Some(record[0])
            })
        }
        USUAL_BINARY => elements.extend_while(cell_type, count, |nodes| {
            let (record, after) = rest.split_at_checked(8 * (1 + order.len()))?;
            let (record, _) = record.as_chunks();
            for (node, &place) in nodes.iter_mut().zip(order) {
                *node = index.position(u64::from_le_bytes(record[1 + place]))?;
            }
            rest = after;
            Some(u64::from_le_bytes(record[0]))
        }),
        Encoding::Binary { .. } => 0,
    };
    scanner.resume(rest);
    added
}

/// Reads a line of exactly so many numbers, and returns what follows it.
#[inline]
fn read_line<'a>(text: &'a [u8], numbers: &mut [u64]) -> Option<&'a [u8]> {
    // Any number of so many digits fits 64 bits.
    const MOST_DIGITS: usize = 19;
    let mut position = 0;
    for number in numbers {
        while *text.get(position)? == b' ' {
            position += 1;
        }
        let (start, mut value) = (position, 0_u64);
        while let digit @ b'0'..=b'9' = *text.get(position)? {
            value = value.wrapping_mul(10).wrapping_add((digit - b'0').into());
            position += 1;
        }
        if !(1..=MOST_DIGITS).contains(&(position - start)) {
            return None;
        }
        *number = value;
    }
    while matches!(*text.get(position)?, b' ' | b'\r') {
        position += 1;
    }
    text[position..].strip_prefix(b"\n")
}
