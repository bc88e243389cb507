//! Tests of `petsc`.
