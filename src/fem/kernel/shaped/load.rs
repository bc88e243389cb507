//! From nodal values to the tape's inputs.
//!
//! Shape gradients sum to zero, so gradients are taken of differences from a cell's first node.
//! That saves a node's work, and keeps cells far from the origin accurate.

use pulp::Simd;

use super::Kernel;
use super::gather::{ByNode, Nodes};
use crate::fem::kernel::{Geometry, Round};

impl<S: Simd, const N: usize, const D: usize> Kernel<'_, S, N, D> {
    /// Fills the frames with the program's outputs at all points of these cells.
    #[inline(always)]
    pub(super) fn evaluate(&mut self, cells: &[u32], nodes: &mut Nodes<N>) {
        let (task, packs) = (self.round.task, cells.len().div_ceil(S::F64_LANES));
        let (connectivity, nodes) = (
            task.cells.connectivity.as_chunks().0,
            &mut nodes[..packs * S::F64_LANES],
        );
        // A copy shortens the chain of loads that leads to each nodal value.
        for (nodes, &cell) in nodes.iter_mut().zip(cells) {
            *nodes = connectivity[cell as usize];
        }
        // Lanes past the last cell repeat it.
        for at in cells.len()..nodes.len() {
            nodes[at] = nodes[at - 1];
        }
        if self.are_affine(cells) && !task.cells.uses_position {
            self.load_affine_geometry(nodes);
        } else {
            self.load_geometry(nodes);
        }
        for (number, source) in task.pass.sources.iter().enumerate() {
            let mut channels = task.cells.channels.as_slice();
            while let Some(channel) = channels.first() {
                let (values, input) = (
                    &source[channel.first_unknown..],
                    number * task.program.second_source + channel.input,
                );
                // A vector's components together give the processor enough independent sums.
                if channel.stride == D {
                    self.load_channels::<D>(nodes, values, D, input);
                    channels = &channels[D..];
                } else {
                    self.load_channels::<1>(nodes, values, channel.stride, input);
                    channels = &channels[1..];
                }
            }
        }
        self.round.finish_loading(cells);
        self.round.run_tape(packs);
    }

    #[inline(always)]
    fn are_affine(&self, cells: &[u32]) -> bool {
        let is_straight = &self.round.task.cells.is_straight;
        N == D + 1
            || N == (D + 1) * (D + 2) / 2 && cells.iter().all(|&cell| is_straight[cell as usize])
    }

    #[inline(always)]
    fn load_affine_geometry(&mut self, nodes: &Nodes<N>) {
        let (simd, weights) = (self.round.simd, self.round.weights);
        let coordinates = self.round.task.cells.mesh.coordinates().as_flattened();
        let coordinates = ByNode::<D>::new(&self.round.task.cells.mesh, coordinates, 3);
        for (pack, nodes) in nodes.chunks_exact(S::F64_LANES).enumerate() {
            let (first, mut jacobian) =
                (coordinates.at(simd, nodes, 0), [[self.round.zero(); D]; D]);
            for r in 0..D {
                let corner = coordinates.at(simd, nodes, 1 + r);
                for axis in 0..D {
                    jacobian[axis][r] = simd.sub_f64s(corner[axis], first[axis]);
                }
            }
            for axis in 0..D {
                self.jets[pack][axis].gradient = jacobian[axis];
            }
        }
        for pack in 0..nodes.len() / S::F64_LANES {
            let Geometry { inverse, weight } = self.invert(&self.jacobian(pack));
            let slots = &mut self.round.geometry[pack * weights.len()..][..weights.len()];
            for point in 0..weights.len() {
                let weight = simd.mul_f64s(weight, simd.splat_f64s(weights[point]));
                slots[point] = Geometry { inverse, weight };
            }
        }
    }

    #[inline(always)]
    fn load_geometry(&mut self, nodes: &Nodes<N>) {
        let (simd, set, weights) = (self.round.simd, self.round.task.cells, self.round.weights);
        let packs = nodes.len() / S::F64_LANES;
        self.interpolate::<D>(
            nodes,
            set.mesh.coordinates().as_flattened(),
            3,
            set.uses_position,
        );
        for pack in 0..packs {
            for point in 0..weights.len() {
                let slot = pack * weights.len() + point;
                let Geometry { inverse, weight } = self.invert(&self.jacobian(slot));
                let weight = simd.mul_f64s(weight, simd.splat_f64s(weights[point]));
                self.round.geometry[slot] = Geometry { inverse, weight };
            }
        }
        if set.uses_position {
            self.write_values::<D>(packs, 0, 1);
        }
    }

    /// Sets the inputs of `K` consecutive channels, from `first_input` on.
    #[inline(always)]
    fn load_channels<const K: usize>(
        &mut self,
        nodes: &Nodes<N>,
        values: &[f64],
        stride: usize,
        first_input: usize,
    ) {
        let (task, packs, width) = (self.round.task, nodes.len() / S::F64_LANES, K * (1 + D));
        // The tangent of a linear law reads none.
        if !task
            .program
            .tape
            .reads_any(first_input..first_input + width)
        {
            return;
        }
        self.interpolate::<K>(nodes, values, stride, task.cells.uses_values);
        let (slots, step) = (packs * self.round.weights.len(), Round::<S, D>::SLOTS);
        let jets = &self.jets[..slots];
        for slot in 0..slots {
            let (inverse, mut gradients) = (
                &self.round.geometry[slot].inverse,
                [[self.round.zero(); D]; K],
            );
            for k in 0..K {
                gradients[k] = self.round.push_forward(&jets[slot][k].gradient, inverse);
            }
            let first = self.round.origin(slot) + first_input * step;
            let inputs = &mut self.round.frames[first..][..(width - 1) * step + 1];
            for k in 0..K {
                for axis in 0..D {
                    inputs[(k * (1 + D) + 1 + axis) * step] = gradients[k][axis];
                }
            }
        }
        if task.cells.uses_values {
            self.write_values::<K>(packs, first_input, 1 + D);
        }
    }

    /// Copies the values of the jets to inputs that are `step` apart.
    #[inline(always)]
    fn write_values<const K: usize>(&mut self, packs: usize, first_input: usize, step: usize) {
        for slot in 0..packs * self.round.weights.len() {
            for k in 0..K {
                let origin = self.round.origin(slot);
                self.round
                    .write(origin, first_input + k * step, self.jets[slot][k].value);
            }
        }
    }

    /// Sets the jets of `K` consecutive numbers of each node.
    #[inline(always)]
    fn interpolate<const K: usize>(
        &mut self,
        nodes: &Nodes<N>,
        values: &[f64],
        stride: usize,
        with_values: bool,
    ) {
        let (simd, values) = (
            self.round.simd,
            ByNode::<K>::new(&self.round.task.cells.mesh, values, stride),
        );
        let nodal = &mut self.nodal[..nodes.len() / S::F64_LANES];
        for pack in 0..nodal.len() {
            let (nodes, nodal) = (
                &nodes[pack * S::F64_LANES..][..S::F64_LANES],
                &mut nodal[pack],
            );
            let first = values.at(simd, nodes, 0);
            for k in 0..K {
                nodal[k][0] = first[k];
            }
            for a in 1..N {
                let other = values.at(simd, nodes, a);
                for k in 0..K {
                    nodal[k][a] = simd.sub_f64s(other[k], first[k]);
                }
            }
        }
        self.basis.gradients::<K>(nodal, self.jets);
        if with_values {
            self.basis.values::<K>(nodal, self.jets);
        }
    }

    /// The gradients in a slot's jets.
    #[inline(always)]
    fn jacobian(&self, slot: usize) -> [[S::f64s; D]; D] {
        let mut jacobian = [[self.round.zero(); D]; D];
        for axis in 0..D {
            jacobian[axis] = self.jets[slot][axis].gradient;
        }
        jacobian
    }

    /// Row `axis` of `jacobian` is the reference gradient of that coordinate. The weight is the
    /// determinant alone.
    #[inline(always)]
    fn invert(&self, jacobian: &[[S::f64s; D]; D]) -> Geometry<S::f64s, D> {
        let (simd, mut inverse) = (self.round.simd, [[self.round.zero(); D]; D]);
        for r in 0..D {
            for axis in 0..D {
                let (i, j, k, l) = ((axis + 1) % D, (axis + 2) % D, (r + 1) % D, (r + 2) % D);
                inverse[r][axis] = match D {
                    2 if r == axis => jacobian[i][k],
                    2 => simd.neg_f64s(jacobian[i][k]),
                    _ => simd.negate_mul_add_e_f64s(
                        jacobian[i][l],
                        jacobian[j][k],
                        simd.mul_f64s(jacobian[i][k], jacobian[j][l]),
                    ),
                };
            }
        }
        let mut determinant = simd.mul_f64s(inverse[0][0], jacobian[0][0]);
        for axis in 1..D {
            determinant = simd.mul_add_e_f64s(inverse[0][axis], jacobian[axis][0], determinant);
        }
        let reciprocal = simd.div_f64s(simd.splat_f64s(1.0), determinant);
        for r in 0..D {
            for axis in 0..D {
                inverse[r][axis] = simd.mul_f64s(inverse[r][axis], reciprocal);
            }
        }
        Geometry {
            inverse,
            weight: determinant,
        }
    }
}
