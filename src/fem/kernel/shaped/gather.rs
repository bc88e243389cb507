//! Reading nodal values into the lanes of vectors.

use pulp::Simd;

use crate::fem::kernel::MOST_LANES;
use crate::mesh::Mesh;

/// The nodes of a pack's cells, then those of the next pack's. All are nodes of one mesh.
pub(super) type Nodes<const N: usize> = [[u32; N]];

/// An array with `K` consecutive numbers for every node of that mesh.
pub(super) struct ByNode<'a, const K: usize> {
    values: &'a [f64],
    stride: usize,
}

impl<'a, const K: usize> ByNode<'a, K> {
    #[inline(always)]
    pub fn new(mesh: &Mesh, values: &'a [f64], stride: usize) -> Self {
        assert!((mesh.coordinates().len() - 1) * stride + K <= values.len());
        Self { values, stride }
    }

    /// The numbers at node `a` of a pack's cells.
    #[inline(always)]
    pub fn at<S: Simd, const N: usize>(&self, simd: S, nodes: &Nodes<N>, a: usize) -> [S::f64s; K] {
        let mut rows = [&[0.0; K]; MOST_LANES];
        for lane in 0..S::F64_LANES {
            let first = nodes[lane][a] as usize * self.stride;
            // SAFETY: the connectivity holds nodes of the mesh, and the array reaches the last.
            rows[lane] = unsafe { &*self.values.as_ptr().add(first).cast() };
        }
        let (columns, mut vectors) = (transpose::<S, K>(&rows), [simd.splat_f64s(0.0); K]);
        for k in 0..K {
            vectors[k] =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(&columns[k][..S::F64_LANES]));
        }
        vectors
    }
}

#[inline(always)]
fn transpose<S: Simd, const K: usize>(rows: &[&[f64; K]; MOST_LANES]) -> [[f64; MOST_LANES]; K] {
    let mut columns = [[0.0; MOST_LANES]; K];
    #[cfg(target_arch = "x86_64")]
    if K > 1 && x86::has_avx::<S>() {
        // SAFETY: the kernel that calls this has a token for that instruction set.
        unsafe { x86::transpose(rows, S::F64_LANES, &mut columns) };
        return columns;
    }
    for k in 0..K {
        for lane in 0..S::F64_LANES {
            columns[k][lane] = rows[lane][k];
        }
    }
    columns
}

/// The compiler loads the numbers one by one, which takes twice the instructions.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::any::TypeId;
    use std::arch::x86_64::{
        _mm256_loadu2_m128d, _mm256_storeu_pd, _mm256_unpackhi_pd, _mm256_unpacklo_pd,
    };

    use super::MOST_LANES;

    #[inline(always)]
    pub fn has_avx<S: pulp::Simd>() -> bool {
        TypeId::of::<S>() == TypeId::of::<pulp::x86::V3>()
            || TypeId::of::<S>() == TypeId::of::<pulp::x86::V4>()
    }

    #[test]
    fn eight_lanes_are_transposed() {
        if std::is_x86_feature_detected!("avx") {
            let value = |lane: usize, k: usize| (10 * lane + k) as f64;
            let rows: [[f64; 3]; MOST_LANES] =
                std::array::from_fn(|lane| std::array::from_fn(|k| value(lane, k)));
            let mut columns = [[0.0; MOST_LANES]; 3];
            // SAFETY: the processor has AVX.
            unsafe { transpose(&rows.each_ref(), MOST_LANES, &mut columns) };
            assert_eq!(
                columns,
                std::array::from_fn(|k| std::array::from_fn(|lane| value(lane, k)))
            );
        }
    }

    /// # Safety
    /// The processor must have AVX.
    #[inline(always)]
    pub unsafe fn transpose<const K: usize>(
        rows: &[&[f64; K]; MOST_LANES],
        lanes: usize,
        columns: &mut [[f64; MOST_LANES]; K],
    ) {
        for quad in 0..lanes / 4 {
            let (rows, lanes) = (&rows[4 * quad..][..4], 4 * quad..4 * quad + 4);
            // Columns `k - 1` and `k` are loaded together.
            for k in 1..K {
                let pair = k - 1..k + 1;
                // SAFETY: the caller's promise, and each pointer is to a slice of the full width.
                unsafe {
                    let even = _mm256_loadu2_m128d(
                        rows[2][pair.clone()].as_ptr(),
                        rows[0][pair.clone()].as_ptr(),
                    );
                    let odd =
                        _mm256_loadu2_m128d(rows[3][pair.clone()].as_ptr(), rows[1][pair].as_ptr());
                    if k == 1 {
                        _mm256_storeu_pd(
                            columns[0][lanes.clone()].as_mut_ptr(),
                            _mm256_unpacklo_pd(even, odd),
                        );
                    }
                    _mm256_storeu_pd(
                        columns[k][lanes.clone()].as_mut_ptr(),
                        _mm256_unpackhi_pd(even, odd),
                    );
                }
            }
        }
    }
}
