//! Formulas on constants, through the public interface.

mod scalar;
mod tensor;
