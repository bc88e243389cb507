//! Opens a mesh along facets. Each rank renumbers its own cells, and clerks see only the facets
//! around the nodes of the cut.

mod between;
mod fans;
mod places;

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Mesh;
use super::assemble::Draft;
use super::catalogue::{GroupHeader, lowest};
use super::directory::Directory;
use super::elements::Elements;
use super::patch::{Member, Patch};
use crate::Result;
use crate::comm::Op;
use crate::error::MeshError;
use fans::Cut;
use places::{Place, is_same_part};

impl Mesh {
    /// The same cells, parted along these groups of inner facets. Collective.
    ///
    /// A node of the cut gets one copy for each fan of cells around it that uncut facets hold
    /// together. So a crack front inside the body stays closed, and a junction opens every way.
    /// The fans count from 0 by their lowest cell ids, and fan k of node n gets the id
    /// n + k (m + 1), where m is the highest id before the cut.
    ///
    /// Each group `NAME` gives way to its two faces, `NAME-` and `NAME+`. Its facets' normals point
    /// from the first to the second. Members of other groups follow their cells, and those that lie
    /// on the cut are on every side of it.
    ///
    /// ```
    /// use halofem::comm::Threads;
    /// use halofem::mesh::{CellType, Entities, Mesh};
    ///
    /// Threads::new(2).run(|comm| {
    ///     let plate = Mesh::grid(&comm, CellType::Quad4, &[4, 2], &[4.0, 2.0]).unwrap();
    ///     let is_crack = |[x, y, _]: [f64; 3]| y == 1.0 && x <= 2.0;
    ///     let plate = plate.with_group("crack", Entities::Facets, is_crack).unwrap();
    ///     let cracked = plate.split_along(&["crack"]).unwrap();
    ///     assert_eq!(cracked.global_node_count(), 5 * 3 + 2);
    ///     assert_eq!(cracked.group("crack+").unwrap().global_member_count(), 2);
    /// });
    /// ```
    pub fn split_along(&self, names: &[&str]) -> Result<Self> {
        let comm = self.comm();
        comm.confirm(&format!("splitting along {names:?}"), Ok(()))?;
        let groups = self.groups_to_cut(names)?;
        let mut draft = self.to_draft();
        let patch = &mut draft.patch;
        let (directory, _) = Directory::new(comm, &patch.node_ids)?;
        let node_of: FxHashMap<_, _> = patch.node_ids.iter().copied().zip(0_u32..).collect();

        let (facets, others): (Vec<_>, Vec<_>) =
            (draft.members.iter()).partition(|member| groups.contains(&(member.group as usize)));
        let ids = facets.iter().flat_map(Member::nodes).copied().collect();
        let mut is_on_cut = vec![false; patch.node_ids.len()];
        let [ids, _] = directory.tell_holders(ids, |&id: &u64| id)?;
        ids.iter()
            .for_each(|id| is_on_cut[node_of[id] as usize] = true);
        // Marks that no member repeats come from members on no cell, which have no side to follow.
        let is_clear = |id: &u64| node_of.get(id).is_some_and(|&n| !is_on_cut[n as usize]);
        draft.marks.retain(|[id, _]| is_clear(id));
        let (mut members, touching): (Vec<_>, Vec<_>) =
            (others.into_iter()).partition(|member| member.nodes().iter().all(is_clear));
        let sides = Place::find(&directory, patch, &node_of, facets)?;
        let touching = Place::find(&directory, patch, &node_of, touching)?;

        let mut cut = Cut::new(&directory, &sides, is_on_cut);
        let is_open = open(patch, &mut cut)?;
        let closed_facet = self.check_sides(&directory, patch, &sides)?;
        if !is_open {
            return Err(MeshError::invalid(format!(
                "a cut along {names:?} opens no node, since all lie on its front: use smaller cells"
            ))
            .into());
        }
        let pinches = [
            draft.catalogue.pinch,
            closed_facet,
            cut.pinched_edge(patch)?,
        ];
        draft.catalogue.pinch = lowest(comm, &[pinches.into_iter().flatten().min()])?[0];

        let (headers, mut plus_of) = (&mut draft.catalogue.groups, FxHashMap::default());
        for group in groups {
            let [minus, plus] = face_names(&headers[group].name);
            headers[group].name = minus;
            plus_of.insert(group as u32, headers.len() as u32);
            headers.push(GroupHeader::new(&plus, self.dim() - 1, false));
        }
        members.extend(sides.iter().map(|side| {
            let mut face = side.part(patch);
            if side.is_reversed {
                face.group = plus_of[&face.group];
            }
            face
        }));
        members.extend(touching.iter().filter_map(|place| place.copy(patch)));
        Draft { members, ..draft }.assemble(comm)
    }

    /// Parts two groups of cells along the facets that they share, as
    /// [`split_along`](Self::split_along) does. The face of `first` is `NAME-`, and that of `second`
    /// is `NAME+`. Collective.
    pub fn split_between(&self, name: &str, first: &str, second: &str) -> Result<Self> {
        self.with_group_between(name, first, second)?
            .split_along(&[name])
    }

