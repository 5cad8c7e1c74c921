//! Host names, and connecting when there are several addresses to try.

mod any;
mod eyeballs;
mod lookup;
mod resolver;
mod service;
mod system;
mod target;

pub use any::ConnectAny;
pub use lookup::{ConnectHost, Resolve, Reverse};
pub use resolver::Resolver;
pub use service::{Answer, Family, NameService};
