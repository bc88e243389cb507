//! Each rank's part of every group.

use super::attach::Attached;
use super::{Local, Order};
use crate::Result;
use crate::comm::{Comm, Op};
use crate::mesh::catalogue::{Catalogue, lowest};
use crate::mesh::directory::Directory;
use crate::mesh::lists::Lists;
use crate::mesh::{CellBlock, CellType, Group};

impl Local {
    fn cells_by_group(&self, group_count: usize) -> Lists<u32> {
        let pairs = || {
            self.patch
                .cell_groups
                .iter()
                .map(|&[cell, group]| (group as usize, cell))
        };
        Lists::collect(group_count, pairs)
    }
}

/// For each group, the nodes of the patch that are in it on any rank, perhaps more than once. Notes
/// those that no rank holds in the catalogue. Collective.
pub(super) fn nodes(
    directory: &Directory,
    local: &Local,
    is_shared: &[bool],
    mut marks: Vec<[u64; 2]>,
    catalogue: &mut Catalogue,
) -> Result<Vec<Vec<u32>>> {
    let (patch, count) = (&local.patch, catalogue.groups.len());
    let (cells_of, mut last_group) = (
        local.cells_by_group(count),
        vec![usize::MAX; is_shared.len()],
    );
    let mut nodes = vec![Vec::new(); count];
    for (group, nodes) in nodes.iter_mut().enumerate() {
        for &node in cells_of
            .get(group)
            .iter()
            .flat_map(|&cell| patch.cells.nodes(cell as usize))
        {
            if std::mem::replace(&mut last_group[node as usize], group) != group {
                nodes.push(node);
                if is_shared[node as usize] {
                    marks.push([patch.node_ids[node as usize], group as u64]);
                }
            }
        }
    }
    let [arrived, unheld] = directory.tell_holders(marks, |&[id, _]| id)?;
    for [id, group] in arrived {
        nodes[group as usize].push(local.node_of[&id]);
    }
    let mut detached: Vec<_> = catalogue
        .groups
        .iter()
        .map(|group| group.detached_node)
        .collect();
    for [id, group] in unheld {
        let least = detached[group as usize].get_or_insert(id);
        *least = id.min(*least);
    }
    for (group, id) in catalogue
        .groups
        .iter_mut()
        .zip(lowest(directory.comm, &detached)?)
    {
        group.detached_node = id;
    }
    Ok(nodes)
}

/// Collective.
pub(super) fn build(
    comm: &Comm,
    local: &Local,
    order: &Order,
    nodes: Vec<Vec<u32>>,
    attached: Vec<Attached>,
    catalogue: &Catalogue,
) -> Result<Vec<Group>> {
    let count = catalogue.groups.len();
    let cells_of = local.cells_by_group(count);
    let by_group = || {
        attached
            .iter()
            .zip(0_u32..)
            .map(|(one, at)| (one.member.group as usize, at))
    };
    let members_of = Lists::collect(count, by_group);
    let members = |group| {
        members_of
            .get(group)
            .iter()
            .map(|&at| &attached[at as usize])
    };

    // The ghosts' blocks follow the own ones.
    let (block_count, mut places) = (order.types.len(), vec![[0; 2]; local.patch.cells.len()]);
    for (cells, block) in order.own.iter().chain(&order.ghosts).zip(0_u32..) {
        cells
            .iter()
            .zip(0..)
            .for_each(|(&cell, place)| places[cell as usize] = [block, place]);
    }
    let type_bits = |group| members(group).fold(0, |bits, one| bits | one.member.cell_type().bit());
    let (own_bits, mut bits): (Vec<_>, _) = ((0..count).map(type_bits).collect(), vec![0; count]);
    comm.all_reduce(&own_bits, &mut bits).op(Op::BitOr).run()?;

    let group = |(group, mut nodes): (usize, Vec<u32>)| {
        nodes
            .iter_mut()
            .for_each(|node| *node = order.new_node[*node as usize]);
        let mut cells = vec![Vec::new(); 2 * block_count];
        for [block, place] in cells_of
            .get(group)
            .iter()
            .map(|&cell| places[cell as usize])
        {
            cells[block as usize].push(place);
        }
        for list in cells.iter_mut().chain([&mut nodes]) {
            list.sort_unstable();
            list.dedup();
        }
        let block = |cell_type| {
            let of_type = || members(group).filter(|one| one.member.cell_type() == cell_type);
            let nodes = of_type()
                .flat_map(|one| &one.nodes)
                .map(|&node| order.new_node[node as usize]);
            CellBlock::new(
                cell_type,
                nodes.collect(),
                of_type().map(|one| one.member.id).collect(),
            )
        };
        Group {
            header: catalogue.groups[group].clone(),
            member_count: 0,
            nodes,
            ghost_cells: cells.split_off(block_count),
            cells,
            blocks: CellType::of_bits(bits[group])
                .into_iter()
                .map(block)
                .collect(),
        }
    };
    let mut groups: Vec<_> = nodes.into_iter().enumerate().map(group).collect();
    let size = |group: &Group| {
        group
            .cells
            .iter()
            .map(Vec::len)
            .chain(group.blocks.iter().map(CellBlock::len))
            .sum()
    };
    let (own, mut sizes): (Vec<usize>, _) = (groups.iter().map(size).collect(), vec![0; count]);
    comm.all_reduce(&own, &mut sizes).run()?;
    groups
        .iter_mut()
        .zip(sizes)
        .for_each(|(group, size)| group.member_count = size as u64);
    Ok(groups)
}
