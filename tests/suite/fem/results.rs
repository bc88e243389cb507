use approx::assert_abs_diff_eq;
use halofem::error::ModelError;
use halofem::expr::Scalar;
use halofem::fem::{Model, Region};
use halofem::mesh::{CellType, Entities};

use super::faults::cause;
use super::*;
use crate::launch::on_threads;

#[test]
fn values_are_found_at_any_point_of_any_cell() {
    on_threads(&[1, 3], |comm| {
        for cell_type in [
            &LINE_CELLS[..],
            &PLANE_CELLS,
            &SOLID_CELLS,
            &[CellType::Wedge6],
        ]
        .concat()
        {
            let mut model = Model::<3>::new(&distorted_box(comm, cell_type, 2)).unwrap();
            let t = model.scalar_field("t");
            let mut assembler = assembler(&model);
            let mut x = zeros(&assembler);
            let linear = |x: &[f64]| {
                1.0 + x
                    .iter()
                    .zip([2.0, 3.0, 5.0])
                    .map(|(x, k)| x * k)
                    .sum::<f64>()
            };
            assembler.interpolate(t, |x| linear(&x), &mut x).unwrap();
            let state = assembler.at(&x).unwrap();
            let product = model
                .expression("all", |p| p.value(t) * p.grad(t)[0])
                .unwrap();
            for point in [[0.31, 0.77, 0.52], [0.5; 3], [1.0, 0.0, 1.0]] {
                let point: [f64; 3] =
                    std::array::from_fn(|k| if k < cell_type.dim() { point[k] } else { 0.0 });
                assert_abs_diff_eq!(
                    state.value_at(t, point).unwrap(),
                    linear(&point),
                    epsilon = 1e-12
                );
                assert_abs_diff_eq!(
                    state.evaluate_at(&product, point).unwrap(),
                    2.0 * linear(&point),
                    epsilon = 1e-11
                );
            }
            assert_eq!(
                cause(state.value_at(t, [1.1, 0.0, 0.0])),
                ModelError::NoCellAt(vec![1.1, 0.0, 0.0])
            );
            assert!(matches!(
                cause(state.value_at(t, [f64::NAN; 3])),
                ModelError::NoCellAt(_)
            ));
            assert!(
                cause(state.value_at(t, [0.5; 2]))
                    .to_string()
                    .contains("no position in a 3-D model")
            );
        }
    });
}

#[test]
fn expressions_of_two_regions_meet_in_their_mean() {
    on_threads(&[1, 2, 7], |comm| {
        let mesh = Mesh::distribute(comm, || unit_box(CellType::Quad4, 2), Partition::curve())
            .and_then(|mesh| mesh.with_group("left", Entities::Cells, |[x, ..]| x < 0.5))
            .and_then(|mesh| mesh.with_group("right", Entities::Cells, |[x, ..]| x > 0.5))
            .unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        model.scalar_field("unused");
        for (region, value) in [("left", 1.0), ("right", 3.0)] {
            model
                .output_at_nodes("level", region, |_| Scalar::from(value))
                .unwrap();
            model
                .output("level", region, |_| Scalar::from(value))
                .unwrap();
        }
        let constant = |region, value| model.expression(region, |_| Scalar::from(value)).unwrap();
        let level = constant("left", 1.0).and(constant("right", 3.0));
        let mut assembler = assembler(&model);
        let x = zeros(&assembler);
        let state = assembler.at(&x).unwrap();
        assert_abs_diff_eq!(state.integral(&level).unwrap(), 2.0, epsilon = 1e-14);
        assert_eq!(state.evaluate_at(&level, [0.5, 0.5]), Ok(1.0));
        assert_eq!(state.evaluate_at(&level, [0.6, 0.5]), Ok(3.0));
        let expected = |mesh: &Mesh| {
            mesh.coordinates()
                .iter()
                .map(|x| 1.0 + 2.0 * x[0])
                .collect::<Vec<_>>()
        };
        assert_eq!(state.at_nodes(&level).unwrap(), expected(&mesh));

        let path = format!("{}/levels-{}.vtu", env!("CARGO_TARGET_TMPDIR"), comm.size());
        state.write_vtu(&path).unwrap();
        let read = Mesh::read(&Comm::serial(), &path).unwrap();
        let array = |arrays: &[halofem::mesh::DataArray]| {
            arrays
                .iter()
                .find(|array| array.name() == "level")
                .unwrap()
                .values()
                .to_vec()
        };
        assert_eq!(array(read.point_data()), expected(&read));
        assert_abs_diff_eq!(
            array(read.cell_data()).iter().sum::<f64>(),
            8.0,
            epsilon = 1e-14
        );

        let undefined = model
            .expression("all", |p| (0.75 - p.position()[0]).ln())
            .unwrap();
        for (value, position) in state
            .at_nodes(&undefined)
            .unwrap()
            .iter()
            .zip(mesh.coordinates())
        {
            assert_eq!(value.is_nan(), position[0] == 1.0);
        }
        model.output("level", "all", |_| Scalar::from(0.0)).unwrap();
        let overlap = cause(Assembler::new(&model, PlanKind::Exchange)).to_string();
        assert!(
            overlap.starts_with("\"all\" and \"") && overlap.contains("share cells"),
            "{overlap}"
        );

        let late = model.parameter("late");
        let unknown = model
            .expression(Region::ALL, |p| p.parameter(late))
            .unwrap();
        assert_eq!(cause(state.integral(&unknown)), ModelError::ForeignHandle);
    });
}

#[test]
fn the_flux_through_the_sides_is_the_integral_of_the_laplacian() {
    on_threads(&[1, 3], |comm| {
        for cell_type in [CellType::Tet10, CellType::Hex20] {
            let mesh = Mesh::distribute(comm, || unit_box(cell_type, 2), Partition::curve())
                .and_then(|mesh| mesh.with_group("skin", Entities::BoundaryFacets, |_| true))
                .unwrap();
            let mut model = Model::<3>::new(&mesh).unwrap();
            let (t, k) = (model.scalar_field("t"), model.per_cell(|_, _| 2.0));
            let mut assembler = assembler(&model);
            let mut x = zeros(&assembler);
            assembler
                .interpolate(t, |[x, y, z]| x * x + 3.0 * y * y + x * z, &mut x)
                .unwrap();
            let state = assembler.at(&x).unwrap();
            let flux = model
                .expression("skin", |p| p.cell(k) * p.grad(t).dot(p.normal()))
                .unwrap();
            assert_abs_diff_eq!(state.integral(&flux).unwrap(), 16.0, epsilon = 1e-12);
            let across = model
                .expression("xmax", |p| p.grad(t) - p.tangential_grad(t))
                .unwrap();
            let across = state.evaluate_at(&across, [1.0, 0.3, 0.6]).unwrap();
            assert_abs_diff_eq!(across.as_slice(), &[2.6, 0.0, 0.0][..], epsilon = 1e-12);
        }
        let mesh =
            Mesh::distribute(comm, || unit_box(CellType::Quad9, 2), Partition::curve()).unwrap();
        let mut model = Model::axisymmetric(&mesh).unwrap();
        let t = model.scalar_field("t");
        let mut assembler = assembler(&model);
        let mut x = zeros(&assembler);
        assembler.interpolate(t, |[r, ..]| r * r, &mut x).unwrap();
        let flux = model
            .expression("xmax", |p| p.grad(t).dot(p.normal()))
            .unwrap();
        assert_abs_diff_eq!(
            assembler.at(&x).unwrap().integral(&flux).unwrap(),
            4.0 * std::f64::consts::PI,
            epsilon = 1e-12
        );
    });
}
