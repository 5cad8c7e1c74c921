//! Making a folder, when the process ends between any two of its steps.

use super::*;
use crate::storage::device::{Device, FileSystem};
use crate::storage::offline::restore_with;
use crate::storage::{restore, system::System};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use tempfile::tempdir;

/// The real file system, until it has taken this many steps. Then it fails all, clean-up included.
#[derive(Debug)]
struct Interrupted(Mutex<usize>);

impl Interrupted {
    fn after(steps: usize) -> Options {
        Options { files: Arc::new(Self(steps.into())), ..Options::default() }
    }

    fn step(&self) -> io::Result<System> {
        let mut left = self.0.lock().unwrap();
        *left = left.checked_sub(1).ok_or(io::Error::other("interrupted"))?;
        Ok(System)
    }
}

impl FileSystem for Interrupted {
    fn exists(&self, path: &Path) -> io::Result<bool> {
        System.exists(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        System.list(path)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Device>> {
        self.step()?.open(path)
    }

    fn open_locked(&self, path: &Path) -> io::Result<Arc<dyn Device>> {
        self.step()?.open_locked(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step()?.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step()?.remove(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.step()?.create_folder(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.step()?.remove_folder(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.step()?.sync_folder(path)
    }
}

#[test]
fn a_first_start_that_ends_at_any_step_is_finished_by_the_next() {
    for steps in 0.. {
        let folder = tempdir().unwrap();
        if Storage::open(folder.path(), &Interrupted::after(steps)).is_ok() {
            return assert!(steps > 5);
        }
        let storage = Storage::open(folder.path(), &Options::default()).unwrap();
        assert_eq!(write(&storage, put("k", "v")), Ok(1), "after {steps} steps");
    }
}

#[test]
fn a_restore_that_ends_at_any_step_is_whole_or_can_be_run_again() {
    let backup = backup::small_backup();
    for steps in 0.. {
        let folder = tempdir().unwrap();
        let first = restore_with(&backup[..], folder.path(), &Interrupted::after(steps));
        if let Err(error) = restore(&backup[..], folder.path()) {
            assert!(error.to_string().contains("holds a store"), "after {steps} steps: {error}");
        }
        let storage = Storage::open(folder.path(), &Options::default()).unwrap();
        assert_eq!(records(&storage).len(), 2, "after {steps} steps");
        if first.is_ok() {
            return assert!(steps > 5);
        }
    }
}
