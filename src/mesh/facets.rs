//! Recognises the same facet in different elements.

use super::elements::Elements;
use super::lists::Lists;

/// A facet, whichever corner it starts from.
#[derive(Clone, Copy)]
pub(super) struct Facet<N> {
    /// Its lowest corner and the two next to that, which no other facet of a conforming mesh has,
    /// except on the opposite face of a crack, next to its front.
    pub key: [N; 3],
    /// Which of its two windings it has.
    pub is_reversed: bool,
}

impl<N: Copy + Ord> Facet<N> {
    /// `None` for a side of a collapsed cell that has shrunk to a lower dimension.
    #[inline]
    pub fn new(corners: &[N]) -> Option<Self> {
        let (lowest, next, previous) = match *corners {
            [point] => {
                return Some(Self {
                    key: [point; 3],
                    is_reversed: false,
                });
            }
            [a, b] => {
                return (a != b).then(|| Self {
                    key: [a.min(b), a.max(b), a.max(b)],
                    is_reversed: a > b,
                });
            }
            _ => {
                let start = (0..corners.len()).min_by_key(|&k| corners[k])?;
                let around = corners[start..].iter().chain(&corners[..start]);
                let mut others = around.filter(|&&corner| corner != corners[start]);
                (corners[start], *others.next()?, *others.next_back()?)
            }
        };
        let key = [lowest, next.min(previous), next.max(previous)];
        (next != previous).then_some(Self {
            key,
            is_reversed: next > previous,
        })
    }
}

impl Facet<u32> {
    /// The facets of one cell, wound outwards.
    pub fn of_cell(cells: &Elements, cell: usize) -> impl Iterator<Item = Self> {
        let nodes = cells.nodes(cell);
        cells.types()[cell]
            .facets()
            .iter()
            .filter_map(move |places| {
                let mut corners = [0; 4];
                corners
                    .iter_mut()
                    .zip(*places)
                    .for_each(|(corner, &place)| *corner = nodes[place]);
                Self::new(&corners[..places.len()])
            })
    }
}

/// Visits the pairs of cells that share a facet, and tells whether both wind it the same way. Where
/// more than two cells meet, they are chained.
pub(super) fn for_each_shared_facet(
    cells: &Elements,
    node_count: usize,
    mut visit: impl FnMut([u32; 2], bool),
) {
    let mut by_lowest_corner = Lists::collect(node_count, || {
        (0..cells.len()).flat_map(|cell| {
            Facet::of_cell(cells, cell).map(
                move |Facet {
                          key: [lowest, a, b],
                          is_reversed,
                      }| {
                    (
                        lowest as usize,
                        (u64::from(a) << 32 | u64::from(b), cell as u32, is_reversed),
                    )
                },
            )
        })
    });
    for node in 0..node_count {
        let facets = by_lowest_corner.get_mut(node);
        facets.sort_unstable_by_key(|&(key, cell, winding)| {
            u128::from(key) << 64 | u128::from(winding) << 32 | u128::from(cell)
        });
        for &[(key, cell, winding), (other_key, other_cell, other_winding)] in
            facets.array_windows()
        {
            if key == other_key && cell != other_cell {
                visit([cell, other_cell], winding == other_winding);
            }
        }
    }
}
