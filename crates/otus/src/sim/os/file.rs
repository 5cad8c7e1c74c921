//! A simulated open file, and the calls on files and paths. Each takes effect at once, since the back
//! end has waited for the disk's latency before it makes one.

use std::fmt;
use std::io::{self, ErrorKind, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::driver::os::file::{Action, DirEntry, FileKind, Opened, Options, Request, Stat};
use crate::sim::current::unsupported;
use crate::sim::kernel::codes::DISK_FAILURE;
use crate::sim::kernel::contents::{Change, Contents};
use crate::sim::kernel::disk::{Disk, Inode, Kind};
use crate::sim::kernel::history::preview;
use crate::sim::kernel::process::{Process, wall_time};
use crate::sim::kernel::random::Random;
use crate::sim::kernel::state::State;

pub(crate) struct File {
    process: Arc<Process>,
    inode: Inode,
    path: PathBuf,
    reads: bool,
    writes: bool,
    appends: bool,
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause)
}

/// Refuses a call that the file was not opened for, or that reaches beyond the end of any file.
fn check_access(is_allowed: bool, purpose: &str, reach: u64) -> io::Result<()> {
    if !is_allowed {
        let cause = format!("the file is not open for {purpose}");
        return Err(io::Error::new(ErrorKind::PermissionDenied, cause));
    }
    i64::try_from(reach).map(drop).map_err(|_| invalid("no file is that long"))
}

impl Disk {
    fn contents(&mut self, inode: Inode) -> io::Result<&mut Contents> {
        match &mut self.node(inode).kind {
            Kind::File(contents) => Ok(contents),
            Kind::Directory { .. } => Err(ErrorKind::IsADirectory.into()),
        }
    }

    /// Changes a file, and keeps count of the space.
    fn change(&mut self, inode: Inode, now: u64, change: Change) -> io::Result<()> {
        let contents = self.contents(inode)?;
        let before = contents.visible.space();
        contents.change(change);
        let after = contents.visible.space();
        self.used = self.used - before + after;
        self.node(inode).modified = now;
        Ok(())
    }

    fn check_health(&self, random: &mut Random) -> io::Result<()> {
        match random.chance(self.error_rate) {
            true => Err(io::Error::from_raw_os_error(DISK_FAILURE)),
            false => Ok(()),
        }
    }

    fn sync(&mut self, inode: Inode, random: &mut Random) -> io::Result<()> {
        let health = self.check_health(random);
        match (self.contents(inode), &health) {
            (Ok(contents), Ok(())) => contents.sync(),
            (Ok(contents), Err(_)) => contents.sync_some(random),
            (Err(_), Ok(())) => self.sync_directory(inode),
            (Err(_), Err(_)) => {}
        }
        health
    }

    fn stat(&mut self, inode: Inode) -> Stat {
        let node = self.node(inode);
        let (kind, len) = match &node.kind {
            Kind::File(contents) => (FileKind::File, contents.visible.len),
            Kind::Directory { .. } => (FileKind::Directory, 0),
        };
        Stat { kind, len, modified: Some(wall_time(node.modified)) }
    }

    fn open(&mut self, path: &Path, options: &Options, now: u64) -> io::Result<Inode> {
        let writes = options.write || options.append;
        let creates = options.create || options.create_new;
        if !writes && (!options.read || creates || options.truncate)
            || options.append && options.truncate && !options.create_new
        {
            return Err(invalid("the options do not go together"));
        }
        let place = self.find(path)?;
        let inode = match place.inode {
            _ if creates && place.has_separator => return Err(ErrorKind::IsADirectory.into()),
            Some(_) if !options.create_new => place.existing()?,
            _ if creates => self.create(&place, Kind::File(Contents::default()), now)?,
            _ => place.existing()?,
        };
        if writes && self.contents(inode)?.visible.len > 0 && options.truncate {
            self.change(inode, now, Change::SetLen(0))?;
        }
        self.acquire(inode);
        Ok(inode)
    }

    fn create_directories(&mut self, path: &Path, now: u64) -> io::Result<()> {
        let paths: Vec<_> = path.ancestors().filter(|it| !it.as_os_str().is_empty()).collect();
        for path in paths.into_iter().rev() {
            let place = self.find(path)?;
            if place.inode.is_none() {
                self.create(&place, Kind::directory(), now)?;
            }
        }
        match self.find(path).map(|place| place.inode) {
            Ok(Some(inode)) if self.entries(inode).is_err() => Err(ErrorKind::AlreadyExists.into()),
            _ => Ok(()),
        }
    }
}

impl Process {
    /// Notes a call, and makes it.
    fn on_path<T>(
        &self,
        verb: &str,
        path: &Path,
        call: impl FnOnce(&mut Disk, &mut Random, u64) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut state = self.lock()?;
        // A path's text differs between platforms, so the fingerprint leaves it out.
        state.note(self.host, "path", 0, |_| format!("{verb} {path:?}"));
        let State { hosts, random, events, .. } = &mut *state;
        call(&mut hosts[self.host].disk, random, events.now)
    }

