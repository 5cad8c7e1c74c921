//! Nothing but tests, which are here so that building Otus's own never builds these peers.

/// Compiles and runs the programs in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/model.md")]
#[doc = include_str!("../../../docs/observing.md")]
struct Manual;
