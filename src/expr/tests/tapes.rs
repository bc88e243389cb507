//! What a tape promises about its frame, and what simplification must leave alone.

use approx::assert_relative_eq;
use pulp::Arch;

use super::{compile, evaluate, inputs, run};
use crate::error::ExprError;
use crate::expr::{Function, LANES, Register, Scalar, Tape};

#[test]
fn outputs_may_be_leaves_of_either_sign_and_equal_ones_share_a_register() {
    let tape = compile(2, |v| {
        let p = Scalar::parameter(1);
        let leaves = [v[1], -v[1], p, -p, (-2.5).into(), v[0] - v[0]];
        [&leaves[..], &[v[0] - v[1], v[1] - v[0], -v[1] + v[0]]].concat()
    });
    let found = evaluate(Arch::new(), &tape, &[9.0, 7.0], &[[5.0, 3.0]]);
    assert_eq!(found, [[3.0, -3.0, 7.0, -7.0, -2.5, 0.0, 2.0, -2.0, 2.0]]);
    assert_eq!(tape.output(6), tape.output(8));
    assert_eq!(
        (0..9)
            .filter(|&j| tape.output_is_zero(j))
            .collect::<Vec<_>>(),
        [5]
    );
}

#[test]
fn parameters_change_without_retracing_and_cost_nothing_in_a_run() {
    let tape = compile(1, |v| {
        let (young, poisson) = (Scalar::parameter(0), Scalar::parameter(1));
        vec![v[0] * young / (2.0 * (1.0 + poisson))]
    });
    assert_eq!(tape.cost(), (1, 1));
    let mut frame = vec![Register([3.0; LANES]); tape.frame_len()];
    for (parameters, expected) in [([4.0, 0.0], 6.0), ([4.0, 1.0], 3.0)] {
        tape.prepare(&mut frame, &parameters);
        run(Arch::new(), &tape, &mut frame);
        assert_eq!(frame[tape.output(0)].0, [expected; LANES]);
    }
}

#[test]
fn a_very_long_sum_needs_neither_stack_nor_registers() {
    let tape = compile(1, |v| {
        let powers = std::iter::successors(Some(v[0]), |&power| Some(power * v[0]));
        vec![
            (0..50_000).fold(v[0], |sum, _| sum * v[0] + 1.0),
            powers.take(3).sum(),
        ]
    });
    assert!(tape.frame_len() <= 5, "{}", tape.frame_len());
    assert_eq!(evaluate(Arch::new(), &tape, &[], &[[0.5]]), [[2.0, 0.875]]);
}

#[test]
fn extreme_scales_neither_overflow_nor_lose_a_cancellation() {
    let tape = compile(3, |v| {
        vec![
            (v[0] / 1e9).powi(60),
            1e-200 * (1e-200 * v[1]),
            v[0] - 2e9 + v[2],
        ]
    });
    let found: Vec<[f64; 3]> = evaluate(Arch::new(), &tape, &[], &[[2e9, 1e300, 1e-20]]);
    let expected = [2f64.powi(60), 1e-100, 1e-20];
    assert_relative_eq!(
        found[0][..],
        expected[..],
        epsilon = 0.0,
        max_relative = 1e-13
    );
}

#[test]
fn an_input_beyond_the_frame_is_an_error() {
    let function = Function::trace(|| vec![Scalar::input(3).exp()]).unwrap();
    let expected = ExprError::InputOutOfRange {
        input: 3,
        inputs: 3,
    };
    assert_eq!(Tape::compile(&function, 3).unwrap_err(), expected.into());
}

#[test]
fn too_many_live_values_are_an_error() {
    let function = Function::trace(|| inputs(40_000).iter().map(|x| x.exp()).collect()).unwrap();
    let expected = ExprError::TooLarge { limit: 65_535 };
    assert_eq!(
        Tape::compile(&function, 40_000).unwrap_err(),
        expected.clone().into()
    );
    assert_eq!(
        Tape::compile(&function, 70_000).unwrap_err(),
        expected.into()
    );
}

#[test]
#[should_panic(expected = "the frame is too short")]
fn a_short_frame_is_caught_before_any_unchecked_access() {
    let tape = compile(1, |v| vec![v[0].exp()]);
    run(Arch::new(), &tape, &mut [Register([0.0; LANES])]);
}
