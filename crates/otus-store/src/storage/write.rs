//! A primary's writes: each is checked, and turned into changes for the log.

use super::fault::Fallible;
use super::password::PasswordHash;
use super::schema::Change;
use super::snapshot::Snapshot;
use super::writer::Plan;
use crate::error::{Error, check_limit, check_name};
use crate::limits::{MAX_BATCH_BYTES, MAX_BATCH_EDITS, MAX_USERS};
use crate::record::{Edit, check_key, check_record};
use crate::user::Role;

/// One request to change the store. It happens whole or not at all.
#[derive(Clone, Debug)]
pub(crate) enum Write {
    /// Creates or replaces a record.
    Put { key: String, value: Vec<u8> },
    /// Like `Put`, if the record has the expected value, or is expected to be absent and is.
    PutIf { key: String, expected: Option<Vec<u8>>, value: Vec<u8> },
    /// Removes a record, which must exist.
    Delete { key: String },
    /// Makes the edits in order.
    Batch(Vec<Edit>),
    /// Adds a user, who must not exist.
    AddUser { name: String, role: Role, hash: PasswordHash },
    /// Gives a user another role.
    SetRole { name: String, role: Role },
    /// Gives a user another password, which ends their logins.
    SetPassword { name: String, hash: PasswordHash },
    /// Removes a user, which ends their logins.
    RemoveUser { name: String },
}

impl Write {
    /// The bytes of its keys and values.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Put { key, value } | Self::PutIf { key, value, .. } => key.len() + value.len(),
            Self::Delete { key } => key.len(),
            Self::Batch(edits) => edits.iter().map(Edit::size).sum(),
            _ => 0,
        }
    }

    /// The keys of the records that it may change.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let (key, edits) = match self {
            Self::Put { key, .. } | Self::PutIf { key, .. } | Self::Delete { key } => {
                (Some(key.as_str()), &[][..])
            }
            Self::Batch(edits) => (None, &edits[..]),
            _ => (None, &[][..]),
        };
        key.into_iter().chain(edits.iter().map(Edit::key))
    }

    /// About how much memory it holds, for bounding a queue or a group.
    pub(crate) fn memory(&self) -> usize {
        match self {
            Self::PutIf { expected: Some(expected), .. } => self.size() + expected.len(),
            Self::Batch(edits) => self.size() + size_of_val(&edits[..]),
            _ => self.size(),
        }
    }

    /// Whether it only takes data or rights away, which must work on a full disk.
    pub(super) fn only_removes(&self) -> bool {
        match self {
            Self::Delete { .. } | Self::RemoveUser { .. } | Self::SetRole { .. } => true,
            Self::Batch(edits) => edits.iter().all(|edit| matches!(edit, Edit::Delete { .. })),
            _ => false,
        }
    }

    /// Makes the checks that need no stored data. A commit makes them too.
    pub(crate) fn check(&self) -> Result<(), Error> {
        match self {
            Self::Put { key, value } => check_record(key, value),
            Self::PutIf { key, expected, value } => {
                expected.iter().chain([value]).try_for_each(|value| check_record(key, value))
            }
            Self::Delete { key } => check_key(key),
            Self::Batch(edits) => {
                check_limit("edits in the batch", edits.len(), MAX_BATCH_EDITS)?;
                check_limit("bytes in the batch", self.size(), MAX_BATCH_BYTES)?;
                edits.iter().try_for_each(Edit::check)
            }
            Self::AddUser { name, .. }
            | Self::SetRole { name, .. }
            | Self::SetPassword { name, .. }
            | Self::RemoveUser { name } => check_name(name),
        }
    }

    /// Decides what the write does, without doing it: a refusal then leaves nothing to undo in a
    /// group that other writes share.
    fn decide(self, data: &Snapshot) -> Fallible<Result<Vec<Change>, Error>> {
        let users = &*data.users;
        let is_only_one_admin =
            || users.values().filter(|(role, _)| *role == Role::Admin).count() == 1;
        if let Err(refusal) = self.check() {
            return Ok(Err(refusal));
        }
        let change = match self {
            Self::Batch(edits) => return Ok(Ok(edits.into_iter().map(Change::Record).collect())),
            Self::Put { key, value } => Ok(Change::Record(Edit::Put { key, value })),
            Self::PutIf { key, expected, value } => {
                let is_equal = data.get(&key, |found| Some(found) == expected.as_deref())?;
                if is_equal.unwrap_or(expected.is_none()) {
                    Ok(Change::Record(Edit::Put { key, value }))
                } else {
                    Err(Error::Conflict(key))
                }
            }
            Self::Delete { key } => match data.get(&key, |_| ())? {
                None => Err(Error::NotFound(key)),
                Some(_) => Ok(Change::Record(Edit::Delete { key })),
            },
            Self::AddUser { name, role, hash } => match users.get(&name).cloned() {
                Some(_) => Err(Error::UserExists(name)),
                None if users.len() >= MAX_USERS => Err(Error::TooManyUsers),
                None => Ok(Change::SetUser { name, role, hash }),
            },
            Self::SetRole { name, role } => match users.get(&name).cloned() {
                None => Err(Error::NoSuchUser(name)),
                Some((Role::Admin, _)) if role != Role::Admin && is_only_one_admin() => {
                    Err(Error::LastAdmin)
                }
                Some((_, hash)) => Ok(Change::SetUser { name, role, hash }),
            },
            Self::SetPassword { name, hash } => match users.get(&name).cloned() {
                None => Err(Error::NoSuchUser(name)),
                Some((role, _)) => Ok(Change::SetUser { name, role, hash }),
            },
            Self::RemoveUser { name } => match users.get(&name).cloned() {
                None => Err(Error::NoSuchUser(name)),
                Some((Role::Admin, _)) if is_only_one_admin() => Err(Error::LastAdmin),
                Some(_) => Ok(Change::RemoveUser { name }),
            },
        };
        Ok(change.map(|change| vec![change]))
    }
}

/// Plans the writes in order, as part of `run`, and gives each one's sequence number or refusal.
pub(super) fn plan_group(
    data: &Snapshot,
    writes: &[Write],
    run: u64,
) -> Fallible<(Plan, Vec<Result<u64, Error>>)> {
    let (mut plan, mut results) = (Plan::new(data), Vec::with_capacity(writes.len()));
    for write in writes {
        let sequence = plan.draft.sequence() + 1;
        // The caller keeps the write, to try again if room has to be made for it.
        results.push(match write.clone().decide(&plan.draft)? {
            Ok(changes) => plan.add(sequence, run, changes).map(|()| Ok(sequence))?,
            Err(refusal) => Err(refusal),
        });
    }
    Ok((plan, results))
}
