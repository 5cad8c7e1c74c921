//! Ranges of keys, and the pages in which they are read and deleted.

use crate::error::{Error, check_limit};
use crate::limits::{MAX_KEY_BYTES, MAX_PAGE_ENTRIES};
use serde::{Deserialize, Serialize};

/// The keys that start with a prefix, perhaps only those between two others. Keys are in the order
/// of their bytes.
///
/// ```
/// let january = otus_store::KeyRange::new("plant/boiler/")
///     .from("plant/boiler/2027-01")
///     .to("plant/boiler/2027-02");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    prefix: String,
    from: String,
    to: Option<String>,
}

impl KeyRange {
    /// All keys that start with `prefix`, which may be empty.
    pub fn new(prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), from: String::new(), to: None }
    }

    /// Leaves out the keys before `key`, which is a whole key and need not have a record.
    #[must_use]
    pub fn from(self, key: impl Into<String>) -> Self {
        Self { from: key.into(), ..self }
    }

    /// Leaves out `key`, and the keys after it.
    #[must_use]
    pub fn to(self, key: impl Into<String>) -> Self {
        Self { to: Some(key.into()), ..self }
    }

    /// The first key that can be in the range.
    pub(crate) fn start(&self) -> &str {
        self.prefix.as_str().max(&self.from)
    }

    /// The first key after the range, if any can be.
    pub(crate) fn end(&self) -> Option<String> {
        self.to.clone().into_iter().chain(after_prefix(&self.prefix)).min()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_limit("bytes in the prefix", self.prefix.len(), MAX_KEY_BYTES)?;
        check_limit("bytes in the first key", self.from.len(), MAX_KEY_BYTES)?;
        check_limit("bytes in the last key", self.to.as_ref().map_or(0, String::len), MAX_KEY_BYTES)
    }
}

/// The least text that comes after all that starts with `prefix`.
fn after_prefix(prefix: &str) -> Option<String> {
    let mut end = prefix.trim_end_matches(char::MAX).to_owned();
    let next = (end.pop()?..=char::MAX).nth(1)?;
    end.push(next);
    Some(end)
}

/// Asks for one page of the records in a range, with their values.
///
/// ```no_run
/// use otus_store::{BlockingClient, KeyRange, ScanRequest};
///
/// # fn print_all(client: &BlockingClient) -> std::io::Result<()> {
/// let mut next = Some(ScanRequest::new(KeyRange::new("plant/")));
/// while let Some(request) = next {
///     let page = client.scan(request)?;
///     for record in page.records {
///         println!("{}: {:?}", record.key, record.value);
///     }
///     next = page.next;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanRequest {
    pub(crate) range: KeyRange,
    pub(crate) reverse: bool,
    pub(crate) limit: u64,
}

impl ScanRequest {
    /// Asks for all the records in `range`, from the first key to the last.
    pub fn new(range: KeyRange) -> Self {
        Self { range, reverse: false, limit: u64::MAX }
    }

    /// Whether to go from the last key to the first.
    #[must_use]
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }

    /// The most records wanted, in all pages together.
    #[must_use]
    pub fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn page_entries(&self) -> usize {
        self.limit.min(MAX_PAGE_ENTRIES as u64) as usize
    }
}

/// Part of a scan. Each page shows one moment; later pages may show later ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanPage {
    /// The records, in the order of the scan.
    pub records: Vec<Record>,
    /// The request for the next page, if there is one.
    pub next: Option<ScanRequest>,
}

/// A key and its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The whole key.
    pub key: String,
    /// The value.
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

/// What one step of [deleting a range](crate::Client::delete_range) did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeletedPage {
    /// How many records it removed.
    pub records: u64,
    /// What is left of the range, if that has any records.
    pub rest: Option<KeyRange>,
}
