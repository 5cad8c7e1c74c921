//! Hashing passwords, at a pace that makes guessing slow and leaves room for everybody else.
//!
//! Delaying the answer to a failure would not slow a guesser, who would open more connections, or
//! hang up. So an attempt takes a turn in each of these queues, and a failure keeps the first three.
//!
//! | Queue for each | So that |
//! |---|---|
//! | Connection | One connection has one hash under way |
//! | Address, name and password | Many clients with one old password hold up a newcomer only once, and many with the right one share a hash |
//! | Address and name | Guesses are slow |
//! | Address | One machine cannot keep others from the workers |

use super::caller::Session;
use super::turns::Turns;
use crate::limits::MAX_NAME_BYTES;
use crate::storage::{Login, PasswordHash, Storage};
use crate::{Error, escape_key};
use otus::FutureExt;
use otus::scope::Timed;
use otus::sync::Semaphore;
use otus::{Executor, time};
use std::io;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const FAILURE_PAUSE: Duration = Duration::from_millis(500);

/// How long an attempt waits behind others at its name, and then for a worker. Together they are
/// less than a client waits, so that it learns the cause.
const TURN_PATIENCE: Duration = Duration::from_secs(10);
const WORKER_PATIENCE: Duration = Duration::from_secs(15);

pub(super) struct Logins {
    storage: Arc<Storage>,
    by_password: Turns<(IpAddr, String, String), Mutex<Option<Login>>>,
    by_name: Turns<(IpAddr, String)>,
    by_address: Turns<IpAddr>,
    workers: Semaphore,
    failures: AtomicU64,
}

impl Logins {
    /// Hashes will keep at most `workers` workers busy.
    pub(super) fn new(storage: Arc<Storage>, workers: usize) -> Arc<Self> {
        Arc::new(Self {
            storage,
            by_password: Turns::new(1),
            by_name: Turns::new(1),
            by_address: Turns::new(workers),
            workers: Semaphore::new(workers),
            failures: AtomicU64::new(0),
        })
    }

    pub(super) fn failures(&self) -> u64 {
        self.failures.load(Relaxed)
    }

    /// Logs the connection in, or closes it if the password is wrong.
    pub(super) async fn log_in(
        self: &Arc<Self>,
        session: &Session,
        name: &str,
        password: &str,
    ) -> Result<(), Error> {
        let address = session.address.ip();
        let deadline = time::now(&session.handle()) + TURN_PATIENCE;
        let patience = || deadline.saturating_duration_since(time::now(&session.handle()));
        let own_turn = unless_busy(session.hashing.acquire(), patience()).await?;
        if session.login.get().is_some() {
            return Err(Error::AlreadyLoggedIn);
        }
        check_open(session)?;
        let password_turn = self.by_password.wait((address, name.into(), password.into()));
        let password_turn = unless_busy(password_turn, patience()).await?;
        let proven = password_turn.shared().lock().unwrap().clone();
        if let Some(login) = proven.filter(|login| self.storage.role(login).is_ok()) {
            return session.login.set(login).map_err(|_| Error::AlreadyLoggedIn);
        }
        let name_turn = self.by_name.wait((address, name.into()));
        let name_turn = unless_busy(name_turn, patience()).await?;
        let worker = unless_busy(self.worker(session), WORKER_PATIENCE).await?;
        check_open(session)?;

        // A task of its own, since this future is dropped if the client cancels or hangs up.
        let (this, caller) = (self.clone(), session.clone());
        let (name, password) = (name.to_owned(), password.to_owned());
        let attempt = session.handle().spawn(async move {
            let _turns = (own_turn, name_turn);
            let login = this.attempt(&caller, name, password, worker).await?;
            *password_turn.shared().lock().unwrap() = Some(login.clone());
            caller.login.set(login).map_err(|_| Error::AlreadyLoggedIn)
        });
        attempt.await.map_err(Error::internal)?
    }

    async fn attempt(
        &self,
        session: &Session,
        name: String,
        password: String,
        worker: impl Send,
    ) -> Result<Login, Error> {
        let (storage, user) = (self.storage.clone(), name.clone());
        let verdict = session.on_worker(move || storage.log_in(&user, &password)).await;
        drop(worker);
        let verdict = verdict.map_err(Error::internal)?;
        if let Err(Error::LoginFailed) = verdict {
            self.failures.fetch_add(1, Relaxed);
            let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
            tracing::warn!(peer = %session.address, "failed login as \"{}\"", escape_key(name));
            session.close();
            time::sleep(&session.handle(), FAILURE_PAUSE).await.map_err(Error::internal)?;
        }
        verdict
    }

    /// Hashes a new password.
    pub(super) async fn hash(
        &self,
        session: &Session,
        password: &str,
    ) -> Result<PasswordHash, Error> {
        let own_turn = session.hashing.acquire().await.map_err(Error::internal)?;
        let worker = self.worker(session).await.map_err(Error::internal)?;
        let (storage, password) = (self.storage.clone(), password.to_owned());
        let hashing = session.on_worker(move || {
            let _turns = (own_turn, worker);
            storage.hash(&password)
        });
        hashing.await.map_err(Error::internal)?
    }

    /// Waits for the right to keep a worker busy, which lasts until the result is dropped.
    async fn worker(&self, session: &Session) -> io::Result<impl Send + use<>> {
        let address_turn = self.by_address.wait(session.address.ip()).await?;
        Ok((address_turn, self.workers.acquire().await?))
    }
}

/// No hash is spent on a connection that has failed once, or whose client has left.
fn check_open(session: &Session) -> Result<(), Error> {
    if session.is_closing() { Err(Error::Closing) } else { Ok(()) }
}

async fn unless_busy<T>(
    turn: impl Future<Output = io::Result<T>>,
    patience: Duration,
) -> Result<T, Error> {
    match turn.within(patience).await.map_err(Error::internal)? {
        Timed::Done(turn) => Ok(turn),
        Timed::Expired(_) => Err(Error::TooManyLogins),
    }
}
