use halofem::comm::Op;
use halofem::petsc::{Ksp, Mat, Shell, Snes, Split};
use halofem::plan::{AnyPlan, Layout, Plan, PlanKind};

use super::line::Line;
use super::problems::{Bars, with_both_plans, with_options};
use crate::launch::on_mpi;

/// Options reach the blocks only by their names, so these also show that the names arrive.
pub const ADDITIVE: &str = "-pc_type=fieldsplit -pc_fieldsplit_type=additive \
    -fieldsplit_u_pc_type=lu -fieldsplit_p_pc_type=lu";
pub const SCHUR: &str = "-pc_type=fieldsplit -pc_fieldsplit_type=schur \
    -fieldsplit_u_ksp_type=preonly -fieldsplit_u_pc_type=lu -fieldsplit_p_pc_type=lu -fieldsplit_p_ksp_rtol=1e-13";

#[test]
fn splits_hold_the_rows_of_their_unknowns() {
    with_both_plans(|comm, kind| {
        let line = Line::new(comm, kind, 9, &[3, 1]);
        let (plan, fields) = (&line.plan, line.layout.fields());
        // Components 0 to 2 of the first field, and 3 for the second.
        let label = |i: usize| {
            if fields[0].range().contains(&i) {
                i % 3
            } else {
                3
            }
        };
        let mut labels = line.zeros();
        plan.take_owned(
            &Vec::from_iter((0..plan.local_len()).map(|i| label(i) as f64)),
            &mut labels,
        )
        .unwrap();
        let check = |split: halofem::Result<Split>, wanted: &[f64], block_size| {
            let split = split.unwrap();
            let rows =
                Vec::from_iter((0..labels.len()).filter(|&row| wanted.contains(&labels[row])));
            assert_eq!(
                (split.owned_rows(), split.block_size()),
                (&rows[..], block_size)
            );
            assert_eq!(
                comm.all_reduce_value(rows.len(), Op::Sum),
                Ok(8 * wanted.len())
            );
        };
        check(Split::field("u", plan, fields[0]), &[0.0, 1.0, 2.0], 3);
        check(Split::field("p", plan, fields[1]), &[3.0], 1);
        check(
            Split::components("yz", plan, fields[0], &[2, 1]),
            &[1.0, 2.0],
            2,
        );
        check(
            Split::components("xz", plan, fields[0], &[0, 2]),
            &[0.0, 2.0],
            1,
        );
        let odd =
            Vec::from_iter((0..plan.local_len() as u32).filter(|&i| label(i as usize) % 2 == 1));
        check(Split::unknowns("odd", plan, &odd), &[1.0, 3.0], 1);

        // The last rank's first node is a ghost, or fixed if that rank is alone.
        let listed = Vec::from_iter((comm.rank() == comm.size() - 1).then_some(0));
        let count = Split::unknowns("ghost", plan, &listed)
            .unwrap()
            .owned_rows()
            .len();
        assert_eq!(
            comm.all_reduce_value(count, Op::Sum),
            Ok(usize::from(comm.size() > 1))
        );
    });
}

#[test]
fn exact_blocks_solve_in_one_iteration() {
    with_both_plans(|comm, kind| {
        let mut line = Line::new(comm, kind, 20, &[2, 1]);
        for (options, coupling, is_exact) in [
            (ADDITIVE, 0.0, true),
            (ADDITIVE, 0.01, false),
            (SCHUR, 0.01, true),
        ] {
            line.coupling = coupling;
            with_options(options, || {
                let (mut ksp, b, mut x) = (
                    Ksp::new(line.matrix()).unwrap(),
                    line.forces(),
                    line.zeros(),
                );
                ksp.set_splits(&line.splits()).unwrap();
                for case in ["first", "replaced", "matrix-free"] {
                    x.fill(0.0);
                    let report = match case {
                        "matrix-free" => ksp.solve_shell(
                            Shell::new(&mut line).operator(Line::multiply),
                            &b,
                            &mut x,
                        ),
                        _ => ksp.solve(&b, &mut x),
                    };
                    assert_eq!(
                        report.unwrap().krylov_iterations == 1,
                        is_exact,
                        "{case} {options}"
                    );
                    line.assert_solved(&x);
                    line.renew_plan();
                    *ksp.matrix_mut() = line.matrix();
                }
            });
        }
    });
}

