//! Lagrange and serendipity shape functions, each a product of affine factors.

use super::CellType;

impl CellType {
    /// The value of each node's shape function at the reference point `xi`.
    pub fn shape_values(self, xi: [f64; 3]) -> Vec<f64> {
        self.reference_nodes()
            .iter()
            .map(|node| shape(self, node, xi).value)
            .collect()
    }

    /// The gradient of each node's shape function with respect to `xi`. Components beyond
    /// [`dim`](Self::dim) are 0.
    pub fn shape_gradients(self, xi: [f64; 3]) -> Vec<[f64; 3]> {
        self.reference_nodes()
            .iter()
            .map(|node| shape(self, node, xi).gradient)
            .collect()
    }
}

/// A running product and its gradient at the point `xi`.
struct Product {
    xi: [f64; 3],
    value: f64,
    gradient: [f64; 3],
}

impl Product {
    /// Multiplies by `constant + slope · xi`.
    fn multiply(&mut self, constant: f64, slope: [f64; 3]) {
        let factor = constant + dot(slope, self.xi);
        self.gradient = [0, 1, 2].map(|k| self.gradient[k] * factor + self.value * slope[k]);
        self.value *= factor;
    }
}

fn shape(cell_type: CellType, node: &[f64; 3], xi: [f64; 3]) -> Product {
    let mut product = Product {
        xi,
        value: 1.0,
        gradient: [0.0; 3],
    };
    let (dim, simplex_dim) = (cell_type.dim(), cell_type.simplex_dim());
    let is_serendipity = matches!(cell_type, CellType::Quad8 | CellType::Hex20);

    if simplex_dim > 0 {
        let towards_origin = [0, 1, 2].map(|k| if k < simplex_dim { -1.0 } else { 0.0 });
        let barycentric = (0..simplex_dim).map(|axis| (0.0, along(axis, 1.0)));
        let order = cell_type.order() as f64;
        for (constant, slope) in barycentric.chain([(1.0, towards_origin)]) {
            // One factor for each layer of nodes between this node and the opposite facet.
            let layers = order * (constant + dot(slope, *node));
            for layer in (0..layers as u32).map(f64::from) {
                let distance = layers - layer;
                product.multiply(
                    (order * constant - layer) / distance,
                    slope.map(|s| order * s / distance),
                );
            }
        }
    }

    for (axis, &side) in node.iter().enumerate().take(dim).skip(simplex_dim) {
        if side == 0.0 {
            product.multiply(1.0, along(axis, 1.0));
            product.multiply(1.0, along(axis, -1.0));
        } else {
            product.multiply(0.5, along(axis, 0.5 * side));
            if cell_type.order() == 2 && !is_serendipity {
                product.multiply(0.0, along(axis, side));
            }
        }
    }

    if is_serendipity && !node[..dim].contains(&0.0) {
        // The plane through the mid-edge nodes next to this corner.
        product.multiply(1.0 - dim as f64, *node);
    }
    product
}

fn along(axis: usize, length: f64) -> [f64; 3] {
    [0, 1, 2].map(|k| if k == axis { length } else { 0.0 })
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}
