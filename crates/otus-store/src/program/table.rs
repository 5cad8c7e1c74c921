//! Reading a CSV file as spreadsheets save it, a row at a time.

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder, Terminator};
use encoding_rs_io::DecodeReaderBytesBuilder;
use otus_store::limits::MAX_VALUE_BYTES;
use std::io::{self, Read, Take};

/// The header is looked for within this much of the file's start.
const HEAD_BYTES: u64 = 256 << 10;
const DELIMITERS: [u8; 4] = *b",;\t|";

/// Room for the largest value, with each of its bytes escaped as in `\u{1b}`.
const MAX_ROW_BYTES: u64 = 8 * MAX_VALUE_BYTES as u64;

/// A row that is added after the last. Only a quote that is never closed keeps it from being read.
const END_ROW: &[u8] = b"\0the end\0";

pub(crate) struct Table {
    rows: Rows<Box<dyn Read>>,
    header: Vec<String>,
    /// Where each of the wanted columns is.
    places: Vec<usize>,
}

impl Table {
    /// Skips to the first row that has all of `columns`, in any letter case.
    pub(crate) fn open(file: impl Read + 'static, columns: &[String]) -> Result<Self> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let mut text = decoder.utf8_passthru(true).strip_bom(true).build(file);
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        ensure!(
            !head.starts_with(b"PK\x03\x04"),
            "this is a workbook or an archive: save it as CSV"
        );
        let line_end = if head.contains(&b'\n') { b'\n' } else { b'\r' };
        let (delimiter, header_line) = find_header(&head, line_end, columns)?;

        let end = [&[line_end], END_ROW, &[line_end]].concat();
        let text: Box<dyn Read> =
            Box::new(io::Cursor::new(head).chain(text).chain(io::Cursor::new(end)));
        let mut rows = Rows::new(text, delimiter, line_end);
        while rows.advance()? && rows.line < header_line {}
        let header = rows.names();
        let mut places = Vec::new();
        for column in columns {
            let mut found = (0..header.len()).filter(|&at| header[at] == column.to_lowercase());
            places.extend(found.next());
            ensure!(
                found.next().is_none(),
                "line {header_line}: two columns are called {column:?}"
            );
        }
        Ok(Self { rows, header, places })
    }

    /// The line on which the last row that was read begins.
    pub(crate) fn line(&self) -> u64 {
        self.rows.line
    }

    /// The wanted cells of the next row, without the spaces around them. It passes over empty rows,
    /// and over the header where files that were joined repeat it.
    pub(crate) fn next_row(&mut self) -> Result<Option<Vec<&str>>> {
        loop {
            ensure!(self.rows.advance()? && !self.rows.is_open(), "a quote is never closed");
            let row = &self.rows.row;
            if row.get(0) == Some(END_ROW) {
                return Ok(None);
            }
            let is_header = || {
                let first = row.get(self.places[0]).map(name_of);
                first.as_ref() == Some(&self.header[self.places[0]])
                    && self.rows.names() == self.header
            };
            if !row.as_slice().trim_ascii().is_empty() && !is_header() {
                break;
            }
        }
        let (row, width) = (&self.rows.row, self.header.len());
        ensure!(
            row.iter().skip(width).all(|cell| cell.trim_ascii().is_empty()),
            "the row has more cells than the header's {width}: is a separator in a value unquoted?"
        );
        let cell = |&place: &usize| {
            let column = &self.header[place];
            let cell = row.get(place).with_context(|| format!("the row ends before {column:?}"))?;
            let text = str::from_utf8(cell).ok();
            Ok(text
                .with_context(|| format!("{column:?} is not UTF-8: save as \"CSV UTF-8\""))?
                .trim())
        };
        self.places.iter().map(cell).collect::<Result<_>>().map(Some)
    }
}

/// Gives the delimiter with which some row has all of `columns`, and that row's line.
fn find_header(head: &[u8], line_end: u8, columns: &[String]) -> Result<(u8, u64)> {
    let head = [head, &[line_end]].concat();
    // The row that has the most of the columns, and then the most cells.
    let mut best = ((0, 0), b',', 0, Vec::new());
    for delimiter in DELIMITERS {
        let mut rows = Rows::new(&head[..], delimiter, line_end);
        while rows.advance()? {
            let names = rows.names();
            let found = columns.iter().filter(|it| names.contains(&it.to_lowercase())).count();
            if (found, names.len()) > best.0 {
                best = ((found, names.len()), delimiter, rows.line, names);
            }
            if found == columns.len() {
                break;
            }
        }
    }
    let (_, delimiter, line, names) = best;
    ensure!(!names.is_empty(), "the file is empty");
    if let Some(missing) = columns.iter().find(|column| !names.contains(&column.to_lowercase())) {
        bail!(
            "there is no column {missing:?}: line {line} has {names:?}, and --key and --value say \
             which columns to use"
        );
    }
    Ok((delimiter, line))
}

/// The rows of a file, with the line on which each begins.
struct Rows<R> {
    reader: csv::Reader<Take<R>>,
    line_end: u8,
    row: ByteRecord,
    line: u64,
}

impl<R: Read> Rows<R> {
    fn new(text: R, delimiter: u8, line_end: u8) -> Self {
        // With one byte as the terminator, the reader's count of lines is exact. The CR of a CRLF
        // goes with the spaces around the last cell.
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter);
        let reader = builder.terminator(Terminator::Any(line_end)).from_reader(text.take(0));
        Self { reader, line_end, row: ByteRecord::new(), line: 0 }
    }

    fn advance(&mut self) -> Result<bool> {
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        let has_row = self.reader.read_byte_record(&mut self.row)?;
        let inner_ends = self.row.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let is_cut = self.reader.get_ref().limit() == 0;
        // A row whose quote is never closed has its last line end inside it.
        let is_ended = !is_cut && !self.is_open();
        self.line = match self.line_end {
            b'\n' => self.reader.position().line() - inner_ends - u64::from(is_ended),
            _ => self.line + 1,
        };
        ensure!(!is_cut, "the row has over {MAX_ROW_BYTES} bytes: is a quote never closed?");
        Ok(has_row)
    }

    /// Whether the row has run on to the end of the file.
    fn is_open(&self) -> bool {
        self.row.as_slice().strip_suffix(&[self.line_end]).is_some_and(|row| row.ends_with(END_ROW))
    }

    /// The row as a header, without the empty cells at its end.
    fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.row.iter().map(name_of));
        while names.pop_if(|name| name.is_empty()).is_some() {}
        names
    }
}

fn name_of(cell: &[u8]) -> String {
    String::from_utf8_lossy(cell).trim_start_matches('\u{feff}').trim().to_lowercase()
}
