//! Password hashes. Making or checking one takes 19 MiB and tens of milliseconds, on purpose, so
//! neither belongs on a thread that serves connections.
//!
//! That memory is kept for the next hash. Allocated afresh each time, it gets pinned between
//! smaller allocations, and a hundred logins take gigabytes.

use super::device::Random;
use super::system::System;
use crate::error::{Error, check_limit};
use crate::limits::MAX_PASSWORD_BYTES;
use argon2::password_hash::{self, phc};
use argon2::{Algorithm, Argon2, Block, Params, Version};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Mutex;
use unicode_normalization::UnicodeNormalization;

/// Checked in place of an unknown user's hash, so that timing does not tell who exists. New
/// hashes take their parameters from it.
pub(super) const DECOY: &str = "$argon2id$v=19$m=19456,t=2,p=1\
    $AAAAAAAAAAAAAAAAAAAAAA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

/// As many as have been in use at once, which the server limits.
static SPARE_MEMORY: Mutex<Vec<Vec<Block>>> = Mutex::new(Vec::new());

/// A salted Argon2id hash, as a PHC string, which carries its own parameters.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PasswordHash(pub(super) String);

impl PasswordHash {
    /// Hashes a new password, with the parameters of the hash `like`.
    pub(super) fn new(password: &str, like: &str, salt: [u8; 16]) -> Result<Self, Error> {
        if password.is_empty() {
            return Err(Error::EmptyPassword);
        }
        let password = normalize(password)?;
        let make = || {
            let mut hash = phc::PasswordHash::new(like)?;
            hash.salt = Some(phc::Salt::new(&salt)?);
            hash.hash = Some(compute(&password, &hash)?);
            password_hash::Result::Ok(Self(hash.to_string()))
        };
        make().map_err(Error::internal)
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PasswordHash(..)")
    }
}

/// Makes a password of 128 random bits, in hexadecimal.
pub fn generate_password() -> Result<String, Error> {
    Ok(format!("{:032x}", u128::from_be_bytes(<dyn Random>::bytes(&System)?)))
}

/// Returns `hash` if it is the hash of `password`. Having none takes as long as a mismatch.
pub(super) fn verify(password: &str, hash: Option<PasswordHash>) -> Result<PasswordHash, Error> {
    let expected = hash.as_ref().map_or(DECOY, |hash| &hash.0);
    let expected = phc::PasswordHash::new(expected).map_err(|_| Error::LoginFailed)?;
    // Outputs are compared in constant time.
    let is_right =
        compute(&normalize(password)?, &expected).is_ok_and(|output| Some(output) == expected.hash);
    hash.filter(|_| is_right).ok_or(Error::LoginFailed)
}

/// Hashes `password` with the algorithm, parameters and salt of `like`.
fn compute(password: &str, like: &phc::PasswordHash) -> password_hash::Result<phc::Output> {
    let algorithm = Algorithm::try_from(like.algorithm.as_str())?;
    let version = like.version.map(Version::try_from).transpose()?.unwrap_or_default();
    let params = Params::try_from(like)?;
    let salt = like.salt.as_deref().unwrap_or_default();
    let mut output = vec![0; params.output_len().unwrap_or(Params::DEFAULT_OUTPUT_LEN)];

    let mut memory = SPARE_MEMORY.lock().unwrap().pop().unwrap_or_default();
    memory.resize(params.block_count(), Block::new());
    let argon2 = Argon2::new(algorithm, version, params);
    let hashed =
        argon2.hash_password_into_with_memory(password.as_bytes(), salt, &mut output, &mut memory);
    SPARE_MEMORY.lock().unwrap().push(memory);
    hashed?;
    Ok(phc::Output::new(&output)?)
}

/// Keyboards differ in whether "é" is one code point or two.
fn normalize(password: &str) -> Result<String, Error> {
    check_limit("bytes in the password", password.len(), MAX_PASSWORD_BYTES)?;
    Ok(password.nfc().collect())
}
