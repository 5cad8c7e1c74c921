//! The calls on a path that a simulated disk has too. They block.

use std::path::Path;
use std::{fs, io};

use super::{DirEntry, Stat};

/// Defines functions that make the real call, or on a simulated host the process's of the same name.
macro_rules! calls {
    ($($name:ident($($path:ident),*) -> $output:ty = $real:expr;)*) => {$(
        pub(crate) fn $name($($path: &Path),*) -> io::Result<$output> {
            #[cfg(feature = "sim")]
            if let Some(process) = crate::sim::current::process() {
                return process.$name($($path),*);
            }
            $real
        }
    )*};
}

calls! {
    rename(from, to) -> () = fs::rename(from, to);
    remove_file(path) -> () = fs::remove_file(path);
    remove_dir(path) -> () = fs::remove_dir(path);
    create_dir(path) -> () = fs::create_dir(path);
    create_dir_all(path) -> () = fs::create_dir_all(path);
    sync_dir(path) -> () = open_directory(path)?.sync_all();
    read_dir(path) -> Vec<DirEntry> = list(path);
    stat(path) -> Stat = fs::metadata(path).map(|found| Stat::new(&found));
}

pub(crate) fn remove_dir_all(path: &Path) -> io::Result<()> {
    if !crate::base::thread::is_simulated() {
        return fs::remove_dir_all(path);
    }
    for entry in read_dir(path)? {
        let remove = if entry.is_dir() { remove_dir_all } else { remove_file };
        remove(&path.join(entry.name))?;
    }
    remove_dir(path)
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
