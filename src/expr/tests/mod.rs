//! Tests that need the internal interface, and what they share.

mod branches;
mod derivatives;
mod elementary;
mod laws;
mod neo_hookean;
mod random;
mod routes;
mod spectral;
mod tapes;
mod tracing;

use pulp::{Arch, Simd, WithSimd};

use super::{Function, LANES, Register, Scalar, Tape};

/// The scalar back end, the best of this machine, and AVX2 in case the best is wider.
fn back_ends() -> Vec<Arch> {
    let mut back_ends = vec![Arch::Scalar, Arch::new()];
    #[cfg(target_arch = "x86_64")]
    back_ends.extend(pulp::x86::V3::try_new().map(Arch::V3));
    back_ends
}

fn inputs(count: usize) -> Vec<Scalar> {
    (0..count).map(Scalar::input).collect()
}

fn compile(count: usize, formula: impl FnOnce(&[Scalar]) -> Vec<Scalar>) -> Tape {
    Tape::compile(&Function::trace(|| formula(&inputs(count))).unwrap(), count).unwrap()
}

fn run(back_end: Arch, tape: &Tape, frame: &mut [Register]) {
    struct Run<'a>(&'a Tape, &'a mut [Register]);

    impl WithSimd for Run<'_> {
        type Output = ();

        fn with_simd<S: Simd>(self, simd: S) {
            self.0.run(simd, self.1);
        }
    }

    back_end.dispatch(Run(tape, frame));
}

/// The first `M` outputs at each point.
fn evaluate<const N: usize, const M: usize>(
    back_end: Arch,
    tape: &Tape,
    parameters: &[f64],
    points: &[[f64; N]],
) -> Vec<[f64; M]> {
    let results = evaluate_first(M, back_end, tape, parameters, points).into_iter();
    results.map(|outputs| outputs.try_into().unwrap()).collect()
}

/// One frame serves all runs, as in an assembly.
fn evaluate_first<const N: usize>(
    count: usize,
    back_end: Arch,
    tape: &Tape,
    parameters: &[f64],
    points: &[[f64; N]],
) -> Vec<Vec<f64>> {
    let mut frame = vec![Register([f64::NAN; LANES]); tape.frame_len()];
    tape.prepare(&mut frame, parameters);
    let mut results = Vec::new();
    for batch in points.chunks(LANES) {
        for (lane, point) in batch.iter().enumerate() {
            (0..N).for_each(|i| frame[i].0[lane] = point[i]);
        }
        run(back_end, tape, &mut frame);
        for (lane, point) in batch.iter().enumerate() {
            let is_intact = |i: usize| frame[i].0[lane].to_bits() == point[i].to_bits();
            assert!((0..N).all(is_intact), "a run overwrote an input");
            results.push((0..count).map(|j| frame[tape.output(j)].0[lane]).collect());
        }
    }
    results
}

/// Points spread evenly but irregularly over a cube.
fn scattered<const N: usize>(count: usize, low: f64, high: f64) -> Vec<[f64; N]> {
    const PRIMES: [f64; 9] = [2.0, 3.0, 5.0, 7.0, 11.0, 13.0, 17.0, 19.0, 23.0];
    let coordinate =
        |k: usize, i: usize| low + (high - low) * (k as f64 * PRIMES[i].sqrt()).fract();
    (1..=count)
        .map(|k| std::array::from_fn(|i| coordinate(k, i)))
        .collect()
}