    pub(in crate::driver::os) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.on_path(&format!("rename {from:?} to"), to, |disk, _, now| disk.rename(from, to, now))
    }

    pub(in crate::driver::os) fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.on_path("remove the file", path, |disk, _, now| disk.remove(path, false, now))
    }

    pub(in crate::driver::os) fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.on_path("remove the directory", path, |disk, _, now| disk.remove(path, true, now))
    }

    pub(in crate::driver::os) fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.on_path("create the directory", path, |disk, _, now| {
            disk.create(&disk.find(path)?, Kind::directory(), now).map(drop)
        })
    }

    pub(in crate::driver::os) fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        self.on_path("create the directory", path, |disk, _, now| {
            disk.create_directories(path, now)
        })
    }

    pub(in crate::driver::os) fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.on_path("sync the directory", path, |disk, random, _| {
            let inode = disk.find(path)?.existing()?;
            disk.entries(inode)?;
            disk.sync(inode, random)
        })
    }

    pub(in crate::driver::os) fn read_dir(&self, path: &Path) -> io::Result<Vec<DirEntry>> {
        self.on_path("list the directory", path, |disk, _, _| {
            let entries = disk.entries(disk.find(path)?.existing()?)?.clone().into_iter();
            Ok(entries.map(|(name, it)| DirEntry { name, kind: disk.stat(it).kind }).collect())
        })
    }

    pub(in crate::driver::os) fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.on_path("stat", path, |disk, _, _| Ok(disk.stat(disk.find(path)?.existing()?)))
    }

    pub(in crate::driver::os) fn open(
        self: Arc<Self>,
        path: &Path,
        options: &Options,
    ) -> io::Result<File> {
        let mut state = self.lock()?;
        let now = state.events.now;
        let inode = state.hosts[self.host].disk.open(path, options, now)?;
        state.note(self.host, "open", inode, |_| path.display().to_string());
        Ok(File {
            process: self.clone(),
            inode,
            path: path.into(),
            reads: options.read,
            writes: options.write || options.append,
            appends: options.append,
        })
    }

    /// Makes a request's next call.
    pub(in crate::driver::os) fn perform(&self, request: &mut Request) -> io::Result<usize> {
        let open = request.file.clone().expect("a request that has begun has its file");
        let Opened::Simulated(file) = &open.file else { return Err(unsupported("real files")) };
        match &mut request.action {
            Action::Read => {
                let bytes = file.read(request.offset, request.room().len())?;
                request.append(&bytes);
                return Ok(bytes.len());
            }
            Action::Write => {
                let mut bytes = Vec::new();
                request.unwritten().iter().for_each(|slice| bytes.extend_from_slice(slice));
                return file.write(request.offset, bytes);
            }
            Action::Sync { .. } => file.sync()?,
            Action::SetLen(len) => file.set_len(*len)?,
            Action::Seek(from) => request.offset = file.seek(*from)?,
            Action::Stat(slot) => *slot = Some(Box::new(file.stat()?)),
            Action::Flush => {}
            Action::Metadata(_) => return Err(unsupported("`File::metadata` (use `File::stat`)")),
            Action::Std(_) => return Err(unsupported("locks and permissions")),
        }
        Ok(0)
    }
}

impl File {
    /// Notes a call, and makes it.
    fn call<T>(
        &self,
        (action, value): (&'static str, u64),
        detail: impl FnOnce() -> String,
        call: impl FnOnce(&mut Disk, &mut Random, u64) -> io::Result<T>,
    ) -> io::Result<T> {
        let (mut state, host) = (self.process.lock()?, self.process.host);
        state.note(host, action, value ^ self.inode, |_| {
            format!("{}{}", self.path.display(), detail())
        });
        let State { hosts, random, events, .. } = &mut *state;
        let result = call(&mut hosts[host].disk, random, events.now);
        if let Err(error) = &result {
            state.note(host, "disk error", 0, |_| error.to_string());
        }
        result
    }

    pub(in crate::driver::os) fn read(&self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        check_access(self.reads, "reading", offset)?;
        self.call(
            ("read", offset),
            || format!(" at {offset}"),
            |disk, random, _| {
                disk.check_health(random)?;
                Ok(disk.contents(self.inode)?.visible.read(offset, most))
            },
        )
    }

    fn write(&self, offset: u64, mut bytes: Vec<u8>) -> io::Result<usize> {
        let offset = if self.appends { self.stat()?.len } else { offset };
        check_access(self.writes, "writing", offset.saturating_add(bytes.len() as u64))?;
        let state = self.process.lock()?;
        let value = state.digest_of_contents(&bytes) ^ offset;
        let detail = state.settings.records.then(|| format!(" at {offset}: {}", preview(&bytes)));
        drop(state);
        self.call(
            ("write", value),
            || detail.unwrap_or_default(),
            |disk, random, now| {
                disk.check_health(random)?;
                let free = disk.capacity.saturating_sub(disk.used);
                let count = disk.contents(self.inode)?.visible.fitting(offset, bytes.len(), free);
                if count == 0 {
                    return Err(io::Error::new(
                        ErrorKind::StorageFull,
                        "the simulated disk is full",
                    ));
                }
                bytes.truncate(count);
                disk.change(self.inode, now, Change::Write(offset, bytes)).map(|()| count)
            },
        )
    }

    fn sync(&self) -> io::Result<()> {
        self.call(("sync", 0), String::new, |disk, random, _| disk.sync(self.inode, random))
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        check_access(self.writes, "writing", len)?;
        self.call(
            ("set length", len),
            || format!(" to {len}"),
            |disk, _, now| disk.change(self.inode, now, Change::SetLen(len)),
        )
    }

    fn seek(&self, from: SeekFrom) -> io::Result<u64> {
        let position = match from {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.stat()?.len.checked_add_signed(distance),
            SeekFrom::Current(_) => unreachable!("the object keeps the position"),
        };
        position.ok_or_else(|| invalid("the position is before the start"))
    }

    pub(in crate::driver::os) fn stat(&self) -> io::Result<Stat> {
        Ok(self.process.lock()?.hosts[self.process.host].disk.stat(self.inode))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if let Ok(mut state) = self.process.lock() {
            state.hosts[self.process.host].disk.release(self.inode);
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Simulated({:?})", self.path)
    }
}
