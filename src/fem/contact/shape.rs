//! The geometry of one linear facet, and of its overlap with another.

use nalgebra::{Matrix2, Vector2, Vector3};
use smallvec::SmallVec;

use crate::fem::quadrature::Rule;

type Flat = SmallVec<[Vector2<f64>; 8]>;

/// Facets face each other if the cosine between their normals is below this.
const FACING: f64 = -0.2;

/// The corners of a line in the plane, a triangle or a quadrilateral.
#[derive(Clone, Debug)]
pub(super) struct Shape(pub SmallVec<[Vector3<f64>; 4]>);

/// A quadrature point of an overlap.
pub(super) struct Sample {
    /// Its share of the first facet's area.
    pub weight: f64,
    /// The shape functions of both facets.
    pub values: [[f64; 4]; 2],
}

impl Shape {
    pub fn centre(&self) -> Vector3<f64> {
        self.0.iter().sum::<Vector3<f64>>() / self.0.len() as f64
    }

    /// The normal times the area.
    pub fn area_vector(&self) -> Vector3<f64> {
        match self.0[..] {
            [a, b] => (b - a).cross(&Vector3::z()),
            _ => (self.0[2] - self.0[0]).cross(&(self.0[self.0.len() - 1] - self.0[1])) / 2.0,
        }
    }

    pub fn normal(&self) -> Vector3<f64> {
        self.area_vector().normalize()
    }

    /// The longest edge.
    pub fn size(&self) -> f64 {
        let edges = self.0.iter().zip(self.0.iter().cycle().skip(1));
        edges.map(|(a, b)| (b - a).norm()).fold(0.0, f64::max)
    }

    pub fn faces(&self, other: &Self) -> bool {
        self.normal().dot(&other.normal()) < FACING
    }

    /// Another's corners along this one's first edge, across that, and along the normal.
    pub fn in_frame(&self, other: &Self) -> SmallVec<[Vector3<f64>; 4]> {
        let (normal, centre) = (self.normal(), self.centre());
        let edge = self.0[1] - self.0[0];
        let along = (edge - edge.dot(&normal) * normal).normalize();
        let axes = [along, normal.cross(&along), normal];
        let coordinates =
            |x: &Vector3<f64>| Vector3::from(axes.map(|axis| axis.dot(&(x - centre))));
        other.0.iter().map(coordinates).collect()
    }

    /// How far along this one's normal, from its centre, another is, unless that line misses it.
    pub fn distance_to(&self, other: &Self) -> Option<f64> {
        let corners = self.in_frame(other);
        let values = shape_values(&corners.iter().map(Vector3::xy).collect(), Vector2::zeros());
        let is_hit = values.iter().all(|&value| value >= -1e-9);
        is_hit.then(|| {
            corners
                .iter()
                .zip(values)
                .map(|(corner, value)| corner.z * value)
                .sum()
        })
    }

    /// Integrates over where another covers this one, as seen along this one's normal.
    ///
    /// `rule` is that of a line for lines, and otherwise that of a triangle.
    pub fn overlap(&self, other: &Self, rule: &Rule, mut take: impl FnMut(Sample)) {
        let flat = [self, other]
            .map(|shape| Flat::from_iter(self.in_frame(shape).iter().map(Vector3::xy)));
        let area = self.area_vector().norm();
        let mut sample = |at: Vector2<f64>, weight: f64| {
            let values = [0, 1].map(|side| shape_values(&flat[side], at));
            take(Sample {
                weight: weight / area,
                values,
            });
        };
        if let [own, theirs] = &flat
            && own.len() == 2
        {
            let (from, to) = (own[0].x.max(theirs[1].x), own[1].x.min(theirs[0].x));
            for (xi, weight) in rule.points.iter().zip(&rule.weights).filter(|_| from < to) {
                let half = (to - from) / 2.0;
                sample(
                    Vector2::new(from + half * (1.0 + xi[0]), 0.0),
                    half * weight,
                );
            }
            return;
        }
        let common = clip(&flat[1], &flat[0]);
        let middle = common.iter().sum::<Vector2<f64>>() / common.len() as f64;
        for (a, b) in common.iter().zip(common.iter().cycle().skip(1)) {
            let (a, b) = (a - middle, b - middle);
            // The other facet faces this one, so it runs clockwise.
            let double_area = b.perp(&a);
            for (xi, weight) in rule
                .points
                .iter()
                .zip(&rule.weights)
                .filter(|_| double_area > 0.0)
            {
                sample(middle + xi[0] * a + xi[1] * b, double_area * weight);
            }
        }
    }
}

/// The part of a polygon inside a convex one that runs anticlockwise.
fn clip(polygon: &Flat, window: &Flat) -> Flat {
    let edges = window.iter().zip(window.iter().cycle().skip(1));
    edges.fold(polygon.clone(), |polygon, (from, to)| {
        let (depth, mut kept) = (
            |x: &Vector2<f64>| (to - from).perp(&(x - from)),
            Flat::new(),
        );
        for (a, b) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
            if depth(a) >= 0.0 {
                kept.push(*a);
            }
            if (depth(a) >= 0.0) != (depth(b) >= 0.0) {
                kept.push(a + (b - a) * (depth(a) / (depth(a) - depth(b))));
            }
        }
        kept
    })
}

fn shape_values(corners: &Flat, at: Vector2<f64>) -> [f64; 4] {
    let solve = |u: Vector2<f64>, v: Vector2<f64>, rest: Vector2<f64>| {
        let inverse = Matrix2::from_columns(&[u, v]).try_inverse();
        inverse.map_or(Vector2::repeat(f64::NAN), |inverse| inverse * rest)
    };
    match corners[..] {
        [a, b] => {
            let s = (at.x - a.x) / (b.x - a.x);
            [1.0 - s, s, 0.0, 0.0]
        }
        [a, b, c] => {
            let s = solve(b - a, c - a, at - a);
            [1.0 - s.x - s.y, s.x, s.y, 0.0]
        }
        _ => {
            let (u, v) = (corners[1] - corners[0], corners[3] - corners[0]);
            let (twist, mut s) = (corners[2] - corners[1] - v, Vector2::repeat(0.5));
            for _ in 0..20 {
                let rest = at - corners[0] - s.x * u - s.y * v - s.x * s.y * twist;
                let step = solve(u + s.y * twist, v + s.x * twist, rest);
                s += step;
                if step.norm() < 1e-8 {
                    break;
                }
            }
            [
                (1.0 - s.x) * (1.0 - s.y),
                s.x * (1.0 - s.y),
                s.x * s.y,
                (1.0 - s.x) * s.y,
            ]
        }
    }
}
