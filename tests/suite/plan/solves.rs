//! Codes with their own elements, solved by SNES.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::Result;
use halofem::comm::{BlockRule, Comm, Op};
use halofem::petsc::{Mat, Snes, Vector};
use halofem::plan::{
    AnyPlan, Colouring, ElementIndex, ElementLoop, Elements, Layout, NaturalOrder, Pattern,
};

use super::cook::{Membrane, N};
use super::{PLANS, localise};
use crate::launch::on_mpi;

#[test]
fn cooks_membrane_bends_as_published_with_a_tangent_or_with_colours() {
    on_mpi(&[1, 3], |comm| {
        for (kind, has_tangent) in PLANS
            .into_iter()
            .flat_map(|kind| [(kind, true), (kind, false)])
        {
            let membrane = Membrane::new(comm, kind);
            let Membrane {
                plan,
                cells,
                layout,
                ..
            } = &membrane;
            let share = |id| {
                if id == N || id == N * (N + 2) {
                    0.5
                } else {
                    1.0
                }
            };
            let load =
                membrane.sample(|id| [0.0, f64::from(id % (N + 1) == N) * share(id) / N as f64]);
            let mut colouring = Colouring::new(plan).unwrap();
            let (mut snes, mut x) = (
                Snes::new(Mat::from_plan(plan).unwrap()).unwrap(),
                Vector::from_plan(plan).unwrap(),
            );
            for step in [0.25, 0.5, 0.75, 1.0] {
                let residual = |x: &[f64], r: &mut [f64]| {
                    cells.residual(x, r, |cell, u, r| membrane.residual(cell.index, u, r))?;
                    r.iter_mut()
                        .zip(&load)
                        .for_each(|(r, load)| *r -= step * load);
                    Ok(())
                };
                let jacobian = |x: &[f64], matrix: &mut Mat| {
                    matrix.assemble(|values| match has_tangent {
                        true => {
                            cells.jacobian(x, values, |cell, u, k| membrane.tangent(cell, u, k))
                        }
                        false => colouring.jacobian_by_differences(
                            &cells.local(x)?,
                            10.0,
                            values,
                            |u, r| membrane.local_residual(u, r),
                        ),
                    })
                };
                snes.solve_with(&mut x, residual, jacobian).unwrap();
            }
            let order = NaturalOrder::on_rank(layout, layout.fields()[0], 0).unwrap();
            let u = order.fetch(&cells.local(&x).unwrap()).unwrap();
            if comm.rank() == 0 {
                // The middle of the loaded edge. The deal.II code gallery gives 13.86 for 8 x 8 cells.
                assert_abs_diff_eq!(
                    u[2 * (N / 2 * (N + 1) + N) as usize + 1],
                    13.86,
                    epsilon = 0.005
                );
            }
        }
    });
}

/// A spring whose force is its stretch plus that cubed.
fn hardening(_: ElementIndex, u: &[f64], r: &mut [f64]) {
    let stretch = u[1] - u[0];
    r.copy_from_slice(&[-1.0, 1.0].map(|sign| sign * (stretch + stretch.powi(3))));
}

fn spring_matrix(stiffness: f64, k: &mut [f64]) {
    k.copy_from_slice(&[1.0, -1.0, -1.0, 1.0].map(|sign| sign * stiffness));
}

/// A chain of springs from node 0, with the listed ones on this rank.
fn chain(
    comm: &Comm,
    springs: impl Iterator<Item = u64>,
    fixed: &[u64],
) -> (Vec<u64>, Layout, Elements) {
    let (ids, connectivity) = localise(springs.flat_map(|spring| [spring, spring + 1]));
    let fixed: Vec<_> = (0..)
        .zip(&ids)
        .filter(|(_, id)| fixed.contains(id))
        .map(|(at, _)| at)
        .collect();
    let layout = Layout::from_ids(comm, &ids)
        .unwrap()
        .with_fixed(&fixed)
        .unwrap();
    let springs = Elements::new(layout.fields()[0], 2, connectivity);
    (ids, layout, springs)
}

