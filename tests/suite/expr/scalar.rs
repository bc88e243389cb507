//! Scalars against `f64`.

use approx::assert_relative_eq;
use halofem::expr::{Scalar, derivative};

#[test]
fn constants_fold_outside_a_trace() {
    macro_rules! formula {
        ($x:expr) => {{
            let x = $x;
            let mut y = (1.0 - x) / (x + 2.0) * -x - 3.0 / x + 0.5 * x.sin().max(0.1);
            y += x.powi(-2);
            y -= 0.25;
            y *= x.powf(1.5).min(x.cbrt());
            y /= 3.0;
            [y, x.ln().abs(), x.exp().atan()]
        }};
    }
    let found: Scalar = formula!(Scalar::from(0.7)).iter().sum();
    let expected: f64 = formula!(0.7_f64).iter().sum();
    assert_relative_eq!(found.value().unwrap(), expected, max_relative = 1e-15);
}

#[test]
fn constants_follow_ieee_outside_their_domain() {
    assert!(Scalar::from(-1.0).ln().max(0.0).value().unwrap().is_nan());
    assert_eq!((1.0 / Scalar::from(0.0)).value(), Some(f64::INFINITY));
}

#[test]
fn a_derivative_at_a_constant_is_a_constant() {
    let slope = derivative(|x| x * x.sin(), Scalar::from(0.7));
    assert_relative_eq!(slope.value().unwrap(), 0.7_f64.sin() + 0.7 * 0.7_f64.cos());
}
