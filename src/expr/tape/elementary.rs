//! Functions of whole registers.
//!
//! The loops over lanes have no branches, and are compiled for the instruction set in use, so that
//! the compiler vectorises them. They stay out of line to leave the interpreter its registers.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use pulp::Simd;

use super::{LANES, Register};
use crate::expr::operation::{Binary, Unary};

/// Fills a register from the formula for one lane. A closure would lose the instruction set.
macro_rules! lanes {
    (|$lane:ident| $value:expr) => {{
        let mut result = Register([0.0; LANES]);
        for $lane in 0..LANES {
            result.0[$lane] = $value;
        }
        result
    }};
}

/// Uses `fast`, then `exact` for just those lanes in which it gave NaN.
macro_rules! lanes_with_fallback {
    (|$lane:ident| $fast:expr, $exact:expr) => {{
        let mut result = lanes!(|$lane| $fast);
        let mut any_refused = false;
        for value in &result.0 {
            any_refused |= value.is_nan();
        }
        if any_refused {
            for $lane in 0..LANES {
                if result.0[$lane].is_nan() {
                    result.0[$lane] = $exact;
                }
            }
        }
        result
    }};
}

#[inline(never)]
pub(super) fn unary<S: Simd>(simd: S, function: Unary, Register(x): &Register) -> Register {
    simd.vectorize(
        #[inline(always)]
        || match function {
            // The scalar back end may have no fused multiply-add, without which these are slow.
            Unary::Ln if !S::IS_SCALAR => lanes_with_fallback!(|k| ln(x[k]).0, x[k].ln()),
            Unary::Exp if !S::IS_SCALAR => lanes_with_fallback!(|k| exp(x[k], 0.0), x[k].exp()),
            Unary::Recip => lanes!(|k| x[k].recip()),
            Unary::Sqrt | Unary::Norm => lanes!(|k| x[k].sqrt()),
            Unary::Abs => lanes!(|k| x[k].abs()),
            Unary::IsFinite => lanes!(|k| Unary::IsFinite.evaluate(x[k])),
            _ => lanes!(|k| function.evaluate(x[k])),
        },
    )
}

#[inline(never)]
pub(super) fn binary<S: Simd>(
    simd: S,
    function: Binary,
    Register(x): &Register,
    Register(y): &Register,
) -> Register {
    simd.vectorize(
        #[inline(always)]
        || match function {
            Binary::Pow if S::IS_SCALAR => lanes!(|k| x[k].powf(y[k])),
            Binary::Pow => lanes_with_fallback!(|k| pow(x[k], y[k]), x[k].powf(y[k])),
            Binary::Min => lanes!(|k| Binary::Min.evaluate(x[k], y[k])),
            Binary::Max => lanes!(|k| Binary::Max.evaluate(x[k], y[k])),
            Binary::AtLeast => lanes!(|k| Binary::AtLeast.evaluate(x[k], y[k])),
            Binary::Both => lanes!(|k| Binary::Both.evaluate(x[k], y[k])),
            Binary::Gate => lanes!(|k| Binary::Gate.evaluate(x[k], y[k])),
        },
    )
}

const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const EXPONENT_BIAS: f64 = 1023.0;

/// Adding this rounds to an integer, which then sits in the low bits of the sum.
const INTEGER_SHIFT: f64 = (3u64 << (MANTISSA_BITS - 1)) as f64;

/// The leading bits of ln 2: few enough that a product with any exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xffff_ffff);
/// The rest, including what `LN_2` itself lacks.
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// 2/3, 2/5, …: the series of (2 atanh s - 2s) / s³ in s².
const ATANH_SERIES: [f64; 10] = {
    let mut series = [0.0; 10];
    let mut n = 0;
    while n < series.len() {
        series[n] = 2.0 / (2 * n + 3) as f64;
        n += 1;
    }
    series
};

/// 1/2!, 1/3!, …: the series of (exp r - 1 - r) / r².
const EXP_SERIES: [f64; 12] = {
    let mut series = [0.5; 12];
    let mut n = 1;
    while n < series.len() {
        series[n] = series[n - 1] / (n + 2) as f64;
        n += 1;
    }
    series
};

/// Even and odd powers are summed apart, which halves the chain of dependent operations.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    const { assert!(N.is_multiple_of(2)) };
    let square = x * x;
    let (mut even, mut odd) = (coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = even.mul_add(square, coefficients[2 * pair]);
        odd = odd.mul_add(square, coefficients[2 * pair + 1]);
    }
    odd.mul_add(x, even)
}

/// The logarithm and most of its rounding error, or NaN unless `x` is positive and normal.
#[inline(always)]
fn ln(x: f64) -> (f64, f64) {
    // x = 2^exponent (1 + f), with 1 + f between 1/√2 and √2.
    let lowest = FRAC_1_SQRT_2.to_bits();
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - lowest);
    let exponent = f64::from_bits(INTEGER_SHIFT.to_bits() | shifted >> MANTISSA_BITS)
        - (INTEGER_SHIFT + EXPONENT_BIAS);
    let f = f64::from_bits((shifted & ((1 << MANTISSA_BITS) - 1)) + lowest) - 1.0;

    // ln(1 + f) = 2 atanh s, written as the exact f plus a small correction.
    let s = f / (2.0 + f);
    let half_square = 0.5 * f * f;
    let series = (s * s).mul_add(polynomial(&ATANH_SERIES, s * s), half_square);
    let correction = (-0.5 * f).mul_add(f, s.mul_add(series, exponent * LN_2_LOW));

    let whole = exponent * LN_2_HIGH;
    let head = whole + f;
    let tail = (whole - head + f) + correction;
    let sum = head + tail;
    let is_ordinary = (f64::MIN_POSITIVE..=f64::MAX).contains(&x);
    (if is_ordinary { sum } else { f64::NAN }, head - sum + tail)
}

/// The exponential of `x + error`, or NaN where the result might not be a normal number.
#[inline(always)]
fn exp(x: f64, error: f64) -> f64 {
    // x = exponent ln 2 + r, with r at most ln 2 / 2 in size.
    let shifted = x.mul_add(LOG2_E, INTEGER_SHIFT);
    let exponent = shifted - INTEGER_SHIFT;
    let r_head = exponent.mul_add(-LN_2_HIGH, x);
    let r_tail = exponent.mul_add(-LN_2_LOW, error);
    let r = r_head + r_tail;
    let mantissa = 1.0 + (r_head + (r * r).mul_add(polynomial(&EXP_SERIES, r), r_tail));
    let bits = mantissa
        .to_bits()
        .wrapping_add(shifted.to_bits() << MANTISSA_BITS);
    if x.abs() < 707.0 {
        f64::from_bits(bits)
    } else {
        f64::NAN
    }
}

/// Carries the rounding errors of `y ln x` along, since `exp` would magnify them by its size.
#[inline(always)]
fn pow(x: f64, y: f64) -> f64 {
    let (log, log_error) = ln(x);
    let product = y * log;
    exp(product, y.mul_add(log_error, y.mul_add(log, -product)))
}
