//! Lines, rectangles and boxes of which each rank generates only its own brick.

use std::ops::Range;

use super::assemble::Draft;
use super::catalogue::{Catalogue, GroupHeader};
use super::elements::Elements;
use super::grid::{SIDES, check_sizes, index_triples};
use super::patch::Member;
use super::{CellType, Mesh, MeshData};
use crate::Result;
use crate::comm::Comm;
use crate::error::MeshError;

type Brick = [Range<usize>; 3];

impl Mesh {
    /// The mesh of [`MeshData::grid`], with the same ids of nodes and cells, generated in place and
    /// cut into bricks. It may have more than 2³² cells. Collective.
    pub fn grid(
        comm: &Comm,
        cell_type: CellType,
        divisions: &[usize],
        lengths: &[f64],
    ) -> Result<Self> {
        let what = format!("a grid of {divisions:?} {cell_type} on {lengths:?}");
        comm.confirm(
            &what,
            check_sizes(cell_type, divisions, lengths).map_err(Into::into),
        )?;
        // No box has more than eight nodes or cells to itself.
        let count = |count: u64, &boxes: &usize| count.checked_mul((boxes as u64).checked_add(1)?);
        if divisions.iter().try_fold(8, count).is_none() {
            return Err(
                MeshError::invalid(format!("{what} has too many nodes for 64-bit ids")).into(),
            );
        }
        let dim = cell_type.dim();
        let boxes = [0, 1, 2].map(|axis| divisions.get(axis).copied().unwrap_or(1));
        let brick = brick_of(comm.rank(), 0..comm.size(), boxes.map(|count| 0..count));
        let mut draft = comm.agree(match brick.iter().any(Range::is_empty) {
            true => Ok(Draft::default()),
            false => generate(cell_type, boxes, lengths, &brick),
        })?;
        let sides = SIDES[..dim]
            .as_flattened()
            .iter()
            .map(|name| GroupHeader::new(name, dim - 1, dim == 1));
        draft.catalogue = Catalogue {
            dim,
            space_dim: dim.max(2),
            groups: [GroupHeader::new("all", dim, false)]
                .into_iter()
                .chain(sides)
                .collect(),
            ..Catalogue::default()
        };
        draft.is_untangled = true;
        draft.assemble(comm)
    }
}

/// Splits the ranks in two, and cuts a long side in their proportion, until one rank is left.
fn brick_of(rank: usize, mut ranks: Range<usize>, mut brick: Brick) -> Brick {
    while ranks.len() > 1 {
        // Cutting by a factor of the count leaves equal bricks wherever the box allows them.
        let factor = [2, 3, 5]
            .into_iter()
            .find(|&factor| ranks.len().is_multiple_of(factor));
        let lower = factor.map_or(ranks.len() / 2, |factor| {
            ranks.len() / factor * (factor / 2)
        });
        let longest = brick.iter().map(Range::len).max().unwrap_or(0);
        let is_even = |len: usize| {
            len >= longest / 2 && factor.is_some_and(|factor| len.is_multiple_of(factor))
        };
        let axis = (0..3)
            .max_by_key(|&axis| (is_even(brick[axis].len()), brick[axis].len()))
            .unwrap_or(0);
        let share = (brick[axis].len() as u128 * lower as u128 + ranks.len() as u128 / 2)
            / ranks.len() as u128;
        let (middle, cut) = (ranks.start + lower, brick[axis].start + share as usize);
        if rank < middle {
            (ranks.end, brick[axis].end) = (middle, cut);
        } else {
            (ranks.start, brick[axis].start) = (middle, cut);
        }
    }
    brick
}

/// A small grid, with the ids and positions that its nodes and cells have in the large one.
fn generate(
    cell_type: CellType,
    boxes: [usize; 3],
    lengths: &[f64],
    brick: &Brick,
) -> Result<Draft> {
    let (dim, order) = (cell_type.dim(), cell_type.order());
    let mut data = MeshData::grid(
        cell_type,
        &brick.clone().map(|boxes| boxes.len())[..dim],
        lengths,
    )?;
    let number =
        |counts: [usize; 3], [i, j, k]: [usize; 3]| (i + counts[0] * (j + counts[1] * k)) as u64;
    let last = |axis: usize, boxes: usize| if axis < dim { boxes * order } else { 0 };
    let points = [0, 1, 2].map(|axis| last(axis, boxes[axis]) + 1);
    let own_points =
        [0, 1, 2].map(|axis| brick[axis].start * order..last(axis, brick[axis].end) + 1);
    for (node, steps) in index_triples(own_points).enumerate() {
        data.node_ids[node] = number(points, steps);
        for axis in 0..dim {
            data.coordinates[node][axis] =
                steps[axis] as f64 / (points[axis] - 1) as f64 * lengths[axis];
        }
    }
    // The groups are the cells, and then the two sides of each axis.
    for (side, group) in data.groups[1..].iter_mut().enumerate() {
        let boxes = [brick[side / 2].start, boxes[side / 2] - brick[side / 2].end];
        group.members.retain(|_| boxes[side % 2] == 0);
    }

    let mut draft = data.into_draft();
    let (small, mut cells) = (&draft.patch.cells, Elements::default());
    let cells_each = small.len() / brick.iter().map(Range::len).product::<usize>();
    cells.reserve(cell_type, small.len());
    for place in index_triples(brick.clone()) {
        for id in (number(boxes, place) * cells_each as u64..).take(cells_each) {
            cells.push(cell_type, id, small.nodes(cells.len()));
        }
    }
    draft.patch.cells = cells;
    for member in &mut draft.members {
        *member = Member::new(
            member.group as usize,
            member.cell_type(),
            None,
            member.nodes().to_vec(),
        );
    }
    Ok(draft)
}
