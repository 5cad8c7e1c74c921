//! What the server knows about the other end of a connection.

use super::sender::Progress;
use crate::Error;
use crate::storage::Login;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

pub(super) type Session = otus_rpc::Session<Arc<Caller>>;

pub(super) struct Caller {
    pub(super) address: SocketAddr,
    /// A connection logs in once, so every call reads this without a lock.
    pub(super) login: OnceLock<Login>,
    /// Set if the caller turns out to be a mirror.
    pub(super) progress: OnceLock<Arc<Progress>>,
}

impl Caller {
    pub(super) fn new(address: SocketAddr) -> Self {
        Self { address, login: OnceLock::new(), progress: OnceLock::new() }
    }

    pub(super) fn login(&self) -> Result<&Login, Error> {
        self.login.get().ok_or(Error::NotLoggedIn)
    }
}
