//! Stands for Linux's `cached.rs` on the other systems, which never promise that a call will not wait.

use std::mem::MaybeUninit;
use std::path::Path;
use std::{fs, io};

use super::{File, Options};

pub(crate) fn learn_mount(_: &Path) {}

pub(super) fn learn_mount_of(_: &fs::File) {}

#[cfg(unix)]
pub(super) fn mount_of(_: &fs::File) -> super::Mount {
    super::Mount::Other
}

pub(crate) fn metadata(_: &Path, _follows_link: bool) -> Option<io::Result<fs::Metadata>> {
    None
}

pub(crate) fn open(_: &Path, _: &Options) -> Option<io::Result<File>> {
    None
}

pub(crate) fn read(_: &Path) -> Option<io::Result<(Vec<u8>, Option<File>)>> {
    None
}

pub(super) fn finish_read(_: &fs::File, _: &mut Vec<u8>) -> bool {
    false
}

pub(super) fn read_at(_: &File, _: u64, _: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
