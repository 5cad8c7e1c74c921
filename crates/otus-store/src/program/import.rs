//! `otus-store import`: a record for each row of a CSV file.

use crate::arguments::Import;
use crate::output::progress_bar;
use crate::table::Table;
use crate::text::parse_cell;
use anyhow::{Context, Result, anyhow, ensure};
use indicatif::ProgressBar;
use otus_store::limits::{MAX_BATCH_BYTES, MAX_BATCH_EDITS, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use otus_store::{BlockingClient, CallError, Edit, Error};
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem;

/// A batch is sent at either of these. They keep it short enough not to hold other writes up.
const BATCH_EDITS: usize = MAX_BATCH_EDITS / 2;
const BATCH_BYTES: usize = 1 << 20;
const _: () = assert!(BATCH_BYTES + MAX_KEY_BYTES + MAX_VALUE_BYTES <= MAX_BATCH_BYTES);

pub(crate) fn run(client: &BlockingClient, settings: Import) -> Result<()> {
    let recipe = Recipe::new(&settings)?;
    let path = &settings.file;
    let (file, progress): (Box<dyn Read>, _) = if path == "-" {
        (Box::new(io::stdin()), progress_bar("{spinner} {bytes}"))
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let progress = progress_bar("{wide_bar} {bytes}/{total_bytes}, {eta} left");
        progress.set_length(file.metadata()?.len());
        (Box::new(file), progress)
    };
    let mut loader = Loader { client, batch: Vec::new(), bytes: 0, lines: (0, 0), stored: 0 };
    let loaded = load(file, &progress, &recipe, &mut loader);
    progress.finish_and_clear();
    // The rows before a bad one are stored, so that what is left to do begins at that one.
    let loaded = loader.send().and(loaded);
    let Loader { stored, lines: (last_stored, _), .. } = loader;
    match loaded {
        Ok(()) => Ok(writeln!(io::stderr(), "imported {stored} records")?),
        Err(error) if stored == 0 => {
            Err(error.context(format!("{}: stored 0 records", path.display())))
        }
        Err(error) => Err(error.context(format!(
            "{}: stored {stored} records, from the rows up to line {last_stored}",
            path.display()
        ))),
    }
}

fn load(
    file: Box<dyn Read>,
    progress: &ProgressBar,
    recipe: &Recipe,
    loader: &mut Loader,
) -> Result<()> {
    let mut table = Table::open(progress.wrap_read(file), &recipe.columns)?;
    loop {
        let record = table.next_row().and_then(|row| row.map(|row| recipe.apply(&row)).transpose());
        match record.with_context(|| format!("line {}", table.line()))? {
            Some((key, value)) => loader.push(key, value, table.line())?,
            None => return Ok(()),
        }
    }
}

/// Sends records in batches.
struct Loader<'a> {
    client: &'a BlockingClient,
    batch: Vec<Edit>,
    bytes: usize,
    /// The line of the last row that is stored, and of the last in the batch.
    lines: (u64, u64),
    stored: usize,
}

impl Loader<'_> {
    fn push(&mut self, key: String, value: Vec<u8>, line: u64) -> Result<()> {
        self.bytes += key.len() + value.len();
        self.batch.push(Edit::Put { key, value });
        self.lines.1 = line;
        if self.batch.len() == BATCH_EDITS || self.bytes >= BATCH_BYTES {
            self.send()
        } else {
            Ok(())
        }
    }

    fn send(&mut self) -> Result<()> {
        let (count, line) = (self.batch.len(), self.lines.1);
        if count > 0 {
            self.client.batch(mem::take(&mut self.batch)).map_err(|error| match error {
                CallError::Service(Error::Forbidden { .. } | Error::ReadOnly) => anyhow!(error),
                _ => {
                    anyhow!(error).context(format!("the rows up to line {line} may be stored too"))
                }
            })?;
        }
        self.stored += count;
        self.lines.0 = line;
        self.bytes = 0;
        Ok(())
    }
}

/// How a row becomes a record.
struct Recipe {
    /// The columns that are used.
    columns: Vec<String>,
    /// The key's and the value's. `None` reads the file as an export.
    templates: Option<[Vec<Piece>; 2]>,
    has_decimal_commas: bool,
    is_verbatim: bool,
}

enum Piece {
    Text(String),
    /// A place in [`Recipe::columns`].
    Column(usize),
}

impl Recipe {
    fn new(settings: &Import) -> Result<Self> {
        let mut columns = Vec::new();
        let key = parse_template(settings.key.as_deref().unwrap_or("{key}"), &mut columns)?;
        ensure!(!columns.is_empty(), "--key names no column, as in 'plant/{{tag}}/{{time}}'");
        let value = parse_template(settings.value.as_deref().unwrap_or("{value}"), &mut columns)?;
        let has_settings =
            settings.key.is_some() || settings.value.is_some() || settings.decimal_comma;
        Ok(Self {
            columns,
            templates: (has_settings || settings.verbatim).then_some([key, value]),
            has_decimal_commas: settings.decimal_comma,
            is_verbatim: settings.verbatim,
        })
    }

