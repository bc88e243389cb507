//! Places the instances of a deck, and joins their nodes and elements in one mesh.

use std::collections::HashMap;

use nalgebra::{Isometry3, Point3};

use super::budget::Budget;
use super::deck::{Deck, Element, Scope};
use super::element_type::{ElementType, Family};
use super::fault::{Parsed, Place};
use super::fields::key;
use super::numbering::{Numbering, make_unique};
use crate::error::MeshError;
use crate::mesh::cell_type::MAX_NODES;
use crate::mesh::{CellType, MeshData};

/// With this many, offsets still fit in an id.
const MOST_INSTANCES: usize = 1_000_000;

/// An instance, or the top level: what ids and the names of sets are unique in.
pub(super) struct Owner<'a> {
    pub name: &'a str,
    /// That of the part, then its own.
    pub scopes: Vec<&'a Scope>,
    pub nodes: Numbering,
    pub elements: Numbering,
}

/// An element of the file.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub kind: ElementType,
    /// Among the mesh's elements of its dimension.
    pub position: u32,
}

pub(super) struct Model<'a> {
    pub mesh: MeshData,
    /// The top level comes last.
    pub owners: Vec<Owner<'a>>,
    pub elements: Vec<Placed>,
    /// By dimension, for lines, faces and solids.
    pub element_places: [Vec<Place>; 4],
    /// By the key of their name, with and without the assembly's.
    instances: HashMap<String, usize>,
    /// The point element on each node.
    points: Vec<Option<u32>>,
}

impl<'a> Model<'a> {
    pub fn new(deck: &'a Deck, budget: &mut Budget) -> Parsed<Self> {
        let mut model = Self {
            mesh: MeshData::new(Vec::new()),
            owners: Vec::new(),
            elements: Vec::new(),
            element_places: Default::default(),
            instances: HashMap::new(),
            points: Vec::new(),
        };
        let layout = layout(deck)?;
        for scope in layout.iter().flat_map(|(scopes, _)| scopes) {
            budget.spend(scope.size(), "instances", scope.place)?;
        }
        let mut element_count = 0;
        for (scopes, motion) in layout {
            element_count += model.add_owner(scopes, motion, element_count)?;
        }
        model.name_instances(deck)?;
        model.assign_ids();
        model.points = vec![None; model.mesh.node_ids.len()];
        for owner in 0..model.owners.len() {
            for scope in model.owners[owner].scopes.clone() {
                model.add_elements(owner, scope)?;
            }
        }
        model.check_cells()?;
        Ok(model)
    }

    pub fn top(&self) -> usize {
        self.owners.len() - 1
    }

    pub fn find_instance(&self, name: &str) -> Option<usize> {
        self.instances.get(&key(name)).copied()
    }

    pub fn instance(&self, name: &str, place: Place) -> Parsed<usize> {
        let undefined = || place.undefined("instance", name);
        self.find_instance(name).ok_or_else(undefined)
    }

    pub fn nodes_of(&self, element: u32) -> &[u32] {
        let Placed { kind, position } = self.elements[element as usize];
        self.mesh.elements[kind.shape.dim()].nodes(position as usize)
    }

    /// The position of the point element on a node, which has the node's id.
    pub fn point(&mut self, node: u32) -> u32 {
        *self.points[node as usize].get_or_insert_with(|| {
            let points = &mut self.mesh.elements[0];
            points.push(CellType::Point1, self.mesh.node_ids[node as usize], &[node]);
            points.len() as u32 - 1
        })
    }

    /// Places the nodes, and returns the number of elements.
    fn add_owner(
        &mut self,
        scopes: Vec<&'a Scope>,
        motion: Isometry3<f64>,
        first_element: usize,
    ) -> Parsed<usize> {
        let nodes: Vec<_> = scopes.iter().flat_map(|scope| &scope.nodes).collect();
        let elements: Vec<_> = scopes.iter().flat_map(|scope| &scope.elements).collect();
        let ids = nodes.iter().map(|node| node.id).collect();
        let node_numbering = Numbering::new(self.mesh.coordinates.len(), ids).map_err(|k| {
            let node = nodes[k].id;
            nodes[k].place.fault(MeshError::DuplicateNode { node })
        })?;
        let ids = elements.iter().map(|element| element.id).collect();
        let element_numbering = Numbering::new(first_element, ids).map_err(|k| {
            let cell = elements[k].id;
            elements[k].place.fault(MeshError::DuplicateCell { cell })
        })?;
        let is_moved = motion != Isometry3::identity();
        for node in nodes {
            let position = match is_moved {
                true => (motion * Point3::from(node.position)).into(),
                false => node.position,
            };
            if !position.iter().all(|x| x.is_finite()) {
                let error = MeshError::NonFiniteCoordinate { node: node.id };
                return Err(node.place.fault(error));
            }
            self.mesh.coordinates.push(position);
        }
        self.owners.push(Owner {
            name: &scopes[scopes.len() - 1].name,
            scopes,
            nodes: node_numbering,
            elements: element_numbering,
        });
        Ok(elements.len())
    }

