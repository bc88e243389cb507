use halofem::Error;
use halofem::comm::Comm;
use halofem::error::PlanError;
use halofem::plan::{
    AllreducePlan, AnyPlan, Colouring, ElementLoop, ElementMap, Elements, ExchangePlan, Layout,
    NaturalId, NaturalOrder, Pattern, Plan,
};

use super::worked::{full_pattern, two_nodes};
use super::{PLANS, cause};
use crate::launch::on_both;

type Transfer<'a> = &'a mut dyn FnMut(&[f64], &mut [f64]) -> halofem::Result<()>;

/// Checks that all ranks have this error, and that it says this.
#[track_caller]
fn assert_says<T>(comm: &Comm, result: halofem::Result<T>, message: &str) {
    let error = cause(result);
    assert_eq!(error.to_string(), message);
    assert_eq!(cause(comm.agree::<()>(Err(error.clone().into()))), error);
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
                PlanError::Invalid { what, .. } if what == "elements"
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
                    set: 0,
                    element: 0,
                    rank: 1
                }
            );
        }
    });
}

#[test]
fn the_first_element_outside_the_pattern_is_named() {
    let (comm, ids) = (Comm::serial(), Vec::from_iter(0..2000));
    let layout = Layout::builder(&comm, &ids).field(1).build().unwrap();
    let set = |nodes: &[u32]| [Elements::new(layout.fields()[0], 2, nodes)];
    // Spokes from node 0, whose row is long, to all but the last node.
    let spokes: Vec<_> = (1..1999).flat_map(|node| [0, node]).collect();
    let plan = AnyPlan::new(
        PLANS[0],
        &layout,
        Some(&Pattern::from_elements(&set(&spokes))),
    )
    .unwrap();
    for stray in [[7, 8], [0, 1999]] {
        let mut nodes = spokes.clone();
        for element in [900, 700] {
            nodes[2 * element..][..2].copy_from_slice(&stray);
        }
        let expected = PlanError::OutsidePattern {
            set: 0,
            element: 700,
            rank: 0,
        };
        assert_eq!(cause(ElementMap::new(&plan, &set(&nodes))), expected);
    }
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
fn ranks_that_disagree_on_the_exchange_get_an_error_with_checking() {
    on_both(&[2], |comm| {
        let comm = &comm.with_checking(true).unwrap();
        let plan = ExchangePlan::new(&two_nodes(comm), Some(&full_pattern())).unwrap();
        // Rank 1 sends a matrix row where one value is expected.
        let result = match comm.rank() {
            0 => plan.reverse_add(&[1.0; 2], &mut [0.0]),
            _ => {
                let mut values = vec![0.0; plan.sparsity().unwrap().value_count()];
                plan.reverse_add_matrix(&[1.0; 4], &mut values)
            }
        };
        assert!(matches!(result, Err(Error::Comm(_))), "{result:?}");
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

#[test]
fn bad_maps_fields_and_names_are_refused_on_all_ranks() {
    on_both(&[2, 3], |comm| {
        let (is_bad, size) = (comm.rank() == 1, comm.size());
        let on_1 = |bad: usize| usize::from(is_bad) * bad;
        let message = format!("rank 1 names global index 9, but there are only {size}");
        assert_says(comm, Layout::from_map(comm, &[on_1(9) as i64], 1), &message);
        let message = "ranks 0 and 1 disagree on the number of components";
        assert_says(
            comm,
            Layout::from_node_map(comm, 1 + on_1(1), &[0], 1),
            message,
        );
        let message = "a field needs at least one component";
        assert_says(comm, Layout::from_node_map(comm, 0, &[0], 1), message);
        let huge = Layout::from_map(comm, &[], on_1(usize::MAX));
        assert!(matches!(cause(huge), PlanError::TooLarge { .. }));

        let builder = || Layout::builder(comm, &[7, 8]);
        let message = "rank 1 names node 2, but there are only 2";
        assert_says(
            comm,
            builder().field_on(1, &[on_1(2) as u32]).build(),
            message,
        );
        let nodes = [1, on_1(1) as u32];
        assert_says(
            comm,
            builder().field_on(1, &nodes).build(),
            "rank 1 lists id 8 twice",
        );
        let message = "ranks 0 and 1 disagree on the fields of the layout";
        assert_says(comm, builder().shared(on_1(1)).build(), message);
        let huge = builder().rank_local(on_1(usize::MAX)).build();
        assert!(matches!(cause(huge), PlanError::TooLarge { .. }));

        let layout = builder().field(2).field_on(1, &[0]).build().unwrap();
        let [u, p] = layout.fields().try_into().unwrap();
        let message = "rank 1 names node 8 of field 1, which no rank holds";
        assert_says(comm, layout.with_ghosts(p, &[7 + on_1(1) as u64]), message);
        assert_says(
            comm,
            layout.with_periodic(p, &[[7, 7 + on_1(1) as u64]]),
            message,
        );
        let tie = |field, component| {
            layout.with_ties(&[[NaturalId {
                field,
                node: 7,
                component,
            }; 2]])
        };
        assert_says(
            comm,
            tie(on_1(2), 0),
            "rank 1 names field 2, but there are only 2",
        );
        assert_says(
            comm,
            tie(0, on_1(2)),
            "rank 1 names component 2, but there are only 2",
        );
        let message = "ranks 0 and 1 disagree on the field";
        assert_says(comm, layout.with_ghosts([u, p][on_1(1)], &[]), message);
        let foreign = builder().field(3).build().unwrap().fields()[0];
        let message = "the field given on rank 1 belongs to another layout";
        assert_says(
            comm,
            NaturalOrder::on_rank(&layout, [u, foreign][on_1(1)], 0),
            message,
        );
        let message = format!("rank 0 names rank 5, but there are only {size}");
        assert_says(comm, NaturalOrder::on_rank(&layout, u, 5), &message);
        let order = NaturalOrder::on_rank(&layout, u, 0).unwrap();
        let message = "the local vector has length 4 on rank 1, where 5 is needed";
        assert_says(comm, order.fetch(&[0.0; 5][on_1(1)..]), message);
    });
}

#[test]
fn a_broken_csr_is_refused_on_all_ranks() {
    let broken = |why: &str| format!("the CSR pattern on rank 1 is broken: {why}");
    let cases: [(&[i32], &[i64], String); 9] = [
        (&[], &[], broken("it has no row pointers")),
        (
            &[1, 2, 3],
            &[0, 1],
            broken("its row pointers run from 1 to 3, not from 0 to the 2 columns"),
        ),
        (
            &[0, 1, 1],
            &[0, 1],
            broken("its row pointers run from 0 to 1, not from 0 to the 2 columns"),
        ),
        (
            &[0, 3, 2],
            &[0, 1],
            broken("row 0 runs from 0 to 3 of 2 columns"),
        ),
        (
            &[0, 2, 1, 2],
            &[0, 1],
            broken("row 1 runs from 2 to 1 of 2 columns"),
        ),
        (&[0, -1, 2], &[0, 1], broken("row pointer 1 is negative")),
        (&[0, 1, 2], &[0, -1], broken("row 1 has a negative column")),
        (
            &[0, 1, 2],
            &[0, 1 << 32],
            "rank 1 names column 4294967296, but there are only 2".into(),
        ),
        (
            &[0, 2],
            &[0, 1],
            "the first dimension of the pattern has length 1 on rank 1, where 2 is needed".into(),
        ),
    ];
    on_both(&[2], |comm| {
        let layout = two_nodes(comm);
        let on_1 = |bad| [full_pattern(), bad][comm.rank()].clone();
        for (pointers, columns, message) in &cases {
            let pattern = on_1(Pattern::from_csr(pointers, columns));
            for kind in PLANS {
                assert_says(comm, AnyPlan::new(kind, &layout, Some(&pattern)), message);
            }
            assert_says(
                comm,
                AllreducePlan::replicated(comm, 2, Some(&pattern)),
                message,
            );
        }
        let stray = on_1(full_pattern().with_couplings([[0, 2]]));
        let message = "rank 1 names local unknown 2, but there are only 2";
        assert_says(comm, ExchangePlan::new(&layout, Some(&stray)), message);
    });
}

#[test]
fn ranks_must_agree_on_a_replicated_plan() {
    on_both(&[2, 3], |comm| {
        let last = usize::from(comm.rank() == 1);
        let plan = |size, pattern| AllreducePlan::replicated(comm, size, pattern);
        assert_says(
            comm,
            plan(2 + last as u64, None),
            "ranks 0 and 1 disagree on the global size",
        );
        let pattern = Pattern::from_csr(&[0, 1, 2], &[0, last]);
        assert_says(
            comm,
            plan(2, Some(&pattern)),
            "ranks 0 and 1 disagree on the global pattern",
        );
        let message =
            "the first dimension of the pattern has length 2 on rank 0, where 3 is needed";
        assert_says(comm, plan(3, Some(&pattern)), message);
        let elements = Pattern::from_elements(&[Elements::new(
            Layout::from_ids(comm, &[0, 1]).unwrap().fields()[0],
            1,
            [0],
        )]);
        let message = "bad pattern on rank 0: a replicated plan takes a matrix or single entries, not elements";
        assert_says(comm, plan(2, Some(&elements)), message);
        let message = "ranks 0 and 1 disagree on whether there is a pattern";
        assert_says(comm, plan(2, (last == 1).then_some(&pattern)), message);
    });
}

#[test]
fn an_update_must_keep_the_owned_rows() {
    on_both(&[2], |comm| {
        let layout = two_nodes(comm);
        let fewer = layout.with_fixed([&[][..], &[0]][comm.rank()]).unwrap();
        for kind in PLANS {
            let plan = AnyPlan::new(kind, &layout, None).unwrap();
            let changed = PlanError::RowsChanged {
                old: 1..2,
                new: 1..1,
                rank: 1,
            };
            assert_eq!(cause(plan.update(&fewer, None)), changed);
            plan.update(&two_nodes(comm), None).unwrap();
            let swapped = Layout::from_ids(comm, &[1 - comm.rank() as u64]).unwrap();
            assert_eq!(cause(plan.update(&swapped, None)), PlanError::Renumbered);
            let by_hand = |map: &[i64]| Layout::from_map(comm, map, 1).unwrap();
            let rebuilt = AnyPlan::new(kind, &by_hand(&[0]), None)
                .unwrap()
                .update(&by_hand(&[1, 0]), None);
            assert_eq!(rebuilt.unwrap().local_len(), 2);
            let alone = Layout::from_ids(&comm.alone().unwrap(), &[0]).unwrap();
            assert_says(
                comm,
                plan.update(&alone, None),
                "bad layout on rank 0: it belongs to other ranks",
            );
        }
    });
}

#[test]
fn a_slice_of_the_wrong_length_never_hangs() {
    on_both(&[2], |world| {
        for (kind, is_checking) in PLANS
            .into_iter()
            .flat_map(|kind| [(kind, true), (kind, false)])
        {
            let comm = &world.with_checking(is_checking).unwrap();
            let layout = two_nodes(comm);
            let plan = AnyPlan::new(kind, &layout, Some(&full_pattern())).unwrap();
            let whole = AllreducePlan::new(&layout, None).unwrap();
            let elements =
                ElementLoop::new(&plan, &[Elements::new(layout.fields()[0], 2, [0, 1])]).unwrap();
            let mut colouring = Colouring::new(&plan).unwrap();
            let count = plan.sparsity().unwrap().value_count();
            for bad in 0..2 {
                // On rank 1, one of the two arguments is too long.
                let of = |lengths: [usize; 2]| {
                    [0, 1].map(|at| vec![1.0; lengths[at] + usize::from(at == bad) * comm.rank()])
                };
                let mut calls: [([usize; 2], Transfer); 8] = [
                    ([1, 2], &mut |a, b| plan.scatter_forward(a, b)),
                    ([2, 1], &mut |a, b| plan.reverse_add(a, b)),
                    ([2, 1], &mut |a, b| plan.take_owned(a, b)),
                    ([4, count], &mut |a, b| plan.reverse_add_matrix(a, b)),
                    ([2, 2], &mut |a, b| whole.all_reduce(a, b)),
                    ([1, 1], &mut |a, b| elements.residual(a, b, |_, _, _| {})),
                    ([1, count], &mut |a, b| {
                        elements.jacobian(a, b, |_, _, _| {})
                    }),
                    ([2, count], &mut |a, b| {
                        colouring.jacobian_by_differences(a, 1.0, b, |_, _| Ok(()))
                    }),
                ];
                for (lengths, call) in &mut calls {
                    let [input, mut output] = of(*lengths);
                    let result = call(&input, &mut output);
                    assert_eq!(result.is_err(), comm.is_checking() || comm.rank() == 1);
                    assert!(matches!(
                        cause(comm.agree(result)),
                        PlanError::Length { rank: 1, .. }
                    ));
                    call(&vec![1.0; lengths[0]], &mut vec![1.0; lengths[1]]).unwrap();
                }
            }
        }
    });
}
