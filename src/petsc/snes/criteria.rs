//! When a nonlinear solve has converged.

use super::economy::Goals;
use super::{Stride, Thrift};
use crate::Result;
use crate::comm::Op;
use crate::error::PetscError;
use crate::petsc::team::Team;

/// A line search is stuck if this many iterations in a row each leave this much of the residual.
const CRAWL: (usize, f64) = (6, 0.97);

/// Full steps are lost if this many in a row bring no new lowest residual.
const WANDER: usize = 8;

/// Going downhill, each point that fails takes an iteration or two, whatever the residual does. So it gets
/// this many times the patience, or without any, this many times the options' limit.
const DESCENT: (usize, usize) = (5, 40);

/// Further ways for [`Snes::solve_until`](super::Snes::solve_until) to converge.
///
/// PETSc's own tests still apply. The default adds none. Where ranks give different values, the
/// largest counts.
///
/// ```
/// let criteria = halofem::petsc::Criteria::default().reference_norm(250.0).noise(1e-11);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Criteria {
    reference_norm: f64,
    reduction: f64,
    noise: f64,
    /// The iterations after which each must halve the residual. Ranks must agree on it.
    pub(super) patience: Option<usize>,
    /// Ranks must agree on it.
    pub(in crate::petsc) stride: Stride,
    /// And on this.
    pub(in crate::petsc) thrift: Thrift,
}

impl Criteria {
    /// Makes the relative tolerance refer to the larger of `norm` and the first residual norm, so
    /// that a good first guess does not tighten it. Such a guess may need no iteration at all.
    pub fn reference_norm(mut self, norm: f64) -> Self {
        self.reference_norm = norm;
        self
    }

    /// Converges once the residual norm is at most `factor` times the first.
    pub fn reduction(mut self, factor: f64) -> Self {
        self.reduction = factor;
        self
    }

    /// Accepts a residual norm of at most `norm` as rounding error, but only once Newton's method
    /// has stalled: an iteration has failed to halve the norm, or the line search has failed.
    pub fn noise(mut self, norm: f64) -> Self {
        self.noise = norm;
        self
    }

    /// The options must [leave the choice](super::Snes::leaves_stride).
    pub(crate) fn stride(mut self, stride: Stride) -> Self {
        self.stride = stride;
        self
    }

    pub(crate) fn thrift(mut self, thrift: Thrift) -> Self {
        self.thrift = thrift;
        self
    }

    /// The same for linear equations, which no solve can be too exact for.
    pub(crate) fn when_linear(self) -> Self {
        match self.thrift {
            Thrift::Loose => self.thrift(Thrift::Careful),
            _ => self,
        }
    }

    /// How many times its usual number of iterations the solve may take.
    pub(in crate::petsc) fn stamina(&self) -> usize {
        match self.stride {
            Stride::Downhill => DESCENT.1,
            _ => 1,
        }
    }

    pub(in crate::petsc) fn check(&self) -> Result<()> {
        let named = [
            ("reference norm", self.reference_norm),
            ("reduction", self.reduction),
            ("noise", self.noise),
        ];
        match named
            .iter()
            .find(|(_, value)| !(0.0..f64::INFINITY).contains(value))
        {
            Some((what, value)) => Err(PetscError::invalid(
                what,
                format!("{value} is negative or not finite"),
            )),
            None => Ok(()),
        }
    }

    /// The same criteria on all ranks, which must stop together. Collective.
    pub(in crate::petsc) fn shared(&self, team: &Team) -> Result<Self> {
        let mut largest = [0.0; 3];
        team.comm
            .all_reduce(
                &[self.reference_norm, self.reduction, self.noise],
                &mut largest,
            )
            .op(Op::Max)
            .run()?;
        let [reference_norm, reduction, noise] = largest;
        Ok(Self {
            reference_norm,
            reduction,
            noise,
            ..*self
        })
    }

    /// The residual norms to reach, in a solve that began at `first`.
    pub(in crate::petsc) fn goals(&self, rtol: f64, first: f64) -> Goals {
        let last = rtol * self.reference_norm.max(first);
        let next = last.max(self.reduction * first);
        Goals { last, next }
    }

    /// Whether a solve with these residual norms so far is not worth going on with.
    pub(in crate::petsc) fn is_hopeless(&self, norms: &[f64]) -> bool {
        if self.stride == Stride::Downhill {
            return (self.patience).is_some_and(|patience| norms.len() / DESCENT.0 > patience);
        }
        let ratios = || norms.windows(2).rev().map(|pair| pair[1] / pair[0]);
        let crawls = ratios().take_while(|ratio| (CRAWL.1..=1.0).contains(ratio));
        let is_slow = ratios().next().is_some_and(|ratio| ratio > 0.5);
        let lowest = |norms: &[f64]| norms.iter().copied().fold(f64::INFINITY, f64::min);
        // The first step may well raise the residual for some time.
        let (earlier, recent) = norms[1..].split_at((norms.len() - 1).saturating_sub(WANDER));
        let wanders = self.stride != Stride::Checked && lowest(recent) > CRAWL.1 * lowest(earlier);
        wanders
            || self.patience.is_some_and(|patience| {
                crawls.count() >= CRAWL.0 || (is_slow && norms.len() > patience)
            })
    }

    pub(in crate::petsc) fn is_noise(&self, norm: f64) -> bool {
        norm <= self.noise
    }
}
