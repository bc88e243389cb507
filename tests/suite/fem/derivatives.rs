//! The residual, the Hessian and its product against differences of the energy.

use halofem::comm::{Comm, Op};
use halofem::fem::{Assembler, Model, Parameter, Region};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::{Plan, PlanKind};

use super::{LINE_CELLS, PLANE_CELLS, SOLID_CELLS, neo_hookean};
use crate::launch::on_threads;
use crate::plan::PLANS;

/// Three fields that are coupled by value and by gradient, on curved cells, with rollers.
pub fn coupled_model<const D: usize>(comm: &Comm, cell_type: CellType) -> (Model<D>, Parameter) {
    let bend = |[x, y, z]: [f64; 3]| {
        [
            x + 0.1 * y * y,
            y + 0.1 * x * (x + z),
            z * (1.0 + 0.2 * x * y),
        ]
    };
    let lift = |[x, y, z]: [f64; 3]| match D - cell_type.dim() {
        0 => [x, y, z],
        _ if D == 2 => [x, y + 0.3 * x * x, z],
        _ => [x, y + 0.3 * x * x, 0.4 * x * (x - y) + 0.2 * y],
    };
    let (divisions, far_side) = if cell_type.dim() == 1 {
        (vec![5], "xmax")
    } else {
        (vec![2; cell_type.dim()], "ymax")
    };
    // Smaller cells would need a smaller step in the differences.
    let lengths: Vec<_> = divisions.iter().map(|&n| 0.5 * n as f64).collect();
    let data = || {
        MeshData::grid(cell_type, &divisions, &lengths)?
            .map_coordinates(|x| if D == 1 { x } else { lift(bend(x)) })
            .with_cell_group("some", [0, 3])
    };
    let mut model =
        Model::<D>::new(&Mesh::distribute(comm, data, Partition::curve()).unwrap()).unwrap();
    let (heat, u, damage) = (
        model.scalar_field("heat"),
        model.vector_field("u"),
        model.scalar_field("damage"),
    );
    let t = model.parameter("t");
    model
        .energy(Region::ALL, |p| {
            neo_hookean(p.grad(u), 1.0, 1.5) * (p.value(heat) * p.parameter(t)).exp()
        })
        .unwrap();
    model
        .energy(Region::ALL, |p| {
            (p.grad(heat).dot(p.value(u) + p.position())
                + p.value(u).dot(p.tangent_projector() * p.value(u))
                + p.value(damage))
            .cos()
        })
        .unwrap();
    model
        .energy("some", |p| {
            p.grad(damage).norm_squared() * (1.0 + p.value(u.component(1 % D)))
        })
        .unwrap();
    model.fix(u.component(1 % D), "xmin", 0.01 * t).unwrap();
    model
        .fix_with(heat, far_side, |p| 0.1 * p.position()[0])
        .unwrap();
    (model, t)
}

fn coupled<const D: usize>(comm: &Comm, cell_type: CellType, plan: PlanKind) -> Assembler {
    let (model, t) = coupled_model::<D>(comm, cell_type);
    let mut assembler = Assembler::new(&model, plan).unwrap();
    assembler.set_parameter(t, 0.7).unwrap();
    assembler
}

fn check(mut assembler: Assembler, what: &str) {
    const STEP: f64 = 1e-6;
    let plan = assembler.plan().clone();
    let wave = |rate: f64, size: f64| {
        plan.owned_range()
            .map(|i| size * (rate * i as f64).sin())
            .collect::<Vec<_>>()
    };
    let (x, v, zeros) = (wave(1.3, 0.01), wave(0.7, 1.0), wave(0.0, 0.0));
    let moved = |by: f64| {
        x.iter()
            .zip(&v)
            .map(|(x, v)| x + by * v)
            .collect::<Vec<_>>()
    };
    let mut evaluate = |x: &[f64]| {
        let (state, mut residual) = (assembler.at(x).unwrap(), zeros.clone());
        state.residual(&mut residual).unwrap();
        (state.energy().unwrap(), residual)
    };
    let ((_, residual), ahead, behind) = (
        evaluate(&x),
        evaluate(&moved(STEP)),
        evaluate(&moved(-STEP)),
    );
    let slope = plan
        .comm()
        .all_reduce_value(
            residual.iter().zip(&v).map(|(r, v)| r * v).sum::<f64>(),
            Op::Sum,
        )
        .unwrap();
    assert!(
        (slope - (ahead.0 - behind.0) / (2.0 * STEP)).abs() < 1e-8,
        "the residual of {what}"
    );

    let (state, mut product) = (assembler.at(&x).unwrap(), zeros);
    let mut values = vec![f64::NAN; plan.sparsity().unwrap().value_count()];
    state.jacobian_product(&v, &mut product).unwrap();
    state.jacobian(&mut values).unwrap();
    let (matrix, whole_v) = (
        plan.owned_matrix(&values).unwrap(),
        plan.comm().all_gather_vec(&v).unwrap(),
    );
    for (i, row) in matrix.outer_iterator().enumerate() {
        assert!(
            (product[i] - (ahead.1[i] - behind.1[i]) / (2.0 * STEP)).abs() < 1e-7,
            "the product of {what}"
        );
        let by_matrix: f64 = row.iter().map(|(j, value)| value * whole_v[j]).sum();
        assert!(
            (product[i] - by_matrix).abs() < 1e-12,
            "the Hessian of {what}"
        );
    }
}

#[test]
fn derivatives_match_differences_on_every_cell_type() {
    on_threads(&[1, 3], |comm| {
        for plan in PLANS {
            for (plane, solid) in PLANE_CELLS.into_iter().zip(SOLID_CELLS) {
                check(coupled::<2>(comm, plane, plan), &format!("{plane}, {plan}"));
                check(coupled::<3>(comm, solid, plan), &format!("{solid}, {plan}"));
            }
        }
    });
}

#[test]
fn derivatives_match_differences_on_wedges_curves_and_surfaces() {
    on_threads(&[1, 3], |comm| {
        for plan in PLANS {
            let what = |cell_type, dim| format!("{cell_type} in {dim}-D, {plan}");
            for line in LINE_CELLS {
                check(coupled::<1>(comm, line, plan), &what(line, 1));
                check(coupled::<2>(comm, line, plan), &what(line, 2));
            }
            for cell_type in [&LINE_CELLS[..], &PLANE_CELLS, &[CellType::Wedge6]].concat() {
                check(coupled::<3>(comm, cell_type, plan), &what(cell_type, 3));
            }
        }
    });
}
