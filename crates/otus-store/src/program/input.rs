//! Values, names and passwords, from standard input, files and the environment.

use anyhow::{Context, Result, bail, ensure};
use otus_store::limits::MAX_PASSWORD_BYTES;
use std::env::{self, VarError};
use std::io::{self, IsTerminal, Read};

pub(crate) const PASSWORD_VARIABLE: &str = "OTUS_STORE_PASSWORD";
pub(crate) const USER_VARIABLE: &str = "OTUS_STORE_USER";

pub(crate) fn read_all(source: impl Read, what: &str, limit: usize) -> Result<Vec<u8>> {
    let mut input = Vec::new();
    let mut source = source.take(limit as u64 + 1);
    source.read_to_end(&mut input).with_context(|| format!("cannot read the {what}"))?;
    ensure!(input.len() <= limit, "the {what} is too large: the limit is {limit} bytes");
    Ok(input)
}

/// Asks for a new password at a terminal, and otherwise reads it.
pub(crate) fn read_password() -> Result<String> {
    if io::stdin().is_terminal() {
        let password = rpassword::prompt_password("New password: ")?;
        ensure!(password == rpassword::prompt_password("Again: ")?, "the passwords differ");
        return check_new_password(password);
    }
    // With room for what an editor may put around it.
    let input = read_all(io::stdin(), "password file", MAX_PASSWORD_BYTES + "\u{feff}\r\n".len())?;
    // No variable could hold such a password.
    ensure!(!input.contains(&0), "the password has zero bytes, as UTF-16 does: save it as UTF-8");
    check_new_password(
        trim_file(str::from_utf8(&input).context("the password is not UTF-8")?).into(),
    )
}

/// Refuses what is more likely a slip than a choice, and could not be seen when logging in.
pub(crate) fn check_new_password(password: String) -> Result<String> {
    ensure!(!password.contains(['\r', '\n']), "the password has more than one line");
    ensure!(password.trim() == password, "the password starts or ends with a space");
    Ok(password)
}

/// The variable as [`trim_file`] leaves it, since it is often set from a file. If that is empty it
/// counts as unset.
pub(crate) fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        // The value is left out, since it may be a password.
        Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8: was it saved as UTF-16?"),
        value => {
            Ok(value.ok().map(|text| trim_file(&text).to_owned()).filter(|text| !text.is_empty()))
        }
    }
}

/// Leaves out what an editor puts around a line: a byte-order mark and line ends.
fn trim_file(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n'])
}
