//! Framed, checksummed calls with CDR bodies.
//!
//! [`service!`] declares the calls, a [`Server`] answers them on the connections of an
//! [`Acceptor`](otus::server::Acceptor), and typed clients make them on a [`Channel`].
//! `wire-format.md`, beside the README, specifies the bytes.
//!
//! ```
//! use otus::{Executor, IoContext, net::TcpListener, server::Acceptor};
//! use otus_rpc::Session;
//!
//! otus_rpc::service! {
//!     trait Greeter {
//!         type Error = String;
//!         1 => fn greet(name: &str) -> String;
//!     }
//!     struct GreeterClient;
//!     struct BlockingGreeterClient;
//! }
//!
//! struct Polite;
//!
//! impl Greeter for Polite {
//!     type State = ();
//!
//!     fn greet(&self, _: &Session<()>, name: &str) -> Result<String, String> {
//!         Ok(format!("Hello, {name}"))
//!     }
//! }
//!
//! let ctx = IoContext::new()?;
//! let listener = TcpListener::bind(&ctx, ([127, 0, 0, 1], 0).into())?;
//! let address = listener.local_addr()?;
//! let server = Polite.into_server(&ctx);
//! let acceptor = Acceptor::new(listener);
//! ctx.spawn(acceptor.serve(move |stream, connection| server.serve(stream, connection, ())));
//!
//! let client = ctx.block_on(GreeterClient::connect(&ctx, address))??;
//! assert_eq!(ctx.block_on(client.greet("owl"))?.unwrap(), "Hello, owl");
//! # std::io::Result::Ok(())
//! ```

mod cdr;
mod client;
mod error_reply;
mod fault;
mod frame;
mod link;
mod message;
mod server;
mod service;

pub use client::{BlockingChannel, BlockingItems, Call, CallError, Channel, ChannelBuilder};
pub use client::{Items, NextItem};
pub use fault::{Fault, FaultCode};
pub use message::Message;
pub use server::{ItemSender, Server, Session};

/// What the code that [`service!`] writes calls. It may change in any release.
#[doc(hidden)]
pub mod __service {
    pub use crate::message::{is_unique, message};
    pub use crate::server::{Answer, Deferred, Detached, Reply, Request, server};
    pub use otus::Handle;
}

/// The codec, for this repository's tests and fuzz targets. It may change in any release.
#[doc(hidden)]
pub mod __wire {
    pub use crate::cdr::{
        ByteOrder, CdrError, CdrErrorKind, MAX_DEPTH, SPARE_ELEMENTS, decode_body, encode_body,
    };
    pub use crate::error_reply::{
        ErrorReply, decode_error_reply, encode_fault, encode_service_error,
    };
    pub use crate::frame::{
        Control, DEFAULT_BODY_LIMIT, Decoder, EncodeError, Frame, FrameError, HEADER_LEN, Header,
        Kind, PING, STREAM_WINDOW, encode_frame, encode_raw_frame,
    };
}
