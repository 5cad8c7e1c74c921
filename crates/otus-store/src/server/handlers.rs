//! One method for each call that `protocol` declares.

use super::caller::{Caller, Session};
use super::{committer::Committer, logins::Logins, receiver::Receiver, sender::Sender};
use crate::protocol::{BODY_BYTES, Store};
use crate::storage::{PasswordHash, Position, Storage, Update, Write};
use crate::{Edit, Error, Info, ListRequest, Page, Role, User};
use bytes::Bytes;
use futures_util::future::{Either, select};
use otus::server::Control;
use otus_rpc::Message;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub(super) struct Handlers {
    pub(super) storage: Arc<Storage>,
    pub(super) logins: Arc<Logins>,
    pub(super) committer: Committer,
    pub(super) sender: Sender,
    pub(super) receiver: Option<Arc<Receiver>>,
    pub(super) control: Control<SocketAddr>,
    pub(super) started: Instant,
    pub(super) gets: AtomicU64,
}

impl Store for Handlers {
    type State = Arc<Caller>;

    fn authorize(&self, session: &Session, call: &Message<Option<Role>>) -> Result<(), Error> {
        call.requirement().map_or(Ok(()), |needed| self.require(session, needed))
    }

    async fn log_in(&self, session: &Session, name: &str, password: &str) -> Result<Role, Error> {
        let login = self.logins.check(session, name, password).await?;
        let role = self.storage.role(&login)?;
        session.login.set(login).map_err(|_| Error::AlreadyLoggedIn)?;
        session.set_body_limit(BODY_BYTES);
        Ok(role)
    }

    fn info(&self, session: &Session) -> Result<Info, Error> {
        let status = self.storage.status()?;
        let context = session.handle().counters();
        let counters = [
            ("gets", self.gets.load(Relaxed)),
            ("writes", self.committer.writes()),
            ("commits", self.committer.commits()),
            ("failed_logins", self.logins.failures()),
            ("full_copies", self.receiver.as_deref().map_or(0, Receiver::full_copies)),
            ("log_bytes", status.log_bytes),
            ("io_jobs", context.jobs),
            ("io_operations_in_flight", context.operations_in_flight),
            ("io_submissions", context.submissions),
            ("io_system_calls", context.system_calls),
            ("io_steals", context.steals),
            ("io_pool_bytes", context.pool_bytes),
        ];
        Ok(Info {
            version: env!("CARGO_PKG_VERSION").into(),
            uptime: self.started.elapsed(),
            backend: session.handle().backend().to_string(),
            store: status.id.map(|id| id.to_string()).unwrap_or_default(),
            clients: self.control.connection_count() as u64,
            records: status.records,
            users: status.users,
            sequence: status.sequence,
            counters: counters.map(|(name, count)| (name.into(), count)).into(),
            mirrors: self.sender.lags(status.sequence),
            primary: self.receiver.as_deref().map(Receiver::link),
        })
    }

    // A get waits for no commit and normally comes from the cache, in less time than a trip to a
    // worker would take.
    fn get(&self, _: &Session, key: &str) -> Result<Bytes, Error> {
        self.gets.fetch_add(1, Relaxed);
        self.storage.get(key).map(Bytes::from)
    }

    fn list(&self, _: &Session, request: ListRequest) -> Result<Page, Error> {
        self.storage.list(&request)
    }

    async fn put(&self, _: &Session, key: &str, value: &[u8]) -> Result<(), Error> {
        self.committer.write(Write::Put { key: key.into(), value: value.into() }).await
    }

    async fn delete(&self, _: &Session, key: &str) -> Result<(), Error> {
        self.committer.write(Write::Delete { key: key.into() }).await
    }

    async fn batch(&self, _: &Session, edits: Vec<Edit>) -> Result<(), Error> {
        self.committer.write(Write::Batch(edits)).await
    }

    fn size(&self, _: &Session, key: &str) -> Result<u64, Error> {
        Ok(self.storage.get(key)?.len() as u64)
    }

    fn users(&self, _: &Session) -> Result<Vec<User>, Error> {
        self.storage.users()
    }

    async fn add_user(
        &self,
        session: &Session,
        name: &str,
        role: Role,
        password: &str,
    ) -> Result<(), Error> {
        let hash = hash(session, password).await?;
        self.committer.write(Write::AddUser { name: name.into(), role, hash }).await
    }

    async fn remove_user(&self, _: &Session, name: &str) -> Result<(), Error> {
        self.committer.write(Write::RemoveUser { name: name.into() }).await
    }

    async fn set_role(&self, _: &Session, name: &str, role: Role) -> Result<(), Error> {
        self.committer.write(Write::SetRole { name: name.into(), role }).await
    }

    async fn set_password(
        &self,
        session: &Session,
        name: &str,
        password: &str,
    ) -> Result<(), Error> {
        let hash = hash(session, password).await?;
        // The caller may have been locked out while the hash waited for a worker.
        self.storage.role(session.login()?)?;
        self.committer.write(Write::SetPassword { name: name.into(), hash }).await
    }

    async fn change_password(&self, session: &Session, password: &str) -> Result<(), Error> {
        self.set_password(session, session.login()?.name(), password).await
    }

    async fn pull(&self, session: &Session, position: Position) -> Result<Update, Error> {
        let progress = session.progress.get_or_init(|| self.sender.enrol(session.address));
        let update = self.sender.next_update(progress, position);
        let Either::Left((update, _)) = select(update, pin!(session.closing())).await else {
            return Err(Error::Closing);
        };
        // The write that ended the wait may be the one that locks this mirror out.
        self.require(session, Role::Admin)?;
        update.map_err(Error::internal)?
    }
}

impl Handlers {
    fn require(&self, session: &Session, needed: Role) -> Result<(), Error> {
        let held = self.storage.role(session.login()?)?;
        if held >= needed { Ok(()) } else { Err(Error::Forbidden { needed, held }) }
    }
}

async fn hash(session: &Session, password: &str) -> Result<PasswordHash, Error> {
    let password = password.to_owned();
    session.on_worker(move || PasswordHash::new(&password)).await.map_err(Error::internal)?
}
