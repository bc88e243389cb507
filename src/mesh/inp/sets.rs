//! Works out the members of sets, which may be reopened and may hold other sets.

use std::collections::HashMap;

use super::budget::Budget;
use super::deck::{Definition, Entry, Item, SetKind};
use super::fault::{Parsed, Place};
use super::fields::key;
use super::model::Model;

/// All definitions of one name in one instance, or at the top level.
pub(super) struct Set<'a> {
    pub owner: usize,
    /// As first written.
    pub name: &'a str,
    pub definitions: Vec<&'a Definition>,
}

pub(super) fn gather<'a>(model: &Model<'a>, kind: SetKind) -> Vec<Set<'a>> {
    let mut sets = Vec::new();
    for (owner, contents) in model.owners.iter().enumerate() {
        let mut by_name = HashMap::new();
        let definitions = contents.scopes.iter().flat_map(|scope| &scope.definitions);
        for definition in definitions.filter(|definition| definition.kind == kind) {
            let set = *by_name.entry(key(&definition.name)).or_insert(sets.len());
            if set == sets.len() {
                sets.push(Set {
                    owner,
                    name: &definition.name,
                    definitions: Vec::new(),
                });
            }
            sets[set].definitions.push(definition);
        }
    }
    sets
}

/// The sets of nodes, or those of elements.
pub(super) struct Sets<'a> {
    kind: SetKind,
    pub sets: Vec<Set<'a>>,
    /// For each set, sorted and distinct positions in the model.
    pub members: Vec<Vec<u32>>,
    by_name: HashMap<(usize, String), usize>,
}

/// A set as it is after one of its definitions. Other sets are linked and not copied, so a set that
/// is reached in many ways is visited once.
#[derive(Default)]
struct Stage {
    members: Vec<u32>,
    links: Vec<usize>,
}

impl<'a> Sets<'a> {
    /// The sets of nodes need those of `elements`.
    pub fn new(model: &Model<'a>, elements: Option<&Self>, budget: &mut Budget) -> Parsed<Self> {
        let kind = elements.map_or(SetKind::Elements, |_| SetKind::Nodes);
        let sets = gather(model, kind);
        let names = sets.iter().map(|set| (set.owner, key(set.name)));
        let mut this = Self {
            kind,
            by_name: names.zip(0..).collect(),
            sets,
            members: Vec::new(),
        };

        // The solvers read all nodes and elements before any *Nset or *Elset.
        let mut order = Vec::new();
        for (owner, contents) in model.owners.iter().enumerate() {
            let definitions = contents.scopes.iter().flat_map(|scope| &scope.definitions);
            for definition in definitions.filter(|definition| definition.kind == kind) {
                order.push((this.by_name[&(owner, key(&definition.name))], definition));
            }
        }
        order.sort_by_key(|(_, definition)| !definition.is_implicit);
        let mut last_stages = vec![0; this.sets.len()];
        for (stage, &(set, _)) in order.iter().enumerate() {
            last_stages[set] = stage;
        }

        let mut stages = Vec::new();
        let mut current = vec![None; this.sets.len()];
        for (set, definition) in order {
            let owner = this.sets[set].owner;
            let mut stage = Stage::default();
            stage.links.extend(current[set]);
            for entry in &definition.entries {
                let members = &mut stage.members;
                if let (Item::NodesOf(_), Some(elements)) = (&entry.item, elements) {
                    for element in elements.expand(model, owner, definition, entry, budget)? {
                        let nodes = model.nodes_of(element);
                        budget.spend(nodes.len(), "sets", entry.place)?;
                        members.extend(nodes);
                    }
                } else if let Some(other) =
                    this.look_up(model, owner, definition, entry, members, budget)?
                {
                    if other == set && current[set].is_none() {
                        return Err(entry.place.undefined(this.nouns()[1], &definition.name));
                    }
                    let link = current[other].unwrap_or(last_stages[other]);
                    stage.links.push(link);
                }
            }
            current[set] = Some(stages.len());
            stages.push(stage);
        }
        this.follow_links(&stages, &last_stages, budget)?;
        Ok(this)
    }

