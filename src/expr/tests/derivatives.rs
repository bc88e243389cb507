//! Every operation's value against `std`, and its derivatives against finite differences.

use approx::assert_relative_eq;

use super::{back_ends, compile, evaluate, inputs, scattered};
use crate::expr::graph::Node;
use crate::expr::operation::{Binary, Unary};
use crate::expr::{
    Function, Scalar, Tensor, Vector, derivative, directional, gradient, hessian, of_eigenvalues,
};

struct Case {
    text: &'static str,
    traced: fn(Scalar, Scalar) -> Scalar,
    plain: fn(f64, f64) -> f64,
}

macro_rules! cases {
    (|$x:ident, $y:ident| $($formula:expr,)*) => {
        [$(Case {
            text: stringify!($formula),
            traced: |$x, $y| $formula,
            plain: |$x, $y| $formula,
        },)*]
    };
}

/// For x and y between 0.2 and 1.2. Operands of both signs test the signs on edges.
const CASES: &[Case] = &cases!(
    |x, y| x + y,
    y - x,
    -x * y,
    x / y,
    (x - y) * (y - x),
    (x * y).recip() - (-x).recip(),
    (2.0 - x * y).sqrt(),
    (x * y).cbrt() - (-x).cbrt(),
    (2.0 - x * y).ln(),
    (y - x * y).exp(),
    (y - x * y).sin(),
    (y - x * y).cos(),
    (y - x * y).tan(),
    (y - x * y).tanh(),
    (y - x * y).atan(),
    (y * y - x).abs(),
    (x * x).min(y) + (-x).min(-y * y),
    (x * x).max(y) + (-x).max(-y * y),
    (x - y).powi(5) + x.powi(-3) + y.powi(0),
    (-x / 100.0 - y / 100.0 - 1.0).powi(131),
    (x * y).powf(-2.0 / 3.0),
    (x * y).powf(0.5) + x.powf(0.3),
    (x * y).powf(1.5) + y.powf(2.7),
    (x * y).powf(y),
    (2.0 - x).powf(-y),
    x.powf(x) * y,
    (x * y - 3.0).powi(2) * (x + y).ln() / (x * x + y).sqrt(),
);

/// Operations that `f64` lacks.
const SPECIAL_CASES: &[Case] = &[
    Case {
        text: "a norm",
        traced: |x, y| Vector::from([x * y, x - y]).norm(),
        plain: |x, y| (x * y).hypot(x - y),
    },
    Case {
        text: "nested branches",
        traced: |x, y| {
            let inner = (x - y).ln().less_than(-1.0).select(x * y, (x - y).sqrt());
            x.greater_than(y).select(inner, -y.powi(3))
        },
        plain: |x, y| match x - y {
            gap if gap <= 0.0 => -y.powi(3),
            gap if gap.ln() < -1.0 => x * y,
            gap => gap.sqrt(),
        },
    },
    Case {
        text: "a function of eigenvalues",
        traced: |x, y| {
            of_eigenvalues(Tensor::from([[x, x * y], [x * y, -y]]), |[a, b]| {
                x * (a.exp() + b.exp())
            })
        },
        plain: |x, y| 2.0 * x * (0.5 * (x - y)).exp() * (0.5 * (x + y)).hypot(x * y).cosh(),
    },
];

const STEP: f64 = 1e-6;

/// Checks `[value, ∂x, ∂y, ∂xx, ∂xy, ∂yx, ∂yy]` of each case, alone and inside another function.
fn check_all_cases(
    differentiate: impl Fn(fn(Scalar, Scalar) -> Scalar, bool, &[Scalar]) -> Vec<Scalar>,
) {
    let points = scattered::<2>(40, 0.2, 1.2);
    for (case, nested) in CASES
        .iter()
        .chain(SPECIAL_CASES)
        .flat_map(|case| [(case, false), (case, true)])
    {
        let tape = compile(2, |v| differentiate(case.traced, nested, v));
        for back_end in back_ends() {
            let at = |dx: f64, dy: f64| -> Vec<[f64; 7]> {
                let moved: Vec<_> = points.iter().map(|[x, y]| [x + dx, y + dy]).collect();
                evaluate(back_end, &tape, &[], &moved)
            };
            let centre = at(0.0, 0.0);
            let moved = [
                [at(STEP, 0.0), at(-STEP, 0.0)],
                [at(0.0, STEP), at(0.0, -STEP)],
            ];
            for (k, &[x, y]) in points.iter().enumerate() {
                let check = |output: usize, expected: f64, tolerance: f64| {
                    let found = centre[k][output];
                    assert!(
                        (found - expected).abs() <= tolerance * expected.abs().max(1.0),
                        "output {output} of {} at ({x}, {y}) is {found}, not {expected}",
                        case.text
                    );
                };
                let plain = (case.plain)(x, y);
                check(0, if nested { (plain + y).powi(2) } else { plain }, 1e-12);
                for (axis, [ahead, behind]) in moved.iter().enumerate() {
                    let slope =
                        |output: usize| (ahead[k][output] - behind[k][output]) / (2.0 * STEP);
                    check(1 + axis, slope(0), 1e-6);
                    check(3 + axis, slope(1), 1e-6);
                    check(5 + axis, slope(2), 1e-6);
                }
            }
        }
    }
}

