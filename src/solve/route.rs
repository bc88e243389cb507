//! A load path that all ranks agree on, in terms of one model's parameters.

use super::path::{LoadPath, Pace};
use crate::Result;
use crate::comm::Comm;
use crate::error::PlanError;
use crate::fem::{Assembler, Parameter};
use crate::plan::Plan;

/// A leg, with an entry for each of the model's parameters.
pub(super) struct Stage {
    pub from: Vec<Option<f64>>,
    pub to: Vec<Option<f64>>,
    pub pace: Pace,
}

pub(super) struct Route {
    pub stages: Vec<Stage>,
    /// The first parameter that the path names.
    pub leading: Option<Parameter>,
    /// Checkpoints hold it, so it must stay the same from version to version.
    pub fingerprint: u64,
}

impl Route {
    /// Leaves the assembler's parameters undefined. Collective.
    pub fn new(path: &LoadPath, assembler: &mut Assembler) -> Result<Self> {
        let comm = assembler.plan().comm().clone();
        comm.agree(path.check())?;
        // First the shape, since each value takes a collective call.
        let shape = hash(path.legs.iter().flat_map(|leg| {
            let pace = leg.pace;
            let sizes = [pace.first, pace.smallest.unwrap_or(0.0), pace.largest];
            let counts = [leg.from.len() as u64, leg.to.len() as u64, pace.planned];
            let numbers = sizes.into_iter().chain(pace.energy);
            counts.into_iter().chain(numbers.map(f64::to_bits))
        }));
        check_same(&comm, "the load path", shape)?;
        let stages = path.legs.iter().map(|leg| {
            Ok(Stage {
                from: by_index(&leg.from, assembler)?,
                to: by_index(&leg.to, assembler)?,
                pace: leg.pace,
            })
        });
        let stages: Vec<_> = stages.collect::<Result<_>>()?;
        let values = stages
            .iter()
            .flat_map(|stage| stage.from.iter().chain(&stage.to));
        let words = values.map(|value| value.map_or(u64::MAX, |value| (value + 0.0).to_bits()));
        let fingerprint = hash(words.chain([shape]));
        check_same(&comm, "the load path", fingerprint)?;
        let mut named = path.legs.iter().flat_map(|leg| &leg.to);
        Ok(Self {
            stages,
            leading: named.next().map(|&(parameter, _)| parameter),
            fingerprint,
        })
    }
}

/// Checks the values as any change of a parameter is checked. Collective.
fn by_index(values: &[(Parameter, f64)], assembler: &mut Assembler) -> Result<Vec<Option<f64>>> {
    assembler.use_parameters(&vec![f64::NAN; assembler.parameters().len()]);
    for &(parameter, value) in values {
        assembler.set_parameter(parameter, value)?;
    }
    let all = assembler.parameters().iter();
    Ok(all
        .map(|&value| value.is_finite().then_some(value))
        .collect())
}

/// FNV-1a.
pub(super) fn hash(words: impl IntoIterator<Item = u64>) -> u64 {
    let bytes = words.into_iter().flat_map(u64::to_le_bytes);
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// Collective.
pub(super) fn check_same(comm: &Comm, what: &str, word: u64) -> Result<()> {
    let mut first = [word];
    comm.broadcast(&mut first).run()?;
    let (what, rank) = (what.into(), comm.rank());
    comm.agree(if first == [word] {
        Ok(())
    } else {
        Err(PlanError::Disagreement { what, rank }.into())
    })
}
