//! The calling end.

mod blocking;
mod call;
mod channel;
mod driver;
mod error;
mod table;

pub use blocking::BlockingChannel;
pub use call::Call;
pub use channel::{Channel, ChannelBuilder};
pub use error::CallError;
