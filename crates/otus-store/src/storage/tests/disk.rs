//! A disk in memory that can fill up, fail and lose power.

use crate::storage::device::{Device, Devices};
use crate::storage::{Options, Storage};
use std::collections::{BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};

const BLOCK: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(super) struct Disk {
    data: File,
    last_commit: File,
    reserve: File,
}

#[derive(Clone, Debug, Default)]
struct File(Arc<Mutex<Platter>>);

#[derive(Debug, Default)]
pub(super) struct Platter {
    /// What reads see: the system's cache.
    pub(super) bytes: Vec<u8>,
    synced: Vec<u8>,
    dirty_blocks: BTreeSet<usize>,
    /// The rest are holes, which take no space.
    used_blocks: BTreeSet<usize>,
    /// Shared by the disk's files, if it has a size.
    free_blocks: Option<Arc<Mutex<usize>>>,
    pub(super) syncs: usize,
    /// Writes that reach past this offset find no room.
    pub(super) capacity: Option<usize>,
    max_len: Option<usize>,
    /// After this many more writes, resizes and syncs, all of them find no room.
    pub(super) steps_left: Option<usize>,
    /// Whether each of the next syncs fails as on Linux, which forgets that the blocks are dirty.
    pub(super) sync_failures: VecDeque<bool>,
    pub(super) fail_next_read: bool,
}

impl Platter {
    fn step(&mut self) -> io::Result<()> {
        if let Some(left) = &mut self.steps_left {
            *left = left.checked_sub(1).ok_or(ErrorKind::StorageFull)?;
        }
        Ok(())
    }

    fn resize(&mut self, len: usize) -> io::Result<()> {
        if self.max_len.is_some_and(|max_len| len > max_len) {
            return Err(ErrorKind::FileTooLarge.into());
        }
        resize(&mut self.bytes, len);
        self.dirty_blocks.split_off(&len.div_ceil(BLOCK));
        let released = self.used_blocks.split_off(&len.div_ceil(BLOCK)).len();
        self.free_blocks.iter().for_each(|free| *free.lock().unwrap() += released);
        Ok(())
    }

    fn take_block(&mut self, block: usize) -> io::Result<()> {
        if let Some(free) = &self.free_blocks
            && !self.used_blocks.contains(&block)
        {
            let mut free = free.lock().unwrap();
            *free = free.checked_sub(1).ok_or(ErrorKind::StorageFull)?;
            self.used_blocks.insert(block);
        }
        Ok(())
    }
}

/// Unoptimised, `Vec::resize` goes byte by byte.
fn resize(bytes: &mut Vec<u8>, len: usize) {
    bytes.extend_from_slice(&vec![0; len.saturating_sub(bytes.len())]);
    bytes.truncate(len);
}

impl Disk {
    /// A disk whose files share `bytes` of space.
    pub(super) fn of_size(bytes: usize) -> Self {
        let (disk, free) = (Self::default(), Arc::new(Mutex::new(bytes / BLOCK)));
        disk.files().for_each(|mut file| file.free_blocks = Some(free.clone()));
        disk
    }

    /// A disk on which no file may be longer than `bytes`.
    pub(super) fn with_file_limit(bytes: usize) -> Self {
        let disk = Self::default();
        disk.files().for_each(|mut file| file.max_len = Some(bytes));
        disk
    }

    /// Stands for another program, which takes all the free space or gives some back.
    pub(super) fn set_free_bytes(&self, bytes: usize) {
        *self.platter().free_blocks.as_ref().unwrap().lock().unwrap() = bytes / BLOCK;
    }

    pub(super) fn open(&self, options: &Options) -> Storage {
        let device = |file: &File| Arc::new(file.clone());
        let devices = Devices {
            data: device(&self.data),
            last_commit: device(&self.last_commit),
            reserve: device(&self.reserve),
        };
        Storage::open_with(&devices, options).unwrap()
    }

    /// Another disk, with what this one would hold if the power failed now. The system happens to
    /// have written the number of the last commit, which makes the next start as strict as can be.
    pub(super) fn after_power_cut(&self) -> Self {
        let file = |bytes: &Vec<u8>| {
            let platter = Platter { bytes: bytes.clone(), synced: bytes.clone(), ..<_>::default() };
            File(Arc::new(Mutex::new(platter)))
        };
        let last_commit = file(&self.last_commit.platter().bytes);
        Self { data: file(&self.platter().synced), last_commit, reserve: File::default() }
    }

    /// The data file.
    pub(super) fn platter(&self) -> MutexGuard<'_, Platter> {
        self.data.platter()
    }

    fn files(&self) -> impl Iterator<Item = MutexGuard<'_, Platter>> {
        [&self.data, &self.last_commit, &self.reserve].into_iter().map(File::platter)
    }
}

impl File {
    fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock().unwrap()
    }
}

impl Device for File {
    fn len(&self) -> io::Result<u64> {
        Ok(self.platter().bytes.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let mut platter = self.platter();
        if mem::take(&mut platter.fail_next_read) {
            return Err(io::Error::other("bad sector"));
        }
        out.copy_from_slice(&platter.bytes[offset as usize..][..out.len()]);
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let mut platter = self.platter();
        platter.step()?;
        platter.resize(len as usize)
    }

    fn sync(&self) -> io::Result<()> {
        let platter = &mut *self.platter();
        platter.step()?;
        let dirty_blocks = mem::take(&mut platter.dirty_blocks);
        if platter.sync_failures.pop_front() == Some(true) {
            return Err(io::Error::other("the sync failed"));
        }
        resize(&mut platter.synced, platter.bytes.len());
        for block in dirty_blocks {
            let range = block * BLOCK..platter.bytes.len().min((block + 1) * BLOCK);
            platter.synced[range.clone()].copy_from_slice(&platter.bytes[range]);
        }
        platter.syncs += 1;
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let mut platter = self.platter();
        platter.step()?;
        let (start, end) = (offset as usize, offset as usize + data.len());
        if platter.capacity.is_some_and(|capacity| end > capacity) {
            return Err(ErrorKind::StorageFull.into());
        }
        for block in start / BLOCK..end.div_ceil(BLOCK) {
            let range = start.max(block * BLOCK)..end.min((block + 1) * BLOCK);
            if range.end > platter.bytes.len() {
                platter.resize(range.end)?;
            }
            platter.take_block(block)?;
            platter.dirty_blocks.insert(block);
            platter.bytes[range.clone()]
                .copy_from_slice(&data[range.start - start..range.end - start]);
        }
        Ok(())
    }

    fn evict_cache(&self) -> io::Result<()> {
        let Platter { bytes, synced, dirty_blocks, .. } = &mut *self.platter();
        let mut stored = synced.clone();
        resize(&mut stored, bytes.len());
        for (block, (cached, stored)) in
            bytes.chunks_mut(BLOCK).zip(stored.chunks(BLOCK)).enumerate()
        {
            if !dirty_blocks.contains(&block) {
                cached.copy_from_slice(stored);
            }
        }
        Ok(())
    }
}
