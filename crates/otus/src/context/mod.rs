//! The contexts: who owns a loop, and how threads enter it.

mod blocking;
#[cfg(feature = "tokio")]
mod bridge;
mod builder;
mod counters;
mod dump;
mod entry;
mod local;
mod owner;
mod pool;
mod run;
mod services;
mod set;
mod shared;
mod slow;
mod system;
mod workers;

pub use builder::Builder;
pub use counters::Counters;
pub use dump::Dump;
pub use local::LocalContext;
pub use pool::ThreadPool;
pub use run::run;
pub use services::Service;
pub use set::ContextSet;
pub use shared::IoContext;
pub use slow::SlowHandler;
pub use system::{set_system, system};
