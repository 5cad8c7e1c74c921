//! The serving end.

mod answer;
mod connection;
mod item_sender;
mod outbox;
mod request;
mod running;
mod session;
mod settings;
mod stall;
mod waiting;
mod workers;

pub use answer::Answer;
pub use item_sender::ItemSender;
pub use request::{Deferred, Detached, Reply, Request};
pub use session::Session;
pub use settings::{Server, server};
