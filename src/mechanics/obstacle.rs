//! Rigid bodies to press against.

use std::rc::Rc;

use super::material::{require, require_positive};
use crate::Result;
use crate::expr::{Scalar, Vector, derivative};
use crate::fem::{Model, Point, Region};

type Shift<'a, const D: usize> = dyn Fn(&Point<'_, D>) -> Vector<D> + 'a;

/// A rigid body, given by its signed distance.
#[derive(Clone)]
pub struct Obstacle<'a, const D: usize> {
    pub(super) distance: Rc<dyn Fn(Vector<D>) -> Scalar + 'a>,
    pub(super) shift: Rc<Shift<'a, D>>,
    /// What is wrong with its numbers, if anything is.
    pub(super) checked: Result<()>,
}

impl<'a, const D: usize> Obstacle<'a, D> {
    /// From the distance to its surface, which is negative inside. Any other function that is zero there will
    /// do, such as an ellipse's equation, since it is divided by its gradient's length.
    pub fn new(level: impl Fn(Vector<D>) -> Scalar + 'a) -> Self {
        Self::from_distance(move |x| {
            let slope = derivative(&level, x).norm();
            slope.greater_than(0.0).select(level(x) / slope, level(x))
        })
    }

    fn from_distance(distance: impl Fn(Vector<D>) -> Scalar + 'a) -> Self {
        Self {
            distance: Rc::new(distance),
            shift: Rc::new(|_| Vector::zeros()),
            checked: Ok(()),
        }
    }

    /// All that is behind a plane, from which the normal points away.
    pub fn plane(point: [f64; D], normal: [f64; D]) -> Self {
        Self::from_distance(move |x| (x - Vector::from(point)).dot(unit(normal)))
            .checking(point, &[("normal's length", Vector::from(normal).norm())])
    }

    /// A ball, or in two dimensions a disc.
    pub fn sphere(centre: [f64; D], radius: f64) -> Self {
        Self::from_distance(move |x| to_sphere(x, centre.into(), radius))
            .checking(centre, &[("radius", radius.into())])
    }

    /// Moves it from where it starts, without turning. The displacement may depend on parameters, or
    /// on [global](crate::fem::Model::global) unknowns, which a load then drives. If it is not zero at
    /// the start, friction counts that offset as sliding in the first step.
    #[must_use]
    pub fn moved_by(self, displacement: impl Fn(&Point<'_, D>) -> Vector<D> + 'a) -> Self {
        Self {
            shift: Rc::new(displacement),
            ..self
        }
    }

    /// Its displacement, with a fixed global unknown for each component that only parameters move. Otherwise
    /// an obstacle that retreats would have left the body at the start of each step.
    pub(super) fn motion_in(
        &self,
        model: &mut Model<D>,
        name: &str,
    ) -> impl Fn(&Point<'_, D>) -> Vector<D> + use<'a, D> {
        let shift = self.shift.clone();
        let globals: [_; D] = std::array::from_fn(|axis| {
            let (component, mut varies) = (|p: &Point<'_, D>| shift(p)[axis], false);
            let traced = model.expression(Region::GLOBAL, |p| {
                varies = component(p).value().is_none();
                component(p)
            });
            let name = format!("{name} along {}", ["x", "y", "z"][axis]);
            (traced.is_ok() && varies).then(|| model.fixed_global(&name, component).ok())?
        });
        move |p| {
            Vector::from_fn(|axis, _| {
                globals[axis].map_or_else(|| shift(p)[axis], |it| p.value(it))
            })
        }
    }

    fn checking(self, point: [f64; D], sizes: &[(&str, Scalar)]) -> Self {
        let placed = require(
            "an obstacle's position",
            point.iter().sum::<f64>().into(),
            "finite",
            |_| true,
        );
        let sized = sizes
            .iter()
            .try_for_each(|&(what, size)| require_positive(&format!("an obstacle's {what}"), size));
        Self {
            checked: placed.and(sized),
            ..self
        }
    }
}

impl Obstacle<'_, 3> {
    /// An endless cylinder about the line through a point along an axis.
    pub fn cylinder(point: [f64; 3], axis: [f64; 3], radius: f64) -> Self {
        let across = move |x: Vector<3>| x.cross(unit(axis));
        Self::from_distance(move |x| to_sphere(across(x), across(point.into()), radius)).checking(
            point,
            &[
                ("axis's length", Vector::from(axis).norm()),
                ("radius", radius.into()),
            ],
        )
    }
}

impl<const D: usize> std::fmt::Debug for Obstacle<'_, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Obstacle").finish_non_exhaustive()
    }
}

/// The distance from the centre less the radius would carry the rounding of the radius, which may dwarf
/// the mesh. So this measures from the sphere's point nearest to the origin.
fn to_sphere<const D: usize>(x: Vector<D>, centre: Vector<D>, radius: f64) -> Scalar {
    if centre
        .norm()
        .value()
        .is_none_or(|distance| distance < radius / 2.0)
    {
        return (x - centre).norm() - radius;
    }
    let spoke = -radius * (centre / centre.norm());
    let way = x - (centre + spoke);
    way.dot(way + 2.0 * spoke) / ((way + spoke).norm() + radius)
}

fn unit<const D: usize>(direction: [f64; D]) -> Vector<D> {
    Vector::from(direction) / Vector::from(direction).norm()
}
