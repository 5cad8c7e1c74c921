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
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};
use rustix::io::Errno;

use super::{File, Mount, Options};
use crate::base::ambient;
use crate::base::thread::is_simulated;
use crate::buf::BLOCK;
use crate::driver::os::check_status;

/// Copying a longer file takes more time than handing it to another thread does.
const LONGEST_READ: u64 = 256 * 1024;
const SMALLEST_PAGE: usize = 4096;

/// `OPENAT2_REGULAR`. A kernel that lacks it refuses the call.
const ONLY_REGULAR: u64 = 1 << 32;

/// Where `open_on_first_mount` keeps failing, only one open in so many pays for trying it.
const TURNS_AFTER_REFUSAL: u8 = 16;
static TURNS_TO_SIT_OUT: AtomicU8 = AtomicU8::new(0);

/// What `statfs` calls ext2 to ext4, F2FS and tmpfs; and XFS and Btrfs.
const LOCAL_TYPES: [u32; 3] = [0xef53, 0xf2f5_2010, 0x0102_1994];
const TYPES_WITH_ASYNC_WRITES: [u32; 2] = [0x5846_5342, 0x9123_683e];

/// `STATX_MNT_ID_UNIQUE`, of Linux 6.8. Older kernels give a mount's number to a later one.
const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);

/// The mounts whose type is known, each as its key with a [`Mount`] in the last two bits. A mount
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
        let key = (self.0.stx_mnt_id ^ device << 30) << 2;
        (&MOUNTS[(key % MOUNTS.len() as u64) as usize], key)
    }

    fn mount(&self) -> Mount {
        let (place, key) = self.entry();
        let is_known_as = |mount: &Mount| place.load(Relaxed) == key | *mount as u64;
        [Mount::Local, Mount::LocalWithAsyncWrites]
            .into_iter()
            .find(is_known_as)
            .unwrap_or(Mount::Other)
    }

    fn is_local(&self) -> bool {
        self.mount() != Mount::Other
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
        && let (place, key) = status.entry()
        && place.load(Relaxed) & !3 != key
        && let Ok(system) = rustix::fs::fstatfs(&found)
    {
        let mount = match system.f_type as u32 {
            name if LOCAL_TYPES.contains(&name) => Mount::Local,
            name if TYPES_WITH_ASYNC_WRITES.contains(&name) => Mount::LocalWithAsyncWrites,
            _ => Mount::Other,
        };
        place.store(key | mount as u64, Relaxed);
    }
}

pub(super) fn mount_of(file: &fs::File) -> Mount {
    Status::of(file).map_or(Mount::Other, |status| status.mount())
}

pub(crate) fn metadata(path: &Path, follows_link: bool) -> Option<io::Result<fs::Metadata>> {
    let flags = if follows_link { OFlags::empty() } else { OFlags::NOFOLLOW };
    with_local(path, flags, |found, _| fs::File::from(found).metadata().ok())
}

/// Opens a regular file on a local mount, for reading.
fn open_to_read(path: &Path) -> Option<io::Result<fs::File>> {
    // Without `O_NONBLOCK` it would wait for the holder of a lease.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    open_on_first_mount(path, flags).or_else(|| {
        with_local(path, OFlags::empty(), |_, status| {
            status.is_regular().then(|| open_cached(path, flags).ok().map(fs::File::from))?
        })
    })
}

/// Saves finding the path twice, if it stays on the mount where it starts. The kernel itself then
/// refuses any other mount, and anything but a regular file.
fn open_on_first_mount(path: &Path, flags: OFlags) -> Option<io::Result<fs::File>> {
    if TURNS_TO_SIT_OUT.fetch_update(Relaxed, Relaxed, |turns| turns.checked_sub(1)).is_ok() {
        return None;
    }
    let start = Status::at(CWD, if path.is_absolute() { c"/" } else { c"" });
    if start.is_ok_and(|start| start.is_local()) {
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
            return Some(Ok(unsafe { fs::File::from_raw_fd(number as RawFd) }));
        } else if io::Error::last_os_error().kind() == io::ErrorKind::NotFound {
            return Some(Err(Errno::NOENT.into()));
        }
    }
    TURNS_TO_SIT_OUT.store(TURNS_AFTER_REFUSAL, Relaxed);
    None
}

/// Any other open than a plain one for reading may wait for a journal, or for a frozen file system.
pub(crate) fn open(path: &Path, options: &Options) -> Option<io::Result<File>> {
    if *options != (Options { read: true, ..Options::default() }) {
        return None;
    }
    Some(open_to_read(path)?.and_then(|file| {
        rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
        // What the mount can do with writes is of no concern to this file.
        Ok(File::real(file, OFlags::RDONLY, Mount::Local))
    }))
}

/// Reads a short file. If it is long or not all in the cache, this gives its start and the open file.
pub(crate) fn read(path: &Path) -> Option<io::Result<(Vec<u8>, Option<fs::File>)>> {
    Some(open_to_read(path)?.map(|file| {
        // Most files fit in this, and then their length need not be asked for.
        let mut bytes = Vec::with_capacity(BLOCK);
        let has_ended = read_short(&file, &mut bytes, libc::RWF_NOWAIT);
        (bytes, (!has_ended).then_some(file))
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
        // The cache holds whole pages, so only the file's end stops a read inside one.
        let is_short = bytes.len() < bytes.capacity();
        if count == 0 || is_short && !bytes.len().is_multiple_of(SMALLEST_PAGE) {
            bytes.shrink_to_fit();
            return true;
        }
    }
}

/// Reads what is cached into `room`, and fails with `WouldBlock` if the first byte is not.
pub(super) fn read_at(
    file: &fs::File,
    offset: u64,
    room: &mut [MaybeUninit<u8>],
) -> io::Result<usize> {
    read_with(file, offset, room, libc::RWF_NOWAIT)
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
