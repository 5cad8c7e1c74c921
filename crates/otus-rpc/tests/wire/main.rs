//! Frames, CDR bodies and error replies, with no I/O.

mod ace;
mod cdr;
mod error_replies;
mod frames;
mod hostile_bodies;
mod manual;
mod properties;
mod support;
mod value;
