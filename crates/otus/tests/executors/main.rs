//! Strands, pools, services, `sync`, groups and the ways to complete an operation.

#[path = "../support/mod.rs"]
mod support;

mod channels;
mod fixtures;
mod guarded;
mod pools;
mod services;
mod signals;
mod strands;
