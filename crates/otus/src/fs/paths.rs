//! Renaming and removing files, and working with directories.

use std::path::Path;

use super::call::PathCall;
use super::{Call, DirEntry};
use crate::driver::os::file::{self, PathOperation, PathOutput};
use crate::executor::Handle;

/// The operation of the functions that change names, and of [`sync_dir`].
pub type Change = Call<()>;

/// The operation of [`read_dir`].
pub type ReadDir = Call<Vec<DirEntry>>;

fn change(handle: &Handle, operation: PathOperation) -> Change {
    PathCall::about(handle, operation).make(|operation| operation.perform().map(drop))
}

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
pub fn rename(handle: &Handle, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Change {
    let (from, to) = (from.as_ref().into(), to.as_ref().into());
    change(handle, PathOperation::Rename { from, to })
}

/// Removes a file or a symbolic link.
pub fn remove_file(handle: &Handle, path: impl AsRef<Path>) -> Change {
    change(handle, PathOperation::RemoveFile(path.as_ref().into()))
}

/// Removes an empty directory.
pub fn remove_dir(handle: &Handle, path: impl AsRef<Path>) -> Change {
    change(handle, PathOperation::RemoveDir(path.as_ref().into()))
}

/// Removes a directory and all that is in it. It follows no symbolic link.
pub fn remove_dir_all(handle: &Handle, path: impl AsRef<Path>) -> Change {
    PathCall::new(handle, "remove the directory", path).make(|it| file::remove_dir_all(&it.path))
}

/// Creates a directory, and fails if the name is taken or the parent is missing.
pub fn create_dir(handle: &Handle, path: impl AsRef<Path>) -> Change {
    change(handle, PathOperation::CreateDir(path.as_ref().into()))
}

/// Creates whichever of a directory and its parents are missing.
pub fn create_dir_all(handle: &Handle, path: impl AsRef<Path>) -> Change {
    change(handle, PathOperation::CreateDirAll(path.as_ref().into()))
}

/// Waits until a directory's names are on the disk. Before that, a crash may undo the creation,
/// renaming or removal of a file in it, even one that was synced itself.
///
/// The empty path, which is the [`parent`](Path::parent) of a bare name, means the current
/// directory.
pub fn sync_dir(handle: &Handle, path: impl AsRef<Path>) -> Change {
    let path = Some(path.as_ref()).filter(|path| !path.as_os_str().is_empty());
    change(handle, PathOperation::SyncDir(path.unwrap_or(Path::new(".")).into()))
}

/// Lists a directory, sorted by name and without `.` and `..`.
///
/// ```
/// let ctx = otus::IoContext::new()?;
/// let entries = ctx.block_on(otus::fs::read_dir(&ctx, "."))??;
/// assert!(entries.iter().any(|entry| entry.is_dir() && entry.file_name() == "src"));
/// # std::io::Result::Ok(())
/// ```
pub fn read_dir(handle: &Handle, path: impl AsRef<Path>) -> ReadDir {
    PathCall::about(handle, PathOperation::ReadDir(path.as_ref().into())).make(|operation| {
        match operation.perform()? {
            PathOutput::Entries(entries) => Ok(entries),
            _ => unreachable!("a listing gives entries"),
        }
    })
}
