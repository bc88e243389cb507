//! Formulas on constants, through the public interface.

mod condition;
mod scalar;
mod tensor;
