//! The contexts: who owns a loop, and how threads enter it.

mod builder;
mod local;
mod owner;
mod shared;

pub use builder::Builder;
pub use local::LocalContext;
pub use shared::IoContext;
