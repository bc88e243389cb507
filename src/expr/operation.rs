//! The functions that a graph can apply, besides sums and products, and what they mean.

/// Declares the enum together with a list of it, so that tests cannot miss a variant.
macro_rules! listed_enum {
    ($name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum $name {
            $($(#[$doc])* $variant,)*
        }

        #[cfg(test)]
        impl $name {
            pub(super) const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

listed_enum!(Unary {
    Recip,
    Sqrt,
    Cbrt,
    Ln,
    Exp,
    Sin,
    Cos,
    Tan,
    Tanh,
    Atan,
    Abs,
    /// The square root of a sum of squares, with derivatives of zero at zero.
    Norm,
    /// A condition: one for true, and minus one for false.
    IsFinite,
});

listed_enum!(Binary {
    Pow,
    Min,
    Max,
    /// A condition: one for true, minus one for false, and NaN if either operand is.
    AtLeast,
    /// Of two conditions: false if either is, whatever the other.
    Both,
    /// Zero if the first operand is a false condition, whatever the second. Otherwise the second.
    Gate,
});

impl Unary {
    #[inline(always)]
    pub(super) fn evaluate(self, x: f64) -> f64 {
        match self {
            Self::Recip => x.recip(),
            Self::Sqrt | Self::Norm => x.sqrt(),
            Self::Cbrt => x.cbrt(),
            Self::Ln => x.ln(),
            Self::Exp => x.exp(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Tanh => x.tanh(),
            Self::Atan => x.atan(),
            Self::Abs => x.abs(),
            Self::IsFinite => {
                if x.is_finite() {
                    1.0
                } else {
                    -1.0
                }
            }
        }
    }
}

impl Binary {
    #[inline(always)]
    pub(super) fn evaluate(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Pow => x.powf(y),
            Self::Min => if_at_least(y, x, x, y),
            Self::Max => if_at_least(x, y, x, y),
            Self::AtLeast => if_at_least(x, y, 1.0, -1.0),
            Self::Both => {
                if x < 0.0 || y < 0.0 {
                    -1.0
                } else {
                    x * y
                }
            }
            Self::Gate => {
                if x < 0.0 {
                    0.0
                } else {
                    x * y
                }
            }
        }
    }
}

/// Unlike `f64::max`, this keeps a NaN, which is the only sign of an inverted cell.
#[inline(always)]
fn if_at_least(x: f64, y: f64, then: f64, otherwise: f64) -> f64 {
    if x >= y {
        then
    } else if x < y {
        otherwise
    } else {
        f64::NAN
    }
}
