//! Values of fixed unknowns, and their reactions.

use halofem::comm::Comm;
use halofem::error::PlanError;
use halofem::plan::{AnyPlan, ElementIndex, ElementLoop, Elements, Layout, Pattern, Plan};

use super::worked::two_nodes;
use super::{PLANS, cause};
use crate::launch::on_both;

/// One spring on each rank, whose last node is tied to the first. Rank 0 alone fixes nodes 0 and 1.
fn ring(comm: &Comm) -> Layout {
    let rank = comm.rank() as u64;
    let open = Layout::from_ids(comm, &[rank, rank + 1]).unwrap();
    let fixed = open
        .with_fixed(&[0, 1][..2 * usize::from(rank == 0)])
        .unwrap();
    fixed
        .with_periodic(open.fields()[0], &[[0, comm.size() as u64]])
        .unwrap()
}

#[test]
fn a_value_given_once_reaches_all_holders_ties_and_later_ghosts() {
    on_both(&[3], |comm| {
        let (rank, layout) = (comm.rank(), ring(comm));
        let springs = [Elements::new(layout.fields()[0], 2, [0, 1])];
        for kind in PLANS {
            let plan =
                AnyPlan::new(kind, &layout, Some(&Pattern::from_elements(&springs))).unwrap();
            let elements = ElementLoop::new(&plan, &springs).unwrap();
            elements
                .prescribe([&[(0, 3.0), (1, 5.0)][..], &[], &[]][rank])
                .unwrap();
            let x = vec![4.0; plan.owned_len()];
            assert_eq!(
                elements.local(&x).unwrap(),
                [[3.0, 5.0], [5.0, 4.0], [4.0, 3.0]][rank]
            );

            let spring = |_: ElementIndex, u: &[f64], r: &mut [f64]| {
                r.copy_from_slice(&[u[0] - u[1], u[1] - u[0]])
            };
            let reactions = elements.reactions(&x, spring).unwrap();
            assert_eq!(reactions, [[-3.0, 3.0], [3.0, 0.0], [0.0, -3.0]][rank]);

            for (ids, values) in [([1, 3], [5.0, 3.0]), ([2, 1], [4.0, 5.0])] {
                let (wider, far) = layout.with_ghosts(layout.fields()[0], &ids).unwrap();
                elements
                    .update(&wider, &[springs[0].clone(), Elements::new(far, 2, [0, 1])])
                    .unwrap();
                let mut seen = Vec::new();
                elements
                    .for_each(&x, |element, u| seen.push((element.set, u.to_vec())))
                    .unwrap();
                assert_eq!(seen[1..], [(1, values.to_vec())]);
            }
        }
    });
}

#[test]
fn bad_and_conflicting_values_are_refused_on_all_ranks() {
    on_both(&[2], |comm| {
        let (rank, layout) = (comm.rank(), ring(comm));
        let tied = |value| layout.spread_prescribed(&[[(0, 1.0)], [(1, value)]][rank]);
        assert_eq!(tied(1.0 + 1e-15), Ok(vec![(rank as u32, 1.0)]));
        let conflict = PlanError::Conflict {
            id: 2,
            field: 0,
            component: 0,
            values: [1.0, 2.0],
        };
        assert_eq!(cause(tied(2.0)), conflict);
        let message = "bad prescribed value on rank 1: it is NaN for local unknown 1";
        assert_eq!(cause(tied(f64::NAN)).to_string(), message);
        let message = "bad prescribed value on rank 0: local unknown 1 is not fixed";
        assert_eq!(
            cause(two_nodes(comm).spread_prescribed(&[(1, 0.0)])).to_string(),
            message
        );
    });
}
