use std::f64::consts::E;

use approx::assert_abs_diff_eq;
use halofem::error::ModelError;
use halofem::expr::Scalar;
use halofem::fem::{Parameter, Region};
use halofem::mechanics::{Bilinear, Broken, Cohesion, CohesiveLaw, Exponential, Opening, Solid};
use halofem::mesh::{Mesh, MeshData, Partition};
use nalgebra::Rotation3;

use super::*;
use crate::fem::faults::cause;
use crate::fem::{assembler, assert_consistent, dense_jacobian, rough};
use crate::launch::on_threads;
use crate::plan::PLANS;

pub const FACES: [&str; 2] = ["bond-", "bond+"];

/// Two unit cubes or squares that touch at y = 0 and are then turned, each on a rank if there are two.
pub fn two_blocks(comm: &Comm, dim: usize, turn: Matrix3<f64>) -> Mesh {
    let cell_type = [CellType::Quad4, CellType::Hex8][dim - 2];
    let corners = cell_type.reference_nodes();
    let block = |y: f64| {
        corners
            .iter()
            .map(move |x| Vector3::from(*x) / 2.0 + Vector3::y() * y)
    };
    let count = corners.len() as u32;
    let data = || {
        let positions = block(-0.5).chain(block(0.5)).map(|x| (turn * x).into());
        let (top, bottom): (&[u32], &[u32]) = if dim == 2 {
            (&[2, 3], &[0, 1])
        } else {
            (&[2, 3, 7, 6], &[0, 1, 5, 4])
        };
        let facet_type = [CellType::Line2, CellType::Quad4][dim - 2];
        let of_upper = |nodes: &[u32]| Vec::from_iter(nodes.iter().map(|node| node + count));
        MeshData::new(positions.collect())
            .with_cells(cell_type, &Vec::from_iter(0..2 * count))?
            .with_cell_group("lower", [0])?
            .with_cell_group("upper", [1])?
            .with_facet_group(FACES[0], facet_type, top)?
            .with_facet_group(FACES[1], facet_type, &of_upper(bottom))?
            .with_facet_group("top", facet_type, &of_upper(top))
    };
    Mesh::distribute(comm, data, Partition::from_parts([comm.size() - 1, 0])).unwrap()
}

/// The lower block is held, and the upper one moved by a parameter along a direction.
struct Specimen<const D: usize> {
    assembler: Assembler,
    u: VectorField<D>,
    bond: Cohesion<D>,
    w: Parameter,
    direction: Vector3<f64>,
}

impl<const D: usize> Specimen<D> {
    fn new(
        comm: &Comm,
        turn: Matrix3<f64>,
        direction: Vector3<f64>,
        law: impl CohesiveLaw + Copy,
    ) -> Self {
        let mut model = Model::<D>::new(&two_blocks(comm, D, turn)).unwrap();
        let (u, w, direction) = (
            model.vector_field("u"),
            model.parameter("w"),
            turn * direction,
        );
        let bond = Solid::new(u)
            .add_cohesion(&mut model, FACES, |_| law)
            .unwrap();
        model.fix(u, "lower", [0.0; D]).unwrap();
        model
            .fix(u, "upper", std::array::from_fn(|axis| direction[axis] * w))
            .unwrap();
        let assembler = Assembler::new(&model, PLANS[comm.size() % 2]).unwrap();
        Self {
            assembler,
            u,
            bond,
            w,
            direction,
        }
    }

    /// The traction along the direction, and the dissipation.
    fn step(&mut self, w: f64) -> [f64; 2] {
        self.assembler.set_parameter(self.w, w).unwrap();
        let state = self.assembler.commit(&[]).unwrap();
        let force = state.reaction(self.u, "upper").unwrap();
        let traction = force
            .iter()
            .zip(&self.direction)
            .map(|(force, along)| force * along)
            .sum();
        assert_abs_diff_eq!(
            state.integral(&self.bond.traction).unwrap().as_slice(),
            &force[..],
            epsilon = 1e-12
        );
        assert_abs_diff_eq!(
            state.integral(&self.bond.stored).unwrap(),
            traction * w / 2.0,
            epsilon = 1e-12
        );
        [traction, state.integral(&self.bond.dissipated).unwrap()]
    }
}

fn bond() -> Bilinear {
    Bilinear::new(1e4, 10.0, 0.5)
}

