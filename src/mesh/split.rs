//! Cuts a whole mesh into one piece for each rank, in time linear in its size.

use super::attach::{Hosts, attach_to_cells};
use super::data::GroupData;
use super::elements::distinct_types;
use super::lists::Lists;
use super::partition::Assignment;
use super::piece::{BlockPiece, GroupPiece, GroupSummary, Nodes, Piece, Totals};
use super::{CellType, MeshData, Partition};
use crate::error::MeshError;

const NONE: u32 = u32::MAX;

pub(super) fn split(
    mut data: MeshData,
    partition: &Partition,
    rank_count: usize,
) -> Result<Vec<Piece>, MeshError> {
    data.check_and_orient().map_err(|defect| defect.error)?;
    let hosts = attach_to_cells(&mut data);
    let is_used = data.used_nodes();
    let space_dim = data.space_dim(&is_used);
    let assignment = partition.assign(&data, space_dim, rank_count)?;

    let mut node_count = 0;
    let count_up = |&is_used: &bool| {
        node_count += u64::from(is_used);
        node_count - u64::from(is_used)
    };
    let node_positions = is_used.iter().map(count_up).collect();
    let mut splitter = Splitter {
        data: &data,
        totals: Totals {
            dim: data.dim(),
            space_dim,
            node_count,
            cell_count: data.cell_count() as u64,
        },
        cell_types: distinct_types(data.cells().types().iter().copied()),
        cells_of_rank: Lists::collect(rank_count, || {
            assignment
                .ranks
                .iter()
                .zip(0..)
                .map(|(&rank, cell)| (rank as usize, cell))
        }),
        groups: GroupIndex::new(&data, &hosts, &is_used, &assignment),
        assignment,
        node_positions,
        last_holder: vec![NONE; is_used.len()],
        local_numbers: vec![NONE; is_used.len()],
    };
    Ok((0..rank_count).map(|rank| splitter.piece(rank)).collect())
}

/// The groups turned inside out, so that a piece costs nothing for the members of other pieces.
struct GroupIndex {
    summaries: Vec<GroupSummary>,
    /// The types of each group's facets, edges or points.
    member_types: Vec<Vec<CellType>>,
    /// The groups of each node.
    of_node: Lists<u32>,
    /// For each cell along the curve: pairs of group and member, which is the cell or lies on it.
    on_cell: Lists<(u32, u32)>,
}

impl GroupIndex {
    fn new(data: &MeshData, hosts: &Hosts, is_used: &[bool], assignment: &Assignment) -> Self {
        let host = |group: &GroupData, member: u32| match hosts.get(group.dim) {
            Some(hosts) => hosts[member as usize],
            None => Some(member),
        };
        let (mut summaries, mut member_types, mut node_pairs) =
            (Vec::new(), Vec::new(), Vec::new());
        let mut last_group = vec![NONE; is_used.len()];
        for (group, number) in data.groups.iter().zip(0..) {
            let elements = &data.elements[group.dim];
            let mut summary = GroupSummary {
                name: group.name.clone(),
                dim: group.dim,
                member_count: 0,
                detached_node: None,
                detached_element: None,
            };
            for &member in &group.members {
                if host(group, member).is_some() {
                    summary.member_count += 1;
                } else {
                    summary
                        .detached_element
                        .get_or_insert(elements.ids()[member as usize]);
                }
                for node in elements
                    .nodes(member as usize)
                    .iter()
                    .map(|&node| node as usize)
                {
                    if !is_used[node] {
                        summary.detached_node.get_or_insert(data.node_ids[node]);
                    } else if std::mem::replace(&mut last_group[node], number) != number {
                        node_pairs.push((node, number));
                    }
                }
            }
            summaries.push(summary);
            let lower = if group.dim < data.dim() {
                &group.members[..]
            } else {
                &[]
            };
            let attached = lower
                .iter()
                .filter(|&&member| host(group, member).is_some());
            member_types.push(distinct_types(
                attached.map(|&member| elements.types()[member as usize]),
            ));
        }
        let mut on_curve = vec![0; data.cell_count()];
        for (&cell, place) in assignment.input_positions.iter().zip(0_u32..) {
            on_curve[cell as usize] = place;
        }
        let on_curve = &on_curve;
        let on_cell = Lists::collect(data.cell_count(), || {
            data.groups.iter().zip(0..).flat_map(|(group, number)| {
                let members = group.members.iter();
                members.filter_map(move |&member| {
                    Some((
                        on_curve[host(group, member)? as usize] as usize,
                        (number, member),
                    ))
                })
            })
        });
        let of_node = Lists::collect(is_used.len(), || node_pairs.iter().copied());
        Self {
            summaries,
            member_types,
            of_node,
            on_cell,
        }
    }

