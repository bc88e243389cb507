//! Comparisons and choices against Rust's own.

use halofem::expr::{Condition, Scalar, Tensor, Vector};

fn holds(condition: Condition) -> bool {
    condition.select(1.0, 0.0).value() == Some(1.0)
}

#[test]
fn conditions_match_comparisons_of_numbers() {
    let numbers = [f64::NEG_INFINITY, -1.0, 0.0, 2.0, f64::INFINITY];
    for (x, y) in numbers.into_iter().flat_map(|x| numbers.map(|y| (x, y))) {
        let scalar = Scalar::from(x);
        assert_eq!(holds(scalar.at_least(y)), x >= y);
        assert_eq!(holds(scalar.at_most(y)), x <= y);
        assert_eq!(holds(scalar.greater_than(y)), x > y);
        assert_eq!(holds(!scalar.less_than(y)), x >= y);
        let (a, b) = (scalar.less_than(y), scalar.at_least(0.0));
        assert_eq!(holds(a & b), x < y && x >= 0.0);
        assert_eq!(holds(a | b), x < y || x >= 0.0);
    }
}

#[test]
fn a_direction_can_be_chosen_for_a_zero_vector() {
    let direction = |v: Vector<2>| {
        let chosen = v
            .norm()
            .greater_than(0.0)
            .select(v / v.norm(), Tensor::zeros());
        [chosen[0].value(), chosen[1].value()]
    };
    assert_eq!(direction(Vector::zeros()), [Some(0.0); 2]);
    assert_eq!(direction([0.0, -2.0].into()), [Some(0.0), Some(-1.0)]);
}
