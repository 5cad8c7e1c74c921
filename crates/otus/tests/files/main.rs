//! Files, on every back end.

mod appending;
#[cfg(target_os = "linux")]
mod bystanders;
mod cancelling;
#[cfg(unix)]
mod differential;
#[cfg(target_os = "linux")]
mod direct;
mod following;
mod lifetimes;
mod locks;
mod losses;
mod opening;
mod paths;
#[cfg(unix)]
mod pipes;
mod positioned;
mod queueing;
mod scratch;
mod sending;
mod streamed;
#[path = "../support/mod.rs"]
mod support;
mod turns;
mod whole;
