//! Element matrices: the tangent between two test functions, one pair of channels at a time.

use pulp::Simd;

use super::{Cells, Channel, Program, Round};

/// Two channels whose tangent is not zero.
#[derive(Debug)]
pub(super) struct Coupling {
    pub row: Channel,
    pub column: Channel,
    /// The tangent's registers. Index 0 is a channel's value, and the rest its gradient.
    pub registers: [[usize; 4]; 4],
    pub involves_values: bool,
    /// Whether it stands for its transpose too.
    pub is_mirrored: bool,
}

/// The rest of an element's matrix is never written, and stays zero.
pub(super) fn couplings(cells: &Cells, program: &Program) -> impl Iterator<Item = Coupling> {
    let (count, width) = (cells.channels.len(), 1 + cells.dim);
    let first = |row| if program.is_symmetric { row } else { 0 };
    let pairs =
        (0..count).flat_map(move |row| (first(row)..count).map(move |column| (row, column)));
    pairs.filter_map(move |(row, column)| {
        let (mut registers, mut is_coupled, mut involves_values) = ([[0; 4]; 4], false, false);
        for (i, j) in (0..width * width).map(|entry| (entry / width, entry % width)) {
            let output = (row * width + i) * count * width + column * width + j;
            registers[i][j] = program.outputs[output];
            is_coupled |= !program.is_zero[output];
            involves_values |= !program.is_zero[output] && (i == 0 || j == 0);
        }
        is_coupled.then(|| Coupling {
            row: cells.channels[row],
            column: cells.channels[column],
            registers,
            involves_values,
            is_mirrored: program.is_symmetric && row != column,
        })
    })
}

impl<S: Simd, const N: usize, const D: usize> Round<'_, S, N, D> {
    #[inline(always)]
    pub(super) fn element_matrices(
        &self,
        pack: usize,
        couplings: &[Coupling],
        gradients: &mut [[[S::f64s; D]; N]],
        element: &mut [S::f64s],
    ) {
        let gradients = &mut gradients[..self.weights.len()];
        self.weighted_gradients(pack, gradients);
        let size = self.task.cells.channels.len() * N;
        for coupling in couplings {
            let (row, column) = (coupling.row, coupling.column);
            // Shape gradients sum to zero, so the first node's row follows from the others.
            let mut first_row = [self.zero(); N];
            for a in (0..N).rev() {
                let mut entries = first_row;
                if a > 0 {
                    entries = self.gradient_row(pack, coupling, gradients, a);
                    for b in 0..N {
                        first_row[b] = self.simd.sub_f64s(first_row[b], entries[b]);
                    }
                }
                if coupling.involves_values {
                    self.add_value_terms(pack, coupling, gradients, a, &mut entries);
                }
                let i = row.first_entry + a * row.stride;
                for b in 0..N {
                    let k = column.first_entry + b * column.stride;
                    element[i * size + k] = entries[b];
                    if coupling.is_mirrored {
                        element[k * size + i] = entries[b];
                    }
                }
            }
        }
    }

    /// The shape gradients times the root of the weight, so that one table serves both sides.
    #[inline(always)]
    fn weighted_gradients(&self, pack: usize, gradients: &mut [[[S::f64s; D]; N]]) {
        let (simd, points) = (self.simd, gradients.len());
        for point in 0..points {
            let geometry = &self.geometry[pack * points + point];
            let (root, mut inverse) = (simd.sqrt_f64s(geometry.weight), geometry.inverse);
            for r in 0..D {
                for axis in 0..D {
                    inverse[r][axis] = simd.mul_f64s(inverse[r][axis], root);
                }
            }
            if Self::IS_LINEAR_SIMPLEX && !self.task.cells.uses_values {
                gradients[point][1..].copy_from_slice(&inverse);
                continue;
            }
            for a in usize::from(!self.task.cells.uses_values)..N {
                let mut reference = [self.zero(); D];
                for r in 0..D {
                    reference[r] = simd.splat_f64s(self.shape_gradients[point][a][r]);
                }
                gradients[point][a] = self.push_forward(&reference, &inverse);
            }
        }
    }

    /// Node `a`'s row of the part that couples gradient with gradient.
    #[inline(always)]
    fn gradient_row(
        &self,
        pack: usize,
        coupling: &Coupling,
        gradients: &[[[S::f64s; D]; N]],
        a: usize,
    ) -> [S::f64s; N] {
        let (simd, mut entries) = (self.simd, [self.zero(); N]);
        for (point, gradients) in gradients.iter().enumerate() {
            let origin = self.origin(pack * self.weights.len() + point);
            for l in 0..D {
                let mut tangent = [self.zero(); D];
                for j in 0..D {
                    tangent[j] = self.read(origin, coupling.registers[1 + j][1 + l]);
                }
                let flux = self.dot(&gradients[a], &tangent);
                for b in 1..N {
                    entries[b] = simd.mul_add_e_f64s(flux, gradients[b][l], entries[b]);
                }
            }
        }
        for b in 1..N {
            entries[0] = simd.sub_f64s(entries[0], entries[b]);
        }
        entries
    }

    #[inline(always)]
    fn add_value_terms(
        &self,
        pack: usize,
        coupling: &Coupling,
        gradients: &[[[S::f64s; D]; N]],
        a: usize,
        entries: &mut [S::f64s; N],
    ) {
        let (simd, registers) = (self.simd, &coupling.registers);
        for (point, gradients) in gradients.iter().enumerate() {
            let slot = pack * self.weights.len() + point;
            let (origin, root, shape) = (
                self.origin(slot),
                simd.sqrt_f64s(self.geometry[slot].weight),
                &self.shape_values[point],
            );
            let value = simd.mul_f64s(root, simd.splat_f64s(shape[a]));
            let (mut source, mut flux) = (
                simd.mul_f64s(value, self.read(origin, registers[0][0])),
                [self.zero(); D],
            );
            for axis in 0..D {
                source = simd.mul_add_e_f64s(
                    gradients[a][axis],
                    self.read(origin, registers[1 + axis][0]),
                    source,
                );
                flux[axis] = simd.mul_f64s(value, self.read(origin, registers[0][1 + axis]));
            }
            let source = simd.mul_f64s(source, root);
            for b in 0..N {
                let term = simd.mul_add_e_f64s(
                    source,
                    simd.splat_f64s(shape[b]),
                    self.dot(&flux, &gradients[b]),
                );
                entries[b] = simd.add_f64s(entries[b], term);
            }
        }
    }
}
