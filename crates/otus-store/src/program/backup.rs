//! `otus-store backup` and `otus-store restore`.

use crate::output::progress_bar;
use anyhow::{Context, Result, ensure};
use otus::Executor;
use otus::signal::SignalSet;
use otus_store::BlockingClient;
use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::time::Duration;

/// How a backup of any format begins.
const BACKUP_START: &[u8] = b"otus-store backup ";

/// A server that sends nothing for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(60);

/// A file appears only once it is whole and durable, so a failure leaves the last backup in place.
pub(crate) fn back_up(
    client: &BlockingClient,
    path: &Path,
    timeout: Option<Duration>,
) -> Result<()> {
    let client = &client.with_timeout(timeout.unwrap_or(SILENCE));
    let cannot_write = || format!("cannot write {}", path.display());
    let summary = if path == "-" {
        ensure!(!io::stdout().is_terminal(), "a backup is not text: redirect it, or name a file");
        download(client, &mut io::stdout().lock())?
    } else if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        // A pipe or a device must not be replaced, and a folder fails here.
        download(client, &mut File::create(path).with_context(cannot_write)?)?
    } else {
        // The target of a link is replaced, and not the link.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        ensure!(
            may_replace(&path).with_context(cannot_write)?,
            "{} is not a backup, so it is not replaced: remove it, or name another file",
            path.display()
        );
        check_same_store(client, &path)?;
        let folder = path.parent().with_context(cannot_write)?;
        let signals = SignalSet::termination(otus::system()?)?;
        let mut draft = tempfile::Builder::new()
            .prefix("unfinished-backup-")
            .tempfile_in(folder)
            .with_context(cannot_write)?;
        otus::system()?.spawn(remove_on_signal(signals, draft.path().into()));
        let summary = download(client, &mut draft)?;
        draft.as_file().sync_all().with_context(cannot_write)?;
        draft.persist(&path).map_err(io::Error::from).with_context(cannot_write)?;
        if cfg!(unix) {
            File::open(folder).and_then(|folder| folder.sync_all()).with_context(cannot_write)?;
        }
        summary
    };
    Ok(writeln!(io::stderr(), "{summary}")?)
}

/// Only a backup or an empty file, so that a slip cannot destroy the very data that is being saved.
fn may_replace(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    if path.try_exists()? {
        File::open(path)?.take(BACKUP_START.len() as u64).read_to_end(&mut start)?;
    }
    Ok(BACKUP_START.starts_with(&start))
}

/// A server whose volume was not mounted has a new, empty store. Its backup must not take the place
/// of the real one's.
fn check_same_store(client: &BlockingClient, path: &Path) -> Result<()> {
    let old = match File::open(path).and_then(otus_store::store_of_backup) {
        Ok(old) => old,
        // There is nothing there that could be restored.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidData) => {
            return Ok(());
        }
        Err(error) => {
            return Err(error).with_context(|| format!("cannot check {}", path.display()));
        }
    };
    let own = client.info()?.store;
    ensure!(
        old == own,
        "{} is a backup of another store ({old}, where the server has {own}), so it is not \
         replaced: check the server's data folder, or name another file",
        path.display()
    );
    Ok(())
}

/// Otherwise each backup that is interrupted would leave its draft to fill the disk.
async fn remove_on_signal(signals: SignalSet, draft: PathBuf) {
    if signals.wait().await.is_ok() {
        _ = fs::remove_file(draft);
        _ = writeln!(io::stderr(), "otus-store: the backup was interrupted");
        process::exit(1);
    }
}

fn download(client: &BlockingClient, file: &mut impl Write) -> Result<String> {
    let progress = progress_bar("{wide_bar} {human_pos}/{human_len} records, {eta} left");
    let mut summary = String::new();
    for part in client.backup() {
        let part = part.context("the backup failed")?;
        file.write_all(&part.bytes).context("cannot write the backup")?;
        progress.set_length(part.records);
        progress.set_position(part.records_done);
        summary = format!("backed up {} records, as of write {}", part.records, part.sequence);
    }
    file.flush().context("cannot write the backup")?;
    Ok(summary)
}

pub(crate) fn restore(path: &Path, folder: &Path) -> Result<()> {
    let restored = if path == "-" {
        otus_store::restore(io::stdin().lock(), folder)
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let progress = progress_bar("{wide_bar} {bytes}/{total_bytes}, {eta} left");
        progress.set_length(file.metadata()?.len());
        otus_store::restore(progress.wrap_read(file), folder)
    };
    let sequence = restored.with_context(|| format!("cannot restore {}", path.display()))?;
    Ok(writeln!(io::stderr(), "restored {}, as of write {sequence}", folder.display())?)
}
