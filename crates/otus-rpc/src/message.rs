//! What a declaration says of each call.

use crate::frame::PING;
use std::fmt;

/// One of a service's calls, and the `R` that it was declared to require.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<R = ()> {
    id: u16,
    name: &'static str,
    requirement: R,
}

impl<R> Message<R> {
    /// Its number on the wire.
    pub const fn id(&self) -> u16 {
        self.id
    }

    /// The name of its method.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// What follows `requires` in its declaration.
    pub const fn requirement(&self) -> &R {
        &self.requirement
    }
}

impl<R> fmt::Display for Message<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Describes a call.
pub const fn message<R>(id: u16, name: &'static str, requirement: R) -> Message<R> {
    Message { id, name, requirement }
}

/// Whether `id` is not the ping's, and is just once in `ids`.
pub const fn is_unique(id: u16, mut ids: &[u16]) -> bool {
    let mut uses = 0;
    while let [first, rest @ ..] = ids {
        uses += (*first == id) as usize;
        ids = rest;
    }
    id != PING && uses == 1
}
