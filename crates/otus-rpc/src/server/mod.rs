//! The serving end.

mod answer;
mod connection;
mod request;
mod session;
mod settings;
mod workers;

pub use answer::Answer;
pub use request::{Deferred, Detached, Reply, Request};
pub use session::Session;
pub use settings::{Server, server};
