//! Each test runs against the service on tokio, and then on each back end of Otus.

#[path = "../../../otus/tests/ecosystem/authority.rs"]
mod authority;
#[path = "../../../otus/tests/support/mod.rs"]
mod support;

#[cfg(unix)]
mod database;
mod grpc;
mod running;
mod source;
mod web;
