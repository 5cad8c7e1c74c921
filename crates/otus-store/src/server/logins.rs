//! Checking passwords, at a pace that makes guessing slow.
//!
//! Delaying the answer to a failure would not do that: a guesser would open more connections, or
//! hang up. So the attempts at one name from one address take turns, and a failure keeps its turn.

use super::caller::Session;
use crate::storage::{Login, Storage};
use crate::{Error, escape_key};
use otus::sync::Semaphore;
use otus::{Executor, time};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const FAILURE_PAUSE: Duration = Duration::from_millis(500);

/// Addresses and names share this many queues, so that strangers cannot make the table grow.
const QUEUES: usize = 256;

pub(super) struct Logins {
    storage: Arc<Storage>,
    turns: [Semaphore; QUEUES],
    hasher: RandomState,
    workers: Semaphore,
    failures: AtomicU64,
}

impl Logins {
    /// Logins will keep at most `workers` workers busy.
    pub(super) fn new(storage: Arc<Storage>, workers: usize) -> Arc<Self> {
        Arc::new(Self {
            storage,
            turns: std::array::from_fn(|_| Semaphore::new(1)),
            hasher: RandomState::new(),
            workers: Semaphore::new(workers),
            failures: AtomicU64::new(0),
        })
    }

    pub(super) fn failures(&self) -> u64 {
        self.failures.load(Relaxed)
    }

    /// Closes the connection if the password is wrong.
    pub(super) async fn check(
        self: &Arc<Self>,
        session: &Session,
        name: &str,
        password: &str,
    ) -> Result<Login, Error> {
        let queue = self.hasher.hash_one((session.address.ip(), name)) as usize % QUEUES;
        let turn = self.turns[queue].acquire().await.map_err(Error::internal)?;
        if session.is_closing() {
            return Err(Error::Closing);
        }
        // A task of its own, since this future is dropped if the connection breaks.
        let attempt = self.clone().attempt(session.clone(), name.into(), password.into());
        let attempt = session.handle().spawn(async move {
            let _turn = turn;
            attempt.await
        });
        attempt.await.map_err(Error::internal)?
    }

    async fn attempt(
        self: Arc<Self>,
        session: Session,
        name: String,
        password: String,
    ) -> Result<Login, Error> {
        let worker = self.workers.acquire().await.map_err(Error::internal)?;
        let (storage, user) = (self.storage.clone(), name.clone());
        let verdict = session.on_worker(move || storage.log_in(&user, &password)).await;
        drop(worker);
        let verdict = verdict.map_err(Error::internal)?;
        if let Err(Error::LoginFailed) = verdict {
            self.failures.fetch_add(1, Relaxed);
            let name = &name[..name.floor_char_boundary(crate::limits::MAX_NAME_BYTES)];
            tracing::warn!(peer = %session.address, "failed login as \"{}\"", escape_key(name));
            session.close();
            time::sleep(&session.handle(), FAILURE_PAUSE).await.map_err(Error::internal)?;
        }
        verdict
    }
}
