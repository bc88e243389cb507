//! A bond between two faces, which a [`CohesiveLaw`] breaks.

use super::{CohesiveLaw, Opening, Solid};
use crate::Result;
use crate::expr::{Scalar, Tensor, Vector};
use crate::fem::{Expression, Model, Point, Region};

/// A point that has just softened is on its law's curve, to rounding. This margin makes it begin the
/// next step unloading, whatever the rounding.
const SOFTENING_MARGIN: f64 = 1e-13;

/// The parts of a step in which its dissipation is summed.
const STRETCHES: u8 = 4;

/// The results of a bond that [`Solid::add_cohesion`] added. All are per unit of undeformed area.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cohesion<const D: usize> {
    /// What the second face exerts on the first.
    pub traction: Expression<Vector<D>>,
    /// 0 where the bond is intact, and 1 where it is broken.
    pub damage: Expression<Scalar>,
    /// The energy that unloading would give back.
    pub stored: Expression<Scalar>,
    /// The energy that has been lost.
    pub dissipated: Expression<Scalar>,
}

/// The displacement of the second face from the first, in parts.
struct Separation<const D: usize> {
    opening: Opening,
    /// What damage weakens, and the overlap of the faces, which it does not.
    open: Vector<D>,
    overlap: Vector<D>,
}

impl<const D: usize> Solid<D> {
    /// Bonds two groups of facets that coincide, such as the sides of a cut. Files get the `damage`
    /// and the `opening` at the first group's nodes.
    ///
    /// The law is integrated at the nodes, or at Gauss points in an axisymmetric model. Its Jacobian is
    /// unsymmetric.
    pub fn add_cohesion<L: CohesiveLaw>(
        &self,
        model: &mut Model<D>,
        [first, second]: [&str; 2],
        law: impl Fn(&Point<'_, D>) -> L,
    ) -> Result<Cohesion<D>> {
        let between = Region::between(first, second);
        let region = &if model.is_axisymmetric() {
            between
        } else {
            between.at_nodes()
        };
        let mut checked = Ok(());
        model.expression(region, |p| {
            checked = law(p).check();
            self.separation(p).open
        })?;
        checked?;

        let integrity = model.history("integrity", region, |_| Scalar::from(1.0))?;
        let dissipated = model.history("dissipated energy", region, |_| Scalar::from(0.0))?;
        let weakened = |p: &Point<'_, D>| {
            let (before, now) = (
                p.previous(integrity),
                law(p).integrity(self.separation(p).opening),
            );
            now.less_than((1.0 - SOFTENING_MARGIN) * before)
                .select(now, before)
        };
        let traction = |p: &Point<'_, D>| {
            let Separation { open, overlap, .. } = self.separation(p);
            law(p).stiffness() * (weakened(p) * open + overlap)
        };
        model.update(integrity, weakened)?;
        let opened = model.history("opening", region, |_| Vector::<2>::zeros())?;
        let parts = |p: &Point<'_, D>| {
            let Opening { normal, sliding } = self.separation(p).opening;
            Vector::from([normal, sliding])
        };
        model.update(opened, parts)?;
        model.update(dissipated, |p| {
            let way = [p.previous(opened), parts(p)];
            p.previous(dissipated) + loss(&law(p), way, [p.previous(integrity), weakened(p)])
        })?;
        model.flux(region, |p| (p.jump(self.displacement), traction(p)))?;
        let damage = |p: &Point<'_, D>| 1.0 - p.updated(integrity);
        model.output_at_nodes("damage", region, damage)?;
        model.output_at_nodes("opening", region, |p| p.jump(self.displacement))?;
        let stored = |p: &Point<'_, D>| 0.5 * traction(p).dot(p.jump(self.displacement));
        model.count_as_stored(region, stored)?;
        model.count_as_dissipated(region, |p| p.updated(dissipated))?;
        Ok(Cohesion {
            traction: model.expression(region, traction)?,
            damage: model.expression(region, damage)?,
            stored: model.expression(region, stored)?,
            dissipated: model.expression(region, |p| p.updated(dissipated))?,
        })
    }

    /// Against the deformed surface midway between the faces.
    fn separation(&self, p: &Point<'_, D>) -> Separation<D> {
        let (u, jump) = (self.displacement, p.jump(self.displacement));
        let middle = Tensor::identity() + p.tangential_grad(u) + 0.5 * p.tangential_grad_jump(u);
        let area = middle.cofactor() * p.normal();
        let normal = area / area.norm();
        let gap = jump.dot(normal);
        let pressed = gap.less_than(0.0).select(gap, 0.0);
        Separation {
            opening: Opening {
                normal: gap - pressed,
                sliding: (jump - gap * normal).norm(),
            },
            open: jump - pressed * normal,
            overlap: pressed * normal,
        }
    }
}

/// What is dissipated on a straight way between two openings, along which the mode mix may turn.
fn loss(law: &impl CohesiveLaw, [from, to]: [Vector<2>; 2], [first, last]: [Scalar; 2]) -> Scalar {
    let opening = |stretch: f64| {
        let parts = from + stretch / f64::from(STRETCHES) * (to - from);
        Opening {
            normal: parts[0],
            sliding: parts[1],
        }
    };
    let (mut before, mut lost) = (first, Scalar::from(0.0));
    for stretch in 1..=STRETCHES {
        let (end, middle) = (opening(stretch.into()), opening(f64::from(stretch) - 0.5));
        let after = match stretch {
            STRETCHES => last,
            _ => law.integrity(end).min(before).max(last),
        };
        lost += law.dissipation(after, middle) - law.dissipation(before, middle);
        before = after;
    }
    lost
}
