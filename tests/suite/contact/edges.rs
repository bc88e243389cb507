//! Surfaces that are partly covered, unevenly meshed, overlapped at rest or let go.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::expr::Vector;
use halofem::fem::VectorField;
use halofem::mechanics::{Contact, LinearElastic, Obstacle, Solid, Touch};
use halofem::solve::{Cutback, LoadPath, Solver};

use super::surfaces::SIDES;
use super::*;

/// A unit pad on a base, with a modulus of 1000 and no lateral strain.
struct Pad {
    model: Model<2>,
    u: VectorField<2>,
    touch: Touch<2>,
    press: Parameter,
    drag: Parameter,
}

impl Pad {
    /// The lines are those along the pad and the base.
    fn new(
        comm: &Comm,
        [pad, base]: [Vec<f64>; 2],
        overlap: f64,
        sides: [&str; 2],
        contact: Contact,
    ) -> halofem::Result<Self> {
        let parts = [
            ("upper", [pad, vec![-overlap, 1.0 - overlap]]),
            ("lower", [base, vec![-1.0, 0.0]]),
        ];
        let mut model = Model::<2>::new(&in_stripes(comm, || boxes(&parts), 0.7)?)?;
        let (u, press, drag) = (
            model.vector_field("u"),
            model.parameter("press"),
            model.parameter("drag"),
        );
        let solid = Solid::new(u);
        solid.add(&mut model, Region::ALL, |_| LinearElastic::new(1000.0, 0.0))?;
        model.fix(u, "lower ymin", [0.0; 2])?;
        model.fix(u.component(0), "upper ymax", drag)?;
        let touch = solid.add_contact(&mut model, sides, contact)?;
        Ok(Self {
            model,
            u,
            touch,
            press,
            drag,
        })
    }

    fn moved(&mut self, plan: PlanKind) -> halofem::Result<Solver> {
        self.model
            .fix(self.u.component(1), "upper ymax", -1.0 * self.press)?;
        Solver::with_plan(&self.model, plan)
    }
}

/// The overlap grows to many of the fine facets' lengths.
fn fine_on_coarse(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    let lines = [evenly(0.0, 1.0, 100), vec![0.0, 1.0]];
    let mut pad = Pad::new(comm, lines, 0.0, SIDES, Contact::default().penalty(3e3))?;
    let mut solver = pad.moved(plan)?;
    solver.ramp(pad.press, 0.0..=0.3, 3, |_| Ok(()))?;
    let force = solver.state()?.reaction(pad.u, "lower ymin")?[1];
    assert_relative_eq!(force, 0.3 / (2e-3 + 1.0 / 3e3), max_relative = 1e-8);
    Ok(())
}

/// The base carries the tractions, so its nodes come under the pad and leave it again.
fn dragged_and_lifted(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    let (lines, contact) = (
        [evenly(0.97, 1.97, 2), evenly(0.0, 4.0, 12)],
        Contact::default().friction(0.3).gap_tolerance(1e-6),
    );
    let mut pad = Pad::new(comm, lines, 0.0, [SIDES[1], SIDES[0]], contact)?;
    let mut solver = pad.moved(plan)?;
    solver.set_cutback(Cutback::OFF)?;
    let path = LoadPath::new()
        .leg([(pad.press, 0.01)], 1)
        .leg([(pad.drag, 0.03)], 3)
        .leg([(pad.drag, 0.5)], 10);
    solver.follow(&path, |_| Ok(()))?;
    let dragged = solver.ledger()?;
    assert_abs_diff_eq!(dragged.imbalance(), 0.0, epsilon = 0.02 * dragged.work);
    solver.follow(&LoadPath::new().leg([(pad.press, -2.0)], 1), |_| Ok(()))?;
    let lost = solver.state()?.integral(&pad.touch.dissipated)?;
    assert_relative_eq!(lost, dragged.dissipated, max_relative = 1e-12);
    Ok(())
}

fn overlapped_and_let_go(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    let lines = || [evenly(0.0, 1.0, 3), evenly(0.0, 1.0, 2)];
    let mut solver =
        Pad::new(comm, lines(), 0.03, SIDES, Contact::default().penalty(1e3))?.moved(plan)?;
    solver.solve()?;
    let ledger = solver.ledger()?;
    assert_abs_diff_eq!(
        [ledger.work, ledger.stored][..],
        [0.0, 0.15][..],
        epsilon = 1e-10
    );

    let mut pad = Pad::new(
        comm,
        lines(),
        0.0,
        SIDES,
        Contact::default().gap_tolerance(1e-9),
    )?;
    Solid::new(pad.u).add_pressure(&mut pad.model, "upper ymax", |p| p.parameter(pad.press))?;
    let mut solver = Solver::with_plan(&pad.model, plan)?;
    let path = [1.0, 0.0, 2.0]
        .into_iter()
        .fold(LoadPath::new(), |path, end| path.leg([(pad.press, end)], 1));
    solver.follow(&path, |_| Ok(()))?;
    assert_abs_diff_eq!(
        solver.state()?.value_at(pad.u, [0.5, 1.0])?[1],
        -4e-3,
        epsilon = 2e-9
    );
    Ok(())
}

/// By a plane whose equation is a hundred times its distance.
fn quadratic_facets(comm: &Comm, plan: PlanKind) -> halofem::Result<()> {
    for cell_type in [CellType::Hex20, CellType::Tet10] {
        let cube = || MeshData::grid(cell_type, &[2, 2, 1], &[1.0; 3]);
        let mut model = Model::<3>::new(&in_stripes(comm, cube, 0.5)?)?;
        let (u, press) = (model.vector_field("u"), model.parameter("press"));
        let solid = Solid::new(u);
        solid.add(&mut model, Region::ALL, |_| LinearElastic::new(1000.0, 0.0))?;
        model.fix(u, "zmin", [0.0; 3])?;
        let plane = Obstacle::new(|x: Vector<3>| 100.0 * (1.0 - x[2]))
            .moved_by(|p| p.parameter(press) * Vector::from([0.0, 0.0, -1.0]));
        let touch =
            solid.add_obstacle(&mut model, "zmax", plane, Contact::default().penalty(1e4))?;
        let mut solver = Solver::with_plan(&model, plan)?;
        solver.ramp(press, 0.0..=0.011, 1, |_| Ok(()))?;
        let pressures = solver.state()?.at_nodes(&touch.pressure)?;
        for &node in model.mesh().group("zmax")?.nodes() {
            assert_abs_diff_eq!(pressures[node as usize], 10.0, epsilon = 1e-8);
        }
    }
    Ok(())
}

#[test]
fn contact_holds_at_edges_on_uneven_meshes_and_without_load() {
    sparingly(|comm, plan| {
        fine_on_coarse(comm, plan)?;
        overlapped_and_let_go(comm, plan)?;
        quadratic_facets(comm, plan)?;
        dragged_and_lifted(comm, plan)
    });
}
