//! The simulated system: what stands behind the calls of `os` when a simulated thread makes them.
//!
//! One [`World`] holds all hosts under one lock. Nothing in it happens by itself: a call changes the
//! state and schedules events, and the simulation's loop takes the events in the order of their
//! times. Every choice comes from one generator, and nothing depends on an address in memory, a
//! hash's order or the platform, so a seed always gives the same run.
//!
//! | Module | Its job |
//! |---|---|
//! | `world`, `process` | Hosts, their lives, and the queue of events. |
//! | `threads` | Which thread runs next. |
//! | `poller` | What a context is told of its sockets and calls. |
//! | `socket`, `network` | The calls on any socket; addresses, ports and links. |
//! | `tcp`, `udp` | The two protocols. |
//! | `file`, `disk`, `contents` | The calls on files; directories; bytes, and what a crash leaves. |
//! | `history` | The fingerprint, and the record of what happened. |

mod contents;
mod disk;
mod file;
mod history;
mod network;
mod poller;
mod process;
mod random;
mod settings;
mod socket;
mod table;
mod tcp;
mod threads;
mod udp;
mod world;

pub(crate) use file::File;
pub(crate) use history::Record;
pub(in crate::driver) use poller::{News, Poller};
pub(crate) use process::Process;
pub(crate) use settings::Settings;
pub(crate) use socket::Socket;
pub(crate) use threads::Next;
pub(crate) use world::{Failure, World};
