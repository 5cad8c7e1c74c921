//! Users and their roles.

use crate::{Error, limits::MAX_NAME_BYTES};
use serde::{Deserialize, Serialize};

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
    /// Also manages users.
    Admin,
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

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte);
    let valid = (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(allowed);
    if valid { Ok(()) } else { Err(Error::InvalidName) }
}
