//! The simulated machines: their threads, network and disks. It knows nothing of contexts.
//!
//! One [`World`](world::World) holds all hosts under one lock. Nothing in it happens by itself: a call
//! changes the state and schedules events, and the simulation's loop takes the events in the order of
//! their times. Every choice comes from one generator, and nothing depends on an address in memory, a
//! hash's order or the platform, so a seed always gives the same run.
//!
//! Each module imports only from those that are declared before it.

// Tools.
pub(crate) mod codes;
pub(crate) mod random;
pub(crate) mod table;

// What a test has asked for, what has happened, and what is yet to happen.
pub(crate) mod events;
pub(crate) mod history;
pub(crate) mod settings;

// A file's bytes, and the directories.
pub(crate) mod contents;
pub(crate) mod disk;

// Which thread runs next.
pub(crate) mod threads;

// What wakes a context, and one end of a TCP connection.
pub(crate) mod connection;
pub(crate) mod pollers;

// A socket of any kind, and then all of the above in one place.
pub(crate) mod socket;
pub(crate) mod state;

// Addresses and links, and the two protocols.
pub(crate) mod network;
pub(crate) mod tcp;
pub(crate) mod udp;

// The state under its lock.
pub(crate) mod world;

// One life of a host's program.
pub(crate) mod process;
