//! The calling end.

mod blocking;
mod call;
mod channel;
mod driver;
mod error;
mod items;
mod table;

pub use blocking::{BlockingChannel, BlockingItems};
pub use call::Call;
pub use channel::{Channel, ChannelBuilder};
pub use error::CallError;
pub use items::{Items, NextItem};
