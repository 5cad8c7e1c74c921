//! Strands, pools, services, `sync`, groups and the ways to complete an operation.

#[path = "../support/mod.rs"]
mod support;

mod blocking;
mod channels;
mod completions;
mod composing;
mod deaf_waits;
mod exiting;
mod fairness;
mod fixtures;
mod groups;
mod guarded;
#[cfg(unix)]
mod hosting;
#[cfg(target_os = "linux")]
mod pinning;
mod pools;
mod priorities;
mod services;
mod signals;
mod spawn_blocking;
#[cfg(feature = "stackful")]
mod stackful;
mod starting;
mod strands;
#[cfg(feature = "tokio")]
mod tokio_bridge;
#[cfg(feature = "tokio-budget")]
mod tokio_budget;
#[cfg(feature = "tokio")]
mod tokio_nesting;