    /// Their numbers, in ascending order.
    fn groups_to_cut(&self, names: &[&str]) -> Result<Vec<usize>> {
        if self.dim() < 2 {
            return Err(MeshError::invalid("a mesh of lines cannot be split").into());
        }
        if names.is_empty() {
            return Err(MeshError::invalid("a cut needs at least one group of facets").into());
        }
        let number = |name: &&str| {
            let number = self.complete_group(name, self.dim() - 1, "facets")?;
            for face in face_names(self.groups()[number].name()) {
                self.check_name_is_free(&face, self.dim() - 1)?;
            }
            Ok(number)
        };
        let mut numbers = names.iter().map(number).collect::<Result<Vec<_>>>()?;
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// The number of a group that must be of this dimension, whose members are called `kind`.
    fn complete_group(&self, name: &str, dim: usize, kind: &str) -> Result<usize> {
        let group = self.group(name)?;
        if group.dim() != dim {
            return Err(MeshError::invalid(format!(
                "group {name:?} is not of {kind}: it has dimension {}, not {dim}",
                group.dim()
            ))
            .into());
        }
        group.check_complete()?;
        let before = self.groups().iter();
        Ok(before
            .take_while(|other| other.header != group.header)
            .count())
    }

    /// Fails unless each cut facet has one cell on either side. Returns a node of a facet whose two
    /// faces still have the same nodes, if this rank sees one. Collective.
    fn check_sides(
        &self,
        directory: &Directory,
        patch: &Patch,
        sides: &[Place],
    ) -> Result<Option<u64>> {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
        #[repr(C)]
        struct Side {
            facet: Member,
            is_plus: u64,
            face: Member,
        }
        const FAULTS: [&str; 2] = [
            "is on the boundary",
            "does not lie between two cells of the same orientation",
        ];

        let to_clerks = sides.iter().map(|place| {
            let side = Side {
                facet: place.member,
                is_plus: place.is_reversed.into(),
                face: place.part(patch),
            };
            (directory.clerks.of(side.facet.lowest_node()), side)
        });
        let mut sides: Vec<_> = self.comm().deliver(to_clerks)?.collect();
        sides.sort_unstable();
        let (mut culprits, mut closed) = (vec![None; 2 * self.groups().len()], Vec::new());
        for sides in sides.chunk_by(|a, b| a.facet == b.facet) {
            let Member { group, id, .. } = sides[0].facet;
            match sides {
                [a, b] if a.is_plus != b.is_plus => {
                    closed.extend(is_same_part(&a.face, &b.face).then(|| a.face.lowest_node()));
                }
                _ => {
                    let fault = 2 * group as usize + usize::from(sides.len() > 1);
                    let least = culprits[fault].get_or_insert(id);
                    *least = id.min(*least);
                }
            }
        }
        let mut culprits = lowest(self.comm(), &culprits)?.into_iter().enumerate();
        if let Some((at, id)) = culprits.find_map(|(at, id)| Some((at, id?))) {
            let (name, fault) = (self.groups()[at / 2].name(), FAULTS[at % 2]);
            let reason = format!("group {name:?} cannot be cut: its facet {id} {fault}");
            return Err(MeshError::invalid(reason).into());
        }
        Ok(closed.into_iter().min())
    }
}

fn face_names(name: &str) -> [String; 2] {
    ['-', '+'].map(|sign| format!("{name}{sign}"))
}

/// Gives each fan its copy of the nodes on the cut. Tells whether any rank made one. Collective.
fn open(patch: &mut Patch, cut: &mut Cut) -> Result<bool> {
    let (comm, fans) = (cut.directory.comm, cut.fans_at_nodes(patch)?);
    let highest = |own: Option<u64>| comm.all_reduce_value(own.unwrap_or(0), Op::Max);
    let last_id = highest(patch.node_ids.iter().copied().max())?;
    let last_fan = highest(fans.values().copied().max())?;
    if last_fan == 0 {
        return Ok(false);
    }
    let room = last_id.checked_add(1);
    if room.and_then(|ids| ids.checked_mul(last_fan + 1)).is_none() {
        let reason = "the ids are too large to leave room for those of a split mesh";
        return Err(MeshError::invalid(reason).into());
    }
    let width = patch.point_rows.len() / patch.node_ids.len().max(1);
    let (old, mut copies) = (std::mem::take(&mut patch.cells), FxHashMap::default());
    let mut cells = Elements::default();
    for cell in 0..old.len() {
        let own_copy = |&node: &u32| {
            let old_node = node as usize;
            let fan = cut.is_on_cut[old_node].then(|| fans[&(cell, [node; 2])]);
            let Some(fan @ 1..) = fan else { return node };
            *copies.entry((node, fan)).or_insert_with(|| {
                let row = old_node * width..(old_node + 1) * width;
                patch.point_rows.extend_from_within(row);
                patch.coordinates.push(patch.coordinates[old_node]);
                (patch.node_ids).push(patch.node_ids[old_node] + fan * (last_id + 1));
                (patch.node_ids.len() - 1) as u32
            })
        };
        let nodes: SmallVec<[_; 32]> = old.nodes(cell).iter().map(own_copy).collect();
        cells.push(old.types()[cell], old.ids()[cell], &nodes);
    }
    patch.cells = cells;
    cut.is_on_cut.resize(patch.node_ids.len(), true);
    patch.check_size(comm).map(|()| true)
}
