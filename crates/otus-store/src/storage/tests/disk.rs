//! A disk in memory, with one folder. It can fill up, fail and lose power.

use crate::Error;
use crate::storage::device::{Device, FileSystem};
use crate::storage::{Options, Storage};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::mem;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

const BLOCK: usize = 4096;
pub(super) const FOLDER: &str = "/";

#[derive(Clone, Debug, Default)]
pub(super) struct Disk {
    platter: Arc<Mutex<Platter>>,
    names: Arc<Mutex<Names>>,
}

/// What all the files share.
#[derive(Debug, Default)]
pub(super) struct Platter {
    /// `None` if the disk has no end.
    free_blocks: Option<usize>,
    max_len: Option<usize>,
    pub(super) syncs: usize,
    /// After this many more changes and syncs, all of them find no room.
    pub(super) steps_left: Option<usize>,
    /// Whether each of the next syncs fails as on Linux, which forgets that the blocks are dirty.
    pub(super) sync_failures: VecDeque<bool>,
    pub(super) fail_next_read: bool,
}

#[derive(Debug, Default)]
struct Names {
    cached: BTreeMap<String, Arc<File>>,
    synced: BTreeMap<String, Arc<File>>,
}

#[derive(Debug)]
struct File {
    platter: Arc<Mutex<Platter>>,
    contents: Mutex<Contents>,
}

#[derive(Debug, Default)]
struct Contents {
    /// What reads see: the system's cache.
    bytes: Vec<u8>,
    synced: Vec<u8>,
    dirty_blocks: BTreeSet<usize>,
    /// The rest are holes, which take no space.
    used_blocks: BTreeSet<usize>,
}

impl Platter {
    fn step(&mut self) -> io::Result<()> {
        if let Some(left) = &mut self.steps_left {
            *left = left.checked_sub(1).ok_or(ErrorKind::StorageFull)?;
        }
        Ok(())
    }

    fn resize(&mut self, file: &mut Contents, len: usize) -> io::Result<()> {
        if self.max_len.is_some_and(|max_len| len > max_len) {
            return Err(ErrorKind::FileTooLarge.into());
        }
        if len < file.bytes.len() {
            // What was cut off must not come back if the file grows again before a sync.
            file.dirty_blocks.extend(len / BLOCK..file.synced.len().div_ceil(BLOCK));
        }
        resize(&mut file.bytes, len);
        let released = file.used_blocks.split_off(&len.div_ceil(BLOCK)).len();
        self.free_blocks = self.free_blocks.map(|free| free + released);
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
        let disk = Self::default();
        disk.set_free_bytes(bytes);
        disk
    }

    /// A disk on which no file may be longer than `bytes`.
    pub(super) fn with_file_limit(bytes: usize) -> Self {
        let disk = Self::default();
        disk.platter().max_len = Some(bytes);
        disk
    }

    /// A disk that durably holds these files.
    pub(super) fn holding(files: BTreeMap<String, Vec<u8>>) -> Self {
        let disk = Self::default();
        let files = files.into_iter().map(|(name, bytes)| {
            (name, disk.new_file(Contents { synced: bytes.clone(), bytes, ..Contents::default() }))
        });
        let cached = BTreeMap::from_iter(files);
        *disk.names.lock().unwrap() = Names { synced: cached.clone(), cached };
        disk
    }

    /// Stands for another program, which takes all the free space or gives some back.
    pub(super) fn set_free_bytes(&self, bytes: usize) {
        self.platter().free_blocks = Some(bytes / BLOCK);
    }

    pub(super) fn options(&self, options: &Options) -> Options {
        Options { files: Arc::new(self.clone()), ..options.clone() }
    }

    pub(super) fn try_open(&self, options: &Options) -> Result<Storage, Error> {
        Storage::open(Path::new(FOLDER), &self.options(options))
    }

    pub(super) fn open(&self, options: &Options) -> Storage {
        self.try_open(options).unwrap()
    }

