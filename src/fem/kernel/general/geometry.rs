//! Shape gradients, weights and directions on cells of any dimension in any space.

use pulp::Simd;

use super::{Kernel, MOST_NODES, Nodes};

impl<S: Simd> Kernel<'_, S> {
    #[inline(always)]
    pub(super) fn load_geometry(&mut self, pack: usize, nodes: &Nodes<'_>) {
        let (simd, zero, set) = (self.round.simd, self.round.zero(), self.round.task.cells);
        let (rule, cell_dim) = (&set.rule, set.rule.cell_type.dim());
        let mut positions = [[zero; MOST_NODES]; 3];
        for axis in 0..self.dim {
            positions[axis] = self.gather(nodes, &set.mesh.coordinates().as_flattened()[axis..], 3);
        }
        for point in 0..self.points {
            let slot = pack * self.points + point;
            let slopes = &rule.gradients[point * self.nodes * cell_dim..];
            let mut tangents = [[zero; 3]; 3];
            for r in 0..cell_dim {
                for a in 1..self.nodes {
                    let slope = simd.splat_f64s(slopes[a * cell_dim + r]);
                    for axis in 0..3 {
                        tangents[r][axis] =
                            simd.mul_add_e_f64s(positions[axis][a], slope, tangents[r][axis]);
                    }
                }
            }
            let (inverse, measure) = self.orthonormalise(&mut tangents[..cell_dim]);
            self.round.geometry[slot].weight =
                simd.mul_f64s(measure, simd.splat_f64s(rule.weights[point]));
            for a in 0..self.nodes {
                let mut reference = [zero; 3];
                for r in 0..cell_dim {
                    reference[r] = simd.splat_f64s(slopes[a * cell_dim + r]);
                }
                let [x, y, z] = self.round.push_forward(&reference, &inverse);
                let value = simd.splat_f64s(rule.values[point * self.nodes + a]);
                self.basis[slot * self.nodes + a] = [value, x, y, z];
            }
            if let Some(input) = set.projector_input {
                self.write_projector(slot, input, &tangents[..cell_dim]);
            }
            if let Some(input) = set.normal_input {
                self.write_normal(slot, input, &tangents[..cell_dim]);
            }
        }
        if set.uses_position {
            for axis in 0..self.dim {
                self.interpolate(pack, &positions[axis], axis, 1);
            }
        }
    }

    /// Returns the Jacobian's pseudo-inverse, whose row `r` is the tangential gradient of reference
    /// coordinate `r`, and the measure that the tangents spanned.
    ///
    /// This is a QR factorisation. The metric tensor would square a thin cell's condition number.
    #[inline(always)]
    fn orthonormalise(&self, tangents: &mut [[S::f64s; 3]]) -> ([[S::f64s; 3]; 3], S::f64s) {
        let (simd, zero) = (self.round.simd, self.round.zero());
        let one = simd.splat_f64s(1.0);
        let (mut upper, mut reciprocals, mut measure) = ([[zero; 3]; 3], [zero; 3], one);
        for r in 0..tangents.len() {
            let length = simd.sqrt_f64s(self.round.dot(&tangents[r], &tangents[r]));
            measure = simd.mul_f64s(measure, length);
            reciprocals[r] = simd.div_f64s(one, length);
            tangents[r] = self.scaled(tangents[r], reciprocals[r]);
            for s in r + 1..tangents.len() {
                upper[r][s] = self.round.dot(&tangents[r], &tangents[s]);
                tangents[s] = self.less(tangents[s], upper[r][s], tangents[r]);
            }
        }
        let mut inverse = [[zero; 3]; 3];
        for r in (0..tangents.len()).rev() {
            let mut row = tangents[r];
            for s in r + 1..tangents.len() {
                row = self.less(row, upper[r][s], inverse[s]);
            }
            inverse[r] = self.scaled(row, reciprocals[r]);
        }
        (inverse, measure)
    }

    #[inline(always)]
    fn scaled(&self, mut vector: [S::f64s; 3], factor: S::f64s) -> [S::f64s; 3] {
        for axis in 0..3 {
            vector[axis] = self.round.simd.mul_f64s(vector[axis], factor);
        }
        vector
    }

    /// `vector - factor * other`.
    #[inline(always)]
    fn less(&self, mut vector: [S::f64s; 3], factor: S::f64s, other: [S::f64s; 3]) -> [S::f64s; 3] {
        let simd = self.round.simd;
        for axis in 0..3 {
            vector[axis] = simd.negate_mul_add_e_f64s(factor, other[axis], vector[axis]);
        }
        vector
    }

    #[inline(always)]
    fn write_projector(&mut self, slot: usize, first_input: usize, unit_tangents: &[[S::f64s; 3]]) {
        let (simd, origin) = (self.round.simd, self.round.origin(slot));
        for i in 0..self.dim {
            for j in i..self.dim {
                let mut entry = self.round.zero();
                for tangent in unit_tangents {
                    entry = simd.mul_add_e_f64s(tangent[i], tangent[j], entry);
                }
                self.round
                    .write(origin, first_input + i * self.dim + j, entry);
            }
        }
    }

    /// To the right of a curve, and by the right-hand rule on a surface.
    #[inline(always)]
    fn write_normal(&mut self, slot: usize, first_input: usize, unit_tangents: &[[S::f64s; 3]]) {
        let (simd, zero, origin) = (self.round.simd, self.round.zero(), self.round.origin(slot));
        let out_of_plane = [zero, zero, simd.splat_f64s(1.0)];
        let (s, t) = (
            unit_tangents[0],
            unit_tangents.get(1).unwrap_or(&out_of_plane),
        );
        for axis in 0..self.dim {
            let (j, k) = ((axis + 1) % 3, (axis + 2) % 3);
            let entry = simd.negate_mul_add_e_f64s(s[k], t[j], simd.mul_f64s(s[j], t[k]));
            self.round.write(origin, first_input + axis, entry);
        }
    }
}
