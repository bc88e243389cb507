//! Tests that need the internal interface.
