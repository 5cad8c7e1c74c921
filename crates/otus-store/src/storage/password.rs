//! Password hashes. Making or checking one takes 19 MiB and tens of milliseconds, on purpose, so
//! neither belongs on a thread that serves connections.

use crate::error::{Error, check_limit};
use crate::limits::MAX_PASSWORD_BYTES;
use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use serde::{Deserialize, Serialize};
use std::fmt;
use unicode_normalization::UnicodeNormalization;

/// Checked in place of an unknown user's hash, so that timing does not tell who exists.
pub(super) const DECOY: &str = "$argon2id$v=19$m=19456,t=2,p=1\
    $AAAAAAAAAAAAAAAAAAAAAA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

/// A salted Argon2id hash, as a PHC string, which carries its own parameters.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PasswordHash(pub(super) String);

impl PasswordHash {
    /// Hashes a new password.
    pub(crate) fn new(password: &str) -> Result<Self, Error> {
        if password.is_empty() {
            return Err(Error::EmptyPassword);
        }
        let hash = Argon2::default().hash_password(normalize(password)?.as_bytes());
        hash.map(|hash| Self(hash.to_string())).map_err(|error| Error::Io(error.to_string()))
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PasswordHash(..)")
    }
}

/// Makes a password of 128 random bits, in hexadecimal.
pub fn generate_password() -> Result<String, Error> {
    Ok(format!("{:032x}", u128::from_be_bytes(random()?)))
}

/// Returns `hash` if it is the hash of `password`. Having none takes as long as a mismatch.
pub(super) fn verify(password: &str, hash: Option<PasswordHash>) -> Result<PasswordHash, Error> {
    let expected = hash.as_ref().map_or(DECOY, |hash| &hash.0);
    let verdict = Argon2::default().verify_password(normalize(password)?.as_bytes(), expected);
    verdict.ok().and(hash).ok_or(Error::LoginFailed)
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Io(error.to_string()))?;
    Ok(bytes)
}

/// Keyboards differ in whether "é" is one code point or two.
fn normalize(password: &str) -> Result<String, Error> {
    check_limit("bytes in the password", password.len(), MAX_PASSWORD_BYTES)?;
    Ok(password.nfc().collect())
}
