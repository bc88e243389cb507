use approx::assert_abs_diff_eq;
use halofem::mesh::CellType::*;

use super::support::CELL_TYPES;

const XI: [f64; 3] = [0.21, 0.13, 0.34];

#[test]
fn each_function_is_one_at_its_node_and_zero_at_the_others() {
    for cell_type in CELL_TYPES.into_iter().chain([Point1]) {
        assert_eq!(cell_type.reference_nodes().len(), cell_type.node_count());
        for (node, &xi) in cell_type.reference_nodes().iter().enumerate() {
            let expected: Vec<_> = (0..cell_type.node_count())
                .map(|k| f64::from(k == node))
                .collect();
            assert_eq!(cell_type.shape_values(xi), expected, "{cell_type}");
        }
    }
}

#[test]
fn functions_sum_to_one_and_reproduce_polynomials_of_their_order() {
    for cell_type in CELL_TYPES {
        let order = if [Line2, Tri3, Quad4, Tet4, Hex8, Wedge6].contains(&cell_type) {
            1
        } else {
            2
        };
        for degree in 0..=order {
            let polynomial = |x: &[f64; 3]| {
                let slopes = &[2.0, -3.0, 5.0][..cell_type.dim()];
                (0.7 + slopes.iter().zip(x).map(|(a, x)| a * x).sum::<f64>()).powi(degree)
            };
            let terms = cell_type
                .shape_values(XI)
                .into_iter()
                .zip(cell_type.reference_nodes());
            let interpolated: f64 = terms.map(|(value, node)| value * polynomial(node)).sum();
            assert_abs_diff_eq!(interpolated, polynomial(&XI), epsilon = 1e-13);
        }
    }
}

#[test]
fn gradients_match_central_differences() {
    for (cell_type, axis) in CELL_TYPES
        .into_iter()
        .flat_map(|t| [0, 1, 2].map(|axis| (t, axis)))
    {
        let [ahead, behind] = [1e-3, -1e-3].map(|step| {
            let mut xi = XI;
            xi[axis] += step;
            cell_type.shape_values(xi)
        });
        for (node, gradient) in cell_type.shape_gradients(XI).iter().enumerate() {
            assert_abs_diff_eq!(
                gradient[axis],
                (ahead[node] - behind[node]) / 2e-3,
                epsilon = 1e-11
            );
        }
    }
}

#[test]
fn types_print_in_lower_case() {
    assert_eq!(format!("{Tet4} {Hex27} {Wedge6}"), "tet4 hex27 wedge6");
}
