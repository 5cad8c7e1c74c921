//! What the server knows about the other end of a connection.

use super::order::WriteOrder;
use super::sender::Progress;
use crate::storage::{Login, Storage};
use crate::{Error, Role};
use otus::sync::{Permit, Semaphore};
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

pub(super) type Session = otus_rpc::Session<Arc<Caller>>;

pub(super) struct Caller {
    pub(super) address: SocketAddr,
    /// A connection logs in once, so every call reads this without a lock.
    pub(super) login: OnceLock<Login>,
    /// Set if the caller turns out to be a mirror.
    pub(super) progress: OnceLock<Arc<Progress>>,
    pub(super) order: WriteOrder,
    /// The connection has one password hashed at a time.
    pub(super) hashing: Semaphore,
    /// It has one large reply made at a time, too.
    reading: Semaphore,
}

impl Caller {
    pub(super) fn new(address: SocketAddr) -> Self {
        Self {
            address,
            login: OnceLock::new(),
            progress: OnceLock::new(),
            order: WriteOrder::default(),
            hashing: Semaphore::new(1),
            reading: Semaphore::new(1),
        }
    }

    pub(super) fn login(&self) -> Result<&Login, Error> {
        self.login.get().ok_or(Error::NotLoggedIn)
    }
}

/// Fails unless the caller has the role `needed`, or a greater one, at this moment.
pub(super) fn require(storage: &Storage, session: &Session, needed: Role) -> Result<(), Error> {
    let held = storage.role(session.login()?)?;
    if held >= needed { Ok(()) } else { Err(Error::Forbidden { needed, held }) }
}

/// Waits until the caller may have a large reply made, which it may until the result is dropped.
/// Made one at a time, and only while the last ones are being read, they cannot pile up.
pub(super) async fn turn_to_read(session: &Session) -> Result<Permit, Error> {
    let turn = session.reading.acquire().await.map_err(Error::internal)?;
    session.writable().await;
    Ok(turn)
}

/// Makes a large reply on a worker, in its turn.
pub(super) async fn read_for<T: Send + 'static>(
    session: &Session,
    read: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let _turn = turn_to_read(session).await?;
    session.on_worker(read).await.map_err(Error::internal)?
}
