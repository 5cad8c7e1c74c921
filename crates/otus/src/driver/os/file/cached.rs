//! Calls that Linux can answer from its caches, and that any thread may therefore make. Each gives
//! `None` where it might have to wait, and the caller then has an internal thread make the call.
//!
//! `RESOLVE_CACHED` makes that promise for finding a path, and `RWF_NOWAIT` for a read. Neither covers
//! the open or the `stat` itself, for which FUSE and network file systems ask their server. So the rest is
//! done only on a *local* mount. To learn a path's mount, it is found with `O_PATH`, which opens nothing.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};
use rustix::io::Errno;

use super::{File, Mount, Options, whole};
use crate::base::ambient;
use crate::base::backoff::Backoff;
use crate::base::thread::is_simulated;
use crate::buf::BLOCK;
use crate::driver::os::check_status;

/// Copying a longer file takes more time than handing it to another thread does.
const LONGEST_READ: u64 = 256 * 1024;

/// `OPENAT2_REGULAR`. A kernel that lacks it refuses the call.
const ONLY_REGULAR: u64 = 1 << 32;

thread_local! {
    /// For all the calls on paths. In a container, every path may be on an overlay, which is not local.
    static ANY_MOUNT: Backoff = Backoff::default();
    /// For `open_on_first_mount`.
    static FIRST_MOUNT: Backoff = Backoff::default();
}

/// A path has led to a mount that is not in `MOUNTS`.
static HAS_MET_NEW_MOUNT: AtomicBool = AtomicBool::new(false);

/// The types that `statfs` gives.
const TYPES: [(u32, Mount); 6] = [
    (0xef53, Mount::Disk),                     // ext2 to ext4
    (0xf2f5_2010, Mount::Disk),                // F2FS
    (0x5846_5342, Mount::DiskWithAsyncWrites), // XFS
    (0x9123_683e, Mount::DiskWithAsyncWrites), // Btrfs
    (0x0102_1994, Mount::Memory),
    (0x794c_7630, Mount::Overlay),
];

/// `STATX_MNT_ID_UNIQUE`, of Linux 6.8. Older kernels give a mount's number to a later one.
const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);

/// The mounts whose type is known, each as its key with its index in `TYPES` in the last three bits. A mount
/// that another has displaced is learned again.
static MOUNTS: [AtomicU64; 61] = [const { AtomicU64::new(0) }; 61];

/// What the kernel remembers of a file, without asking its file system's server.
struct Status(Statx);

impl Status {
    fn of(file: impl AsFd) -> rustix::io::Result<Self> {
        Self::at(file, c"")
    }

    fn at(file: impl AsFd, path: &CStr) -> rustix::io::Result<Self> {
        let wanted = StatxFlags::TYPE | StatxFlags::SIZE | StatxFlags::MNT_ID | UNIQUE_MOUNT_ID;
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        rustix::fs::statx(file, path, flags, wanted).map(Self)
    }

    /// The mount's place in `MOUNTS`, and its key.
    fn entry(&self) -> (&'static AtomicU64, u64) {
        let device = u64::from(self.0.stx_dev_major << 20 | self.0.stx_dev_minor);
        let key = (self.0.stx_mnt_id ^ device << 29) << 3;
        (&MOUNTS[(key % MOUNTS.len() as u64) as usize], key)
    }

    /// `None` if it has yet to be learned.
    fn mount(&self) -> Option<Mount> {
        let (place, key) = self.entry();
        let known = place.load(Relaxed);
        let mount = TYPES.get((known & 7) as usize).map_or(Mount::Other, |&(_, mount)| mount);
        (known & !7 == key).then_some(mount)
    }

    fn is_regular(&self) -> bool {
        FileType::from_raw_mode(self.0.stx_mode.into()).is_file()
    }
}

fn open_cached(path: &Path, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::CACHED)
}

