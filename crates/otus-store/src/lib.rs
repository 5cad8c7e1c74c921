//! A data server built on Otus: durable records, users with roles, and a read-only mirror.

mod error;
pub mod limits;
mod record;
#[doc(hidden)]
pub mod storage;
mod user;

pub use error::Error;
pub use record::{Edit, Entry, ListRequest, Page, escape_key};
pub use user::{Role, User};
