//! Renaming and removing files, and working with directories.

use std::path::Path;

use super::call::PathCall;
use super::{Call, DirEntry};
use crate::driver::os::file::paths;
use crate::executor::Handle;

/// Gives a file or a directory another name, replacing any file that has it.
///
/// This replaces a file so that a crash leaves either the old contents or the new:
///
/// ```
/// use otus::fs::{self, File};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let ctx = otus::IoContext::new()?;
/// ctx.block_on(async {
///     let draft = File::create(&ctx, folder.join("settings.new")).await?;
///     draft.write_all("speed = 9600\n").await?;
///     draft.sync_all().await?;
///     fs::rename(&ctx, folder.join("settings.new"), folder.join("settings")).await?;
///     fs::sync_dir(&ctx, folder).await
/// })??;
/// # std::io::Result::Ok(())
/// ```
pub fn rename(handle: &Handle, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Call<()> {
    PathCall::new(handle, "rename", from).to(to).make(|it| paths::rename(&it.path, it.target()))
}

/// Removes a file or a symbolic link.
pub fn remove_file(handle: &Handle, path: impl AsRef<Path>) -> Call<()> {
    PathCall::new(handle, "remove the file", path).make(|it| paths::remove_file(&it.path))
}

/// Removes an empty directory.
pub fn remove_dir(handle: &Handle, path: impl AsRef<Path>) -> Call<()> {
    PathCall::new(handle, "remove the directory", path).make(|it| paths::remove_dir(&it.path))
}

/// Removes a directory and all that is in it. It follows no symbolic link.
pub fn remove_dir_all(handle: &Handle, path: impl AsRef<Path>) -> Call<()> {
    PathCall::new(handle, "remove the directory", path).make(|it| paths::remove_dir_all(&it.path))
}

/// Creates a directory, and fails if the name is taken or the parent is missing.
pub fn create_dir(handle: &Handle, path: impl AsRef<Path>) -> Call<()> {
    PathCall::new(handle, "create the directory", path).make(|it| paths::create_dir(&it.path))
}

/// Creates whichever of a directory and its parents are missing.
pub fn create_dir_all(handle: &Handle, path: impl AsRef<Path>) -> Call<()> {
    PathCall::new(handle, "create the directory", path).make(|it| paths::create_dir_all(&it.path))
}

/// Waits until a directory's names are on the disk. Before that, a crash may undo the creation,
/// renaming or removal of a file in it, even one that was synced itself.
///
/// The empty path, which is the [`parent`](Path::parent) of a bare name, means the current
/// directory.
pub fn sync_dir(handle: &Handle, path: impl AsRef<Path>) -> Call<()> {
    let path = Some(path.as_ref()).filter(|path| !path.as_os_str().is_empty());
    PathCall::new(handle, "sync the directory", path.unwrap_or(Path::new(".")))
        .make(|it| paths::sync_dir(&it.path))
}

/// Lists a directory, sorted by name and without `.` and `..`.
///
/// ```
/// let ctx = otus::IoContext::new()?;
/// let entries = ctx.block_on(otus::fs::read_dir(&ctx, "."))??;
/// assert!(entries.iter().any(|entry| entry.is_dir() && entry.file_name() == "src"));
/// # std::io::Result::Ok(())
/// ```
pub fn read_dir(handle: &Handle, path: impl AsRef<Path>) -> Call<Vec<DirEntry>> {
    PathCall::new(handle, "list the directory", path).make(|it| paths::read_dir(&it.path))
}
