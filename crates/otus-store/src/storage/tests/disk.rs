//! A disk in memory that can fill up, fail and lose power.

use crate::storage::{Options, Storage};
use redb::{BackendError, StorageBackend};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Clone, Debug, Default)]
pub(super) struct Disk(Arc<Mutex<Platter>>);

#[derive(Debug, Default)]
pub(super) struct Platter {
    pub(super) bytes: Vec<u8>,
    synced: Vec<u8>,
    pub(super) syncs: usize,
    /// Writes that reach past this offset find no room.
    pub(super) capacity: Option<usize>,
    /// After this many more writes, resizes and syncs, all of them find no room.
    pub(super) steps_left: Option<usize>,
    pub(super) fail_next_read: bool,
}

impl Platter {
    fn step(&mut self) -> io::Result<()> {
        if let Some(left) = &mut self.steps_left {
            *left = left.checked_sub(1).ok_or(ErrorKind::StorageFull)?;
        }
        Ok(())
    }
}

impl Disk {
    pub(super) fn open(&self, options: &Options) -> Storage {
        let (disk, cache_bytes) = (self.clone(), options.cache_bytes);
        let open = move || {
            Ok(redb::Builder::new()
                .set_cache_size(cache_bytes)
                .create_with_backend(disk.clone())?)
        };
        Storage::open_with(Box::new(open), options).unwrap()
    }

    /// Another disk, with what this one would hold if the power failed now.
    pub(super) fn after_power_cut(&self) -> Self {
        let synced = self.platter().synced.clone();
        Self(Arc::new(Mutex::new(Platter { bytes: synced.clone(), synced, ..Platter::default() })))
    }

    pub(super) fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock().unwrap()
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.platter().bytes.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let mut platter = self.platter();
        if std::mem::take(&mut platter.fail_next_read) {
            return Err(io::Error::other("bad sector").into());
        }
        out.copy_from_slice(&platter.bytes[offset as usize..][..out.len()]);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut platter = self.platter();
        platter.step()?;
        // Unoptimised, `resize` goes byte by byte.
        let zeros = vec![0; (len as usize).saturating_sub(platter.bytes.len())];
        platter.bytes.extend_from_slice(&zeros);
        platter.bytes.truncate(len as usize);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut platter = self.platter();
        platter.step()?;
        platter.synced = platter.bytes.clone();
        platter.syncs += 1;
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut platter = self.platter();
        platter.step()?;
        let end = offset as usize + data.len();
        if platter.capacity.is_some_and(|capacity| end > capacity) {
            return Err(io::Error::from(ErrorKind::StorageFull).into());
        }
        platter.bytes[offset as usize..end].copy_from_slice(data);
        Ok(())
    }
}
