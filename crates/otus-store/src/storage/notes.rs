//! What a server remembers about its peers. Unlike its data, none of this goes to a mirror or into
//! a backup.

use blake2::{Blake2s256, Digest};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Notes {
    /// On a mirror, its credential. It is kept after a promotion, to show to the former primary.
    pub(crate) secret: Option<MirrorSecret>,
    /// On a mirror, the primary that it last followed. On a promoted one, the primary that has yet
    /// to learn of the promotion.
    pub(crate) followed: Option<Followed>,
    /// On a primary, the mirrors that have joined it.
    pub(crate) mirrors: BTreeMap<MirrorId, KnownMirror>,
    /// On a primary, whether one of those has been promoted.
    pub(crate) is_replaced: bool,
    /// On a restored or promoted primary, the last write that it took over. Writes that were lost
    /// may have had the numbers after this.
    pub(super) forked_after: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Followed {
    pub(crate) address: String,
    pub(crate) has_tls: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KnownMirror {
    /// The host that it connects from, and the port on which it serves.
    pub(crate) address: String,
    /// The admin as whom it first joined. Its secret works while that user is an admin.
    pub(crate) user: String,
    /// Whether writes never wait for it.
    pub(crate) is_distant: bool,
    /// Whether it has ever been level, so that the primary is unhealthy without it.
    pub(crate) is_expected: bool,
}

/// Random bytes that a mirror makes once, and with which it proves who it is.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorSecret(pub(super) [u8; 32]);

/// The hash of a [`MirrorSecret`], which is all that a primary stores of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct MirrorId([u8; 32]);

impl MirrorSecret {
    pub(crate) fn id(&self) -> MirrorId {
        MirrorId(Blake2s256::digest(self.0).into())
    }
}

impl fmt::Debug for MirrorSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MirrorSecret(..)")
    }
}