    /// The files as reads see them, and as the kill of a process leaves them.
    pub(super) fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let names = self.names.lock().unwrap();
        names
            .cached
            .iter()
            .map(|(name, file)| (name.clone(), file.contents().bytes.clone()))
            .collect()
    }

    /// Another disk, with what this one would hold if the power failed now.
    pub(super) fn after_power_cut(&self) -> Self {
        let names = self.names.lock().unwrap();
        let files =
            names.synced.iter().map(|(name, it)| (name.clone(), it.contents().synced.clone()));
        Self::holding(files.collect())
    }

    /// Changes a file behind the store's back.
    pub(super) fn damage(&self, name: &str, damage: impl Fn(&mut Vec<u8>)) {
        let file = self.names.lock().unwrap().cached[name].clone();
        damage(&mut file.contents().bytes);
        damage(&mut file.contents().synced);
    }

    pub(super) fn platter(&self) -> MutexGuard<'_, Platter> {
        self.platter.lock().unwrap()
    }

    fn new_file(&self, contents: Contents) -> Arc<File> {
        Arc::new(File { platter: self.platter.clone(), contents: Mutex::new(contents) })
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

impl FileSystem for Disk {
    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.names.lock().unwrap().cached.contains_key(&name_of(path)))
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        Ok(self.names.lock().unwrap().cached.keys().cloned().collect())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Device>> {
        let mut names = self.names.lock().unwrap();
        Ok(names
            .cached
            .entry(name_of(path))
            .or_insert_with(|| self.new_file(<_>::default()))
            .clone())
    }

    fn open_locked(&self, path: &Path) -> io::Result<Arc<dyn Device>> {
        FileSystem::open(self, path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.platter().step()?;
        let mut names = self.names.lock().unwrap();
        let file = names.cached.remove(&name_of(from)).ok_or(ErrorKind::NotFound)?;
        names.cached.insert(name_of(to), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.platter().step()?;
        self.names.lock().unwrap().cached.remove(&name_of(path)).ok_or(ErrorKind::NotFound)?;
        Ok(())
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        self.platter().step()?;
        let mut names = self.names.lock().unwrap();
        names.synced = names.cached.clone();
        Ok(())
    }
}

impl File {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    fn lock(&self) -> (MutexGuard<'_, Platter>, MutexGuard<'_, Contents>) {
        (self.platter.lock().unwrap(), self.contents())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if let (Ok(mut platter), Ok(contents)) = (self.platter.lock(), self.contents.get_mut()) {
            _ = platter.resize(contents, 0);
        }
    }
}

impl Device for File {
    fn len(&self) -> io::Result<u64> {
        Ok(self.contents().bytes.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let (mut platter, file) = self.lock();
        if mem::take(&mut platter.fail_next_read) {
            return Err(io::Error::other("bad sector"));
        }
        let range = offset as usize..offset as usize + out.len();
        out.copy_from_slice(file.bytes.get(range).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let (mut platter, mut file) = self.lock();
        platter.step()?;
        platter.resize(&mut file, len as usize)
    }

    fn sync(&self) -> io::Result<()> {
        let (mut platter, mut file) = self.lock();
        platter.step()?;
        let Contents { bytes, synced, dirty_blocks, .. } = &mut *file;
        let dirty_blocks = mem::take(dirty_blocks);
        if platter.sync_failures.pop_front() == Some(true) {
            return Err(io::Error::other("the sync failed"));
        }
        resize(synced, bytes.len());
        for block in dirty_blocks.range(..bytes.len().div_ceil(BLOCK)) {
            let range = block * BLOCK..bytes.len().min((block + 1) * BLOCK);
            synced[range.clone()].copy_from_slice(&bytes[range]);
        }
        platter.syncs += 1;
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let (mut platter, mut file) = self.lock();
        platter.step()?;
        let (start, end) = (offset as usize, offset as usize + data.len());
        for block in start / BLOCK..end.div_ceil(BLOCK) {
            let range = start.max(block * BLOCK)..end.min((block + 1) * BLOCK);
            if range.end > file.bytes.len() {
                platter.resize(&mut file, range.end)?;
            }
            if let Some(free) = &mut platter.free_blocks
                && !file.used_blocks.contains(&block)
            {
                *free = free.checked_sub(1).ok_or(ErrorKind::StorageFull)?;
            }
            file.used_blocks.insert(block);
            file.dirty_blocks.insert(block);
            file.bytes[range.clone()]
                .copy_from_slice(&data[range.start - start..range.end - start]);
        }
        Ok(())
    }

    fn discard(&self, range: Range<u64>) -> bool {
        let (mut platter, mut file) = self.lock();
        let end = file.bytes.len().min(range.end as usize);
        for block in (range.start as usize).div_ceil(BLOCK)..end / BLOCK {
            file.bytes[block * BLOCK..][..BLOCK].copy_from_slice(&[0; BLOCK]);
            file.dirty_blocks.insert(block);
            let released = usize::from(file.used_blocks.remove(&block));
            platter.free_blocks = platter.free_blocks.map(|free| free + released);
        }
        true
    }

    fn evict_cache(&self) -> io::Result<()> {
        let Contents { bytes, synced, dirty_blocks, .. } = &mut *self.contents();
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
