//! Adapters for other crates.
