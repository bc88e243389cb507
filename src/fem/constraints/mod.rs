//! Fixed, periodic and tied unknowns, resolved together.
//!
//! Ties make unknowns share a row, and fixing one removes its row. A local unknown is then its row's
//! value, or 0, plus an *offset* that depends on the parameters.

mod offsets;

use super::matching::{self, Side, Spot};
use super::names::{Names, Selection};
use super::region::Place;
use crate::Result;
use crate::comm::Op;
use crate::error::ModelError;
use crate::expr::{Function, Tape};
use crate::plan::{Layout, NaturalId};

/// A function's inputs. A model of fewer dimensions leaves the last ones unused.
const AXES: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Fix {
    pub place: Place,
    pub selection: Selection,
    /// From the position to one value for each selected component.
    pub function: Function,
}

#[derive(Clone, Debug)]
pub(super) struct Tie {
    pub group: String,
    pub link: Link,
    pub selection: Selection,
    /// What the field may differ by from one that is equal at tied nodes.
    pub trend: Option<Function>,
}

/// What a group's nodes are tied to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    Together,
    Global(usize),
    Coincident(String),
    Periodic(String),
}

impl Tie {
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        let other = match &self.link {
            Link::Coincident(other) | Link::Periodic(other) => Some(other.as_str()),
            _ => None,
        };
        std::iter::once(self.group.as_str()).chain(other)
    }
}

/// A function that gives some components a value at some nodes.
#[derive(Debug)]
struct Assignment {
    /// The group's name.
    name: String,
    selection: Selection,
    nodes: Vec<u32>,
    /// Zero without one.
    tape: Option<Tape>,
}

impl Assignment {
    /// At those nodes of a place where the field exists. Collective.
    fn new(
        names: &Names,
        place: &Place,
        selection: &Selection,
        function: Option<&Function>,
    ) -> Result<Self> {
        let (info, mesh) = (&names.fields[selection.field], &names.mesh);
        let mut nodes = vec![0];
        if !info.is_global() {
            let (inside, exists) = (place.node_flags(mesh)?, info.place.node_flags(mesh)?);
            let is_in = |&node: &u32| inside[node as usize] && exists[node as usize];
            nodes = (0..inside.len() as u32).filter(is_in).collect();
        }
        if !mesh.comm().any(!nodes.is_empty())? {
            return Err(ModelError::Outside {
                what: format!("field \"{}\"", info.name),
                home: info.place.to_string(),
                region: place.to_string(),
            }
            .into());
        }
        Ok(Self {
            name: place.name(),
            selection: selection.clone(),
            nodes,
            tape: function
                .map(|function| Tape::compile(function, AXES))
                .transpose()?,
        })
    }

    fn unknowns<'a>(&'a self, layout: &Layout) -> impl Iterator<Item = u32> + use<'a> {
        let field = layout.fields()[self.selection.field];
        (self.nodes.iter()).flat_map(move |&node| {
            (self.selection.components.clone()).map(move |component| field.index(node, component))
        })
    }
}

/// All constraints on this rank.
#[derive(Debug)]
pub(super) struct Constraints {
    fixes: Vec<Assignment>,
    trends: Vec<Assignment>,
    /// The fixed or tied local unknowns, in ascending order.
    pub unknowns: Vec<u32>,
    /// Pairs of a global unknown's field and a local unknown that is tied to it, in ascending order.
    followers: Vec<(usize, u32)>,
    /// For each of the constrained unknowns that is fixed, the owner and the index of the row that it had.
    homes: Vec<Option<(usize, u64)>>,
}

impl Constraints {
    /// Also returns the layout of the free unknowns. Collective.
    pub fn new(
        names: &Names,
        whole: &Layout,
        fixes: &[Fix],
        ties: &[Tie],
    ) -> Result<(Self, Layout)> {
        // Ranks may have added them in different orders, from a hash map, say.
        let (mut fixes, mut ties) = (fixes.to_vec(), ties.to_vec());
        let order = |selection: &Selection| {
            (
                selection.field,
                selection.components.start,
                selection.components.end,
            )
        };
        fixes.sort_by_cached_key(|fix| (fix.place.name(), order(&fix.selection)));
        ties.sort_by_cached_key(|tie| (tie.group.clone(), tie.link.clone(), order(&tie.selection)));

        let (mut trends, mut pairs, mut followers) = (Vec::new(), Vec::new(), Vec::new());
        for tie in &ties {
            let side = |group: &str| {
                Assignment::new(
                    names,
                    &Place::Group(group.into()),
                    &tie.selection,
                    tie.trend.as_ref(),
                )
            };
            let sides = tie.groups().map(side).collect::<Result<Vec<_>>>()?;
            pairs.extend(tied_pairs(names, tie, &sides)?);
            if let Link::Global(global) = tie.link {
                followers.extend(sides[0].unknowns(whole).map(|unknown| (global, unknown)));
            }
            trends.extend(sides);
        }
        followers.sort_unstable();
        followers.dedup();
        let tied = if ties.is_empty() {
            whole.clone()
        } else {
            whole.with_ties(&pairs)?
        };
        let fixes = (fixes.iter())
            .map(|fix| Assignment::new(names, &fix.place, &fix.selection, Some(&fix.function)))
            .collect::<Result<Vec<_>>>()?;
        let of = |all: &[Assignment]| {
            all.iter()
                .flat_map(|one| one.unknowns(whole))
                .collect::<Vec<_>>()
        };
        let free = tied.with_fixed(&[of(&fixes), absent_unknowns(names, whole)?].concat())?;

        let globals = ties.iter().filter_map(|tie| match tie.link {
            Link::Global(global) => Some(whole.fields()[global].index(0, 0)),
            _ => None,
        });
        let mut unknowns = [of(&fixes), of(&trends), globals.collect()].concat();
        unknowns.sort_unstable();
        unknowns.dedup();
        let homes = homes_of_fixed(&unknowns, &tied, &free);
        let constraints = Self {
            fixes,
            trends,
            unknowns,
            followers,
            homes,
        };
        Ok((constraints, free))
    }