    fn name_instances(&mut self, deck: &Deck) -> Parsed<()> {
        let instances = &self.owners[..self.top()];
        let scopes = instances.iter().filter_map(|owner| owner.scopes.last());
        self.instances = index_by_name(scopes.copied(), "instance")?;
        if let Some(assembly) = &deck.assembly_name {
            for (position, instance) in instances.iter().enumerate() {
                let full_name = key(&format!("{assembly}.{}", instance.name));
                self.instances.entry(full_name).or_insert(position);
            }
        }
        Ok(())
    }

    fn assign_ids(&mut self) {
        make_unique(self.owners.iter_mut().map(|x| &mut x.nodes).collect());
        make_unique(self.owners.iter_mut().map(|x| &mut x.elements).collect());
        for owner in &self.owners {
            let nodes = owner.scopes.iter().flat_map(|scope| &scope.nodes);
            let ids = nodes.map(|node| node.id + owner.nodes.offset);
            self.mesh.node_ids.extend(ids);
        }
    }

    fn add_elements(&mut self, owner: usize, scope: &Scope) -> Parsed<()> {
        let mut start = 0;
        for &Element { id, kind, place } in &scope.elements {
            let mut nodes = [0; MAX_NODES];
            let nodes = &mut nodes[..kind.shape.node_count()];
            for (k, position) in nodes.iter_mut().enumerate() {
                let slot = start + kind.place_in_file(k);
                let node_owner = match scope.node_instances.get(&slot) {
                    Some(instance) => self.instance(instance, place)?,
                    None => owner,
                };
                let node = scope.connectivity[slot];
                let missing = || place.fault(MeshError::MissingNode { element: id, node });
                *position = (self.owners[node_owner].nodes.position(node)).ok_or_else(missing)?;
            }
            start += nodes.len();
            let position = match kind.shape.dim() {
                0 => self.point(nodes[0]),
                dim => {
                    let id = id + self.owners[owner].elements.offset;
                    self.mesh.elements[dim].push(kind.shape, id, nodes);
                    self.element_places[dim].push(place);
                    self.mesh.elements[dim].len() as u32 - 1
                }
            };
            self.elements.push(Placed { kind, position });
        }
        Ok(())
    }

    /// Among beams, a spring would pass for one of them.
    fn check_cells(&self) -> Parsed<()> {
        if self.mesh.dim() == 0 {
            return Err(MeshError::NoCells.into());
        }
        let is_spring = |element: &&Placed| {
            element.kind.family == Family::Discrete && element.kind.shape.dim() == self.mesh.dim()
        };
        let Some(spring) = self.elements.iter().find(is_spring) else {
            return Ok(());
        };
        let position = spring.position as usize;
        let error = MeshError::UnsupportedElement {
            element: self.mesh.cells().ids()[position],
            kind: "of a spring, dashpot, gap or connector in a mesh of lines".to_owned(),
        };
        Err(self.element_places[1][position].fault(error))
    }
}

/// The scopes and the motion of each owner. Without an assembly, each part is placed once.
fn layout(deck: &Deck) -> Parsed<Vec<(Vec<&Scope>, Isometry3<f64>)>> {
    let parts = index_by_name(deck.parts.iter(), "part")?;
    let unmoved = |scope| (vec![scope], Isometry3::identity());
    let mut layout = Vec::new();
    if deck.assembly_name.is_none() {
        layout.extend(deck.parts.iter().map(unmoved));
    }
    for instance in &deck.instances {
        let undefined = || instance.scope.place.undefined("part", &instance.part);
        let part = *parts.get(&key(&instance.part)).ok_or_else(undefined)?;
        layout.push((vec![&deck.parts[part], &instance.scope], instance.motion));
    }
    if let Some((scopes, _)) = layout.get(MOST_INSTANCES) {
        let place = scopes[scopes.len() - 1].place;
        return Err(place.over_limit("the number of instances", MOST_INSTANCES as u64));
    }
    layout.push(unmoved(&deck.top));
    Ok(layout)
}

fn index_by_name<'a>(
    scopes: impl Iterator<Item = &'a Scope>,
    kind: &str,
) -> Parsed<HashMap<String, usize>> {
    let mut index = HashMap::new();
    for (position, Scope { name, place, .. }) in scopes.enumerate() {
        if index.insert(key(name), position).is_some() {
            return Err(place.malformed(format!("one {kind} named {name:?}"), "a second"));
        }
    }
    Ok(index)
}
