//! Uniform refinement. Each rank cuts its own cells, and ranks agree only on the new nodes' ids.

mod template;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bytemuck::{Pod, Zeroable};
use nalgebra::Vector3;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assemble::Draft;
use super::catalogue::lowest;
use super::data::check_count;
use super::lists::Lists;
use super::patch::{Member, Patch};
use super::{CellType, Mesh};
use crate::Result;
use crate::comm::{Clerks, Op, map_lists};
use crate::error::MeshError;
use template::{DIAGONALS, MAX_POINTS, Point, Template};

impl Mesh {
    /// Cuts every cell into 2, 4 or 8 of its type, which stay on its rank. Collective.
    ///
    /// New nodes follow the shape of the cell, and get interpolated point data. Children inherit
    /// groups and cell data. A set of nodes takes in each new node whose surrounding nodes are
    /// all in it. Old nodes keep their ids, and no id depends on the partition.
    pub fn refine(&self) -> Result<Self> {
        if let Some(node) = self.0.catalogue.pinch {
            return Err(MeshError::invalid(format!(
                "refining would weld the faces of the cut next to node {node}, where they share an edge or a facet: refine before splitting"
            ))
            .into());
        }
        let (
            comm,
            Draft {
                mut catalogue,
                patch,
                members,
                marks,
                ..
            },
        ) = (self.comm(), self.to_draft());
        let highest =
            |ids: &[u64]| comm.all_reduce_value(ids.iter().copied().max().unwrap_or(0), Op::Max);
        let (last_node, last_cell) = (highest(&patch.node_ids)?, highest(patch.cells.ids())?);
        let room = (u128::from(last_cell) + 1) * u128::from(MAX_POINTS) + u128::from(last_node);
        if room > u64::MAX.into() {
            return Err(MeshError::invalid(
                "the ids are too large to leave room for those of a refined mesh",
            )
            .into());
        }
        comm.agree(check_count(patch.cells.len() << self.dim(), "cells").map_err(Into::into))?;

        let is_collapsed = |&cell: &usize| {
            let corners = patch.cells.corners(cell);
            self.dim() == 3 && (1..corners.len()).any(|at| corners[..at].contains(&corners[at]))
        };
        let collapsed = (0..patch.cells.len())
            .filter(is_collapsed)
            .map(|cell| patch.cells.ids()[cell]);
        if let Some(cell) = lowest(comm, &[collapsed.min()])?[0] {
            let reason = format!(
                "cell {cell} cannot be refined: it is a collapsed solid, whose children would not fit its neighbours'"
            );
            return Err(MeshError::invalid(reason).into());
        }

        let mut refiner = Refiner::new(self, &patch, last_node + 1);
        // Of the cells around a new node, that with the lowest id names it.
        let mut cells: Vec<_> = (0..patch.cells.len()).collect();
        cells.sort_unstable_by_key(|&cell| patch.cells.ids()[cell]);
        let groups_of = patch.groups_of_cells();
        cells
            .into_iter()
            .for_each(|cell| refiner.cut(cell, groups_of.get(cell)));
        refiner.new.check_size(comm)?;
        refiner.agree_on_ids(self)?;
        let members = comm.agree(refiner.members(&members, self))?;
        catalogue.refinements += 1;
        Draft {
            catalogue,
            patch: refiner.new,
            members,
            marks,
            is_untangled: true,
        }
        .assemble(comm)
    }
}

/// Names a point on an edge or a face by the ids of the corners around it, and their weights.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
struct Key {
    ids: [u64; 4],
    weights: u64,
    /// The other nodes that shape it, mixed. Two curved edges may have the same ends.
    shaped_by: u64,
}

impl Key {
    /// `None` for a point that lies between more than four corners, and so inside a cell.
    fn of(point: &Point, id_of: impl Fn(usize) -> u64) -> Option<Self> {
        let corners = point.corners.iter();
        let mut corners: SmallVec<[_; 8]> = corners
            .map(|&(corner, weight)| (id_of(corner), weight))
            .collect();
        corners.sort_unstable();
        let mut key = Self::zeroed();
        // A collapsed cell has one node at several corners.
        for (slot, same) in corners.chunk_by(|a, b| a.0 == b.0).enumerate() {
            *key.ids.get_mut(slot)? = same[0].0;
            key.weights |= same
                .iter()
                .map(|&(_, weight)| u64::from(weight))
                .sum::<u64>()
                << (8 * slot);
        }
        let others = point.shapes.iter().map(|&(place, _)| id_of(place));
        let others = others.filter(|id| corners.iter().all(|corner| corner.0 != *id));
        key.shaped_by = others
            .map(|id| BuildHasherDefault::<DefaultHasher>::default().hash_one(id))
            .fold(0, u64::wrapping_add);
        Some(key)
    }