    fn apply(&self, row: &[&str]) -> Result<(String, Vec<u8>)> {
        let (key, value) = match &self.templates {
            Some([key, value]) => {
                (self.fill(key, row, true)?, self.fill(value, row, false)?.into())
            }
            None => {
                let key = String::from_utf8(parse_cell(row[0])).context("the key is not UTF-8")?;
                (key, parse_cell(row[1]))
            }
        };
        ensure!(!key.is_empty(), "the key is empty");
        ensure!(key.len() <= MAX_KEY_BYTES, "the key has more than {MAX_KEY_BYTES} bytes");
        ensure!(value.len() <= MAX_VALUE_BYTES, "the value has more than {MAX_VALUE_BYTES} bytes");
        Ok((key, value))
    }

    fn fill(&self, template: &[Piece], row: &[&str], is_key: bool) -> Result<String> {
        let mut text = String::new();
        for piece in template {
            match *piece {
                Piece::Text(ref literal) => text += literal,
                Piece::Column(place) => {
                    text += &self.read(&self.columns[place], row[place], is_key)?
                }
            }
        }
        Ok(text)
    }

    /// Refuses the spellings that depend on where a spreadsheet's user lives.
    fn read<'a>(&self, column: &str, cell: &'a str, is_in_key: bool) -> Result<Cow<'a, str>> {
        ensure!(!is_in_key || !cell.is_empty(), "{column:?} is empty, and the key needs it");
        if self.has_decimal_commas && !is_in_key && is_number(cell) {
            return from_decimal_comma(cell).map(Cow::from).with_context(|| {
                format!("{column:?} is {cell:?}, which is no number with a decimal comma")
            });
        }
        if !self.is_verbatim {
            ensure!(
                !(cell.contains(',') && is_number(cell)),
                "{column:?} is {cell:?}, whose comma may mark decimals or thousands: give \
                 --decimal-comma, or --verbatim to store it as it stands"
            );
            ensure!(
                !(is_in_key && is_local_date(cell)),
                "{column:?} is {cell:?}, and such keys would not sort by time: save dates as in \
                 2027-01-31, or give --verbatim"
            );
        }
        Ok(cell.into())
    }
}

/// Reads text with the names of columns in braces. A brace that is doubled stands for itself.
fn parse_template(template: &str, columns: &mut Vec<String>) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some(at) = rest.find(['{', '}']) {
        let (text, braced) = rest.split_at(at);
        pieces.push(Piece::Text(text.into()));
        if braced.starts_with("{{") || braced.starts_with("}}") {
            pieces.push(Piece::Text(braced[..1].into()));
            rest = &braced[2..];
            continue;
        }
        let split = braced.strip_prefix('{').and_then(|braced| braced.split_once('}'));
        let (name, after) =
            split.filter(|(name, _)| !name.trim().is_empty() && !name.contains('{')).with_context(
                || format!("{template:?} has a stray brace: write {{{{ or }}}} for one"),
            )?;
        pieces.push(Piece::Column(columns.len()));
        columns.push(name.trim().into());
        rest = after;
    }
    pieces.push(Piece::Text(rest.into()));
    Ok(pieces)
}

/// Whether it is digits with points or commas among them, and perhaps a sign and an exponent.
fn is_number(cell: &str) -> bool {
    cell.ends_with(|last: char| last.is_ascii_digit())
        && cell.contains([',', '.'])
        && cell.replace([',', '.'], "").parse::<f64>().is_ok()
}

/// Turns `-1.234,5` into `-1234.5`.
fn from_decimal_comma(cell: &str) -> Option<String> {
    let whole = cell.split(',').next()?;
    let has_thousands_only = whole.split('.').skip(1).all(|group| group.len() == 3);
    let number = whole.replace('.', "") + &cell[whole.len()..].replace(',', ".");
    (has_thousands_only && number.parse::<f64>().is_ok()).then_some(number)
}

/// Whether it starts as `31/01/2027`, `1/31/27` and `31.01.2027` do.
fn is_local_date(cell: &str) -> bool {
    let date = cell.split([' ', 'T', ',']).next().unwrap_or_default();
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let mut lengths = date.split(['/', '.', '-']).map(|part| is_digits(part).then_some(part.len()));
    matches!(
        [(); 4].map(|()| lengths.next()),
        [Some(Some(1 | 2)), Some(Some(1 | 2)), Some(Some(2 | 4)), None]
    )
}
