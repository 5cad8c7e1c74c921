//! Runs whole programs on simulated hosts, with their network, disks and clock, from a seed.
//!
//! Inside a host, a program uses Otus's ordinary types, and the same queues and scheduler run it.
//! Only the system beneath them is simulated. The seed decides every delay, every fault and the order
//! of all threads, so a run that fails can be repeated exactly. Time jumps to the next event, so an
//! hour's timeout costs nothing.
//!
//! ```
//! use otus::net::{TcpListener, TcpStream};
//! use otus::sim::Sim;
//!
//! let mut sim = Sim::new(7);
//! sim.host("server", |io| async move {
//!     let listener = TcpListener::bind(&io, ([0, 0, 0, 0], 80).into())?;
//!     loop {
//!         let (stream, _) = listener.accept().await?;
//!         stream.write_all("hoot").await?;
//!     }
//! });
//! sim.client("client", |io| async move {
//!     let stream = TcpStream::connect_host(&io, "server:80").await?;
//!     let (_, greeting) = stream.read_exact(Vec::new(), 4).await?;
//!     assert_eq!(greeting, b"hoot");
//!     Ok(())
//! });
//! sim.run()?;
//! # std::io::Result::Ok(())
//! ```
//!
//! What is real by nature, such as a socket from `std` or a child process, fails with
//! [`Unsupported`](std::io::ErrorKind::Unsupported). `std`'s own I/O, threads, clocks and hash order
//! are not simulated, and a program whose course depends on them does not replay.

mod builder;
pub(crate) mod current;
mod failure;
mod faults;
mod host;
pub(crate) mod kernel;
mod refusals;
mod runtime;
mod seeds;
#[allow(clippy::module_inception, reason = "it holds the type of that name")]
mod sim;
mod stacks;
mod timeline;

pub use builder::Builder;
pub use sim::Sim;