    fn is_corner(&self) -> bool {
        self.weights == 64
    }
}

#[derive(Default)]
struct Templates(FxHashMap<(CellType, usize), Template>);

impl Templates {
    fn get(&mut self, cell_type: CellType, diagonal: usize) -> &Template {
        let entry = self.0.entry((cell_type, diagonal));
        entry.or_insert_with(|| Template::new(cell_type, diagonal))
    }
}

struct Refiner<'a> {
    old: &'a Patch,
    on_seam: &'a [bool],
    /// The widths of the rows of point data and of cell data.
    widths: [usize; 2],
    first_new_id: u64,
    /// The groups that are sets of nodes, for each old node.
    sets_of: Lists<u32>,
    templates: Templates,
    /// It starts with the old nodes.
    new: Patch,
    node_at: FxHashMap<Key, u32>,
    /// The new nodes that other ranks may make too.
    shared: Vec<(Key, u32)>,
    /// Pairs of a new node and a set that takes it in.
    joined: Vec<[u32; 2]>,
}

impl<'a> Refiner<'a> {
    fn new(mesh: &'a Mesh, old: &'a Patch, first_new_id: u64) -> Self {
        let sets = || {
            mesh.groups()
                .iter()
                .zip(0..)
                .filter(|(group, _)| group.header.is_node_set)
        };
        let pairs = || {
            sets().flat_map(|(group, number)| {
                group
                    .nodes()
                    .iter()
                    .map(move |&node| (node as usize, number))
            })
        };
        let catalogue = &mesh.0.catalogue;
        Self {
            old,
            on_seam: &mesh.0.on_seam,
            widths: [
                catalogue.point_arrays.width(),
                catalogue.cell_arrays.width(),
            ],
            first_new_id,
            sets_of: Lists::collect(mesh.node_ids().len(), pairs),
            templates: Templates::default(),
            new: Patch {
                node_ids: old.node_ids.clone(),
                coordinates: old.coordinates.clone(),
                point_rows: old.point_rows.clone(),
                ..Patch::default()
            },
            node_at: FxHashMap::default(),
            shared: Vec::new(),
            joined: Vec::new(),
        }
    }

    fn cut(&mut self, cell: usize, groups: &[u32]) {
        let (old, width) = (self.old, self.widths[1]);
        let (cell_type, id, nodes) = (
            old.cells.types()[cell],
            old.cells.ids()[cell],
            old.cells.nodes(cell),
        );
        let mut templates = std::mem::take(&mut self.templates);
        let template = templates.get(cell_type, self.shortest_diagonal(cell_type, nodes));
        let new_ids = self.first_new_id + id * MAX_POINTS..;
        let points = template.points.iter().zip(new_ids);
        let points: SmallVec<[_; 128]> = points
            .map(|(point, id)| self.node_for(point, nodes, id))
            .collect();
        for (child, id) in template.children.iter().zip(id << cell_type.dim()..) {
            let nodes: SmallVec<[_; 32]> = child.iter().map(|&point| points[point]).collect();
            let child = self.new.cells.len() as u32;
            self.new.cells.push(cell_type, id, &nodes);
            self.new
                .cell_groups
                .extend(groups.iter().map(|&group| [child, group]));
            self.new
                .cell_rows
                .extend_from_slice(&old.cell_rows[cell * width..][..width]);
        }
        self.templates = templates;
    }

    /// Any other would make the inner children of a tetrahedron thinner with every refinement.
    fn shortest_diagonal(&self, cell_type: CellType, nodes: &[u32]) -> usize {
        if cell_type.linear() != CellType::Tet4 {
            return 0;
        }
        let x = |corner: usize| Vector3::from(self.old.coordinates[nodes[corner] as usize]);
        let lengths = DIAGONALS.map(|[a, b, c, d]| (x(a) - x(c) + (x(b) - x(d))).norm_squared());
        (0..3)
            .min_by(|&a, &b| lengths[a].total_cmp(&lengths[b]))
            .unwrap_or(0)
    }

    /// The node at a point of the cell with these nodes. A new one gets this id.
    fn node_for(&mut self, point: &Point, nodes: &[u32], id: u64) -> u32 {
        if let Some(place) = point.node {
            return nodes[place];
        }
        let Some(key) = Key::of(point, |place| self.old.node_ids[nodes[place] as usize]) else {
            return self.add_node(point, nodes, id, None);
        };
        if key.is_corner() {
            return nodes[point.corners[0].0];
        }
        self.node_at.get(&key).copied().unwrap_or_else(|| {
            let node = self.add_node(point, nodes, id, Some(key));
            self.node_at.insert(key, node);
            node
        })
    }

