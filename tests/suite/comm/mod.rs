//! Tests of `comm`.