    /// The members that an entry stands for, now that all sets are known.
    pub fn expand(
        &self,
        model: &Model,
        owner: usize,
        definition: &Definition,
        entry: &Entry,
        budget: &mut Budget,
    ) -> Parsed<Vec<u32>> {
        let mut members = Vec::new();
        if let Some(set) = self.look_up(model, owner, definition, entry, &mut members, budget)? {
            budget.spend(self.members[set].len(), "sets", entry.place)?;
            members.extend(&self.members[set]);
        }
        Ok(members)
    }

    fn follow_links(
        &mut self,
        stages: &[Stage],
        last_stages: &[usize],
        budget: &mut Budget,
    ) -> Parsed<()> {
        let mut visitors = vec![None; stages.len()];
        for (set, &last) in last_stages.iter().enumerate() {
            let place = self.sets[set].definitions[0].place;
            let (mut members, mut pending) = (Vec::new(), vec![last]);
            while let Some(next) = pending.pop() {
                if visitors[next].replace(set) != Some(set) {
                    let stage = &stages[next];
                    budget.spend(stage.members.len() + stage.links.len(), "sets", place)?;
                    members.extend(&stage.members);
                    pending.extend(&stage.links);
                }
            }
            members.sort_unstable();
            members.dedup();
            self.members.push(members);
        }
        Ok(())
    }

    /// Returns the set that an entry names, or else appends the entry's own members.
    fn look_up(
        &self,
        model: &Model,
        owner: usize,
        definition: &Definition,
        entry: &Entry,
        members: &mut Vec<u32>,
        budget: &mut Budget,
    ) -> Parsed<Option<usize>> {
        let target = match &definition.instance {
            Some(name) => model.instance(name, definition.place)?,
            None => owner,
        };
        let numbering = |owner: usize| match self.kind {
            SetKind::Nodes => &model.owners[owner].nodes,
            _ => &model.owners[owner].elements,
        };
        let (place, [member_noun, _]) = (entry.place, self.nouns());
        match entry.item {
            Item::Id(id) => {
                let position = numbering(target).position(id);
                members.push(position.ok_or_else(|| place.undefined(member_noun, id))?);
            }
            Item::Range { first, last, step } => {
                let tried = numbering(target).select(first, last, step, members);
                budget.spend(tried, "sets", place)?;
            }
            Item::AllElements => {
                budget.spend(model.elements.len(), "sets", place)?;
                match owner == model.top() {
                    true => members.extend(0..model.elements.len() as u32),
                    false => _ = numbering(owner).select(0, u64::MAX, 1, members),
                }
            }
            Item::Name(ref name) | Item::NodesOf(ref name) => {
                if let Some(set) = self.named(target, name).or_else(|| self.named(owner, name)) {
                    return Ok(Some(set));
                }
                let (instance, rest) = self.split_off_instance(model, name, place)?;
                let Ok(id) = rest.parse() else {
                    let undefined = || place.undefined(self.nouns()[1], name);
                    return self.named(instance, rest).ok_or_else(undefined).map(Some);
                };
                let position = numbering(instance).position(id);
                members.push(position.ok_or_else(|| place.undefined(member_noun, name))?);
            }
        }
        Ok(None)
    }

    fn named(&self, owner: usize, name: &str) -> Option<usize> {
        self.by_name.get(&(owner, key(name))).copied()
    }

    /// The name of an instance may have dots of its own.
    fn split_off_instance<'n>(
        &self,
        model: &Model,
        name: &'n str,
        place: Place,
    ) -> Parsed<(usize, &'n str)> {
        name.rmatch_indices('.')
            .find_map(|(dot, _)| Some((model.find_instance(&name[..dot])?, &name[dot + 1..])))
            .ok_or_else(|| place.undefined(self.nouns()[1], name))
    }

    fn nouns(&self) -> [&'static str; 2] {
        match self.kind {
            SetKind::Nodes => ["node", "node set"],
            _ => ["element", "element set"],
        }
    }
}
