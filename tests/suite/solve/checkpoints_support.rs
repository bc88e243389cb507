//! Plastic models to save.

use std::f64::consts::FRAC_PI_2;
use std::path::Path;

use halofem::comm::Comm;
use halofem::fem::{Model, Parameter, Region, State, VectorField};
use halofem::mechanics::{J2Plasticity, LinearElastic, Solid};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::PlanKind;
use halofem::solve::{LoadPath, Solver};

/// A quarter of a thick, perfectly plastic cylinder, whose bore is pushed outwards.
pub struct Cylinder {
    pub solver: Solver,
    pub push: Parameter,
    pub u: VectorField<2>,
}

impl Cylinder {
    pub fn new(comm: &Comm, divisions: usize, partition: Partition<'_>, plan: PlanKind) -> Self {
        let data = || {
            let sector = MeshData::grid(CellType::Quad9, &[divisions; 2], &[100.0, FRAC_PI_2])?;
            Ok(sector.map_coordinates(|[r, angle, _]| {
                [angle.cos(), angle.sin(), 0.0].map(|x| (100.0 + r) * x)
            }))
        };
        let mut model = Model::new(&Mesh::distribute(comm, data, partition).unwrap()).unwrap();
        let (u, push) = (model.vector_field("u"), model.parameter("push"));
        Solid::new(u)
            .add_plastic(&mut model, Region::ALL, |_| {
                J2Plasticity::new(LinearElastic::new(210e3, 0.3), 240.0, 0.0)
            })
            .unwrap();
        model.fix(u.component(1), "ymin", 0.0).unwrap();
        model.fix(u.component(0), "ymax", 0.0).unwrap();
        model
            .fix_with(u, "xmin", |p| p.parameter(push) / 100.0 * p.position())
            .unwrap();
        let solver = Solver::with_plan(&model, plan).unwrap();
        Self { solver, push, u }
    }

    pub fn loading(&self) -> LoadPath {
        LoadPath::new().leg([(self.push, 0.5)], 25)
    }

    pub fn unloading_and_reloading(&self) -> LoadPath {
        LoadPath::new()
            .leg([(self.push, 0.4)], 2)
            .leg([(self.push, 2.0)], 16)
    }
}

/// In the bore, from the hoop force that balances it.
pub fn pressure(state: &State<'_>, u: VectorField<2>) -> f64 {
    -state.reaction(u, "ymin").unwrap()[1] / 100.0
}

/// A plastic bar of length 2 and unit section on rollers, pulled at its end.
#[derive(Clone, Copy)]
pub struct Bar {
    pub young: f64,
    pub yield_stress: f64,
    pub hardening: f64,
    /// The end's displacement when the parameter is 1.
    pub travel: f64,
}

pub const POISSON: f64 = 0.25;

/// The model of the kept checkpoint, so it must not change.
pub const BAR: Bar = Bar {
    young: 200.0,
    yield_stress: 1.0,
    hardening: 50.0,
    travel: 2.0,
};

pub fn two_cells() -> MeshData {
    MeshData::grid(CellType::Hex8, &[2, 1, 1], &[2.0, 1.0, 1.0]).unwrap()
}

pub fn spread(comm: &Comm, data: MeshData) -> Mesh {
    Mesh::distribute(comm, || Ok(data), Partition::default()).unwrap()
}

impl Bar {
    /// Its end is left free.
    pub fn loose(self, mesh: &Mesh) -> (Model<3>, VectorField<3>, Parameter) {
        let mut model = Model::new(mesh).unwrap();
        let (u, strain) = (model.vector_field("u"), model.parameter("strain"));
        let elastic = || LinearElastic::new(self.young, POISSON);
        Solid::new(u)
            .add_plastic(&mut model, Region::ALL, |_| {
                J2Plasticity::new(elastic(), self.yield_stress, self.hardening)
            })
            .unwrap();
        for (axis, side) in ["xmin", "ymin", "zmin"].into_iter().enumerate() {
            model.fix(u.component(axis), side, 0.0).unwrap();
        }
        (model, u, strain)
    }

    pub fn pulled(self, mesh: &Mesh) -> (Model<3>, VectorField<3>, Parameter) {
        let (mut model, u, strain) = self.loose(mesh);
        model
            .fix(u.component(0), "xmax", self.travel * strain)
            .unwrap();
        (model, u, strain)
    }

    /// After it has been pulled this far beyond yield.
    pub fn plastic_strain(self, furthest: f64) -> f64 {
        (self.young * furthest - self.yield_stress) / (self.young + self.hardening)
    }

    pub fn stress(self, strain: f64, furthest: f64) -> f64 {
        self.young * (strain - self.plastic_strain(furthest))
    }
}

pub fn stress(state: &State<'_>, u: VectorField<3>) -> f64 {
    -state.reaction(u, "xmin").unwrap()[0]
}

/// Format 1: [`BAR`] on [`two_cells`], at the third step of [`kept_path`], where the strain is 0.015.
pub fn kept_checkpoint() -> &'static Path {
    Path::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/suite/solve/files/bar-format-1.checkpoint"
    ))
}

pub fn kept_path(strain: Parameter) -> LoadPath {
    LoadPath::new()
        .leg([(strain, 0.02)], 4)
        .leg([(strain, 0.012)], 2)
}
