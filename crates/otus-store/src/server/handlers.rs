//! One method for each call that `protocol` declares.

use super::caller::{Caller, Session, read_for, require, turn_to_read};
use super::{committer::Committer, logins::Logins, receiver::Receiver, sender::Sender};
use super::{roster::Roster, watches::Watch};
use crate::protocol::{BODY_BYTES, MIRROR_CALLS, Store};
use crate::storage::{KnownMirror, MirrorSecret, Position, Runs, Storage, Update, Write};
use crate::{BackupPart, Compaction, Edit, Error, Info, ListRequest, Page, Role, User, WatchEvent};
use crate::{DeletedPage, KeyRange, ScanPage, ScanRequest, WatchPosition};
use bytes::Bytes;
use otus::group::{Winner, race};
use otus::server::Control;
use otus::time;
use otus_rpc::{ItemSender, Message};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long a backup waits for its reader. The data file grows while it does.
const BACKUP_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Handlers {
    pub(super) storage: Arc<Storage>,
    pub(super) logins: Arc<Logins>,
    pub(super) committer: Arc<Committer>,
    pub(super) roster: Arc<Roster>,
    pub(super) sender: Arc<Sender>,
    pub(super) receiver: Option<Arc<Receiver>>,
    pub(super) control: Control<SocketAddr>,
    pub(super) started: Instant,
    pub(super) gets: AtomicU64,
}

impl Handlers {
    /// A handler must call this before its first wait, or else take its place in line by itself.
    async fn write(&self, session: &Session, write: Write) -> Result<(), Error> {
        self.committer.write(session.order.take_place(), write).await
    }

    fn watch_of<'a>(&'a self, session: &'a Session, prefix: &str) -> Watch<'a> {
        let (storage, watchers) = (&self.storage, &self.committer.watchers);
        Watch { storage, watchers, session, prefix: prefix.into() }
    }
}

impl Store for Handlers {
    type State = Arc<Caller>;

    fn authorize(&self, session: &Session, call: &Message<Option<Role>>) -> Result<(), Error> {
        let Some(needed) = *call.requirement() else { return Ok(()) };
        if session.login()?.is_of_mirror() && !MIRROR_CALLS.contains(&call.name()) {
            return Err(Error::NotLoggedIn);
        }
        require(&self.storage, session, needed)
    }

    async fn log_in(&self, session: &Session, name: &str, password: &str) -> Result<Role, Error> {
        let outcome = self.logins.log_in(session, name, password).await;
        // An earlier attempt may have succeeded after its caller gave up on it.
        if session.login().is_ok() {
            session.set_body_limit(BODY_BYTES);
        }
        outcome.and_then(|()| self.storage.role(session.login()?))
    }

