//! Surfaces that touch, whose couplings change during a solve.
//!
//! Pairs, weights and normals are no function that can be traced. They are data of a term, which stay
//! as they are until [`Assembler::pair_at`] renews them.

mod clearance;
mod pairing;
mod rendezvous;
mod search;
mod shape;
mod stencils;

pub(super) use pairing::Pairing;

use super::evaluate::Step;
use super::kernel::Paired;
use super::region::Place;
use super::support::Context;
use super::term::Term;
use super::{Assembler, Model};
use crate::Result;
use crate::plan::{Elements, Layout, Pattern, Plan};

/// All pairs of surfaces of a model on this rank.
#[derive(Debug)]
pub(super) struct Contacts {
    pub pairings: Vec<Pairing>,
    /// What the kernels read of each.
    pub paired: Vec<Paired>,
    /// Of all unknowns and of the free ones, without the pairings' copies.
    layouts: [Layout; 2],
    /// Local vectors at the start of the next step and of the last accepted one, or empty without
    /// any pairing. Whoever sets them must pair again before the next pass.
    pub origins: [Vec<f64>; 2],
    /// Whether the weights are those that the last accepted step ended with.
    pub are_accepted: bool,
    /// How often the plan has changed.
    pub updates: usize,
    /// The step whose previous jumps are in `paired`, until the weights or the origins change.
    loaded: Option<Step>,
    copy_offsets: Option<CopyOffsets>,
}

/// The offsets of all copies, those of interfaces too.
#[derive(Debug)]
struct CopyOffsets {
    /// That they hold for.
    parameters: Vec<f64>,
    /// Those that are not zero, each after its local unknown.
    offsets: Vec<(usize, f64)>,
}

/// The elements of all terms, on the layouts with every copy.
pub(super) struct Wiring {
    pub layouts: [Layout; 2],
    pub sets: Vec<Elements>,
    pub members: Vec<Member>,
}

/// What a set of elements is of.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub term: usize,
    /// For a contact term, its pairing and the set's place among that one's.
    pub stencils: Option<(usize, usize)>,
}

impl Contacts {
    /// The places of a model's contacts, in the same order on all ranks.
    pub fn places<const D: usize>(model: &Model<D>) -> Vec<Place> {
        model
            .places()
            .into_iter()
            .filter(Place::is_contact)
            .collect()
    }

    /// Collective.
    pub fn new(context: &Context, layouts: [Layout; 2]) -> Result<Self> {
        let mut pairings = Vec::new();
        for place in &context.contacts {
            if let Place::Facing(field, sides) = place {
                let (points, layout) = (
                    context.pieces(place)?.remove(0),
                    context.layouts[field.index],
                );
                pairings.push(Pairing::new(
                    points,
                    &context.names.mesh,
                    sides,
                    (field.index, layout),
                )?);
            }
        }
        Ok(Self {
            paired: pairings.iter().map(|_| Paired::default()).collect(),
            pairings,
            layouts,
            origins: Default::default(),
            are_accepted: true,
            updates: 0,
            loaded: None,
            copy_offsets: None,
        })
    }

    /// Gives the pairings their places in the local vector. Collective.
    pub fn wire(&mut self, context: &Context, terms: &[Term]) -> Result<Wiring> {
        let mut layouts = self.layouts.clone();
        for pairing in &mut self.pairings {
            let (field, offered) = (context.layouts[pairing.field], pairing.nodes()?);
            for layout in &mut layouts {
                let copies;
                (*layout, copies) =
                    layout.with_ghosts_among(field, &pairing.ids, Some(&offered))?;
                pairing.copies = Some(copies);
            }
        }
        let (mut sets, mut members) = (Vec::new(), Vec::new());
        for (term, Term { piece, fields, .. }) in terms.iter().enumerate() {
            let Some(pairing) = context.pairing_of(piece)? else {
                sets.push(context.elements(piece, fields)?);
                members.push(Member {
                    term,
                    stencils: None,
                });
                continue;
            };
            for (bucket, set) in self.pairings[pairing].elements().enumerate() {
                sets.push(set);
                members.push(Member {
                    term,
                    stencils: Some((pairing, bucket)),
                });
            }
        }
        Ok(Wiring {
            layouts,
            sets,
            members,
        })
    }

    pub fn integrate(&mut self, context: &Context, local: &[f64]) {
        self.loaded = None;
        for (pairing, paired) in self.pairings.iter_mut().zip(&mut self.paired) {
            pairing.integrate(local, context.names.axis_width.is_some(), paired);
        }
    }