#[test]
fn a_block_keeps_its_part_of_the_near_null_space_when_the_matrix_is_replaced() {
    with_both_plans(|comm, kind| {
        let truss = Bars::truss(comm, kind, [30, 3, 3], |node, _| node[0] == 0);
        let lengthwise = truss.sample(|[x, ..], _| x);
        let mut local = vec![0.0; truss.plan.local_len()];
        truss.plan.scatter_forward(&lengthwise, &mut local).unwrap();
        let splits = [("body", false), ("tip", true)].map(|(name, is_tip)| {
            let unknowns = (0..).zip(&local).filter(|&(_, &x)| (x < 0.05) == is_tip);
            Split::unknowns(name, &truss.plan, &Vec::from_iter(unknowns.map(|(i, _)| i))).unwrap()
        });
        // A Jacobian twice too stiff makes every step the same linear problem.
        let iterations = |modes: &[Vec<f64>], replaces: bool| {
            let (stiffness, mut matrix) = (truss.stiffness(), truss.stiffness());
            matrix.set_near_null_space(modes).unwrap();
            let mut snes = Snes::new(matrix).unwrap();
            snes.set_splits(&splits).unwrap();
            let [mut x, mut trial, mut force] = [(); 3].map(|()| {
                truss.sample(|[x, y, z], c| (40.0 * x * x + 9.0 * y + z + c as f64).sin())
            });
            let residual = |x: &[f64], f: &mut [f64]| {
                trial.copy_from_slice(x);
                stiffness
                    .multiply(&trial, &mut force)
                    .map(|()| f.copy_from_slice(&force))
            };
            let jacobian = |_: &[f64], matrix: &mut Mat| {
                if replaces {
                    *matrix = Mat::from_plan(&truss.plan)?;
                }
                truss.assemble_springs(matrix, 2.0);
                Ok(())
            };
            let options = "-pc_type=fieldsplit -fieldsplit_body_pc_type=gamg -fieldsplit_tip_pc_type=lu \
                -ksp_rtol=1e-8 -ksp_gmres_restart=300 -snes_rtol=0.1";
            with_options(options, || snes.solve_with(&mut x, residual, jacobian))
                .unwrap()
                .krylov_iterations
        };
        let modes = truss.rigid_body_modes(0.0);
        let counts = [
            iterations(&[], false),
            iterations(&modes, false),
            iterations(&modes, true),
        ];
        let [without, with, replaced] = counts;
        assert!(
            3 * with < 2 * without && 10 * replaced < 12 * with,
            "{counts:?}"
        );
    });
}

#[test]
fn bad_splits_are_refused_on_all_ranks() {
    on_mpi(&[1, 2, 3], |comm| {
        let line = Line::new(comm, PlanKind::Exchange, 9, &[2, 1]);
        let (plan, u) = (&line.plan, line.layout.fields()[0]);
        let says = |error: halofem::Error, words| {
            assert_eq!(comm.agree::<()>(Err(error.clone())), Err(error.clone()));
            assert!(error.to_string().contains(words), "{error}");
        };
        says(
            Split::field("two words", plan, u).unwrap_err(),
            "letters, digits",
        );
        says(
            Split::components("z", plan, u, &[2]).unwrap_err(),
            "2 is not below 2",
        );
        let beyond = [if comm.rank() == comm.size() - 1 {
            1000
        } else {
            0
        }];
        says(
            Split::unknowns("far", plan, &beyond).unwrap_err(),
            "1000 is not below",
        );
        let tiny = AnyPlan::new(
            PlanKind::Exchange,
            &Layout::from_ids(comm, &[0]).unwrap(),
            None,
        )
        .unwrap();
        says(
            Split::field("u", &tiny, u).unwrap_err(),
            "not of this plan's layout",
        );

        let (mut ksp, splits) = (Ksp::new(line.matrix()).unwrap(), line.splits());
        let with = |extra: halofem::Result<Split>| [&splits[..], &[extra.unwrap()]].concat();
        says(ksp.set_splits(&splits[..1]).unwrap_err(), "is in 0 of them");
        says(
            ksp.set_splits(&with(Split::components("x", plan, u, &[0])))
                .unwrap_err(),
            "is in 2 of them",
        );
        says(
            ksp.set_splits(&with(Split::unknowns("U", plan, &[])))
                .unwrap_err(),
            "two are named",
        );
        says(
            ksp.set_splits(&with(Split::unknowns("t", &tiny, &[])))
                .unwrap_err(),
            "other rows",
        );
    });
}
