use halofem::Error;
use halofem::comm::Comm;
use halofem::error::ModelError;
use halofem::fem::{Assembler, Model, Region};
use halofem::mesh::{CellType, Mesh, Partition};
use halofem::plan::{Plan, PlanKind};

use super::{neo_hookean, unit_box};
use crate::launch::on_threads;

fn square(comm: &Comm) -> Mesh {
    Mesh::distribute(comm, || unit_box(CellType::Quad4, 2), Partition::curve()).unwrap()
}

pub fn cause<T>(result: halofem::Result<T>) -> ModelError {
    match result.map(drop) {
        Err(Error::Model(cause)) => cause,
        other => panic!("not an error of a model: {other:?}"),
    }
}

#[test]
fn a_bad_description_is_refused() {
    let mesh = square(&Comm::serial());
    assert_eq!(
        cause(Model::<1>::new(&mesh)),
        ModelError::Dimension {
            model: 1,
            cells: 2,
            space: 2
        }
    );
    let (mut model, mut other) = (
        Model::<2>::new(&mesh).unwrap(),
        Model::<2>::new(&mesh).unwrap(),
    );
    let (u, foreign, t) = (
        model.vector_field("u"),
        other.scalar_field("v"),
        other.parameter("t"),
    );
    assert_eq!(
        cause(model.energy("all", |p| p.value(foreign))),
        ModelError::ForeignHandle
    );
    let nested = other.energy("all", |outer| {
        let inner = model.energy("all", |p| outer.parameter(t) * p.value(u)[0]);
        assert_eq!(cause(inner), ModelError::ForeignHandle);
        outer.value(foreign)
    });
    nested.unwrap();
    assert_eq!(
        cause(model.fix(u, "xmin", [t, t])),
        ModelError::ForeignHandle
    );
    assert_eq!(
        cause(model.fix(u.component(2), "xmin", 0.0)),
        ModelError::NoSuchComponent {
            field: "u".into(),
            component: 2
        }
    );
    assert_eq!(
        cause(model.output("u", "xmin", |p| p.value(u)[0])),
        ModelError::NotCells {
            group: "xmin".into(),
            dim: 1
        }
    );
    assert_eq!(
        cause(model.energy("all", |p| p.position()[0])),
        ModelError::ConstantEnergy
    );
    assert_eq!(
        cause(model.fix_with(u, "xmin", |p| p.value(u))),
        ModelError::PrescribedByField("xmin".into())
    );
    let unknown = model.fix(u, "left", [0.0; 2]).unwrap_err().to_string();
    assert!(
        unknown.contains("left") && unknown.contains("xmin") && unknown.contains("ymax"),
        "{unknown}"
    );
}

#[test]
fn constraints_may_overlap_only_where_they_agree() {
    on_threads(&[1, 2, 7], |comm| {
        let mut model = Model::<2>::new(&square(comm)).unwrap();
        let (u, t) = (model.scalar_field("u"), model.parameter("t"));
        model.fix(u, "xmax", t).unwrap();
        model
            .fix_with(u, "ymax", |p| {
                (std::f64::consts::PI * p.position()[0]).sin()
            })
            .unwrap();
        let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
        let x = vec![0.0; assembler.plan().owned_len()];
        assert!(assembler.at(&x).is_ok());
        assembler.set_parameter(t, 1.0).unwrap();
        let conflict = cause(assembler.at(&x));
        assert!(
            matches!(&conflict, ModelError::Conflict { groups, node: 8, .. } if groups == &["xmax", "ymax"]),
            "{conflict}"
        );
        assert!(matches!(
            cause(assembler.set_parameter(t, f64::NAN)),
            ModelError::NotFinite(_)
        ));
    });
}

#[test]
fn an_inverted_cell_is_named_even_where_its_stress_is_finite() {
    on_threads(&[1, 3], |comm| {
        let mut model = Model::<2>::new(&square(comm)).unwrap();
        let u = model.vector_field("u");
        model
            .energy(Region::ALL, |p| neo_hookean(p.grad(u), 1.0, 0.0))
            .unwrap();
        let mut assembler = Assembler::new(&model, PlanKind::Exchange).unwrap();
        let mut x = vec![0.0; assembler.plan().owned_len()];
        assembler
            .interpolate(
                u,
                |[x, y, _]| if x + y > 1.9 { [-0.6; 2] } else { [0.0; 2] },
                &mut x,
            )
            .unwrap();
        let state = assembler.at(&x).unwrap();
        assert_eq!(cause(state.energy()), ModelError::BadCell { cell: 3 });
        state.residual(&mut x).unwrap();
        assert!(
            comm.all_gather_vec(&x)
                .unwrap()
                .iter()
                .any(|force| force.is_nan())
        );
    });
}
