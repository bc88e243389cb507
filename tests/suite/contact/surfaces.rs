//! Deformable surfaces whose meshes do not match.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::Error;
use halofem::fem::{Assembler, Model, Parameter, VectorField};
use halofem::mechanics::{Contact, LinearElastic, NeoHookean, Obstacle, Solid};
use halofem::mesh::Entities;
use halofem::solve::{LoadPath, Solver, Step};

use super::*;
use crate::launch::on_threads;

pub const SIDES: [&str; 2] = ["upper ymin", "lower ymax"];

/// One box on another.
pub fn stack<const D: usize>(
    comm: &Comm,
    cell_type: CellType,
    overlap: f64,
) -> halofem::Result<Mesh> {
    let lines = |across: [usize; 2], from: f64| {
        std::array::from_fn(|axis| {
            if axis == 1 {
                evenly(from, from + 0.5, 2)
            } else {
                evenly(0.0, 1.0, across[axis / 2])
            }
        })
    };
    in_stripes(
        comm,
        || {
            boxes_of::<D>(
                cell_type,
                &[
                    ("lower", lines([5, 2], -0.5)),
                    ("upper", lines([3, 3], -overlap)),
                ],
            )
        },
        0.35,
    )
}

fn patch_test<const D: usize>(
    mut model: Model<D>,
    plan: PlanKind,
    sides: [&str; 2],
) -> halofem::Result<()> {
    let u = model.vector_field("u");
    let solid = Solid::new(u);
    let lower = solid.add(&mut model, "lower", |_| LinearElastic::new(1000.0, 0.25))?;
    let upper = solid.add(&mut model, "upper", |_| LinearElastic::new(500.0, 0.0))?;
    for (axis, name) in [(0, "x"), (2, "z")].into_iter().take(D - 1) {
        for side in ["lower", "upper"]
            .into_iter()
            .flat_map(|part| ["min", "max"].map(|end| format!("{part} {name}{end}")))
        {
            model.fix(u.component(axis), side, 0.0)?;
        }
    }
    model.fix(u.component(1), "lower ymin", 0.0)?;
    solid.add_pressure(&mut model, "upper ymax", |_| 1.0.into())?;
    let touch = solid.add_contact(&mut model, sides, Contact::default())?;
    let mut solver = Solver::with_plan(&model, plan)?;
    assert_eq!(solver.solve()?.plan_updates, 0);
    let state = solver.state()?;
    let pressures = state.at_nodes(&touch.pressure)?;
    for &node in model.mesh().group(sides[0])?.nodes() {
        assert_abs_diff_eq!(pressures[node as usize], 1.0, epsilon = 1e-10);
    }
    for (group, stress, sideways) in [("lower", lower, -1.0 / 3.0), ("upper", upper, 0.0)] {
        let stresses = state.at_nodes(&stress)?;
        for stress in model
            .mesh()
            .group(group)?
            .nodes()
            .iter()
            .map(|&node| stresses[node as usize])
        {
            assert_abs_diff_eq!(
                &[stress[(0, 0)], stress[(1, 1)]][..],
                &[sideways, -1.0][..],
                epsilon = 1e-10
            );
        }
    }
    let top = state.value_at(u, [0.4, 0.5, 0.4])?[1];
    assert_relative_eq!(
        top,
        -(0.5 / 1200.0 + 0.5 / 500.0 + 1.0 / touch.penalty),
        max_relative = 1e-10
    );
    Ok(())
}

#[test]
fn a_uniform_pressure_passes_through_meshes_that_do_not_match() {
    in_parallel(|comm, plan| {
        for sides in [SIDES, [SIDES[1], SIDES[0]]] {
            let plane = stack::<2>(comm, CellType::Quad4, 0.0)?;
            patch_test(Model::<2>::new(&plane)?, plan, sides)?;
            patch_test(Model::axisymmetric(&plane)?, plan, sides)?;
            for cell_type in [CellType::Hex8, CellType::Tet4] {
                let solid = stack::<3>(comm, cell_type, 0.0)?;
                patch_test(Model::<3>::new(&solid)?, plan, sides)?;
            }
        }
        Ok(())
    });
}

/// A block of one cell above a row of ten, with no contact yet. The parameters press and shift its top.
pub fn block_on_a_row<const D: usize>(
    comm: &Comm,
) -> halofem::Result<(Model<D>, VectorField<D>, [Parameter; 2])> {
    let lower = [evenly(0.0, 10.0, 10), vec![-1.0, 0.0], vec![0.0, 1.0, 2.0]];
    let upper = [vec![0.3, 1.5], vec![0.01, 0.5], vec![0.4, 1.7]];
    let parts = [("lower", lower), ("upper", upper)]
        .map(|(name, lines)| (name, std::array::from_fn(|axis| lines[axis].clone())));
    let mut model = Model::<D>::new(&in_stripes(comm, || boxes::<D>(&parts), 3.4)?)?;
    let (u, press, shift) = (
        model.vector_field("u"),
        model.parameter("press"),
        model.parameter("shift"),
    );
    let solid = Solid::new(u);
    solid.add(&mut model, "lower", |_| NeoHookean::new(1e6, 1e6))?;
    solid.add(&mut model, "upper", |_| NeoHookean::new(100.0, 0.0))?;
    model.fix(u, "lower ymin", [0.0; D])?;
    model.fix(
        u,
        "upper ymax",
        std::array::from_fn(|axis| [1.0 * shift, -1.0 * press, 0.0 * press][axis].clone()),
    )?;
    Ok((model, u, [press, shift]))
}

