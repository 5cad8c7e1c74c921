//! Calls that Linux can answer from its caches, and that any thread may therefore make. Each gives
//! `None` where it might have to wait, and the caller then has an internal thread make the call.
//!
//! `RESOLVE_CACHED` makes that promise for finding a path, and `RWF_NOWAIT` for a read. Neither covers
//! the open or the `stat` itself, for which FUSE and network file systems ask their server. So a path is
//! first found with `O_PATH`, which opens nothing, and the rest is done only on a *local* mount.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};
use rustix::io::Errno;

use super::{File, Options};
use crate::base::thread::is_simulated;

/// Copying a longer file takes more time than handing it to another thread does.
const LONGEST_READ: u64 = 256 * 1024;

/// What `statfs` calls ext2 to ext4, XFS, Btrfs, F2FS and tmpfs.
const LOCAL_TYPES: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994];

/// `STATX_MNT_ID_UNIQUE`, of Linux 6.8. Older kernels give a mount's number to a later one.
const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);

/// The mounts whose type is known, each as its key with a last bit that is set if it is local. A mount
/// that another has displaced is learned again.
static MOUNTS: [AtomicU64; 61] = [const { AtomicU64::new(0) }; 61];

/// What the kernel remembers of a file, without asking its file system's server.
struct Status(Statx);

impl Status {
    fn of(file: impl AsFd) -> rustix::io::Result<Self> {
        let wanted = StatxFlags::TYPE | StatxFlags::SIZE | StatxFlags::MNT_ID | UNIQUE_MOUNT_ID;
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        rustix::fs::statx(file, c"", flags, wanted).map(Self)
    }

    /// The mount's place in `MOUNTS`, and its key.
    fn mount(&self) -> (&'static AtomicU64, u64) {
        let device = u64::from(self.0.stx_dev_major << 20 | self.0.stx_dev_minor);
        let key = (self.0.stx_mnt_id ^ device << 31) << 1;
        (&MOUNTS[(key % MOUNTS.len() as u64) as usize], key)
    }

    fn is_local(&self) -> bool {
        let (place, key) = self.mount();
        place.load(Relaxed) == key | 1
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
            let status = Status::of(&found).ok().filter(Status::is_local)?;
            then(found, status).map(Ok)
        }
        Err(Errno::NOENT) => Some(Err(Errno::NOENT.into())),
        Err(_) => None,
    }
}

/// Finds out whether the mount of `path` is local, for the sake of later calls. It blocks.
pub(crate) fn learn_mount(path: &Path) {
    if !is_simulated()
        && let Ok(found) = open_cached(path, OFlags::PATH)
        && let Ok(status) = Status::of(&found)
        && let (place, key) = status.mount()
        && place.load(Relaxed) & !1 != key
        && let Ok(system) = rustix::fs::fstatfs(&found)
    {
        place.store(key | u64::from(LOCAL_TYPES.contains(&(system.f_type as u32))), Relaxed);
    }
}

pub(super) fn is_local(file: &fs::File) -> bool {
    Status::of(file).is_ok_and(|status| status.is_local())
}

pub(crate) fn metadata(path: &Path, follows_link: bool) -> Option<io::Result<fs::Metadata>> {
    let flags = if follows_link { OFlags::empty() } else { OFlags::NOFOLLOW };
    with_local(path, flags, |found, _| fs::File::from(found).metadata().ok())
}

/// Without `O_NONBLOCK` it would wait for the holder of a lease.
fn open_to_read(path: &Path, status: &Status) -> Option<fs::File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    status.is_regular().then(|| open_cached(path, flags).ok().map(fs::File::from))?
}

/// Any other open than a plain one for reading may wait for a journal, or for a frozen file system.
pub(crate) fn open(path: &Path, options: &Options) -> Option<io::Result<File>> {
    if *options != (Options { read: true, ..Options::default() }) {
        return None;
    }
    with_local(path, OFlags::empty(), |_, status| take_on(open_to_read(path, &status)?))
}

fn take_on(file: fs::File) -> Option<File> {
    rustix::fs::fcntl_setfl(&file, OFlags::empty()).ok()?;
    Some(File::real(file, OFlags::RDONLY, true))
}

/// Reads a short file. If it is not all in the cache, this gives its start and the open file.
pub(crate) fn read(path: &Path) -> Option<io::Result<(Vec<u8>, Option<File>)>> {
    with_local(path, OFlags::empty(), |_, status| {
        let len = Some(status.0.stx_size).filter(|&len| len <= LONGEST_READ)?;
        let file = open_to_read(path, &status)?;
        // One byte more leaves room for the read that finds the end.
        let mut bytes = Vec::with_capacity(len as usize + 1);
        while bytes.len() < bytes.capacity() {
            match read_at(&file, bytes.len() as u64, bytes.spare_capacity_mut()) {
                Ok(0) => return Some((bytes, None)),
                // SAFETY: the call has initialised that much of the spare capacity.
                Ok(count) => unsafe { bytes.set_len(bytes.len() + count) },
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Some((bytes, Some(take_on(file)?)));
                }
                Err(_) => break,
            }
        }
        None
    })
}

/// Reads what is cached into `room`, and fails with `WouldBlock` if the first byte is not.
pub(super) fn read_at(
    file: &fs::File,
    offset: u64,
    room: &mut [MaybeUninit<u8>],
) -> io::Result<usize> {
    let room = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    // The kernel takes the offset in two words, and on 64 bits ignores the second.
    let (low, high) = (offset as libc::c_ulong, (offset >> 32) as libc::c_ulong);
    let (number, flags) = (file.as_raw_fd() as libc::c_long, libc::RWF_NOWAIT as libc::c_long);
    // SAFETY: the vector describes the room, which the call only writes. Not every C library has a
    // function for this call.
    let count = unsafe {
        libc::syscall(libc::SYS_preadv2, number, &raw const room, 1_usize, low, high, flags)
    };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}
