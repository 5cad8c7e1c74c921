//! Strands, pools, services, `sync`, groups and the ways to complete an operation.

#[path = "../support/mod.rs"]
mod support;

mod blocking;
mod channels;
mod completions;
mod fixtures;
mod groups;
mod guarded;
#[cfg(unix)]
mod hosting;
mod pools;
mod services;
mod signals;
#[cfg(feature = "stackful")]
mod stackful;
mod strands;