/// Presses the block on the row and drags it along, until `last_step`. Returns the forces on its top.
fn slide<const D: usize>(
    comm: &Comm,
    plan: PlanKind,
    checkpoint: &std::path::Path,
    last_step: usize,
) -> halofem::Result<Vec<[f64; 2]>> {
    let (mut model, u, [press, shift]) = block_on_a_row::<D>(comm)?;
    let touch = Solid::new(u).add_contact(
        &mut model,
        SIDES,
        Contact::default().friction(0.2).gap_tolerance(1e-6),
    )?;
    let (mut solver, mut forces) = (Solver::with_plan(&model, plan)?, Vec::new());
    let is_resumed = solver.resume(checkpoint)?;
    let note = |step: &Step<'_>| {
        let (force, check) = (step.reaction(u, "upper ymax")?, step.check_jacobian()?);
        assert!(check.error < 1e-6, "{check}");
        assert_relative_eq!(
            step.integral(&touch.traction)?[1],
            -force[1],
            max_relative = 1e-7
        );
        forces.extend(step.is_planned().then_some([force[0], force[1]]));
        step.save(checkpoint)?;
        if forces.len() == last_step {
            Err(Error::other("paused"))
        } else {
            Ok(())
        }
    };
    match solver.follow(
        &LoadPath::new()
            .leg([(press, 0.03)], 1)
            .leg([(shift, 8.0)], 8),
        note,
    ) {
        Ok(report) => assert!(is_resumed || report.plan_updates >= 8, "{report:?}"),
        Err(error) => assert_eq!(error, Error::other("paused")),
    }
    Ok(forces)
}

#[test]
fn a_block_slides_across_ranks_and_resumes_on_its_way() {
    in_parallel(|comm, plan| {
        let file = |name| {
            let path = std::path::PathBuf::from(format!(
                "{}/slide-{name}.checkpoint",
                env!("CARGO_TARGET_TMPDIR")
            ));
            if comm.rank() == 0 {
                let _ = std::fs::remove_file(&path);
            }
            path
        };
        let whole = slide::<2>(comm, plan, &file("whole"), usize::MAX)?;
        let solid = slide::<3>(comm, plan, &file("solid"), usize::MAX)?;
        assert_eq!((whole.len(), solid.len()), (9, 9));
        // The track is all but rigid, so the friction is the coefficient times the normal force.
        for [shear, normal] in whole[1..].iter().chain(&solid[1..]) {
            assert_relative_eq!(-shear / normal, 0.2, max_relative = 1e-3);
        }
        let parts = file("parts");
        let resumed = [
            slide::<2>(comm, plan, &parts, 4)?,
            slide::<2>(comm, plan, &parts, usize::MAX)?,
        ]
        .concat();
        assert_abs_diff_eq!(resumed.as_flattened(), whole.as_flattened(), epsilon = 1e-7);
        Ok(())
    });
}

#[test]
fn thin_plates_touch_only_with_their_near_sides_and_each_contact_has_its_own_output() {
    on_threads(&[1, 3], |comm| {
        let plates = [
            ("lower", [evenly(0.0, 3.0, 3), vec![-0.1, 0.0]]),
            ("upper", [evenly(0.0, 3.0, 2), vec![0.01, 0.1]]),
        ];
        let mesh = in_stripes(comm, || boxes(&plates), 1.0)
            .and_then(|mesh| {
                mesh.with_group("lower skin", Entities::BoundaryFacets, |[_, y, _]| {
                    y < 0.005
                })
            })
            .and_then(|mesh| {
                mesh.with_group("upper skin", Entities::BoundaryFacets, |[_, y, _]| {
                    y > 0.005
                })
            })
            .unwrap();
        let mut model = Model::<2>::new(&mesh).unwrap();
        let (u, drop) = (model.vector_field("u"), model.parameter("drop"));
        let (solid, contact) = (Solid::new(u), Contact::default().penalty(100.0));
        let touch = solid
            .add_contact(&mut model, ["upper skin", "lower skin"], contact)
            .unwrap();
        solid
            .add_obstacle(
                &mut model,
                "upper skin",
                Obstacle::plane([0.0, 9.0], [0.0, -1.0]),
                contact,
            )
            .unwrap();
        assert!(model.has_output("contact pressure 2", "upper skin"));
        model.fix(u, "lower", [0.0; 2]).unwrap();
        model.fix(u, "upper", [0.0 * drop, -1.0 * drop]).unwrap();
        let mut assembler = Assembler::new(&model, PLANS[0]).unwrap();
        for (depth, force) in [
            (0.0, 0.0),
            (0.03, 100.0 * 0.02 * 3.0),
            (-5.0, 0.0),
            (0.02, 100.0 * 0.01 * 3.0),
        ] {
            assembler.set_parameter(drop, depth).unwrap();
            assembler.pair_at(&[]).unwrap();
            let found = assembler
                .at(&[])
                .unwrap()
                .integral(&touch.pressure)
                .unwrap();
            assert_abs_diff_eq!(found, force, epsilon = 1e-10);
        }
        assert_eq!(assembler.plan_updates(), 0);
    });
}
