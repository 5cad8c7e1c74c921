//! Keys and values as text: how they are shown, and how what was shown is read back.

use otus_store::escape_key;
use std::borrow::Cow;

/// Shows a key on one line, such that [`parse_key`] gives it back. Most keys stand as they are. One
/// with unprintable characters is put in double quotes, and escaped as in Rust source.
pub(crate) fn show_key(key: &str) -> Cow<'_, str> {
    if is_printable(key) && unquote(key).is_none() {
        key.into()
    } else {
        format!("\"{}\"", escape_key(key)).into()
    }
}

/// Reads a key from the command line. Only what [`show_key`] would quote just so is unquoted.
pub(crate) fn parse_key(text: &str) -> String {
    unquote(text).unwrap_or_else(|| text.into())
}

fn unquote(text: &str) -> Option<String> {
    let inner = text.strip_prefix('"')?.strip_suffix('"')?;
    let key = String::from_utf8(unescape(inner)?).ok()?;
    (show_key(&key) == text).then_some(key)
}

/// Whether a terminal would show the text as it is. Quotes and backslashes are printable.
fn is_printable(text: &str) -> bool {
    let marks = text.matches(['"', '\'', '\\']).count();
    text.escape_debug().count() == text.chars().count() + marks
}

/// Escapes text as in Rust source, and each byte that is not UTF-8 as in `\xff`.
pub(crate) fn escape(value: &[u8]) -> String {
    let chunks = value.utf8_chunks();
    chunks
        .map(|chunk| format!("{}{}", escape_key(chunk.valid()), chunk.invalid().escape_ascii()))
        .collect()
}

/// The reverse of [`escape`]. It gives `None` for a backslash that starts no escape.
pub(crate) fn unescape(mut text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some((plain, escaped)) = text.split_once('\\') {
        bytes.extend(plain.as_bytes());
        let (kind, mut rest) = escaped.split_at_checked(1)?;
        match kind {
            "n" => bytes.push(b'\n'),
            "r" => bytes.push(b'\r'),
            "t" => bytes.push(b'\t'),
            "0" => bytes.push(0),
            "\\" | "\"" | "'" => bytes.extend(kind.as_bytes()),
            "x" => {
                bytes.push(u8::from_str_radix(rest.get(..2)?, 16).ok()?);
                rest = &rest[2..];
            }
            "u" => {
                let (digits, after) = rest.strip_prefix('{')?.split_once('}')?;
                let character = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
                bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
                rest = after;
            }
            _ => return None,
        }
        text = rest;
    }
    bytes.extend(text.as_bytes());
    Some(bytes)
}

/// Shows a key or a value as a cell of a spreadsheet, such that [`parse_cell`] gives it back.
///
/// A cell that would be run as a formula, or would not survive as it is, gets an apostrophe in
/// front and is escaped.
pub(crate) fn show_cell(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !is_formula(text)
        && text.trim() == text
        && is_printable(text)
        && !text.starts_with('\'')
        // An import would take this row for a repeat of the header.
        && !text.eq_ignore_ascii_case("key")
    {
        return text.into();
    }
    let escaped = escape(bytes);
    match escaped.strip_suffix(' ') {
        // An import leaves out the spaces around a cell.
        Some(rest) => format!("'{rest}\\x20").into(),
        None => format!("'{escaped}").into(),
    }
}

/// Reads a cell of an export. Only what [`show_cell`] would escape just so is unescaped.
pub(crate) fn parse_cell(cell: &str) -> Vec<u8> {
    let unescaped = cell.strip_prefix('\'').and_then(unescape);
    unescaped.filter(|bytes| show_cell(bytes) == cell).unwrap_or_else(|| cell.into())
}

/// A negative number is none, and stays a number.
fn is_formula(text: &str) -> bool {
    let is_number =
        text.ends_with(|last: char| last.is_ascii_digit()) && text.parse::<f64>().is_ok();
    text.starts_with(['=', '+', '@']) || text.starts_with('-') && !is_number
}