/// Gives `then` what `path` names, if that is on a local mount. The cache also knows of missing files.
fn with_local<T>(
    path: &Path,
    flags: OFlags,
    then: impl FnOnce(OwnedFd, Status) -> Option<T>,
) -> Option<io::Result<T>> {
    match open_cached(path, flags | OFlags::PATH) {
        Ok(found) => {
            let status = Status::of(&found).ok()?;
            let Some(mount) = status.mount() else {
                HAS_MET_NEW_MOUNT.store(true, Relaxed);
                return None;
            };
            ANY_MOUNT.with(|backoff| backoff.record(mount.is_local()));
            mount.is_local().then(|| then(found, status))?.map(Ok)
        }
        Err(Errno::NOENT) => Some(Err(Errno::NOENT.into())),
        Err(_) => None,
    }
}

/// Called after a call on `path` that the cache could not answer, for the sake of later ones. It blocks.
pub(crate) fn learn_mount(path: &Path) {
    if !is_simulated()
        && HAS_MET_NEW_MOUNT.swap(false, Relaxed)
        && let Ok(found) = open_cached(path, OFlags::PATH)
    {
        learn_mount_of(&found.into());
    }
}

/// It blocks.
pub(super) fn learn_mount_of(file: &fs::File) {
    if let Ok(status) = Status::of(file)
        && status.mount().is_none()
        && let Ok(system) = rustix::fs::fstatfs(file)
    {
        let index = TYPES.iter().position(|&(name, _)| name == system.f_type as u32);
        let (place, key) = status.entry();
        place.store(key | index.unwrap_or(TYPES.len()) as u64, Relaxed);
    }
}

pub(super) fn mount_of(file: &fs::File) -> Mount {
    Status::of(file)
        .ok()
        .filter(Status::is_regular)
        .and_then(|it| it.mount())
        .unwrap_or(Mount::Other)
}

pub(crate) fn metadata(path: &Path, follows_link: bool) -> Option<io::Result<fs::Metadata>> {
    ANY_MOUNT.with(Backoff::is_due).then_some(())?;
    let flags = if follows_link { OFlags::empty() } else { OFlags::NOFOLLOW };
    with_local(path, flags, |found, _| fs::File::from(found).metadata().ok())
}

/// Opens a regular file on a local mount, for reading.
fn open_to_read(path: &Path) -> Option<io::Result<File>> {
    ANY_MOUNT.with(Backoff::is_due).then_some(())?;
    // Without `O_NONBLOCK` it would wait for the holder of a lease.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    let try_first_mount = |backoff: &Backoff| {
        let opened = backoff.is_due().then(|| open_on_first_mount(path, flags))?;
        backoff.record(opened.is_some());
        opened
    };
    let note_local = |_: &_| ANY_MOUNT.with(|backoff| backoff.record(true));
    FIRST_MOUNT.with(try_first_mount).inspect(note_local).or_else(|| {
        with_local(path, OFlags::empty(), |_, status| {
            let file = status.is_regular().then(|| open_cached(path, flags).ok())??;
            Some(File::real(file.into(), OFlags::RDONLY, status.mount()?))
        })
    })
}

/// Saves finding the path twice, if it stays on the mount where it starts. The kernel itself then
/// refuses any other mount, and anything but a regular file.
fn open_on_first_mount(path: &Path, flags: OFlags) -> Option<io::Result<File>> {
    let start = Status::at(CWD, if path.is_absolute() { c"/" } else { c"" });
    if let Some(mount) = start.ok()?.mount().filter(|mount| mount.is_local()) {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        let flags = u64::from((flags | OFlags::CLOEXEC | OFlags::LARGEFILE).bits()) | ONLY_REGULAR;
        let how = [flags, 0, (ResolveFlags::CACHED | ResolveFlags::NO_XDEV).bits()];
        let here = libc::c_long::from(libc::AT_FDCWD);
        // SAFETY: `how` is laid out as `struct open_how`, and the call only reads it and the path.
        let number = unsafe {
            libc::syscall(libc::SYS_openat2, here, path.as_ptr(), &raw const how, size_of_val(&how))
        };
        if number >= 0 {
            // SAFETY: the descriptor is new.
            let file = unsafe { fs::File::from_raw_fd(number as RawFd) };
            return Some(Ok(File::real(file, OFlags::RDONLY, mount)));
        } else if io::Error::last_os_error().kind() == io::ErrorKind::NotFound {
            return Some(Err(Errno::NOENT.into()));
        }
    }
    None
}

