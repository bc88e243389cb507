//! Contact with Coulomb friction, by a penalty or an augmented Lagrangian.

use super::coulomb::{Approach, Coulomb, Response};
use super::material::{require, require_positive};
use super::{Obstacle, Solid};
use crate::Result;
use crate::error::ModelError;
use crate::expr::{Scalar, Vector, derivative};
use crate::fem::{Expression, Model, Point, Region};
use crate::mesh::CellType;

/// The default penalty, over the stiffness of the cells under the surface.
const PENALTY_FACTOR: f64 = 20.0;

/// Surfaces touch if they are this share of the mesh's size apart, so that rounding cannot leave a
/// body without support.
const TOUCHING: f64 = 1e-13;

/// How two surfaces act on each other. The default has no friction, and a penalty that suits the
/// material and the mesh.
///
/// ```
/// use halofem::fem::{Assembler, Model, Region};
/// use halofem::mechanics::{Contact, LinearElastic, Obstacle, Solid};
/// use halofem::mesh::{CellType, Mesh};
/// use halofem::{comm::Comm, plan::PlanKind};
///
/// let mesh = Mesh::grid(&Comm::serial(), CellType::Quad4, &[4, 4], &[1.0, 1.0])?;
/// let mut model = Model::<2>::new(&mesh)?;
/// let u = model.vector_field("u");
/// let solid = Solid::new(u);
/// solid.add(&mut model, Region::ALL, |_| LinearElastic::new(200.0, 0.3))?;
/// let floor = Obstacle::plane([0.0, 0.0], [0.0, 1.0]);
/// let touch = solid.add_obstacle(&mut model, "ymin", floor, Contact::default().penalty(1e4))?;
///
/// // The whole block is held 0.001 inside the floor.
/// model.fix(u, Region::ALL, [0.0, -0.001])?;
/// let mut assembler = Assembler::new(&model, PlanKind::Exchange)?;
/// assert!((assembler.at(&[])?.integral(&touch.pressure)? - 10.0).abs() < 1e-9);
/// # Ok::<(), halofem::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Contact {
    penalty: Option<f64>,
    friction: f64,
    gap_tolerance: Option<f64>,
}

impl Contact {
    /// Sets the pressure per overlap, which is also the shear per slip while the surfaces stick.
    pub fn penalty(self, penalty: f64) -> Self {
        Self {
            penalty: Some(penalty),
            ..self
        }
    }

    /// Sets Coulomb's coefficient. With friction the Jacobian is unsymmetric.
    pub fn friction(self, friction: f64) -> Self {
        Self { friction, ..self }
    }

    /// Augments the penalty with multipliers, until neither an overlap nor a step's slip while stuck
    /// exceeds this length.
    pub fn gap_tolerance(self, tolerance: f64) -> Self {
        Self {
            gap_tolerance: Some(tolerance),
            ..self
        }
    }

    fn check(&self) -> Result<()> {
        require(
            "the friction coefficient",
            self.friction.into(),
            "at least 0",
            |mu| mu >= 0.0,
        )?;
        require_positive("the penalty", self.penalty.unwrap_or(1.0).into())?;
        require_positive(
            "the gap tolerance",
            self.gap_tolerance.unwrap_or(1.0).into(),
        )
    }
}

/// The results of a contact, on its first surface. Tractions are per unit of undeformed area.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Touch<const D: usize> {
    /// The distance to the other body, which is negative in an overlap. It is 0 where no deformable
    /// surface is near.
    pub gap: Expression<Scalar>,
    /// The normal traction, which is never negative.
    pub pressure: Expression<Scalar>,
    /// The whole traction on the first surface, whose integral is the contact force.
    pub traction: Expression<Vector<D>>,
    /// The sum of the ways that the first surface has slid over the other, so there and back is zero.
    pub slip: Expression<Vector<D>>,
    /// 0 where the surfaces are apart, 1 where they stick and 2 where they slide.
    pub status: Expression<Scalar>,
    /// The energy that friction has dissipated, also where the surfaces have since parted.
    pub dissipated: Expression<Scalar>,
    /// The penalty in use.
    pub penalty: f64,
}

