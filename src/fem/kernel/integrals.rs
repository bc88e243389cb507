//! Integrals over each cell.

use pulp::Simd;

use super::Round;

impl<S: Simd, const N: usize, const D: usize> Round<'_, S, N, D> {
    #[inline(always)]
    pub(super) fn integrate(
        &self,
        pack: usize,
        cells: &[u32],
        integrals: &mut [f64],
        take: &mut dyn FnMut(u32, &[f64]),
    ) {
        let (outputs, points) = (&self.task.program.outputs, self.weights.len());
        let lane_of = |vector: &S::f64s, lane: usize| {
            bytemuck::cast_slice::<_, f64>(std::slice::from_ref(vector))[lane]
        };
        for (lane, &cell) in cells.iter().enumerate() {
            integrals.fill(0.0);
            for slot in pack * points..(pack + 1) * points {
                let (origin, weight) = (
                    self.origin(slot),
                    lane_of(&self.geometry[slot].weight, lane),
                );
                for (integral, &register) in integrals.iter_mut().zip(outputs) {
                    *integral += weight * lane_of(&self.read(origin, register), lane);
                }
                integrals[outputs.len()] += weight;
            }
            take(cell, integrals);
        }
    }
}