    fn add_node(&mut self, point: &Point, nodes: &[u32], id: u64, key: Option<Key>) -> u32 {
        let (old, width, node) = (self.old, self.widths[0], self.new.node_ids.len() as u32);
        // Summed in the order of the ids, so that every cell and every rank gets the same bits.
        let mut terms: SmallVec<[_; 32]> = point
            .shapes
            .iter()
            .map(|&(place, weight)| (nodes[place] as usize, weight))
            .collect();
        terms.sort_by_key(|&(node, _)| old.node_ids[node]);
        let mix = |value: &dyn Fn(usize) -> f64| {
            // Differences keep a constant exact, such as the coordinate of a plane.
            let first = value(terms[0].0);
            first
                + terms
                    .iter()
                    .map(|&(node, weight)| weight * (value(node) - first))
                    .sum::<f64>()
        };
        self.new.node_ids.push(id);
        self.new
            .coordinates
            .push([0, 1, 2].map(|axis| mix(&|node| old.coordinates[node][axis])));
        self.new
            .point_rows
            .extend((0..width).map(|column| mix(&|node| old.point_rows[node * width + column])));

        let corners = || {
            point
                .corners
                .iter()
                .map(|&(corner, _)| nodes[corner] as usize)
        };
        if let Some(key) = key.filter(|_| corners().all(|corner| self.on_seam[corner])) {
            self.shared.push((key, node));
        }
        let sets = self.sets_of.get(nodes[point.corners[0].0] as usize).iter();
        let around = || corners().chain(terms.iter().map(|&(node, _)| node));
        let sets = sets.filter(|set| around().all(|node| self.sets_of.get(node).contains(set)));
        self.joined.extend(sets.map(|&set| [node, set]));
        node
    }

    /// Gives a node that several ranks have made the lowest of their ids for it. Collective.
    fn agree_on_ids(&mut self, mesh: &Mesh) -> Result<()> {
        #[derive(Clone, Copy, Pod, Zeroable)]
        #[repr(C)]
        struct Proposal(Key, u64);

        let clerks = Clerks::new(mesh.comm(), self.old.node_ids.len())?;
        let propose = |&(key, node): &(Key, u32)| {
            (
                clerks.of(key.ids[0]),
                Proposal(key, self.new.node_ids[node as usize]),
            )
        };
        let ids = mesh
            .comm()
            .ask_together(self.shared.iter().map(propose), |lists| {
                let mut least = FxHashMap::default();
                for &Proposal(key, id) in lists.iter().flat_map(|(_, proposals)| proposals) {
                    let kept = least.entry(key).or_insert(id);
                    *kept = id.min(*kept);
                }
                Ok(map_lists(&lists, |Proposal(key, _)| least[&key]))
            })?;
        for (&(_, node), id) in self.shared.iter().zip(ids) {
            self.new.node_ids[node as usize] = id;
        }
        Ok(())
    }

    /// The children of the groups' members, which keep their parents' ids.
    fn members(&mut self, old: &[Member], mesh: &Mesh) -> Result<Vec<Member>> {
        let id_of = |node: u32| self.new.node_ids[node as usize];
        let joined = self.joined.iter();
        let mut members: Vec<_> = joined
            .map(|&[node, set]| Member::new(set as usize, CellType::Point1, None, [id_of(node)]))
            .collect();
        for member in old {
            let (cell_type, nodes, group) =
                (member.cell_type(), member.nodes(), member.group as usize);
            let template = self.templates.get(cell_type, 0);
            let find = |point: &Point| match (point.node, Key::of(point, |corner| nodes[corner])?) {
                (Some(place), _) => Some(nodes[place]),
                (None, key) if key.is_corner() => Some(key.ids[0]),
                (None, key) => self.node_at.get(&key).copied().map(id_of),
            };
            let ids: Option<Vec<_>> = template.points.iter().map(find).collect();
            let ids = ids.ok_or_else(|| {
                let (name, id) = (mesh.groups()[group].name(), member.id);
                MeshError::invalid(format!("group {name:?} cannot be refined: its element {id} is not a whole facet or edge of a cell"))
            })?;
            let child = |points: &Vec<usize>| {
                Member::new(
                    group,
                    cell_type,
                    Some(member.id),
                    points.iter().map(|&point| ids[point]),
                )
            };
            members.extend(template.children.iter().map(child));
        }
        Ok(members)
    }
}