impl<const D: usize> Solid<D> {
    /// Keeps a group of facets out of a rigid body. Add the materials first. Collective.
    ///
    /// Files get the `gap`, `contact pressure`, `slip` and `contact status` at the group's nodes. A group
    /// that starts [deep inside](Model::check_clearance) the obstacle is refused.
    pub fn add_obstacle(
        &self,
        model: &mut Model<D>,
        facets: &str,
        obstacle: Obstacle<'_, D>,
        contact: Contact,
    ) -> Result<Touch<D>> {
        if model.dim_of(facets)? + 1 != D {
            let why = format!("contact needs facets, but \"{facets}\" has none");
            return Err(ModelError::Invalid { why }.into());
        }
        obstacle.checked.clone()?;
        let penalty = self.penalty(model, &[facets], contact)?;
        let group = Region::group(facets);
        // Corners carry none of a uniform pressure on these facets, or less than none.
        let mut blocks = model.mesh().group(facets)?.blocks().iter();
        let is_uneven = blocks.any(|it| matches!(it.cell_type(), CellType::Tri6 | CellType::Quad8));
        let region = &if model.is_axisymmetric() || is_uneven {
            group
        } else {
            group.at_nodes()
        };
        model.check_clearance(facets, |p| {
            (obstacle.distance)(p.position() + p.value(self.displacement) - (obstacle.shift)(p))
        })?;
        let suffix = next_suffix(model, facets);
        let shift = obstacle.motion_in(model, &format!("obstacle on {facets}{suffix}"));
        let relative = |p: &Point<'_, D>| p.value(self.displacement) - shift(p);
        let before = model.history(&format!("contact place{suffix}"), region, |_| {
            Vector::zeros()
        })?;
        model.update(before, relative)?;
        add_contact(
            model,
            region,
            &suffix,
            Contact {
                penalty: Some(penalty),
                ..contact
            },
            |p| {
                let (relative, distance) = (relative(p), &*obstacle.distance);
                let slope = derivative(distance, p.position() + relative);
                Approach {
                    gap: distance(p.position() + relative),
                    normal: slope
                        .norm()
                        .greater_than(0.0)
                        .select(slope / slope.norm(), slope),
                    cover: 1.0.into(),
                    relative,
                    travel: relative - p.previous(before),
                }
            },
        )
    }

    /// Keeps two groups of linear facets from passing through each other. Their meshes need not match,
    /// and they may slide any distance. Add the materials first. Collective.
    ///
    /// The first carries the tractions, and gets the same outputs as in
    /// [`add_obstacle`](Self::add_obstacle). Choose the finer or the smaller surface for it.
    pub fn add_contact(
        &self,
        model: &mut Model<D>,
        [first, second]: [&str; 2],
        contact: Contact,
    ) -> Result<Touch<D>> {
        let (u, region) = (
            self.displacement,
            &Region::facing(self.displacement, first, second),
        );
        model.dim_of(region)?;
        let penalty = Some(self.penalty(model, &[first, second], contact)?);
        add_contact(
            model,
            region,
            &next_suffix(model, first),
            Contact { penalty, ..contact },
            |p| Approach {
                gap: (p.separation_at_rest() + p.jump(u)).dot(p.normal()),
                normal: -p.normal(),
                cover: p.covered_share(),
                relative: -p.jump(u),
                travel: p.previous_jump() - p.jump(u),
            },
        )
    }

    /// The softer side decides. Collective.
    fn penalty(&self, model: &Model<D>, groups: &[&str], contact: Contact) -> Result<f64> {
        contact.check()?;
        if let Some(penalty) = contact.penalty {
            return Ok(penalty);
        }
        let mut softest = f64::INFINITY;
        for group in groups {
            let stiffness = model.stiffness_at(self.displacement, group)?;
            if stiffness <= 0.0 {
                let why = format!(
                    "no material stiffens \"{group}\" while the parameters are 0: add it first, or give a penalty"
                );
                return Err(ModelError::Invalid { why }.into());
            }
            softest = softest.min(stiffness);
        }
        Ok(PENALTY_FACTOR * softest)
    }
}

