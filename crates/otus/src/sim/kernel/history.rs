//! What has happened: always as a fingerprint, and as a list if that was asked for.

#[derive(Default)]
pub(crate) struct History {
    pub(crate) fingerprint: u64,
    pub(crate) records: Vec<Record>,
}

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) time: u64,
    pub(crate) host: usize,
    pub(crate) action: &'static str,
    pub(crate) detail: String,
    /// The fingerprint of the run up to and including this.
    pub(crate) fingerprint: u64,
}

/// Adds a word to a hash.
fn absorb(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A hash that is the same on every platform.
#[inline(always)]
pub(crate) fn digest(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks::<8>();
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    words.chain(rest.iter().map(|&byte| byte.into())).fold(bytes.len() as u64, absorb)
}

/// The length and the start of `bytes`.
pub(crate) fn preview(bytes: &[u8]) -> String {
    const SHOWN: usize = 48;
    let more = if bytes.len() > SHOWN { "..." } else { "" };
    format!("{} bytes \"{}\"{more}", bytes.len(), bytes[..bytes.len().min(SHOWN)].escape_ascii())
}

impl History {
    /// Adds to the fingerprint. `value` stands for the detail.
    #[inline(always)]
    pub(crate) fn absorb(&mut self, time: u64, host: usize, action: &'static str, value: u64) {
        let parts = [time, host as u64, digest(action.as_bytes()), value];
        self.fingerprint = parts.into_iter().fold(self.fingerprint, absorb);
    }
}