fn cycle<const D: usize>(comm: &Comm, turn: Matrix3<f64>) {
    let mut specimen = Specimen::<D>::new(comm, turn, Vector3::y(), bond());
    for (w, expected) in [
        (0.0005, [5.0, 0.0]),
        (0.001, [10.0, 0.0]),
        (0.0505, [5.0, 0.25]),
        (0.02525, [2.5, 0.25]),
        (-0.0005, [-5.0, 0.25]),
        (0.0505, [5.0, 0.25]),
        (0.07525, [2.5, 0.375]),
        (0.12, [0.0, 0.5]),
        (-0.0005, [-5.0, 0.5]),
        (0.05, [0.0, 0.5]),
    ] {
        // A trial far beyond must leave no damage.
        specimen.assembler.set_parameter(specimen.w, 0.09).unwrap();
        let trial = specimen
            .assembler
            .at(&[])
            .unwrap()
            .integral(&specimen.bond.damage);
        assert!(trial.unwrap() > 0.99);
        assert_abs_diff_eq!(&specimen.step(w)[..], &expected[..], epsilon = 1e-12);
    }
}

#[test]
fn a_bilinear_bond_loads_unloads_breaks_and_closes() {
    on_threads(&[1, 2, 3, 7], |comm| {
        for angle in [0.0, 30.0_f64.to_radians()] {
            cycle::<2>(
                comm,
                *Rotation3::from_euler_angles(0.0, 0.0, angle).matrix(),
            );
            cycle::<3>(
                comm,
                *Rotation3::from_euler_angles(angle, 0.0, angle).matrix(),
            );
        }
    });
}

/// A user's law, whose traction stays at 10 once it gets there.
#[derive(Clone, Copy)]
struct Plateau;

impl CohesiveLaw for Plateau {
    fn stiffness(&self) -> Scalar {
        1e4.into()
    }

    fn integrity(&self, opening: Opening) -> Scalar {
        (1e-3 / opening.size()).min(1.0)
    }

    fn dissipation(&self, integrity: Scalar, _: Opening) -> Scalar {
        5e-3 * (integrity.recip() - 1.0)
    }
}

#[test]
fn other_modes_and_laws_have_their_closed_forms() {
    let (comm, flat) = (&Comm::serial(), Matrix3::identity());
    let mixed = bond().in_shear(20.0, 2.0, 2.0);
    for (direction, share) in [
        (Vector3::new(0.6, 0.0, 0.8), 1.0),
        (Vector3::new(0.6, 0.8, 0.0), 0.36 * 0.36),
    ] {
        let (strength, toughness) = (f64::sqrt(100.0 + 300.0 * share), 0.5 + 1.5 * share);
        let (peak, end) = (strength / 1e4, 2.0 * toughness / strength);
        let mut specimen = Specimen::<3>::new(comm, flat, direction, mixed);
        for (w, expected) in [
            (peak, [strength, 0.0]),
            ((peak + end) / 2.0, [strength / 2.0, toughness / 2.0]),
            (1.1 * end, [0.0, toughness]),
        ] {
            assert_abs_diff_eq!(&specimen.step(w)[..], &expected[..], epsilon = 1e-10);
        }
    }
    let (mut smooth, peak) = (
        Specimen::<2>::new(comm, flat, Vector3::y(), Exponential::new(10.0, 0.5)),
        0.05 / E,
    );
    // The work up to the peak is 1 - 2/e of the toughness, of which 1/(2e) is stored.
    let lost = 0.5 * (1.0 - 2.5 / E);
    for (w, expected) in [
        (peak, [10.0, lost]),
        (peak / 2.0, [5.0, lost]),
        (1e3 * peak, [0.0, 0.5]),
    ] {
        assert_abs_diff_eq!(&smooth.step(w)[..], &expected[..], epsilon = 1e-12);
    }
    let mut faces = Specimen::<2>::new(comm, flat, Vector3::y(), Broken::new(1e4));
    assert_abs_diff_eq!(
        [faces.step(0.01), faces.step(-0.001)].as_flattened(),
        &[0.0, 0.0, -10.0, 0.0][..],
        epsilon = 1e-12
    );
    let mut own = Specimen::<2>::new(comm, flat, Vector3::y(), Plateau);
    assert_abs_diff_eq!(&own.step(0.021)[..], &[10.0, 0.1][..], epsilon = 1e-12);
}

