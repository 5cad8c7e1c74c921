//! Cutting PEM text into its sections, so that each can be accounted for.
//!
//! rustls's reader passes over whatever it does not recognise, such as a `BEGIN` that is not at the
//! very start of its line. Given a whole bundle, it would drop such a certificate without a word.

/// Only the first can be read. The second carries limits on its trust, which must not be ignored.
const CERTIFICATE_LABELS: [&str; 4] =
    ["CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CERTIFICATE", "PKCS7"];

/// One block from its `BEGIN` to its `END`, or the text between two blocks.
pub(super) struct Section {
    /// Where it starts, counting from 1.
    pub(super) line: usize,
    pub(super) text: String,
}

impl Section {
    /// Whether a `BEGIN` or `END` line, however damaged, says that it holds a certificate.
    pub(super) fn claims_certificate(&self) -> bool {
        let labels = self.text.lines().filter_map(|line| {
            let (_, label) = line.split_once("BEGIN").or_else(|| line.split_once("END"))?;
            label.split('-').next()
        });
        labels.map(str::trim).any(|label| CERTIFICATE_LABELS.contains(&label))
    }
}

/// Undoes what editors and `cat` do to PEM, and leaves out the lines that start with `#`.
pub(super) fn split(bytes: &[u8]) -> Vec<Section> {
    // PEM is ASCII, so this removes only byte order marks and the padding of UTF-16.
    let text: String =
        bytes.iter().filter(|byte| matches!(byte, 1..128)).map(|&byte| char::from(byte)).collect();
    let mut sections: Vec<Section> = Vec::new();
    let mut is_open = false;
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        // Files that were joined may have had no newline at their ends.
        let line = line.trim().replace("----------BEGIN ", "-----\n-----BEGIN ");
        for piece in line.lines().filter(|piece| !piece.starts_with('#')) {
            match sections.last_mut().filter(|_| is_open && !piece.contains("-BEGIN ")) {
                Some(section) => section.text.extend([piece, "\n"]),
                None => sections.push(Section { line: number, text: format!("{piece}\n") }),
            }
            is_open = !piece.contains("-END ");
        }
    }
    sections
}
