//! The kernels at vector widths that this processor may not have.

use super::*;
use crate::comm::Comm;
use crate::fem::evaluate::Step;
use crate::fem::term::Code;
use crate::fem::{Assembler, Model, Region};
use crate::mesh::{Mesh, MeshData, Partition};
use crate::plan::{Plan, PlanKind};

/// The residual followed by the matrix values.
fn assemble_with<S: Simd>(simd: S, assembler: &mut Assembler, x: &[f64]) -> Vec<f64> {
    let (mut residual, mut values) = (
        x.to_vec(),
        vec![0.0; assembler.plan.sparsity().unwrap().value_count()],
    );
    assembler.at(x).unwrap();
    let Assembler {
        terms,
        map,
        unknowns,
        forces,
        history,
        ..
    } = assembler;
    let Code::Traced(cells, programs) = &terms[0].code else {
        unreachable!("the model is traced")
    };
    let (sources, workers) = ([unknowns.as_slice()], &mut [Worker::default()]);
    let pass = Pass {
        epoch: 0,
        parameters: &[],
        sources: &sources,
        previous: history.around(Step::Trial)[0],
        updated: &[],
        paired: &[],
    };
    let task = |program| Task {
        cells,
        program,
        pass,
    };
    map.assemble_vector(forces, &mut residual, workers, |worker, batch, sink| {
        worker.run_with(
            simd,
            &task(&programs.residual),
            batch.elements(),
            Job::Vector(sink),
        );
    })
    .unwrap();
    map.assemble_matrix(&mut values, workers, |worker, batch, sink| {
        worker.run_with(
            simd,
            &task(&programs.tangent),
            batch.elements(),
            Job::Matrix(sink),
        );
    })
    .unwrap();
    [residual, values].concat()
}

fn assert_lanes_agree<const D: usize>(model: &Model<D>) {
    let mut assembler = Assembler::new(model, PlanKind::Exchange).unwrap();
    let x = Vec::from_iter((0..assembler.plan.owned_len()).map(|i| 0.01 * (i as f64).sin()));
    let one = assemble_with(pulp::Scalar, &mut assembler, &x);
    let eight = assemble_with(pulp::Scalar512b, &mut assembler, &x);
    approx::assert_abs_diff_eq!(one.as_slice(), eight.as_slice(), epsilon = 1e-13);
}

#[test]
fn eight_lanes_agree_with_one() {
    for cell_type in [
        CellType::Tet4,
        CellType::Tet10,
        CellType::Hex8,
        CellType::Hex27,
        CellType::Wedge6,
        CellType::Tri3,
        CellType::Quad9,
        CellType::Line2,
    ] {
        let dim = cell_type.dim();
        let grid = || MeshData::grid(cell_type, &[3, 3, 1][..dim], &[1.0, 2.0, 0.5][..dim]);
        let mut model =
            Model::<3>::new(&Mesh::distribute(&Comm::serial(), grid, Partition::curve()).unwrap())
                .unwrap();
        let u = model.vector_field("u");
        let kept = model
            .history("kept", Region::ALL, |p| p.position())
            .unwrap();
        model.update(kept, |p| p.value(u)).unwrap();
        model
            .energy(Region::ALL, |p| {
                let local = p.grad(u).determinant() + p.value(u).dot(p.previous(kept));
                let has_mean = matches!(cell_type, CellType::Hex27 | CellType::Line2);
                if has_mean {
                    local * p.cell_mean(local)
                } else {
                    local
                }
                .exp()
            })
            .unwrap();
        assert_lanes_agree(&model);
    }
}

/// Laws of gradients alone have kernels of their own, whose grouping of cells depends on the lanes.
#[test]
fn eight_lanes_agree_with_one_on_gradients_alone() {
    fn check<const D: usize>(cell_type: CellType, is_scalar: bool) {
        let bent = |[x, y, z]: [f64; 3]| [x + 0.1 * x * y, y - 0.1 * x * x, z * (1.0 + 0.1 * y)];
        let grid =
            || Ok(MeshData::grid(cell_type, &[7, 3, 1][..D], &[1.0; D])?.map_coordinates(bent));
        let mesh = Mesh::distribute(&Comm::serial(), grid, Partition::curve()).unwrap();
        let mut model = Model::<D>::new(&mesh).unwrap();
        if is_scalar {
            let u = model.scalar_field("u");
            model.energy(Region::ALL, |p| p.grad(u).norm_squared().exp())
        } else {
            let u = model.vector_field("u");
            model.energy(Region::ALL, |p| {
                (p.grad(u).determinant() + p.grad(u).trace()).exp()
            })
        }
        .unwrap();
        assert_lanes_agree(&model);
    }
    for is_scalar in [true, false] {
        use CellType::{Hex8, Hex20, Quad4, Tet4, Tet10, Tri3, Tri6};
        for cell_type in [Tet4, Tet10, Hex8, Hex20] {
            check::<3>(cell_type, is_scalar);
        }
        for cell_type in [Tri3, Tri6, Quad4] {
            check::<2>(cell_type, is_scalar);
        }
    }
}
