//! What no assembler can beat: the machine's memory bandwidth and rate of multiply-adds.

use std::hint::black_box;

use halofem::Result;
use halofem::comm::Comm;
use pulp::{Arch, Simd, WithSimd};
use serde_json::{Value, json};

use crate::timing::seconds;

/// Of an array that is far larger than any cache.
const LEN: usize = 1 << 26;

/// Independent sums, enough to fill the pipelines and few enough for the registers.
const CHAINS: usize = 12;
const TURNS: usize = 1 << 24;

/// Adds to an array in place.
struct Stream<'a>(&'a mut [f64]);

impl WithSimd for Stream<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        self.0.iter_mut().for_each(|value| *value += 1.0);
    }
}

/// Returns how many multiply-adds it has done.
struct MultiplyAdd;

impl WithSimd for MultiplyAdd {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let [factor, term] = black_box([simd.splat_f64s(0.5); 2]);
        let mut sums = black_box([term; CHAINS]);
        for _ in 0..TURNS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f64s(*sum, factor, term);
            }
        }
        black_box(sums);
        TURNS * CHAINS * S::F64_LANES
    }
}

/// The rates of all ranks together, with one thread each.
pub fn limits(comm: &Comm) -> Result<Value> {
    let (mut array, mut count) = (vec![1.0; LEN], 0);
    let stream_s = seconds(comm, 5, || {
        Arch::new().dispatch(Stream(black_box(&mut array)));
        Ok(())
    })?;
    let arithmetic_s = seconds(comm, 5, || {
        count = Arch::new().dispatch(MultiplyAdd);
        Ok(())
    })?;
    Ok(json!({
        "ranks": comm.size(),
        "bytes_per_s": (comm.size() * 2 * size_of_val(array.as_slice())) as f64 / stream_s,
        "multiply_adds_per_s": (comm.size() * count) as f64 / arithmetic_s,
    }))
}
