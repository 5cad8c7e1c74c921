//! What is allocated, and when it is freed.

#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code, reason = "this suite uses only some")]
#[path = "../core/tools.rs"]
mod tools;

mod allocator;
mod amounts;
#[cfg(feature = "_tls")]
#[path = "../ecosystem/authority.rs"]
mod authority;
mod bursts;
mod lending;
#[cfg(feature = "_tls")]
mod tls;