fn apply(formula: fn(Scalar, Scalar) -> Scalar, nested: bool, x: Scalar, y: Scalar) -> Scalar {
    if nested {
        (formula(x, y) + y).powi(2)
    } else {
        formula(x, y)
    }
}

#[test]
fn the_cases_and_their_derivatives_use_every_operation() {
    let trace_with_gradient = |case: &Case| {
        Function::trace(|| {
            let v = inputs(2);
            let value = (case.traced)(v[0], v[1]);
            [vec![value], gradient(value, &v)].concat()
        })
    };
    let (mut unary, mut binary) = (Unary::ALL.to_vec(), Binary::ALL.to_vec());
    for case in CASES.iter().chain(SPECIAL_CASES) {
        for node in trace_with_gradient(case).unwrap().live_nodes() {
            match node {
                Node::Unary(used, _) => unary.retain(|&function| function != used),
                Node::Binary(used, ..) => binary.retain(|&function| function != used),
                // No wildcard, so that a new kind of node has to be considered here.
                Node::Add(..) | Node::Mul(..) | Node::Constant(_) | Node::Input(_) => {}
                Node::Parameter(_) | Node::Placeholder(_) | Node::Held(_) | Node::Remainder(..) => {
                }
            }
        }
    }
    assert_eq!((unary, binary), (vec![], vec![]));
}

#[test]
fn both_forms_of_the_hessian_match_finite_differences() {
    for form in crate::expr::calculus::HESSIAN_FORMS {
        check_all_cases(|formula, nested, v| {
            let value = apply(formula, nested, v[0], v[1]);
            [vec![value], gradient(value, v), form(value, v).unwrap()].concat()
        });
    }
}

#[test]
fn directional_derivatives_match_finite_differences() {
    check_all_cases(|formula, nested, v| {
        let both_axes = |of: &[Scalar]| {
            [[1.0, 0.0], [0.0, 1.0]]
                .map(|axis| directional(of, v, &axis.map(Scalar::from)))
                .concat()
        };
        let value = vec![apply(formula, nested, v[0], v[1])];
        let first = both_axes(&value);
        let second = both_axes(&first);
        [value, first, second].concat()
    });
}

#[test]
fn nested_calls_of_derivative_match_finite_differences() {
    check_all_cases(|formula, nested, v| {
        let by_x = |x, y| derivative(|x| apply(formula, nested, x, y), x);
        let by_y = |x, y| derivative(|y| apply(formula, nested, x, y), y);
        let (x, y) = (v[0], v[1]);
        vec![
            apply(formula, nested, x, y),
            by_x(x, y),
            by_y(x, y),
            derivative(|x| by_x(x, y), x),
            derivative(|y| by_x(x, y), y),
            derivative(|x| by_y(x, y), x),
            derivative(|y| by_y(x, y), y),
        ]
    });
}

#[test]
fn derivative_holds_captured_values_fixed() {
    let tape = compile(1, |v| vec![derivative(|x| x * x * v[0], v[0])]);
    assert_eq!(evaluate(pulp::Arch::new(), &tape, &[], &[[3.0]]), [[18.0]]);
}

#[test]
fn a_contact_law_has_finite_derivatives_when_open_or_just_touching() {
    let tape = compile(1, |v| {
        let energy = v[0].max(0.0).powf(2.5);
        [vec![energy], gradient(energy, v), hessian(energy, v)].concat()
    });
    for back_end in back_ends() {
        let found: Vec<[f64; 3]> = evaluate(back_end, &tape, &[], &[[-1.0], [0.0], [4.0]]);
        assert_eq!(found[..2], [[0.0; 3]; 2]);
        assert_relative_eq!(found[2][..], [32.0, 20.0, 7.5][..], max_relative = 1e-15);
    }
}

#[test]
fn ties_take_the_derivative_of_the_first_operand() {
    let tape = compile(2, |v| {
        let kinks = [v[0].max(v[1]), v[1].min(v[0]), (v[0] - v[1]).abs()];
        kinks.iter().flat_map(|&kink| gradient(kink, v)).collect()
    });
    let found = evaluate(pulp::Arch::new(), &tape, &[], &[[2.0, 2.0]]);
    assert_eq!(found, [[1.0, 0.0, 0.0, 1.0, 1.0, -1.0]]);
}

#[test]
fn a_hessian_has_structural_zeros_and_shares_mirrored_entries() {
    let tape = compile(4, |v| hessian((v[0] * v[1]).sin() + v[2].exp(), v));
    let nonzero: Vec<_> = (0..16)
        .filter(|&entry| !tape.output_is_zero(entry))
        .collect();
    assert_eq!(nonzero, [0, 1, 4, 5, 10]);
    assert_eq!(tape.output(1), tape.output(4));
}
