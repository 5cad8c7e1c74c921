//! The store's disk and random numbers, on a simulated host.

use crate::storage::{Device, FileSystem, Random};
use otus::fs::{self, File};
use otus::{Handle, IoContext};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// For each file, the bytes that the system's cache may have and the disk not. It outlasts a
/// process, but not a power cut.
pub(super) type Cache = Arc<Mutex<BTreeMap<PathBuf, CachedWrites>>>;

#[derive(Debug, Default)]
pub(super) struct CachedWrites {
    unsynced: Vec<Range<u64>>,
    /// Those that a failed sync has left, which no later one writes. `None` if none has failed.
    dropped: Option<Vec<Range<u64>>>,
}

/// One process's way to the system.
#[derive(Clone, Debug)]
pub(super) struct Process(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// Nobody runs it, so a wait on it serves this disk and nothing else.
    context: IoContext,
    cache: Cache,
    is_dead: AtomicBool,
    is_syncing: AtomicBool,
    syncs: AtomicU64,
}

#[derive(Debug)]
struct OpenFile {
    process: Process,
    path: PathBuf,
    file: File,
    /// The store asks for it very often. Nothing else changes the file while this is open.
    len: Mutex<Option<u64>>,
}

impl Process {
    pub(super) fn new(cache: &Cache) -> io::Result<Self> {
        let (is_dead, is_syncing, syncs) = Default::default();
        let (context, cache) = (IoContext::new()?, cache.clone());
        Ok(Self(Arc::new(Shared { context, cache, is_dead, is_syncing, syncs })))
    }

    /// Lets nothing more reach the disk.
    pub(super) fn kill(&self) {
        self.0.is_dead.store(true, Relaxed);
    }

    pub(super) fn is_dead(&self) -> bool {
        self.0.is_dead.load(Relaxed)
    }

    /// The number of the sync that is under way, counting from 1.
    pub(super) fn current_sync(&self) -> Option<u64> {
        self.0.is_syncing.load(Relaxed).then(|| self.0.syncs.load(Relaxed))
    }

    fn syncing(&self, sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.0.syncs.fetch_add(1, Relaxed);
        self.0.is_syncing.store(true, Relaxed);
        let synced = sync();
        self.0.is_syncing.store(false, Relaxed);
        synced
    }

    fn call<T, E, F>(&self, start: impl FnOnce(&Handle) -> F) -> io::Result<T>
    where
        F: Future<Output = Result<T, E>>,
        E: Into<io::Error>,
    {
        let dead = || io::Error::other("the process is dead");
        if self.is_dead() {
            return Err(dead());
        }
        // A crash unwinds the thread that waits here. That would poison redb's locks, on which its
        // destructors then panic. So the thread goes on, and unwinds from its next wait.
        let context = &self.0.context;
        let wait = || context.wait_for(start(&context.handle()));
        catch_unwind(AssertUnwindSafe(wait)).map_err(|_| dead())??.map_err(Into::into)
    }
}

impl Random for Process {
    fn fill(&self, bytes: &mut [u8]) -> io::Result<()> {
        fastrand::Rng::with_seed(self.0.context.handle().random()).fill(bytes);
        Ok(())
    }
}

impl FileSystem for Process {
    fn exists(&self, path: &Path) -> io::Result<bool> {
        match self.call(|io| fs::stat(io, path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            stat => stat.map(|_| true),
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let entries = self.call(|io| fs::read_dir(io, path))?;
        Ok(entries.iter().filter_map(|entry| Some(entry.file_name().to_str()?.into())).collect())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Device>> {
        let options = File::options().read(true).write(true).create(true);
        let file = self.call(|io| options.open(io, path))?;
        Ok(Arc::new(OpenFile {
            process: self.clone(),
            path: path.into(),
            file,
            len: Mutex::default(),
        }))
    }

    /// A host runs one server at a time.
    fn open_locked(&self, path: &Path) -> io::Result<Arc<dyn Device>> {
        self.open(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(|io| fs::rename(io, from, to))?;
        let mut cache = self.0.cache.lock().unwrap();
        let writes = cache.remove(from).unwrap_or_default();
        cache.insert(to.into(), writes);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(|io| fs::remove_file(io, path))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.call(|io| fs::create_dir_all(io, path))
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.call(|io| fs::remove_dir(io, path))
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.syncing(|| self.call(|io| fs::sync_dir(io, path)))
    }
}

impl OpenFile {
    fn cached<T>(&self, change: impl FnOnce(&mut CachedWrites) -> T) -> T {
        change(self.process.0.cache.lock().unwrap().entry(self.path.clone()).or_default())
    }

    fn write_again(&self, ranges: &[Range<u64>]) -> io::Result<()> {
        let len = self.len()?;
        self.set_len(len)?;
        for range in ranges.iter().filter(|range| range.start < len) {
            let mut bytes = vec![0; (range.end.min(len) - range.start) as usize];
            self.read(range.start, &mut bytes)?;
            self.write(range.start, &bytes)?;
        }
        self.sync()
    }
}

impl Device for OpenFile {
    fn len(&self) -> io::Result<u64> {
        let known = *self.len.lock().unwrap();
        let len =
            known.map_or_else(|| self.process.call(|_| self.file.stat()).map(|it| it.len()), Ok)?;
        Ok(*self.len.lock().unwrap().insert(len))
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.len.lock().unwrap().take();
        self.process.call(|_| self.file.set_len(len))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let read = |_: &Handle| self.file.read_exact_at(Vec::new(), out.len(), offset);
        let (_, bytes) = self.process.call(read)?;
        out.copy_from_slice(&bytes);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let end = offset + data.len() as u64;
        self.cached(|cached| cached.unsynced.push(offset..end));
        self.len.lock().unwrap().take_if(|len| *len < end);
        self.process.call(|_| self.file.write_all_at(data.to_vec(), offset)).map(drop)
    }

    fn sync(&self) -> io::Result<()> {
        let synced = self.process.syncing(|| self.process.call(|_| self.file.sync_data()));
        self.cached(|cached| match synced {
            Ok(()) => cached.unsynced.clear(),
            Err(_) => cached.dropped.get_or_insert_default().append(&mut cached.unsynced),
        });
        synced
    }

    /// The simulator cannot drop a cache. This makes the two agree from the other side, as if the
    /// failed syncs had written everything. A power cut is what shows the writes that they lost.
    fn evict_cache(&self) -> io::Result<()> {
        let Some(dropped) = self.cached(|cached| cached.dropped.clone()) else { return Ok(()) };
        let outcome = self.write_again(&dropped);
        self.cached(|cached| cached.dropped = outcome.is_err().then_some(dropped));
        outcome
    }
}
