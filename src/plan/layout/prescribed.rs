//! Giving every copy of a fixed unknown its value.

use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::{FieldLayout, Layout, NaturalId};
use crate::Result;
use crate::comm::Op;
use crate::error::PlanError;
use crate::plan::check;
use crate::plan::numbering::ABSENT;

/// How to get a layout's twin, in which nothing is fixed. Most layouts never need theirs.
#[derive(Debug)]
pub(super) struct Twin {
    recipe: Recipe,
    made: OnceLock<Layout>,
}

#[derive(Debug)]
pub(super) enum Recipe {
    Given(Layout),
    Ties(Arc<Twin>, Vec<[NaturalId; 2]>),
    Ghosts(Arc<Twin>, FieldLayout, Vec<u64>),
}

impl Twin {
    pub fn new(recipe: Recipe) -> Arc<Self> {
        let made = OnceLock::new();
        Arc::new(Self { recipe, made })
    }

    /// Collective.
    fn layout(&self) -> Result<&Layout> {
        let made = match (&self.recipe, self.made.get()) {
            (Recipe::Given(layout), _) | (_, Some(layout)) => return Ok(layout),
            (Recipe::Ties(twin, pairs), _) => twin.layout()?.with_ties(pairs)?,
            (Recipe::Ghosts(twin, field, ids), _) => twin.layout()?.with_ghosts(*field, ids)?.0,
        };
        Ok(self.made.get_or_init(|| made))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Claim {
    row: u64,
    name: [u64; 3],
    value: f64,
}

impl Layout {
    /// The same local vector, with the same ties and ghosts but with nothing fixed. A plan on it
    /// sums reactions, or fetches the coordinates of far nodes. Collective.
    pub fn unfixed(&self) -> Result<&Self> {
        self.twin.as_deref().map_or(Ok(self), Twin::layout)
    }

    /// From values of some fixed local unknowns on any ranks, those of all their copies here:
    /// on other holders, tied to them, or added as ghosts. Collective.
    ///
    /// Values for one unknown that differ by more than rounding are an error.
    pub fn spread_prescribed(&self, values: &[(u32, f64)]) -> Result<Vec<(u32, f64)>> {
        let (comm, row_of) = (&self.comm, &self.numbering.row_of);
        comm.agree(values.iter().try_for_each(|&(unknown, value)| {
            check::indices(comm, "local unknown", &[unknown], row_of.len())?;
            let why = match row_of[unknown as usize] {
                ABSENT if value.is_finite() => return Ok(()),
                ABSENT => format!("it is {value} for local unknown {unknown}"),
                _ => format!("local unknown {unknown} is not fixed"),
            };
            Err(check::invalid(comm, "prescribed value", why))
        }))?;
        if !comm.any(!values.is_empty())? {
            return Ok(Vec::new());
        }
        let twin = &self.unfixed()?.numbering;
        let home = |unknown: u32| {
            let place = twin.place(twin.row_of[unknown as usize], comm.rank());
            Some((place.owner as usize, place.index()?))
        };
        let claims = values.iter().filter_map(|&(unknown, value)| {
            let ((owner, row), name) = (home(unknown)?, self.natural_id(unknown)?.packed());
            Some((owner, Claim { row, name, value }))
        });
        let largest = values
            .iter()
            .map(|(_, value)| value.abs())
            .fold(0.0, f64::max);
        let rounding = 1e-12 * comm.all_reduce_value(largest, Op::Max)?;
        let settled = comm.agree(settle(comm.deliver(claims)?, rounding))?;

        let fixed = (0..row_of.len() as u32).filter(|&unknown| row_of[unknown as usize] == ABSENT);
        let (copies, homes): (Vec<_>, Vec<_>) = fixed
            .filter_map(|unknown| Some((unknown, home(unknown)?)))
            .unzip();
        let answers = comm.ask(homes, |row| {
            settled.get(&row).map_or(f64::NAN, |claim| claim.value)
        })?;
        let shared = copies
            .into_iter()
            .zip(answers)
            .filter(|(_, value)| !value.is_nan());
        // The absent entries of a hand-made map have no copies.
        let alone = values
            .iter()
            .copied()
            .filter(|&(unknown, _)| home(unknown).is_none());
        Ok(shared.chain(alone).collect())
    }
}

/// Keeps the lowest of each row's values, which does not depend on the partition.
fn settle(claims: impl Iterator<Item = Claim>, rounding: f64) -> Result<FxHashMap<u64, Claim>> {
    let mut settled = FxHashMap::default();
    for claim in claims {
        let kept = match settled.entry(claim.row) {
            Entry::Vacant(vacancy) => vacancy.insert(claim),
            Entry::Occupied(kept) => kept.into_mut(),
        };
        if (kept.value - claim.value).abs() > rounding {
            let [field, id, component] = claim.name;
            return Err(PlanError::Conflict {
                id,
                field: field as usize,
                component: component as usize,
                values: [kept.value, claim.value],
            }
            .into());
        }
        kept.value = kept.value.min(claim.value);
    }
    Ok(settled)
}
