//! What a file says about the mesh, before any id or name is looked up.

use std::collections::BTreeMap;

use nalgebra::Isometry3;

use super::element_type::ElementType;
use super::faces::Side;
use super::fault::Place;

#[derive(Default)]
pub(super) struct Deck {
    pub parts: Vec<Scope>,
    pub instances: Vec<Instance>,
    pub assembly_name: Option<String>,
    /// All that is outside parts and instances.
    pub top: Scope,
}

pub(super) struct Instance {
    pub part: String,
    pub motion: Isometry3<f64>,
    pub scope: Scope,
}

/// The contents of a part, of an instance, or of the top level.
#[derive(Default)]
pub(super) struct Scope {
    pub name: String,
    pub place: Place,
    pub nodes: Vec<Node>,
    pub elements: Vec<Element>,
    /// The node ids of all elements, in the file's order.
    pub connectivity: Vec<u64>,
    /// The instance of each node in `connectivity` that is written as `Instance.7`.
    pub node_instances: BTreeMap<usize, String>,
    pub definitions: Vec<Definition>,
}

pub(super) struct Node {
    pub id: u64,
    pub position: [f64; 3],
    pub place: Place,
}

#[derive(Clone, Copy)]
pub(super) struct Element {
    pub id: u64,
    pub kind: ElementType,
    pub place: Place,
}

/// Each kind has names of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SetKind {
    Nodes,
    Elements,
    NodeSurface,
    Surface,
}

/// One keyword's additions to a set or a surface.
pub(super) struct Definition {
    pub kind: SetKind,
    pub name: String,
    pub place: Place,
    /// The instance that the entries refer to.
    pub instance: Option<String>,
    /// It comes from a parameter of `*Node` or `*Element`.
    pub is_implicit: bool,
    pub entries: Vec<Entry>,
}

pub(super) struct Entry {
    pub item: Item,
    /// Matters only in a surface of elements.
    pub side: Side,
    pub place: Place,
}

pub(super) enum Item {
    Id(u64),
    /// Those ids that exist.
    Range {
        first: u64,
        last: u64,
        step: u64,
    },
    /// A set, `Instance.set` or `Instance.7`.
    Name(String),
    /// The nodes of a set of elements.
    NodesOf(String),
    AllElements,
}

impl Scope {
    /// The number of things that an instance of it adds to the model.
    pub fn size(&self) -> usize {
        // A definition costs far more than a member does.
        let size = |definition: &Definition| 64 + definition.entries.len();
        self.nodes.len() + self.elements.len() + self.definitions.iter().map(size).sum::<usize>()
    }
}

impl Definition {
    pub fn new(kind: SetKind, name: String, place: Place) -> Self {
        Self {
            kind,
            name,
            place,
            instance: None,
            is_implicit: false,
            entries: Vec::new(),
        }
    }

    pub fn push(&mut self, item: Item, place: Place) {
        let side = Side::Unlabelled;
        self.entries.push(Entry { item, side, place });
    }

    /// Adds an id that is known to exist. Consecutive ones share an entry.
    pub fn push_existing(&mut self, id: u64, place: Place) {
        match self.entries.last_mut().map(|entry| &mut entry.item) {
            Some(Item::Range { last, .. }) if *last + 1 == id => *last = id,
            _ => {
                let (first, last, step) = (id, id, 1);
                self.push(Item::Range { first, last, step }, place);
            }
        }
    }
}