    fn info(&self, session: &Session) -> Result<Info, Error> {
        let status = self.storage.status();
        let context = session.handle().counters();
        let counters = [
            ("gets", self.gets.load(Relaxed)),
            ("writes", self.committer.writes()),
            ("commits", self.committer.commits()),
            ("failed_logins", self.logins.failures()),
            ("full_copies", self.receiver.as_deref().map_or(0, Receiver::full_copies)),
            ("log_bytes", status.log_bytes),
            ("file_bytes", self.storage.file_bytes()),
            ("disk_full", status.is_disk_full.into()),
            ("storage_failed", status.has_failed.into()),
            ("damaged", status.has_damage.into()),
            ("missing_mirrors", self.roster.missing()),
            ("replaced", self.roster.is_replaced().into()),
            ("io_jobs", context.jobs),
            ("io_operations_in_flight", context.operations_in_flight),
            ("io_submissions", context.submissions),
            ("io_system_calls", context.system_calls),
            ("io_steals", context.steals),
            ("io_pool_bytes", context.pool_bytes),
        ];
        Ok(Info {
            version: env!("CARGO_PKG_VERSION").into(),
            uptime: time::now(&session.handle()) - self.started,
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

    async fn list(&self, session: &Session, request: ListRequest) -> Result<Page, Error> {
        let storage = self.storage.clone();
        read_for(session, move || storage.list(&request)).await
    }

    async fn put(&self, session: &Session, key: &str, value: &[u8]) -> Result<(), Error> {
        self.write(session, Write::Put { key: key.into(), value: value.into() }).await
    }

    async fn delete(&self, session: &Session, key: &str) -> Result<(), Error> {
        self.write(session, Write::Delete { key: key.into() }).await
    }

    async fn batch(&self, session: &Session, edits: Vec<Edit>) -> Result<(), Error> {
        self.write(session, Write::Batch(edits)).await
    }

    fn size(&self, _: &Session, key: &str) -> Result<u64, Error> {
        Ok(self.storage.get(key)?.len() as u64)
    }

    async fn put_if(
        &self,
        session: &Session,
        key: &str,
        expected: Option<&[u8]>,
        value: &[u8],
    ) -> Result<(), Error> {
        let (key, expected, value) = (key.into(), expected.map(Vec::from), value.into());
        self.write(session, Write::PutIf { key, expected, value }).await
    }

    async fn watch(
        &self,
        session: &Session,
        prefix: &str,
        after: Option<u64>,
        events: &mut ItemSender<WatchEvent>,
    ) -> Result<(), Error> {
        self.watch_of(session, prefix).run(after, None, events).await
    }

    async fn resume_watch(
        &self,
        session: &Session,
        prefix: &str,
        after: WatchPosition,
        events: &mut ItemSender<WatchEvent>,
    ) -> Result<(), Error> {
        self.watch_of(session, prefix).run(Some(after.sequence), Some(after.run), events).await
    }

    async fn scan(&self, session: &Session, request: ScanRequest) -> Result<ScanPage, Error> {
        let storage = self.storage.clone();
        read_for(session, move || storage.scan(&request)).await
    }

    // The keys are found on a worker, so the committer gets only an ordinary batch of deletes.
    async fn delete_page(&self, session: &Session, range: KeyRange) -> Result<DeletedPage, Error> {
        let (place, storage) = (session.order.take_place(), self.storage.clone());
        storage.check_primary()?;
        self.committer.flush(&place).await?;
        let (keys, rest) = read_for(session, move || storage.first_keys(&range)).await?;
        let records = keys.len() as u64;
        if records > 0 {
            let edits = keys.into_iter().map(|key| Edit::Delete { key }).collect();
            self.committer.write(place, Write::Batch(edits)).await?;
        } else {
            // The range may be empty through deletes that a mirror has yet to get.
            drop(place);
            self.roster.confirmation(self.storage.position().sequence()).await?;
        }
        Ok(DeletedPage { records, rest })
    }

    async fn users(&self, session: &Session) -> Result<Vec<User>, Error> {
        let storage = self.storage.clone();
        read_for(session, move || storage.users()).await
    }

    async fn add_user(
        &self,
        session: &Session,
        name: &str,
        role: Role,
        password: &str,
    ) -> Result<(), Error> {
        let place = session.order.take_place();
        let hash = self.logins.hash(session, password).await?;
        require(&self.storage, session, Role::Admin)?;
        self.committer.write(place, Write::AddUser { name: name.into(), role, hash }).await
    }

    async fn remove_user(&self, session: &Session, name: &str) -> Result<(), Error> {
        self.write(session, Write::RemoveUser { name: name.into() }).await
    }

    async fn set_role(&self, session: &Session, name: &str, role: Role) -> Result<(), Error> {
        self.write(session, Write::SetRole { name: name.into(), role }).await
    }

    async fn set_password(
        &self,
        session: &Session,
        name: &str,
        password: &str,
    ) -> Result<(), Error> {
        let place = session.order.take_place();
        let hash = self.logins.hash(session, password).await?;
        // The caller may have been locked out while the hash waited for a worker.
        self.storage.role(session.login()?)?;
        self.committer.write(place, Write::SetPassword { name: name.into(), hash }).await
    }

    async fn change_password(&self, session: &Session, password: &str) -> Result<(), Error> {
        self.set_password(session, session.login()?.name(), password).await
    }

    async fn pull(&self, session: &Session, position: Position) -> Result<Update, Error> {
        let _turn = turn_to_read(session).await?;
        let connect = || self.sender.connect(None, session.address.to_string());
        let progress = session.progress.get_or_init(connect);
        let update = self.sender.next_update(progress, position);
        let Winner::First(update) = race((update, session.closing())).await else {
            return Err(Error::Closing);
        };
        // The write that ended the wait may be the one that locks this mirror out.
        require(&self.storage, session, Role::Admin)?;
        update
    }

    async fn runs(&self, session: &Session) -> Result<Runs, Error> {
        let storage = self.storage.clone();
        read_for(session, move || storage.runs()).await
    }

    async fn join(
        &self,
        session: &Session,
        secret: MirrorSecret,
        port: u16,
        is_distant: bool,
    ) -> Result<(), Error> {
        let id = secret.id();
        if let Some(login) = self.storage.log_in_mirror(id) {
            // A connection that has logged in with a password stays so.
            _ = session.login.set(login);
        }
        require(&self.storage, session, Role::Admin)?;
        let login = session.login()?;
        // A mirror's secret must not vouch for another, which would outlive its being forgotten.
        if login.is_of_mirror() && !login.is_of(id) {
            return Err(Error::NotLoggedIn);
        }
        let address = SocketAddr::new(session.address.ip().to_canonical(), port).to_string();
        let user = login.name().into();
        let known = KnownMirror { address: address.clone(), user, is_distant, is_expected: false };
        self.sender.join(id, known).await?;
        session.progress.get_or_init(|| self.sender.connect(Some(id), address));
        Ok(())
    }

    async fn replace(&self, _: &Session, secret: MirrorSecret) -> Result<(), Error> {
        self.sender.step_down(secret.id()).await
    }

    async fn forget_mirror(&self, _: &Session, address: &str) -> Result<(), Error> {
        self.sender.forget(address.into()).await
    }

    async fn backup(
        &self,
        session: &Session,
        parts: &mut ItemSender<BackupPart>,
    ) -> Result<(), Error> {
        let mut backup = self.storage.start_backup()?;
        loop {
            let part;
            (part, backup) = read_for(session, move || Ok((backup.next_part()?, backup))).await?;
            let Some(part) = part else { return Ok(()) };
            require(&self.storage, session, Role::Admin)?;
            time::timeout(&session.handle(), BACKUP_PATIENCE, parts.send(part)).await.map_err(
                |_| Error::Interrupted(format!("the backup was not read for {BACKUP_PATIENCE:?}")),
            )?;
        }
    }

    async fn compact(&self, _: &Session) -> Result<Compaction, Error> {
        self.committer.compact(self.sender.confirmed()).await
    }
}
