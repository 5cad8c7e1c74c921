//! The calls on a path that a simulated disk has too. They block.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::{DirEntry, Stat};

pub(crate) enum PathOperation {
    Rename { from: PathBuf, to: PathBuf },
    RemoveFile(PathBuf),
    RemoveDir(PathBuf),
    CreateDir(PathBuf),
    CreateDirAll(PathBuf),
    SyncDir(PathBuf),
    ReadDir(PathBuf),
    Stat(PathBuf),
}

pub(crate) enum PathOutput {
    Done,
    /// Of a `ReadDir`, sorted by name.
    Entries(Vec<DirEntry>),
    Stat(Stat),
}

impl PathOperation {
    pub(crate) fn perform(&self) -> io::Result<PathOutput> {
        #[cfg(feature = "sim")]
        if let Some(process) = crate::sim::current::process() {
            return process.perform_on_path(self);
        }
        match self {
            Self::Rename { from, to } => fs::rename(from, to)?,
            Self::RemoveFile(path) => fs::remove_file(path)?,
            Self::RemoveDir(path) => fs::remove_dir(path)?,
            Self::CreateDir(path) => fs::create_dir(path)?,
            Self::CreateDirAll(path) => fs::create_dir_all(path)?,
            Self::SyncDir(path) => open_directory(path)?.sync_all()?,
            Self::ReadDir(path) => return list(path).map(PathOutput::Entries),
            Self::Stat(path) => return Ok(PathOutput::Stat(Stat::new(&fs::metadata(path)?))),
        }
        Ok(PathOutput::Done)
    }
}

/// The words that follow "cannot" in an error.
impl fmt::Display for PathOperation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rename { from, to } => write!(f, "rename {from:?} to {to:?}"),
            Self::RemoveFile(path) => write!(f, "remove the file {path:?}"),
            Self::RemoveDir(path) => write!(f, "remove the directory {path:?}"),
            Self::CreateDir(path) | Self::CreateDirAll(path) => {
                write!(f, "create the directory {path:?}")
            }
            Self::SyncDir(path) => write!(f, "sync the directory {path:?}"),
            Self::ReadDir(path) => write!(f, "list the directory {path:?}"),
            Self::Stat(path) => write!(f, "stat {path:?}"),
        }
    }
}

pub(crate) fn remove_dir_all(path: &Path) -> io::Result<()> {
    if !crate::base::thread::is_simulated() {
        return fs::remove_dir_all(path);
    }
    if let PathOutput::Entries(entries) = PathOperation::ReadDir(path.into()).perform()? {
        for entry in entries {
            match path.join(&entry.name) {
                inner if entry.is_dir() => remove_dir_all(&inner)?,
                inner => drop(PathOperation::RemoveFile(inner).perform()?),
            }
        }
    }
    PathOperation::RemoveDir(path.into()).perform().map(drop)
}

fn list(path: &Path) -> io::Result<Vec<DirEntry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        match entry.file_type() {
            Ok(kind) => entries.push(DirEntry { name: entry.file_name(), kind: kind.into() }),
            // Some file systems need another call for the type, and it was removed before that.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    Ok(entries)
}

#[cfg(unix)]
fn open_directory(path: &Path) -> io::Result<fs::File> {
    use std::os::unix::fs::OpenOptionsExt;

    fs::File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path)
}

#[cfg(windows)]
fn open_directory(path: &Path) -> io::Result<fs::File> {
    use std::os::windows::fs::OpenOptionsExt;

    use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_BACKUP_SEMANTICS;

    // A directory opens only with this flag, and a flush needs the right to write.
    let mut options = fs::File::options();
    let directory = options.write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?;
    if !directory.metadata()?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    Ok(directory)
}
