//! Asking about a file, by its path or when it is open.

use std::path::Path;
use std::{fs, io};

use super::call::PathCall;
use super::{Call, File, Stat};
use crate::base::thread::refuse_if_simulated;
use crate::driver::os::file::{Action, cached, paths};
use crate::executor::Handle;

/// The size, type and time of what `path` names, following symbolic links. Unlike [`metadata`], it
/// works on a simulated disk too. [`Stat`] has an example.
pub fn stat(handle: &Handle, path: impl AsRef<Path>) -> Call<Stat> {
    let call = PathCall::new(handle, "stat", path);
    Call::new(async move {
        if let Some(found) = call.ask_cache(|path| cached::metadata(path, true)).await? {
            return Ok(Stat::new(&found));
        }
        call.hand_over(|it| paths::stat(&it.path).inspect(|_| cached::learn_mount(&it.path))).await
    })
}

/// Whether `path` names anything, following symbolic links. It fails if that cannot be found out, as in
/// a directory that may not be searched.
pub fn try_exists(handle: &Handle, path: impl AsRef<Path>) -> Call<bool> {
    let stat = stat(handle, path);
    Call::new(async {
        match stat.await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    })
}

/// All that the system knows of what `path` names, following symbolic links.
pub fn metadata(handle: &Handle, path: impl AsRef<Path>) -> Call<fs::Metadata> {
    describe(handle, path.as_ref(), true)
}

/// Like [`metadata`], but describes a symbolic link itself.
pub fn symlink_metadata(handle: &Handle, path: impl AsRef<Path>) -> Call<fs::Metadata> {
    describe(handle, path.as_ref(), false)
}

fn describe(handle: &Handle, path: &Path, follows_link: bool) -> Call<fs::Metadata> {
    let call = PathCall::new(handle, "stat", path);
    Call::new(async move {
        if let Some(found) = call.ask_cache(|path| cached::metadata(path, follows_link)).await? {
            return Ok(found);
        }
        let blocking = call.hand_over(move |it| {
            refuse_if_simulated("`Metadata` (use `fs::stat`)")?;
            let path = it.path.as_path();
            let found = if follows_link { fs::metadata(path) } else { fs::symlink_metadata(path) }?;
            if !found.is_symlink() {
                cached::learn_mount(path);
            }
            Ok(found)
        });
        blocking.await
    })
}

impl File {
    /// The file's size, type and time of change, once the writes that were started earlier are done.
    /// A cancel or a drop has no effect on the file.
    pub fn stat(&self) -> Call<Stat> {
        let operation = self.object.after_writes(Action::Stat(None));
        Call::new(async {
            match operation.await?.action {
                Action::Stat(Some(stat)) => Ok(*stat),
                _ => unreachable!("the call succeeded"),
            }
        })
    }

    /// Like [`stat`](Self::stat), with all that the system knows of the file.
    pub fn metadata(&self) -> Call<fs::Metadata> {
        let operation = self.object.after_writes(Action::Metadata(None));
        Call::new(async {
            match operation.await?.action {
                Action::Metadata(Some(metadata)) => Ok(*metadata),
                _ => unreachable!("the call succeeded"),
            }
        })
    }
}
