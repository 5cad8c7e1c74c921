//! ACE's style: one object for each connection, whose hooks get the completions.

mod completion;
mod driver;
mod link;
mod traits;

pub use completion::Completion;
pub(super) use driver::drive;
pub use link::{Link, TimerId};
pub use traits::ServiceHandler;