    fn empty_pieces(&self, block_count: usize) -> Vec<GroupPiece> {
        let empty = |(summary, types): (&GroupSummary, &Vec<CellType>)| GroupPiece {
            summary: summary.clone(),
            nodes: Vec::new(),
            cells: vec![Vec::new(); block_count],
            blocks: types.iter().copied().map(BlockPiece::new).collect(),
        };
        self.summaries
            .iter()
            .zip(&self.member_types)
            .map(empty)
            .collect()
    }
}

/// Makes the pieces, which must be asked for in the order of their ranks.
struct Splitter<'a> {
    data: &'a MeshData,
    totals: Totals,
    cell_types: Vec<CellType>,
    assignment: Assignment,
    /// Positions in `assignment`.
    cells_of_rank: Lists<u32>,
    groups: GroupIndex,
    /// The place of each node once the unused ones are dropped.
    node_positions: Vec<u64>,
    /// The highest rank so far that holds each node, and the node's number there.
    last_holder: Vec<u32>,
    local_numbers: Vec<u32>,
}

impl Splitter<'_> {
    fn piece(&mut self, rank: usize) -> Piece {
        let (held, owned_count) = self.number_nodes(rank);
        let mut blocks: Vec<_> = self
            .cell_types
            .iter()
            .copied()
            .map(BlockPiece::new)
            .collect();
        let mut groups = self.groups.empty_pieces(blocks.len());
        for (&node, local) in held.iter().zip(0..) {
            for &group in self.groups.of_node.get(node) {
                groups[group as usize].nodes.push(local);
            }
        }

        let Assignment {
            cells,
            input_positions,
            ..
        } = &self.assignment;
        for cell in self
            .cells_of_rank
            .get(rank)
            .iter()
            .map(|&cell| cell as usize)
        {
            let input_position = input_positions[cell];
            let block = block_of(&blocks, cells.types()[cell]);
            let place = blocks[block].ids.len() as u32;
            self.push(
                &mut blocks[block],
                cells.nodes(cell),
                cells.ids()[cell],
                input_position,
            );

            for &(group, member) in self.groups.on_cell.get(cell) {
                let group = &mut groups[group as usize];
                if group.summary.dim == self.totals.dim {
                    group.cells[block].push(place);
                } else {
                    let (elements, element) =
                        (&self.data.elements[group.summary.dim], member as usize);
                    let block = block_of(&group.blocks, elements.types()[element]);
                    self.push(
                        &mut group.blocks[block],
                        elements.nodes(element),
                        elements.ids()[element],
                        member,
                    );
                }
            }
        }

        let nodes = Nodes {
            coordinates: held
                .iter()
                .map(|&node| self.data.coordinates[node])
                .collect(),
            ids: held.iter().map(|&node| self.data.node_ids[node]).collect(),
            input_positions: held.iter().map(|&node| self.node_positions[node]).collect(),
            owned_count,
        };
        Piece {
            nodes,
            blocks,
            groups,
            totals: self.totals,
        }
    }

    /// Lists this rank's nodes by first touch, the owned ones first, and counts those.
    fn number_nodes(&mut self, rank: usize) -> (Vec<usize>, usize) {
        let (mut held, mut ghosts) = (Vec::new(), Vec::new());
        for &cell in self.cells_of_rank.get(rank) {
            for node in self
                .assignment
                .cells
                .nodes(cell as usize)
                .iter()
                .map(|&node| node as usize)
            {
                match std::mem::replace(&mut self.last_holder[node], rank as u32) {
                    NONE => held.push(node),
                    holder if holder != rank as u32 => ghosts.push(node),
                    _ => {}
                }
            }
        }
        let owned_count = held.len();
        held.append(&mut ghosts);
        for (&node, local) in held.iter().zip(0..) {
            self.local_numbers[node] = local;
        }
        (held, owned_count)
    }

    fn push(&self, block: &mut BlockPiece, nodes: &[u32], id: u64, input_position: u32) {
        block
            .connectivity
            .extend(nodes.iter().map(|&node| self.local_numbers[node as usize]));
        block.ids.push(id);
        block.input_positions.push(input_position.into());
    }
}

fn block_of(blocks: &[BlockPiece], cell_type: CellType) -> usize {
    blocks.partition_point(|block| block.cell_type < cell_type)
}
