//! A data server built on Otus: durable records, users with roles, mirrors and backups.
//!
//! This crate holds the [`Server`], its [`Client`] and [`BlockingClient`], a C interface and the
//! `otus-store` program. The crate's `README.md` is the manual.
//!
//! ```
//! use otus_store::{BlockingClient, Endpoint, Server};
//!
//! # let folder = tempfile::tempdir()?;
//! let builder = Server::builder(folder.path()).listen(([127, 0, 0, 1], 0).into());
//! let server = builder.start(|| Ok("first password".into()))?;
//!
//! let endpoint = Endpoint::new(server.local_addr().to_string(), "admin", "first password");
//! let client = BlockingClient::open(&endpoint)?;
//! client.put("plant/boiler/temperature", b"81.5")?;
//! assert_eq!(client.get("plant/boiler/temperature")?, "81.5");
//! # std::io::Result::Ok(())
//! ```

// Each module imports only from those above it.
pub mod limits;

mod user;

mod error;

mod record;

mod range;

mod info;

mod maintenance;

mod storage;

mod protocol;

mod client;

#[allow(unsafe_code)]
mod ffi;

mod server;

#[cfg(test)]
mod simulation;

pub use client::Endpoint;
pub use error::Error;
pub use info::{Info, MirrorLag, PrimaryLink};
pub use maintenance::{BackupPart, Compaction};
pub use otus_rpc::{BlockingItems, CallError, Items};
pub use protocol::{BlockingClient, Client, DEFAULT_ADDRESS};
pub use range::{DeletedPage, KeyRange, Record, ScanPage, ScanRequest};
pub use record::{Edit, Entry, ListRequest, Page, WatchEvent, WatchPosition};
pub use server::{Server, ServerBuilder};
pub use storage::{force_promote, promote, reset_password, restore, verify, verify_accepting_loss};
pub use user::{Role, User};

// For the program alone. They may change in any release.
#[doc(hidden)]
pub use {record::escape_key, storage::generate_password, storage::store_of_backup};
