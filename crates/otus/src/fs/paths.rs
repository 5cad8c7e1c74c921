//! Renaming and removing files, and working with directories.

use std::io;
use std::path::Path;

use super::DirEntry;
use crate::base::error::while_doing;
use crate::base::named::operation;
use crate::driver::blocking::Call;
use crate::driver::os::file::{PathOperation, PathOutput};
use crate::executor::Handle;

pub(super) type PathCall = Call<io::Result<PathOutput>>;

/// Every operation on a path goes through here.
pub(super) fn call(handle: &Handle, operation: PathOperation) -> PathCall {
    Call::owning(&handle.core, move |go| {
        go?;
        operation.perform().map_err(|error| while_doing(format_args!("cannot {operation}"), error))
    })
    .simulable()
}

/// Gives a file or a directory another name, replacing any file that has it. [`Change`] says what a
/// cancel and a drop do.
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
    Change(call(handle, PathOperation::Rename { from, to }))
}

/// Removes a file or a symbolic link. [`Change`] says what a cancel and a drop do.
pub fn remove_file(handle: &Handle, path: impl AsRef<Path>) -> Change {
    Change(call(handle, PathOperation::RemoveFile(path.as_ref().into())))
}

/// Removes an empty directory. [`Change`] says what a cancel and a drop do.
pub fn remove_dir(handle: &Handle, path: impl AsRef<Path>) -> Change {
    Change(call(handle, PathOperation::RemoveDir(path.as_ref().into())))
}

/// Creates a directory, and fails if the name is taken or the parent is missing. [`Change`] says
/// what a cancel and a drop do.
pub fn create_dir(handle: &Handle, path: impl AsRef<Path>) -> Change {
    Change(call(handle, PathOperation::CreateDir(path.as_ref().into())))
}

/// Creates whichever of a directory and its parents are missing. [`Change`] says what a cancel and
/// a drop do.
pub fn create_dir_all(handle: &Handle, path: impl AsRef<Path>) -> Change {
    Change(call(handle, PathOperation::CreateDirAll(path.as_ref().into())))
}

/// Waits until a directory's names are on the disk. Before that, a crash may undo the creation,
/// renaming or removal of a file in it, even one that was synced itself. [`Change`] says what a
/// cancel and a drop do.
///
/// The empty path, which is the [`parent`](Path::parent) of a bare name, means the current
/// directory.
pub fn sync_dir(handle: &Handle, path: impl AsRef<Path>) -> Change {
    let path = Some(path.as_ref()).filter(|path| !path.as_os_str().is_empty());
    Change(call(handle, PathOperation::SyncDir(path.unwrap_or(Path::new(".")).into())))
}

/// Lists a directory, sorted by name and without `.` and `..`. An error names the path. A cancel
/// that comes too late gives the list, and a drop has no effect.
///
/// ```
/// let ctx = otus::IoContext::new()?;
/// let entries = ctx.block_on(otus::fs::read_dir(&ctx, "."))??;
/// assert!(entries.iter().any(|entry| entry.is_dir() && entry.file_name() == "src"));
/// # std::io::Result::Ok(())
/// ```
pub fn read_dir(handle: &Handle, path: impl AsRef<Path>) -> ReadDir {
    ReadDir(call(handle, PathOperation::ReadDir(path.as_ref().into())))
}

/// The operation of [`rename`], [`sync_dir`] and the functions that create and remove. Its error
/// names the path.
///
/// A cancel that comes in time changes nothing, and a later one gives the true result. After a
/// drop, the change may have been made. Changes run side by side, so await one before starting
/// another that depends on it.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Change(PathCall);

operation!(Change => io::Result<()>, |this, cx| this.0.poll(cx).map_ok(drop));

/// The operation of [`read_dir`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ReadDir(PathCall);

operation!(ReadDir => io::Result<Vec<DirEntry>>, |this, cx| {
    this.0.poll(cx).map_ok(|output| match output {
        PathOutput::Entries(entries) => entries,
        _ => unreachable!("a listing gives entries"),
    })
});
