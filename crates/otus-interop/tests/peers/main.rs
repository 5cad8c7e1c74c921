//! Otus against real peers on loopback. Tests that need an outside program are ignored by default.

#[path = "../../../otus/tests/ecosystem/authority.rs"]
mod authority;
#[path = "../../../otus/tests/support/mod.rs"]
mod support;

mod compiler;
mod grpc;
mod http3;
mod libraries;
mod programs;
mod tokio_sync;
