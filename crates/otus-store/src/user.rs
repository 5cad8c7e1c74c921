//! Users and their roles.

use serde::{Deserialize, Serialize};
use std::fmt;

/// What a user may do. Each role includes the lesser ones, so `role >= Role::Writer` asks whether
/// it may write.
// Variants are stored by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Role {
    /// Gets and lists records.
    Reader,
    /// Also puts and deletes them.
    Writer,
    /// Also manages users, and may run a mirror.
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reader => "reader",
            Self::Writer => "writer",
            Self::Admin => "admin",
        })
    }
}

/// One line of the list of users.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct User {
    /// The name that the user logs in with.
    pub name: String,
    /// What the user may do.
    pub role: Role,
}
