//! The calls: one declaration makes the server's trait and both clients.

use crate::storage::{MAX_UPDATE_BYTES, MirrorSecret, Position, Runs, Update};
use crate::{BackupPart, Compaction, Edit, Error, Info, ListRequest, Page, Role, User, WatchEvent};
use crate::{DeletedPage, KeyRange, ScanPage, ScanRequest, WatchPosition};
use bytes::Bytes;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

/// Where a server listens unless it is told otherwise: `127.0.0.1:7400`.
pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7400);

/// The longest body before login: enough for a name and a password.
pub(crate) const LOGIN_BODY_BYTES: u32 = 4 << 10;

/// The longest body after login. It is a channel's default, so whatever a client can send gets an
/// answer that names the limit it broke, instead of ending the connection.
pub(crate) const BODY_BYTES: u32 = 16 << 20;
const _: () = assert!(MAX_UPDATE_BYTES <= BODY_BYTES as usize);

/// The calls for which a mirror's secret stands in for an admin's password.
pub(crate) const MIRROR_CALLS: [&str; 2] = ["pull", "runs"];

otus_rpc::service! {
    pub(crate) trait Store {
        type Error = Error;
        type Requirement = Option<Role>;

        /// Logs the connection in. A failure is answered slowly, and ends the connection.
        1 => async fn log_in(name: &str, password: &str) -> Role, requires None;
        /// Describes the server.
        2 => fn info() -> Info, requires Some(Role::Reader);

        /// Returns a record's value, or [`Error::NotFound`].
        10 => fn get(key: &str) -> Bytes, requires Some(Role::Reader);
        /// Returns one page of a listing.
        11 => async fn list(request: ListRequest) -> Page, requires Some(Role::Reader);
        /// Creates or replaces a record. Like every write, it is durable when it succeeds.
        12 => async fn put(key: &str, value: &[u8]), requires Some(Role::Writer);
        /// Removes a record, or fails with [`Error::NotFound`].
        13 => async fn delete(key: &str), requires Some(Role::Writer);
        /// Makes all of the edits, in order, or none.
        14 => async fn batch(edits: Vec<Edit>), requires Some(Role::Writer);
        /// Returns the length of a record's value.
        15 => fn size(key: &str) -> u64, requires Some(Role::Reader);
        /// Like `put`, if the record's value is `expected`, or if that is `None` and there is no
        /// such record. Otherwise it fails with [`Error::Conflict`].
        16 => async fn put_if(key: &str, expected: Option<&[u8]>, value: &[u8]),
            requires Some(Role::Writer);
        /// Streams the durable writes to keys that start with `prefix`, each once and in order:
        /// those that follow the write numbered `after`, or those from now on. Only a primary can
        /// be watched. The stream ends only with an error, such as [`Error::TooFarBehind`].
        ///
        /// A number that a restore or a promotion has used again is refused, so resume a watch
        /// with `resume_watch`.
        17 => stream fn watch(prefix: &str, after: Option<u64>) -> WatchEvent,
            requires Some(Role::Reader);
        /// Like `watch`, for the writes that follow an [event](WatchEvent::position). It fails if
        /// that event is not in the server's history.
        18 => stream fn resume_watch(prefix: &str, after: WatchPosition) -> WatchEvent,
            requires Some(Role::Reader);

        /// Returns one page of the records in a range, with their values.
        50 => async fn scan(request: ScanRequest) -> ScanPage, requires Some(Role::Reader);
        /// Removes the first records of a range, in one write. `delete_range` repeats this until
        /// none is left.
        51 => async fn delete_page(range: KeyRange) -> DeletedPage, requires Some(Role::Writer);

        /// Lists the users by name.
        20 => async fn users() -> Vec<User>, requires Some(Role::Admin);
        /// Adds a user.
        21 => async fn add_user(name: &str, role: Role, password: &str), requires Some(Role::Admin);
        /// Removes a user, which ends their logins.
        22 => async fn remove_user(name: &str), requires Some(Role::Admin);
        /// Gives a user another role, which holds from their next call.
        23 => async fn set_role(name: &str, role: Role), requires Some(Role::Admin);
        /// Gives a user another password, which ends their logins.
        24 => async fn set_password(name: &str, password: &str), requires Some(Role::Admin);
        /// Changes the caller's own password, which ends their logins, this one included.
        25 => async fn change_password(password: &str), requires Some(Role::Reader);

        /// A mirror's request for its next update. Its types are opaque: only mirrors use it.
        #[doc(hidden)]
        30 => async fn pull(position: Position) -> Update, requires Some(Role::Admin);
        /// The primary's history, which a mirror needs in case it is promoted.
        #[doc(hidden)]
        31 => async fn runs() -> Runs, requires Some(Role::Admin);
        /// A mirror's first call, with the port on which it serves. The secret of a mirror that is
        /// known logs the connection in, for `pull` and `runs` alone. Another mirror must have
        /// logged in as an admin, and is known from then on.
        #[doc(hidden)]
        32 => async fn join(secret: MirrorSecret, port: u16, is_distant: bool), requires None;
        /// A promoted mirror's notice to its former primary, which then takes no more writes.
        #[doc(hidden)]
        33 => async fn replace(secret: MirrorSecret), requires None;
        /// Makes a primary forget the mirror with this [address](crate::MirrorLag::address), which
        /// is gone for good. It is no longer waited for, and its credential stops working.
        34 => async fn forget_mirror(address: &str), requires Some(Role::Admin);

        /// Streams a file for [`restore`](crate::restore), which holds the records and users as of
        /// one moment. The file is whole only if the stream ends without an error.
        40 => stream fn backup() -> BackupPart, requires Some(Role::Admin);
        /// Gives the space of deleted records back to the disk, and cuts the log short. Other
        /// calls wait for it, and backups that are under way fail.
        41 => async fn compact() -> Compaction, requires Some(Role::Admin);
    }

    /// A connection to a server, made by [`open`](Self::open). Clones share it, and any number of
    /// calls can be in flight. Its writes take effect in the order in which they were sent.
    ///
    /// A call fails after 30 s, unless [`with_timeout`](Self::with_timeout) says otherwise. A write
    /// that timed out, was cancelled or dropped, or lost its connection happens whole or not at all.
    /// A client does not reconnect by itself: [`otus::server::Connector`] does that.
    pub struct Client;

    /// A [`Client`] whose calls block, for programs that run no context. It starts no thread of its
    /// own to run them, and many threads can call at once.
    pub struct BlockingClient;
}