#[test]
fn two_cells_are_solved_saved_and_restored_on_mostly_empty_ranks() {
    on_mpi(&[1, 2, 3, 7], |comm| {
        for (kind, first_rank) in PLANS.into_iter().flat_map(|kind| [(kind, 0), (kind, 1)]) {
            let rank_of = |spring: &u64| (first_rank + *spring as usize).min(comm.size() - 1);
            let (ids, layout, springs) = chain(
                comm,
                (0..2).filter(|spring| rank_of(spring) == comm.rank()),
                &[0, 2],
            );
            let sets = [springs];
            let plan = AnyPlan::new(kind, &layout, Some(&Pattern::from_elements(&sets))).unwrap();
            let springs = ElementLoop::new(&plan, &sets).unwrap();
            let ends = (0..).zip(&ids).filter(|(_, id)| **id == 2);
            springs
                .prescribe(&Vec::from_iter(ends.map(|(at, _)| (at, 3.0))))
                .unwrap();
            let mut x = Vector::from_plan(&plan).unwrap();
            let tangent =
                |_, u: &[f64], k: &mut [f64]| spring_matrix(1.0 + 3.0 * (u[1] - u[0]).powi(2), k);
            let mut snes = Snes::new(Mat::from_plan(&plan).unwrap()).unwrap();
            let jacobian = |x: &[f64], matrix: &mut Mat| {
                matrix.assemble(|values| springs.jacobian(x, values, tangent))
            };
            snes.solve_with(&mut x, |x, r| springs.residual(x, r, hardening), jacobian)
                .unwrap();
            let u = springs.local(&x).unwrap();
            let largest = u.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            assert_eq!(comm.all_reduce_value(largest, Op::Max), Ok(3.0));

            // Rank 0 writes a file, and it is read into a layout with both cells on the last rank.
            let order = NaturalOrder::on_rank(&layout, layout.fields()[0], 0).unwrap();
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(
                &file,
                serde_json::to_string(&order.fetch(&u).unwrap()).unwrap(),
            )
            .unwrap();
            let saved: Vec<f64> = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
            let (ids, other, _) = chain(
                comm,
                (0..2).rev().filter(|_| comm.rank() + 1 == comm.size()),
                &[0, 2],
            );
            let mut restored = vec![f64::NAN; ids.len()];
            NaturalOrder::on_rank(&other, other.fields()[0], 0)
                .unwrap()
                .put(&saved, &mut restored)
                .unwrap();
            for (id, u) in ids.into_iter().zip(restored) {
                assert_abs_diff_eq!(u, 1.5 * id as f64, epsilon = 1e-8);
            }
        }
    });
}

/// Twelve unit springs in a row, pulled at the end, and a cable from node 2 that is slack at first.
/// Its other end is at node 11 or 9, which is a ghost of its rank only while it is taut.
#[test]
fn snes_carries_on_while_a_far_coupling_comes_slides_and_goes() {
    let (slack, stiffness) = (4.5, 2.0);
    on_mpi(&[1, 2, 3, 7], |comm| {
        let (ids, layout, springs) =
            chain(comm, BlockRule::over(comm, 12).range(comm.rank()), &[0]);
        for kind in PLANS {
            let sets = [springs.clone()];
            let plan = AnyPlan::new(kind, &layout, Some(&Pattern::from_elements(&sets))).unwrap();
            let elements = ElementLoop::new(&plan, &sets).unwrap();
            let displacement = |x: &[f64], node: u64| -> Result<f64> {
                let local = elements.local(x)?;
                let own = ids
                    .iter()
                    .position(|&id| id == node)
                    .map_or(f64::MIN, |at| local[at]);
                comm.all_reduce_value(own, Op::Max)
            };
            let (mut snes, mut x) = (
                Snes::new(Mat::from_plan(&plan).unwrap()).unwrap(),
                Vector::from_plan(&plan).unwrap(),
            );
            let mut hooked_at = None;
            for (force, end) in [(0.25, 11), (3.0, 11), (3.0, 9), (0.125, 9), (2.0, 11)] {
                let residual = |x: &[f64], r: &mut [f64]| {
                    let now = (displacement(x, end)? - displacement(x, 2)? > slack).then_some(end);
                    if std::mem::replace(&mut hooked_at, now) != now {
                        let count = 2 * usize::from(now.is_some() && comm.rank() == 0);
                        let (wider, ends) =
                            layout.with_ghosts(layout.fields()[0], &[2, end][..count])?;
                        elements.update(
                            &wider,
                            &[springs.clone(), Elements::new(ends, 2, &[0, 1][..count])],
                        )?;
                    }
                    elements.residual(x, r, |element, u, r| {
                        let tension = [u[1] - u[0], stiffness * (u[1] - u[0] - slack)][element.set];
                        let is_last = element.set == 0 && ids[element.index] == 11;
                        r.copy_from_slice(&[-tension, tension - force * f64::from(is_last)]);
                    })
                };
                let kernel = |element: ElementIndex, _: &[f64], k: &mut [f64]| {
                    spring_matrix([1.0, stiffness][element.set], k)
                };
                let jacobian = |x: &[f64], matrix: &mut Mat| {
                    matrix.assemble_for(&elements.plan()?, |values| {
                        elements.jacobian(x, values, kernel)
                    })
                };
                let report = snes.solve_with(&mut x, residual, jacobian).unwrap();
                // The problem is linear in pieces, so with the right matrix the last step is exact.
                let [before, last] = *report.residual_norms.last_chunk().unwrap();
                assert!(last < 1e-10 * before, "{report:?}");
                let span = (end - 2) as f64;
                let spanned =
                    (span * force).min((force + stiffness * slack) / (1.0 / span + stiffness));
                assert_relative_eq!(
                    displacement(&x, 12).unwrap(),
                    (12.0 - span) * force + spanned,
                    max_relative = 1e-9
                );
                assert_eq!(hooked_at.is_some(), force > 0.5);
            }
        }
    });
}