fn check_jacobians<const D: usize>(comm: &Comm, law: impl CohesiveLaw + Copy) {
    let mut model = Model::<D>::new(&two_blocks(comm, D, Matrix3::identity())).unwrap();
    let u = model.vector_field("u");
    Solid::new(u)
        .add_cohesion(&mut model, FACES, |_| law)
        .unwrap();
    let mut assembler = assembler(&model);
    let (rest, x) = (zeros(&assembler), rough(&assembler, 0.02));
    // At rest, each pair of nodes is joined by a spring in each direction.
    let stiffness = dense_jacobian(&mut assembler, &rest);
    let spring = law.stiffness().value().unwrap() / (2 * D - 2) as f64;
    assert_abs_diff_eq!(
        stiffness.norm(),
        spring * ((2 * D - 2) as f64 * 4.0 * D as f64).sqrt(),
        epsilon = 1e-9
    );
    assert_abs_diff_eq!(stiffness.diagonal().max(), spring, epsilon = 1e-9);
    assert_consistent(&mut assembler, &x);
    assembler.commit(&x).unwrap();
    for factor in [0.5, -0.3, 1.5] {
        assert_consistent(
            &mut assembler,
            &Vec::from_iter(x.iter().map(|x| factor * x)),
        );
    }
}

#[test]
fn the_tangent_is_elastic_at_rest_and_right_in_softening_unloading_and_contact() {
    on_threads(&[1, 2], |comm| {
        check_jacobians::<2>(comm, Exponential::new(10.0, 0.5));
        check_jacobians::<3>(comm, bond().in_shear(20.0, 2.0, 1.5));
    });
}

#[test]
fn a_bond_turns_with_its_faces() {
    let mut model = Model::<3>::new(&two_blocks(&Comm::serial(), 3, Matrix3::identity())).unwrap();
    let (u, turn) = (
        model.vector_field("u"),
        *Rotation3::from_euler_angles(1.9, 0.3, 0.5).matrix(),
    );
    let bond = Solid::new(u)
        .add_cohesion(&mut model, FACES, |_| bond())
        .unwrap();
    for (block, lift) in [("lower", 0.0), ("upper", -0.01)] {
        let moved = |p: &halofem::fem::Point<3>| {
            Tensor::from(turn) * (p.position() + halofem::expr::Vector::from([0.0, lift, 0.0]))
                - p.position()
        };
        model.fix_with(u, block, moved).unwrap();
    }
    let traction = assembler(&model)
        .at(&[])
        .unwrap()
        .integral(&bond.traction)
        .unwrap();
    crate::fem::assert_near(&traction, &(turn * Vector3::y() * -100.0), 1e-9);
}

#[test]
fn bad_bonds_are_named() {
    on_threads(&[1, 2], |comm| {
        let mut model = Model::<2>::new(&two_blocks(comm, 2, Matrix3::identity())).unwrap();
        let u = model.vector_field("u");
        let (solid, m, between) = (
            Solid::new(u),
            &mut model,
            &Region::between(FACES[0], FACES[1]),
        );
        for (result, words) in [
            (
                solid
                    .add_cohesion(m, FACES, |_| Bilinear::new(1e4, 10.0, -0.5))
                    .map(drop),
                "the toughness must be positive, but is -0.5",
            ),
            (
                solid
                    .add_cohesion(m, FACES, |_| Bilinear::new(10.0, 10.0, 0.5))
                    .map(drop),
                "energy at the peak",
            ),
            (
                solid
                    .add_cohesion(m, FACES, |_| Exponential::new(0.0, 0.5))
                    .map(drop),
                "the strength",
            ),
            (
                solid
                    .add_cohesion(m, ["lower", "upper"], |_| bond())
                    .map(drop),
                "two different groups of facets",
            ),
            (
                m.energy(FACES[0], |p| p.jump(u)[0]),
                "a jump is not defined on \"bond-\"",
            ),
            (
                m.energy(between, |p| p.grad(u).trace()),
                "what belongs to a cell",
            ),
        ] {
            let message = cause(result).to_string();
            assert!(message.contains(words), "{message}");
        }
        let (mut assembler, jump) = (
            assembler(&model),
            model.expression(between, |p| p.jump(u)).unwrap(),
        );
        let x = zeros(&assembler);
        assert!(
            cause(assembler.at(&x).unwrap().integral(&jump))
                .to_string()
                .contains("has no term on the interface")
        );
        solid
            .add_cohesion(&mut model, [FACES[0], "top"], |_| bond())
            .unwrap();
        assert!(matches!(
            cause(Assembler::new(&model, PLANS[0])),
            ModelError::NoPartner { node: 2, .. }
        ));
    });
}
