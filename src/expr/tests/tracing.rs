//! The life of a trace: stale handles, nesting, panics and reopening.

use pulp::Arch;

use super::{evaluate, inputs};
use crate::error::ExprError;
use crate::expr::{Function, Scalar, Tape, derivative, directional, gradient, hessian};

fn assert_fails(expected: ExprError, formula: impl FnOnce() -> Vec<Scalar>) {
    assert_eq!(Function::trace(formula).unwrap_err(), expected.into());
}

fn stale() -> Scalar {
    let mut kept = Scalar::from(0.0);
    let keep = || {
        kept = Scalar::input(0);
        Vec::new()
    };
    Function::trace(keep).unwrap();
    kept
}

#[test]
fn a_stale_handle_fails_the_trace_however_it_is_used() {
    let old = stale();
    let computed_outside = [
        0.0 * old,
        -old,
        old.sqrt(),
        derivative(|x| x * x, old),
        Scalar::input(0),
    ];
    for value in [old].into_iter().chain(computed_outside) {
        assert_eq!(value.value(), None);
        assert_fails(ExprError::ForeignScalar, || vec![value]);
        assert_fails(ExprError::ForeignScalar, || {
            vec![Scalar::input(0) + 0.0 * value]
        });
        assert_fails(ExprError::ForeignScalar, || gradient(value, &inputs(1)));
    }
}

#[test]
fn arithmetic_on_another_thread_fails_the_trace() {
    assert_fails(ExprError::ForeignScalar, || {
        let x = Scalar::input(0);
        vec![std::thread::spawn(move || x + 1.0).join().unwrap()]
    });
}

#[test]
fn an_outer_trace_survives_inner_ones_that_fail_or_panic() {
    let outer = Function::trace(|| {
        let x = Scalar::input(0);
        assert_fails(ExprError::ForeignScalar, || vec![x]);
        assert!(std::panic::catch_unwind(|| Function::trace(|| panic!("in a formula"))).is_err());
        vec![x * x]
    });
    let tape = Tape::compile(&outer.unwrap(), 1).unwrap();
    assert_eq!(evaluate(Arch::new(), &tape, &[], &[[3.0]]), [[9.0]]);
}

#[test]
fn a_panic_closes_the_trace() {
    assert!(std::panic::catch_unwind(|| Function::trace(|| panic!("in a formula"))).is_err());
    assert!(crate::expr::trace::with_trace(|_| ()).is_none());
}

#[test]
fn the_argument_of_derivative_cannot_escape() {
    assert_fails(ExprError::EscapedVariable, || {
        let mut escaped = Scalar::from(0.0);
        let leak = |x: Scalar| {
            escaped = x.exp();
            escaped
        };
        vec![derivative(leak, Scalar::input(0)) + escaped]
    });
}

#[test]
fn only_inputs_and_parameters_can_be_differentiated_by() {
    let not_inputs: [fn(Scalar) -> Scalar; 4] = [
        |x| -x,
        |x| x + 1.0,
        |_| 1.0.into(),
        |_| -Scalar::parameter(0),
    ];
    for other in not_inputs {
        assert_fails(ExprError::NotAnInput { position: 1 }, || {
            let x = Scalar::input(0);
            hessian(x * x, &[x, other(x)])
        });
    }
    let expected = ExprError::DirectionLength {
        components: 1,
        variables: 2,
    };
    assert_fails(expected, || directional(&inputs(2), &inputs(2), &inputs(1)));
}

#[test]
fn a_function_can_be_reopened_on_another_thread() {
    let energy = Function::trace(|| {
        let v = inputs(3);
        vec![v[0].powi(3) + v[1] + 0.0 * v[2]]
    });
    let energy = energy.unwrap();
    let reopen = || energy.derive(|outputs| gradient(outputs[0], &inputs(3)));
    let slopes = std::thread::scope(|scope| scope.spawn(reopen).join())
        .unwrap()
        .unwrap();

    assert_eq!((energy.output_count(), slopes.output_count()), (1, 3));
    assert_eq!([0, 1, 2].map(|i| energy.uses_input(i)), [true, true, false]);
    assert_eq!(
        [0, 1, 2].map(|i| slopes.uses_input(i)),
        [true, false, false]
    );
    let tape = Tape::compile(&slopes, 3).unwrap();
    assert_eq!(
        evaluate(Arch::new(), &tape, &[], &[[2.0; 3]]),
        [[12.0, 1.0, 0.0]]
    );
}
