//! The public interface, as a program outside the crate meets it.

#[path = "../support/mod.rs"]
mod support;

#[cfg(unix)]
mod handing_back;
mod own_streams;
mod signatures;