/// Any other open than a plain one for reading may wait for a journal, or for a frozen file system.
pub(crate) fn open(path: &Path, options: &Options) -> Option<io::Result<File>> {
    if *options != (Options { read: true, ..Options::default() }) {
        return None;
    }
    Some(open_to_read(path)?.and_then(|file| {
        rustix::fs::fcntl_setfl(file.file.real()?, OFlags::empty())?;
        Ok(file)
    }))
}

/// Reads a short file. If it is long or not all in the cache, this gives its start and the open file.
pub(crate) fn read(path: &Path) -> Option<io::Result<(Vec<u8>, Option<File>)>> {
    Some(open_to_read(path)?.and_then(|file| {
        // Most files fit in this, and then their length need not be asked for.
        let mut bytes = Vec::with_capacity(BLOCK);
        let has_ended = read_short(file.file.real()?, &mut bytes, flags_for_no_wait(&file));
        Ok((bytes, (!has_ended).then_some(file)))
    }))
}

/// Goes on where [`read`] has stopped, and returns whether the file was short after all. It blocks.
pub(super) fn finish_read(file: &fs::File, bytes: &mut Vec<u8>) -> bool {
    read_short(file, bytes, 0)
}

/// Adds to `bytes`, which are the file's start, and returns whether it has reached the end.
fn read_short(file: &fs::File, bytes: &mut Vec<u8>, flags: libc::c_int) -> bool {
    loop {
        if bytes.len() == bytes.capacity() {
            let len = Status::of(file).map_or(u64::MAX, |status| status.0.stx_size);
            if !(bytes.len() as u64..=LONGEST_READ).contains(&len) {
                return false;
            }
            // One byte more leaves room for the read that finds the end.
            bytes.reserve_exact(len as usize + 1 - bytes.len());
        }
        let offset = bytes.len() as u64;
        let Ok(count) = read_with(file, offset, bytes.spare_capacity_mut(), flags) else {
            return false;
        };
        // SAFETY: the call has initialised that much of the spare capacity.
        unsafe { bytes.set_len(bytes.len() + count) };
        if whole::finish_if_ended(bytes, count) {
            return true;
        }
    }
}

/// Reads what is cached into `room`, and fails with `WouldBlock` if the first byte is not.
pub(super) fn read_at(file: &File, offset: u64, room: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    read_with(file.file.real()?, offset, room, flags_for_no_wait(file))
}

/// tmpfs refuses `RWF_NOWAIT`, but with no swap it has nothing to wait for.
fn flags_for_no_wait(file: &File) -> libc::c_int {
    let cannot_wait = file.is_in_memory() && rustix::system::sysinfo().totalswap == 0;
    if cannot_wait { 0 } else { libc::RWF_NOWAIT }
}

fn read_with(
    file: &fs::File,
    offset: u64,
    room: &mut [MaybeUninit<u8>],
    flags: libc::c_int,
) -> io::Result<usize> {
    let room = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    // The kernel takes the offset in two words, and on 64 bits ignores the second.
    let (low, high) = (offset as libc::c_ulong, (offset >> 32) as libc::c_ulong);
    let (number, flags) = (libc::c_long::from(file.as_raw_fd()), libc::c_long::from(flags));
    // SAFETY: the vector describes the room, which the call only writes. Not every C library has a
    // function for this call.
    let count = unsafe {
        libc::syscall(libc::SYS_preadv2, number, &raw const room, 1_usize, low, high, flags)
    };
    let count = check_status(count)?;
    ambient::spend_on_bulk(count);
    Ok(count)
}

#[cfg(all(test, not(otus_loom)))]
mod tests {
    use super::*;

    /// `/dev` is a tmpfs, and a device there may keep a read waiting for ever.
    #[test]
    fn a_device_is_never_taken_for_a_file_in_memory() {
        let device =
            File::open(Path::new("/dev/zero"), &Options { read: true, ..Options::default() });
        assert_eq!(flags_for_no_wait(&device.unwrap()), libc::RWF_NOWAIT);
    }
}