/// What ends the names of a group's next contact, since one surface may meet several bodies.
fn next_suffix<const D: usize>(model: &Model<D>, group: &str) -> String {
    let mut suffixes = [String::new()]
        .into_iter()
        .chain((2..).map(|number| format!(" {number}")));
    let unused =
        suffixes.find(|suffix| !model.has_output(&format!("contact status{suffix}"), group));
    unused.unwrap_or_default()
}

/// `contact` has its penalty. Collective.
fn add_contact<const D: usize>(
    model: &mut Model<D>,
    region: &Region,
    suffix: &str,
    contact: Contact,
    approach: impl Fn(&Point<'_, D>) -> Approach<D>,
) -> Result<Touch<D>> {
    let ([low, high], penalty) = (
        model.mesh().bounding_box()?,
        contact.penalty.unwrap_or_default(),
    );
    let named = |what| format!("contact {what}{suffix}");
    let law = Coulomb {
        penalty,
        friction: contact.friction,
        tolerance: contact.gap_tolerance.unwrap_or(0.0),
        touching: TOUCHING
            * low
                .iter()
                .chain(&high)
                .fold(0.0, |size, x| x.abs().max(size)),
        pressure: model.history(&named("pressure"), region, |_| Scalar::from(0.0))?,
        shear: model.history(&named("shear"), region, |_| Vector::zeros())?,
    };
    let slip = model.history(&named("slip"), region, |_| Vector::<D>::zeros())?;
    let dissipated = model.history(&named("dissipated energy"), region, |_| Scalar::from(0.0))?;
    let response = |p: &Point<'_, D>| law.respond(p, &approach(p));
    let traction = |p: &Point<'_, D>| response(p).pressure * approach(p).normal + response(p).shear;

    if contact.friction > 0.0 {
        model.flux(region, |p| (approach(p).relative, -traction(p)))?;
        model.count_as_dissipated(region, |p| p.updated(dissipated))?;
        if contact.gap_tolerance.is_none() {
            model.count_as_stored(region, |p| traction(p).norm_squared() / (2.0 * penalty))?;
        }
    } else {
        model.energy(region, |p| {
            (response(p).pressure.powi(2) - p.previous(law.pressure).powi(2)) / (2.0 * penalty)
        })?;
    }
    let is_augmented = f64::from(contact.gap_tolerance.is_some());
    model.update(law.pressure, |p| is_augmented * response(p).multiplier)?;
    model.update(law.shear, |p| response(p).shear)?;
    model.update(slip, |p| p.previous(slip) + response(p).slid)?;
    model.update(dissipated, |p| {
        p.previous(dissipated) - approach(p).cover * response(p).shear.dot(response(p).slid)
    })?;
    if let Some(tolerance) = contact.gap_tolerance {
        model.augment(law.pressure, |p| response(p).misfit / tolerance)?;
        model.augment(law.shear, |p| response(p).misfit / tolerance)?;
    }

    let status = |p: &Point<'_, D>| {
        let Response {
            touches, sticks, ..
        } = response(p);
        touches.select(
            if contact.friction > 0.0 {
                sticks.select(Scalar::from(1.0), 2.0)
            } else {
                2.0.into()
            },
            0.0,
        )
    };
    let pressure = |p: &Point<'_, D>| response(p).pressure.max(0.0);
    model.output_at_nodes(&format!("gap{suffix}"), region, |p| approach(p).gap)?;
    model.output_at_nodes(&named("pressure"), region, pressure)?;
    model.output_at_nodes(&format!("slip{suffix}"), region, |p| p.updated(slip))?;
    model.output_at_nodes(&named("status"), region, status)?;
    Ok(Touch {
        gap: model.expression(region, |p| approach(p).gap)?,
        pressure: model.expression(region, pressure)?,
        traction: model.expression(region, traction)?,
        slip: model.expression(region, |p| p.updated(slip))?,
        status: model.expression(region, status)?,
        dissipated: model.expression(region, |p| p.updated(dissipated))?,
        penalty,
    })
}
