use halofem::Error;
use halofem::error::PlanError;
use halofem::plan::{AnyPlan, ElementMap, Elements, ExchangePlan, Layout, Pattern, Plan};

use super::PLANS;
use super::worked::{full_pattern, two_nodes};
use crate::launch::on_both;

fn cause<T>(result: halofem::Result<T>) -> PlanError {
    match result.map(drop) {
        Err(Error::Plan(cause)) => cause,
        other => panic!("not an error of a plan: {other:?}"),
    }
}

#[test]
fn bad_layouts_give_one_error_on_all_ranks() {
    on_both(&[2], |comm| {
        let rank = comm.rank();
        let claimed = |flag| cause(Layout::builder(comm, &[7]).owned(&[flag]).field(1).build());
        assert_eq!(claimed(false), PlanError::Unowned { id: 7, holder: 0 });
        assert_eq!(
            claimed(true),
            PlanError::OwnedTwice {
                id: 7,
                ranks: [0, 1]
            }
        );
        assert_eq!(
            cause(Layout::from_ids(comm, &[[1, 2], [3, 3]][rank])),
            PlanError::RepeatedId { id: 3, rank: 1 }
        );
        assert!(matches!(
            cause(Layout::builder(comm, &[7]).field(1 + rank).build()),
            PlanError::Disagreement { rank: 1, .. }
        ));
        assert!(matches!(
            cause(two_nodes(comm).with_fixed(&[2 * rank as u32])),
            PlanError::OutOfRange {
                index: 2,
                rank: 1,
                ..
            }
        ));
    });
}

#[test]
fn bad_patterns_give_one_error_on_all_ranks() {
    on_both(&[2], |comm| {
        let (rank, layout) = (comm.rank(), two_nodes(comm));
        let elements =
            |nodes_each, nodes: &[u32]| [Elements::new(layout.fields()[0], nodes_each, nodes)];
        for kind in PLANS {
            let build = |pattern: Option<Pattern>| AnyPlan::new(kind, &layout, pattern.as_ref());
            assert!(matches!(
                cause(build((rank == 0).then(full_pattern))),
                PlanError::Disagreement { .. }
            ));
            let stray = Pattern::from_elements(&elements(2, &[0, 1 + rank as u32]));
            assert!(matches!(
                cause(build(Some(stray))),
                PlanError::OutOfRange { rank: 1, .. }
            ));
            let ragged = Pattern::from_elements(&elements(2, &[0, 1, 0]));
            assert!(matches!(
                cause(build(Some(ragged))),
                PlanError::BadElements(_)
            ));
            assert_eq!(
                cause(build(None).unwrap().owned_csr()),
                PlanError::NoPattern
            );

            let diagonal = build(Some(Pattern::from_elements(&elements(1, &[0, 1])))).unwrap();
            let coupled = ElementMap::new(&diagonal, &elements(2, &[0, 1][..2 * rank]));
            assert_eq!(
                cause(coupled),
                PlanError::OutsidePattern {
                    element: 0,
                    rank: 1
                }
            );
        }
    });
}

#[test]
fn a_rank_with_a_bad_argument_still_sends() {
    on_both(&[2], |comm| {
        let (rank, comm) = (comm.rank(), &comm.with_checking(false).unwrap());
        for kind in PLANS {
            let (plan, mut owned) = (AnyPlan::new(kind, &two_nodes(comm), None).unwrap(), [0.0]);
            let result = plan.reverse_add(&[1.0; 3][..2 + rank], &mut owned);
            match rank {
                0 if !comm.is_checking() => assert!(result.is_ok() && owned[0].is_nan()),
                _ => assert!(matches!(
                    cause(result),
                    PlanError::Length {
                        expected: 2,
                        found: 3,
                        ..
                    }
                )),
            }
            plan.reverse_add(&[1.0; 2], &mut owned).unwrap();
            assert_eq!(owned, [2.0]);
        }
    });
}

#[test]
fn a_panic_in_a_wrapped_function_leaves_nobody_waiting() {
    on_both(&[2], |comm| {
        let plan = ExchangePlan::new(&two_nodes(comm), None).unwrap();
        let mut residual = plan.make_scatter_rev_add(|rank: &usize, _| {
            assert!(*rank == 0, "bad kernel");
            Ok(())
        });
        let result = comm.agree(residual(&comm.rank(), &mut [0.0]));
        assert_eq!(
            result,
            Err(Error::Panicked {
                rank: 1,
                message: "bad kernel".into()
            })
        );
    });
}
