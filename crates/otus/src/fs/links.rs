//! Links and permissions, which are those of `std` on an internal thread. A simulated disk has neither.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Call;
use super::call::PathCall;
use crate::base::thread::refuse_if_simulated;
use crate::executor::Handle;

fn through_std<T: Send + 'static>(
    call: PathCall,
    blocking: impl FnOnce(&PathCall) -> io::Result<T> + Send + Sync + 'static,
) -> Call<T> {
    call.make(|call| {
        refuse_if_simulated("links and permissions")?;
        blocking(call)
    })
}

/// The absolute form of a path that exists, with every link followed.
pub fn canonicalize(handle: &Handle, path: impl AsRef<Path>) -> Call<PathBuf> {
    through_std(PathCall::new(handle, "resolve", path), |it| fs::canonicalize(&it.path))
}

/// The path that a symbolic link holds.
pub fn read_link(handle: &Handle, path: impl AsRef<Path>) -> Call<PathBuf> {
    through_std(PathCall::new(handle, "read the link", path), |it| fs::read_link(&it.path))
}

/// Gives the file `original` the further name `link`.
pub fn hard_link(handle: &Handle, original: impl AsRef<Path>, link: impl AsRef<Path>) -> Call<()> {
    let call = PathCall::new(handle, "link", link).to(original);
    through_std(call, |it| fs::hard_link(it.target(), &it.path))
}

/// Creates the symbolic link `link`, which holds the path `original`.
///
/// Windows has two kinds of link. It gets one to a directory if `original` names a directory now.
pub fn symlink(handle: &Handle, original: impl AsRef<Path>, link: impl AsRef<Path>) -> Call<()> {
    through_std(PathCall::new(handle, "link", link).to(original), |it| {
        cfg_select! {
            unix => std::os::unix::fs::symlink(it.target(), &it.path),
            windows => match it.path.with_file_name("").join(it.target()).is_dir() {
                true => std::os::windows::fs::symlink_dir(it.target(), &it.path),
                false => std::os::windows::fs::symlink_file(it.target(), &it.path),
            },
        }
    })
}

/// Changes the permissions of what `path` names, following symbolic links.
pub fn set_permissions(
    handle: &Handle,
    path: impl AsRef<Path>,
    permissions: fs::Permissions,
) -> Call<()> {
    let call = PathCall::new(handle, "set the permissions of", path);
    through_std(call, |it| fs::set_permissions(&it.path, permissions))
}