    /// The local unknowns that are tied to a global one.
    pub fn followers(&self, field: usize) -> impl Iterator<Item = u32> {
        let own = self
            .followers
            .iter()
            .filter(move |(global, _)| *global == field);
        own.map(|&(_, unknown)| unknown)
    }

    /// Adds each constrained unknown's offset, times a factor.
    pub fn shift(&self, offsets: &[f64], factor: f64, local: &mut [f64]) {
        for (&unknown, offset) in self.unknowns.iter().zip(offsets) {
            local[unknown as usize] += factor * offset;
        }
    }
}

/// This rank's share of a tie's equalities. Collective.
fn tied_pairs(names: &Names, tie: &Tie, sides: &[Assignment]) -> Result<Vec<[NaturalId; 2]>> {
    let (mesh, field) = (&names.mesh, tie.selection.field);
    let owned = |side: &Assignment| -> Vec<u32> {
        let nodes = side.nodes.iter().copied();
        nodes
            .filter(|&node| (node as usize) < mesh.owned_node_count())
            .collect()
    };
    let ids = owned(&sides[0])
        .into_iter()
        .map(|node| mesh.node_ids()[node as usize]);
    let spot = |node: u32| {
        let (position, id) = (
            mesh.coordinates()[node as usize],
            mesh.node_ids()[node as usize],
        );
        Spot {
            position,
            id,
            tag: id,
        }
    };
    let side = |at: usize| Side {
        name: &sides[at].name,
        spots: owned(&sides[at]).into_iter().map(spot).collect(),
    };
    let nodes: Vec<[u64; 2]> = match tie.link {
        Link::Global(_) => ids.map(|id| [id, 0]).collect(),
        Link::Together => {
            let lowest =
                (mesh.comm()).all_reduce_value(ids.clone().min().unwrap_or(u64::MAX), Op::Min)?;
            ids.map(|id| [id, lowest]).collect()
        }
        Link::Coincident(_) => matching::coincident(mesh, &side(0), &side(1))?,
        Link::Periodic(_) => matching::periodic(mesh, &side(0), &side(1))?,
    };
    let pairs = nodes.into_iter().flat_map(|[node, partner]| {
        tie.selection.components.clone().map(move |component| {
            let name = |field, node, component| NaturalId {
                field,
                node,
                component,
            };
            let other = match tie.link {
                Link::Global(global) => name(global, partner, 0),
                _ => name(field, partner, component),
            };
            [name(field, node, component), other]
        })
    });
    Ok(pairs.collect())
}

/// A field keeps its place in the local vector at nodes where it does not exist, but has no row.
fn absent_unknowns(names: &Names, whole: &Layout) -> Result<Vec<u32>> {
    let mut absent = Vec::new();
    for (info, layout) in names.fields.iter().zip(whole.fields()) {
        if let Place::Group(_) = info.place {
            let exists = info.place.node_flags(&names.mesh)?;
            let unknowns = layout
                .range()
                .zip(0..)
                .filter(|(_, at)| !exists[at / info.components]);
            absent.extend(unknowns.map(|(unknown, _)| unknown as u32));
        }
    }
    Ok(absent)
}

fn homes_of_fixed(unknowns: &[u32], tied: &Layout, free: &Layout) -> Vec<Option<(usize, u64)>> {
    let ghosts: Vec<_> = tied.ghosts().collect();
    let owner = |row| match ghosts.binary_search_by_key(&row, |&(ghost, _)| ghost) {
        Ok(at) => ghosts[at].1,
        Err(_) => tied.comm().rank(),
    };
    let mut wanted = unknowns.iter().peekable();
    let rows = tied
        .local_to_global()
        .zip(free.local_to_global())
        .zip(0_u32..);
    rows.filter(|(_, unknown)| wanted.next_if_eq(&unknown).is_some())
        .map(|((before, after), _)| {
            before
                .filter(|_| after.is_none())
                .map(|row| (owner(row), row))
        })
        .collect()
}
