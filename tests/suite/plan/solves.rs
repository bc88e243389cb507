//! Codes with their own elements, solved by SNES.

use std::cell::RefCell;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use halofem::Result;
use halofem::comm::{BlockRule, Comm, Op};
use halofem::petsc::{Mat, Snes, Vector};
use halofem::plan::{
    AnyPlan, Colouring, Element, ElementLoop, Elements, Layout, NaturalOrder, Pattern, Plan,
    PlanKind,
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
fn hardening(_: Element, u: &[f64], r: &mut [f64]) {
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
            springs
                .prescribe(
                    (0..)
                        .zip(&ids)
                        .filter(|(_, id)| **id == 2)
                        .map(|(at, _)| (at, 3.0)),
                )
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

/// Twelve unit springs in a row, and a cable from node 2 to node 11 that is slack at first. The
/// rank that holds node 2 has the cable, and the other end is its ghost only while it is taut.
struct Cabled {
    ids: Vec<u64>,
    layout: Layout,
    springs: Elements,
    plan: AnyPlan,
    elements: ElementLoop,
    is_taut: bool,
    is_matrix_stale: bool,
}

impl Cabled {
    const SLACK: f64 = 4.5;
    const STIFFNESS: f64 = 2.0;

    fn new(comm: &Comm, kind: PlanKind) -> Self {
        let (ids, layout, springs) =
            chain(comm, BlockRule::over(comm, 12).range(comm.rank()), &[0]);
        let sets = [springs.clone()];
        let plan = AnyPlan::new(kind, &layout, Some(&Pattern::from_elements(&sets))).unwrap();
        let elements = ElementLoop::new(&plan, &sets).unwrap();
        Self {
            ids,
            layout,
            springs,
            plan,
            elements,
            is_taut: false,
            is_matrix_stale: false,
        }
    }

    fn displacement(&self, x: &[f64], node: u64) -> Result<f64> {
        let local = self.elements.local(x)?;
        let own = self
            .ids
            .iter()
            .position(|&id| id == node)
            .map_or(f64::MIN, |at| local[at]);
        self.layout.comm().all_reduce_value(own, Op::Max)
    }

    fn search(&mut self, x: &[f64]) -> Result<()> {
        let is_taut = self.displacement(x, 11)? - self.displacement(x, 2)? > Self::SLACK;
        if is_taut != std::mem::replace(&mut self.is_taut, is_taut) {
            let count = 2 * usize::from(is_taut && self.layout.comm().rank() == 0);
            let (layout, ends) = self
                .layout
                .with_ghosts(self.layout.fields()[0], &[2, 11][..count])?;
            let sets = [
                self.springs.clone(),
                Elements::new(ends, 2, &[0, 1][..count]),
            ];
            self.plan = self
                .plan
                .update(&layout, Some(&Pattern::from_elements(&sets)))?;
            self.elements = ElementLoop::new(&self.plan, &sets)?;
            self.is_matrix_stale = true;
        }
        Ok(())
    }

    fn residual(&mut self, x: &[f64], r: &mut [f64], force: f64) -> Result<()> {
        self.search(x)?;
        let ids = &self.ids;
        self.elements.residual(x, r, |element, u, r| {
            let stretch = u[1] - u[0];
            let tension = [stretch, Self::STIFFNESS * (stretch - Self::SLACK)][element.set];
            let is_last = element.set == 0 && ids[element.index] == 11;
            r.copy_from_slice(&[-tension, tension - force * f64::from(is_last)]);
        })
    }

    fn jacobian(&mut self, x: &[f64], matrix: &mut Mat) -> Result<()> {
        self.search(x)?;
        if std::mem::take(&mut self.is_matrix_stale) {
            *matrix = Mat::from_plan(&self.plan)?;
        }
        assert_eq!(matrix.nonzero_count(), 34 + 2 * u64::from(self.is_taut));
        let kernel = |element: Element, _: &[f64], k: &mut [f64]| {
            spring_matrix([1.0, Self::STIFFNESS][element.set], k)
        };
        matrix.assemble(|values| self.elements.jacobian(x, values, kernel))
    }
}

#[test]
fn snes_carries_on_while_a_far_coupling_comes_and_goes() {
    on_mpi(&[1, 2, 3, 7], |comm| {
        for kind in PLANS {
            let chain = RefCell::new(Cabled::new(comm, kind));
            let plan = chain.borrow().plan.clone();
            let (mut snes, mut x) = (
                Snes::new(Mat::from_plan(&plan).unwrap()).unwrap(),
                Vector::from_plan(&plan).unwrap(),
            );
            for force in [0.25, 3.0, 0.125, 2.0] {
                let residual = |x: &[f64], r: &mut [f64]| chain.borrow_mut().residual(x, r, force);
                snes.solve_with(&mut x, residual, |x, matrix| {
                    chain.borrow_mut().jacobian(x, matrix)
                })
                .unwrap();
                let (chain, stiffness) = (chain.borrow(), Cabled::STIFFNESS);
                let spanned = (9.0 * force)
                    .min((force + stiffness * Cabled::SLACK) / (1.0 / 9.0 + stiffness));
                assert_relative_eq!(
                    chain.displacement(&x, 12).unwrap(),
                    3.0 * force + spanned,
                    max_relative = 1e-9
                );
                assert_eq!(
                    (chain.is_taut, chain.plan.owned_range()),
                    (force > 0.5, plan.owned_range())
                );
            }
        }
    });
}