    /// Computes the jumps that a pass reads.
    pub fn load(&mut self, step: Step, sources: &[&[f64]]) {
        let origin = &self.origins[usize::from(step == Step::Accepted)];
        let has_previous = self.loaded.replace(step) == Some(step);
        for (pairing, paired) in self.pairings.iter().zip(&mut self.paired) {
            for (jumps, source) in paired.jumps.iter_mut().zip(sources) {
                jumps.clear();
                jumps.extend(pairing.jumps(source));
            }
            if has_previous {
                continue;
            }
            for (row, jump) in paired.rows.iter_mut().zip(pairing.jumps(origin)) {
                row[Paired::PREVIOUS_JUMP] = jump;
            }
        }
    }

    /// Notes the end of a step.
    pub fn commit(&mut self, local: &[f64]) {
        if !self.pairings.is_empty() {
            self.origins.swap(0, 1);
            self.origins[0] = local.into();
            (self.are_accepted, self.loaded) = (true, None);
        }
    }
}

impl Assembler {
    /// Renews the pairs, weights and normals of [facing](super::Region::facing) surfaces at the free
    /// unknowns `x`. Between such calls they are frozen. Collective.
    ///
    /// Returns whether the [plan](Self::plan) has changed, as it does when facets come near that were
    /// not. Owned vectors stay valid, but matrices must then be made anew.
    pub fn pair_at(&mut self, x: &[f64]) -> Result<bool> {
        self.load_together(x)?;
        self.pair(Step::Trial)
    }

    /// How often the plan has changed.
    pub fn plan_updates(&self) -> usize {
        self.contacts.updates
    }

    /// The same at the current unknowns. Collective.
    pub(super) fn pair(&mut self, step: Step) -> Result<bool> {
        let Contacts {
            pairings,
            origins,
            are_accepted,
            ..
        } = &mut self.contacts;
        if pairings.is_empty() {
            return Ok(false);
        }
        *are_accepted = step == Step::Accepted;
        let mut has_new_pairs = false;
        for pairing in pairings {
            has_new_pairs |=
                pairing.search([&origins[usize::from(*are_accepted)], &self.unknowns])?;
        }
        let has_changed = self.plan.comm().any(has_new_pairs)?;
        if has_changed {
            self.rewire()?;
        }
        self.contacts.integrate(&self.context, &self.unknowns);
        Ok(has_changed)
    }

    /// Adds to each copy among the unknowns the current offset of its original. Collective, but
    /// silent until the parameters or the copies change.
    pub(super) fn shift_copies(&mut self) -> Result<()> {
        let known = self.contacts.copy_offsets.take();
        let known = match known.filter(|known| known.parameters == self.parameters) {
            Some(known) => known,
            None => {
                let mut local = vec![0.0; self.unknowns.len()];
                self.constraints.shift(&self.offsets, 1.0, &mut local);
                super::refresh_copies(&self.whole, &mut local)?;
                let originals = self.context.layouts.iter().map(|field| field.range().len());
                let copies = local.into_iter().enumerate().skip(originals.sum());
                CopyOffsets {
                    parameters: self.parameters.clone(),
                    offsets: copies.filter(|(_, offset)| *offset != 0.0).collect(),
                }
            }
        };
        let CopyOffsets { offsets, .. } = self.contacts.copy_offsets.insert(known);
        offsets
            .iter()
            .for_each(|&(copy, offset)| self.unknowns[copy] += offset);
        Ok(())
    }

    /// Collective.
    fn rewire(&mut self) -> Result<()> {
        let Wiring {
            layouts: [whole, free],
            sets,
            members,
        } = self.contacts.wire(&self.context, &self.terms)?;
        self.plan = self
            .plan
            .update(&free, Some(&Pattern::from_elements(&sets)))?;
        self.whole = self.whole.update(&whole, None)?;
        (self.map, self.members) = (self.map.update(&self.plan, &sets)?, members);
        self.contacts.updates += 1;
        self.contacts.copy_offsets = None;
        for local in [&mut self.direction, &mut self.forces] {
            local.resize(whole.local_len(), 0.0);
        }
        for local in self.contacts.origins.iter_mut().chain([&mut self.unknowns]) {
            local.resize(whole.local_len(), 0.0);
            super::refresh_copies(&self.whole, local)?;
        }
        #[cfg(feature = "cuda")]
        self.follow_plan_on_device()?;
        Ok(())
    }
}
