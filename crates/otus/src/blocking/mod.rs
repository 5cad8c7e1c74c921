//! Synchronous calls.
