//! Jacobians from colours. The random problems check those from products.

use approx::assert_abs_diff_eq;
use halofem::Error;
use halofem::comm::Comm;
use halofem::plan::{
    AllreducePlan, AnyPlan, Colouring, Elements, ExchangePlan, Layout, Pattern, Plan,
};

use super::cook::Membrane;
use super::worked::{full_pattern, two_nodes};
use super::{PLANS, cause, corners};
use crate::launch::on_both;

#[test]
fn differences_give_half_the_digits_of_the_tangent() {
    on_both(&[1, 2, 3], |comm| {
        for kind in PLANS {
            let membrane = Membrane::new(comm, kind);
            let (plan, x) = (&membrane.plan, membrane.bent());
            let [mut exact, mut found] =
                [(); 2].map(|()| vec![f64::NAN; plan.sparsity().unwrap().value_count()]);
            membrane
                .cells
                .jacobian(&x, &mut exact, |cell, u, k| membrane.tangent(cell, u, k))
                .unwrap();
            let (mut colouring, at, mut calls) = (
                Colouring::new(plan).unwrap(),
                membrane.cells.local(&x).unwrap(),
                0,
            );
            let residual = |u: &[f64], r: &mut [f64]| {
                calls += 1;
                membrane.local_residual(u, r)
            };
            colouring
                .jacobian_by_differences(&at, 10.0, &mut found, residual)
                .unwrap();
            assert_eq!(calls, colouring.count() + 1);
            let owned = ..plan.owned_nnz().unwrap();
            assert_abs_diff_eq!(found[owned], exact[owned], epsilon = 1e-6);
        }
    });
}

#[test]
fn a_grid_takes_nine_colours_for_each_component_whatever_its_size() {
    for n in [5, 40] {
        let ids: Vec<_> = (0..(n + 1) * (n + 1)).collect();
        let layout = Layout::builder(&Comm::serial(), &ids)
            .field(2)
            .build()
            .unwrap();
        let cells: Vec<_> = (0..n * n)
            .flat_map(|cell| corners(n, cell))
            .map(|id| id as u32)
            .collect();
        let pattern = Pattern::from_elements(&[Elements::new(layout.fields()[0], 4, cells)]);
        let colouring =
            Colouring::new(&ExchangePlan::new(&layout, Some(&pattern)).unwrap()).unwrap();
        assert_eq!(colouring.count(), 18);
        assert_eq!(
            colouring.groups().map(<[u32]>::len).sum::<usize>(),
            layout.local_len()
        );
        let place = |unknown: u32| [unknown as u64 / 2 % (n + 1), unknown as u64 / 2 / (n + 1)];
        for group in colouring.groups() {
            for (a, b) in group
                .iter()
                .flat_map(|&a| group.iter().filter(move |&&b| b > a).map(move |&b| (a, b)))
            {
                assert!((0..2).any(|axis| place(a)[axis].abs_diff(place(b)[axis]) > 2));
            }
        }
    }
}

#[test]
fn a_full_row_takes_a_colour_for_each_unknown() {
    on_both(&[2], |comm| {
        let pattern = Pattern::from_csr(&[&[0][..], &[150; 150]].concat(), &Vec::from_iter(0..150));
        let plan = AllreducePlan::replicated(comm, 150, Some(&pattern)).unwrap();
        let (mut colouring, mut values) = (Colouring::new(&plan).unwrap(), vec![0.0; 150]);
        assert_eq!(colouring.count(), 150);
        let product = |v: &[f64], y: &mut [f64]| {
            y[0] += v
                .iter()
                .zip(0..)
                .map(|(v, j)| v * f64::from(j))
                .sum::<f64>();
            Ok(())
        };
        colouring
            .jacobian_by_products(&mut values, product)
            .unwrap();
        let row = plan.whole_matrix(&values).unwrap();
        assert!(
            row.data()
                .iter()
                .copied()
                .eq((0..150).map(|j| f64::from(2 * j)))
        );
    });
}

#[test]
fn a_failing_function_leaves_nobody_waiting() {
    on_both(&[2], |comm| {
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &two_nodes(comm), Some(&full_pattern())).unwrap();
            let (mut colouring, mut values) = (Colouring::new(&plan).unwrap(), [0.0; 4]);
            let failed = colouring.jacobian_by_products(&mut values, |_, _| match comm.rank() {
                0 => Ok(()),
                _ => Err(Error::other("no tangent")),
            });
            assert_eq!(comm.agree(failed), Err(Error::other("no tangent")));
            let flat =
                colouring.jacobian_by_differences(&[0.0; 2], 0.0, &mut values, |_, _| Ok(()));
            assert_eq!(
                cause(comm.agree(flat)).to_string(),
                "bad scale on rank 0: 0 is not a positive number"
            );
        }
    });
}
