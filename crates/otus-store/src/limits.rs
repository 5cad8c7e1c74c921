//! How large things may be. Input past a limit is refused whole; a listing continues on its next
//! page.

/// The longest key, in bytes of UTF-8. The shortest has one byte.
pub const MAX_KEY_BYTES: usize = 1024;

/// The largest value, in bytes.
pub const MAX_VALUE_BYTES: usize = 4 << 20;

/// The most edits in one batch.
pub const MAX_BATCH_EDITS: usize = 10_000;

/// The most bytes of keys and values in one batch.
pub const MAX_BATCH_BYTES: usize = 8 << 20;

/// The most entries in one page of a listing or a scan.
pub const MAX_PAGE_ENTRIES: usize = 1000;

/// The most bytes of keys in one page of a listing, and of keys and values in one of a scan. A
/// larger record has a page to itself.
pub const MAX_PAGE_BYTES: usize = 256 << 10;

/// The most users of one store.
pub const MAX_USERS: usize = 1000;

/// The longest user name, in bytes.
pub const MAX_NAME_BYTES: usize = 64;

/// The longest password, in bytes of UTF-8.
pub const MAX_PASSWORD_BYTES: usize = 1024;
