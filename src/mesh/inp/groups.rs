//! Makes groups of sets and surfaces, and gives each a name of its own.

use std::collections::{BTreeMap, HashMap};

use super::budget::Budget;
use super::deck::SetKind;
use super::faces::Faces;
use super::fault::Parsed;
use super::fields::key;
use super::model::Model;
use super::sets::{Set, Sets, gather};
use crate::mesh::data::GroupData;

/// Positions among the mesh's elements, by dimension.
type Members = [Vec<u32>; 4];

/// The groups, ordered by dimension and then by name.
pub(super) fn collect(model: &mut Model, budget: &mut Budget) -> Parsed<Vec<GroupData>> {
    let elements = Sets::new(model, None, budget)?;
    let nodes = Sets::new(model, Some(&elements), budget)?;
    let mut faces = Faces::new(model);
    let mut groups = Groups {
        cell_dim: model.mesh.dim(),
        by_name: BTreeMap::new(),
    };

    for (name, set) in names(model, &nodes.sets).into_iter().zip(&nodes.members) {
        let mut members = Members::default();
        members[0].extend(set.iter().map(|&node| model.point(node)));
        groups.add(&name, SetKind::Nodes, members);
    }
    for (name, set) in (names(model, &elements.sets).into_iter()).zip(&elements.members) {
        let mut members = Members::default();
        for element in set.iter().map(|&element| model.elements[element as usize]) {
            members[element.kind.shape.dim()].push(element.position);
        }
        groups.add(&name, SetKind::Elements, members);
    }
    for (kind, sets) in [(SetKind::NodeSurface, nodes), (SetKind::Surface, elements)] {
        let surfaces = gather(model, kind);
        for (name, surface) in names(model, &surfaces).into_iter().zip(surfaces) {
            let mut members = Members::default();
            for definition in surface.definitions {
                for entry in &definition.entries {
                    for member in sets.expand(model, surface.owner, definition, entry, budget)? {
                        if kind == SetKind::NodeSurface {
                            members[0].push(model.point(member));
                        } else {
                            budget.spend(MOST_FACES, "surfaces", entry.place)?;
                            faces.select(model, member, entry.side, entry.place, &mut members)?;
                        }
                    }
                }
            }
            groups.add(&name, kind, members);
        }
    }
    Ok(groups.by_name.into_values().collect())
}

/// Of one element.
const MOST_FACES: usize = 6;

/// A set of an instance is called `Instance.name` if another of these sets has its name.
fn names(model: &Model, sets: &[Set]) -> Vec<String> {
    let mut counts = HashMap::<_, usize>::new();
    for set in sets {
        *counts.entry(key(set.name)).or_default() += 1;
    }
    let name = |set: &Set| match set.owner == model.top() || counts[&key(set.name)] == 1 {
        true => set.name.to_owned(),
        false => format!("{}.{}", model.owners[set.owner].name, set.name),
    };
    sets.iter().map(name).collect()
}

struct Groups {
    cell_dim: usize,
    by_name: BTreeMap<(usize, String), GroupData>,
}

impl Groups {
    /// Adds a group for each dimension that has members, or one empty group.
    fn add(&mut self, name: &str, kind: SetKind, members: Members) {
        let (usual_dim, suffix) = match kind {
            SetKind::Nodes => (0, ":nset"),
            SetKind::Elements => (self.cell_dim, ":elset"),
            SetKind::NodeSurface => (0, ":surface"),
            SetKind::Surface => (self.cell_dim - 1, ":surface"),
        };
        let is_empty = members.iter().all(Vec::is_empty);
        for (dim, mut members) in members.into_iter().enumerate() {
            if members.is_empty() && !(is_empty && dim == usual_dim) {
                continue;
            }
            members.sort_unstable();
            members.dedup();
            let mut key = (dim, name.to_owned());
            while self.by_name.contains_key(&key) {
                key.1 += suffix;
            }
            let group = GroupData {
                name: key.1.clone(),
                dim,
                members,
                is_node_set: matches!(kind, SetKind::Nodes | SetKind::NodeSurface),
            };
            self.by_name.insert(key, group);
        }
    }
}
